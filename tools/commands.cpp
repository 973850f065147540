#include <reprise/detail/program/validate.hpp>
#include <reprise/file.hpp>

#include <filesystem>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "assignments.hpp"
#include "commands.hpp"
#include "devices.hpp"
#include "dot.hpp"
#include "inputs.hpp"
#include "inspect_json.hpp"
#include "inspect_text.hpp"
#include "loaded.hpp"
#include "output_paths.hpp"
#include "run.hpp"
#include "sample_inputs.hpp"
#include "targets.hpp"
#include "timing.hpp"

namespace reprise::command {
namespace {

/// The function of the file that `--entry` names, or else the whole.
SavedFile entry_of(const SavedFile& file, const Options& options) {
  return options.entry ? file[*options.entry] : file;
}

SavedFile open_target(const Options& options) {
  return target_to_run(SavedFile(options.file), options);
}

void require_one(const SavedFile& file, const Options& options) {
  if (file.functions().size() == 1) return;
  throw ArgumentError(detail::text('\'', options.file, "' has the functions [",
                                   detail::join(file.functions(), std::identity{}),
                                   "]; choose one with --entry"));
}

SavedFile function_of(const SavedFile& target, const Options& options) {
  SavedFile file = entry_of(target, options);
  require_one(file, options);
  return file;
}

SavedFile open_function(const Options& options) {
  return function_of(open_target(options), options);
}

/// Checks what `bench` was given, and puts the call in the context of its reports.
Inputs prepare_timing(const SavedFile& file, const Options& options) {
  Inputs inputs = inputs_to_time(file, options);
  constexpr const char* advice = "choose another --benchmark_out";
  require_kept(options.file, {options.report_file}, advice);
  require_kept(file.weights_path(), {options.report_file}, advice);
  require_kept(options.inputs_file.value_or(""), {options.report_file}, advice);
  std::vector<std::string> described;
  for (const Input& input : inputs.each) {
    require_kept(input.path, {options.report_file}, advice);
    const Parameter& parameter = file.signature().inputs[described.size()];
    described.push_back(parameter.name + ": " +
                        (parameter.scalar ? file.signature().type_of(parameter)
                                          : detail::text(input.array.dtype, input.array.shape)));
  }
  bench::add_context("file", printable(options.file));
  if (options.entry) bench::add_context("entry", *options.entry);
  bench::add_context("architecture", printable(file.architecture()));
  bench::add_context("inputs", detail::join(described, printable));
  return inputs;
}

/// Prints the text or the picture of one target, or returns its JSON.
Json describe_target(const SavedFile& file, const Options& options) {
  const detail::OpenFile& open = detail::Inside::of(file);
  if (open.functions.size() > 1 && !options.dot && options.dims.empty()) {
    const Summary summary = summarise(open);
    if (options.json) return overview_json(*open.package, summary);
    print_overview(std::cout, *open.package, summary);
    return {};
  }
  require_one(file, options);
  const Signature& signature = file.signature();
  const auto sizes = completed(signature, parse_dims(signature, options.dims));
  const detail::Plan plan =
      detail::checked_plan(open.function(), detail::view_count(*open.package, open.function()),
                           detail::shape_number(signature, sizes));
  if (options.json) return inspection_json(open, summarise(open, plan), sizes);
  options.dot ? print_dot(std::cout, open, plan)
              : print_text(std::cout, open, summarise(open, plan), sizes);
  return {};
}

/// Throws unless the results can be written with no loss of what is read.
void require_safe_results(const SavedFile& file, const Inputs& inputs,
                          std::vector<std::filesystem::path> paths, const Options& options) {
  constexpr const char* advice = "choose another --output-dir or --state-out";
  if (options.state_in) require_kept(*options.state_in, paths, advice);
  if (options.state_out) paths.emplace_back(*options.state_out);
  for (const std::filesystem::path& path : paths)
    make_folder(std::filesystem::absolute(path).parent_path());
  require_kept(options.file, paths, advice);
  require_kept(file.weights_path(), paths, advice);
  if (options.overwrite_inputs) return;
  const std::string or_flag = detail::text(advice, ", or add --overwrite-inputs");
  require_kept(options.inputs_file.value_or(""), paths, or_flag.c_str());
  for (const Input& input : inputs.each) require_kept(input.path, paths, or_flag.c_str());
}

}  // namespace

void inspect(const Options& options) {
  const std::vector<SavedFile> targets =
      wanted_targets(entry_of(SavedFile(options.file), options), options);
  if (options.dot && targets.size() > 1)
    throw ArgumentError(detail::text("the file has the targets [", target_names(targets),
                                     "]; choose one with --target"));
  Json all = Json::array();
  for (const SavedFile& target : targets) {
    if (targets.size() > 1 && !options.json) {
      std::cout << (all.empty() ? "" : "\n") << "Target " << all.size() + 1 << " of "
                << targets.size() << ": " << printable(name_of(target_of(target))) << "\n\n";
    }
    all.push_back(describe_target(target, options));
  }
  if (!options.json) return;
  Json first = all.front();
  if (targets.size() > 1) first["targets"] = std::move(all);
  print_json(std::cout, first);
}

void run(const Options& options) {
  const SavedFile target = open_target(options);
  const SavedFile file = function_of(target, options);
  const bool carries_state = options.state_in || options.state_out;
  if (carries_state)
    require_portable_state(target, options.state_in ? "--state-in" : "--state-out");
  if (options.state_out && !names_npz(*options.state_out) &&
      !options.state_out->ends_with(".safetensors"))
    throw ArgumentError("--state-out must end in .npz or .safetensors");
  const Inputs inputs = checked(file, parse_inputs(file.signature(), options));
  const NamedArrays state = options.state_in
                                ? read_state(target, *options.state_in, rounding_of(options))
                                : NamedArrays{};
  const auto paths = output_paths(file.signature(), options.output_dir);
  make_folder(options.output_dir);
  require_safe_results(file, inputs, paths, options);
  with_tag(file, [&]<class Tag>(Tag /*tag*/) {
    run_once<Tag>(file, carries_state ? target : file, inputs, state, paths, options);
  });
}

void check_call(const Options& options) { prepare_timing(open_function(options), options); }

bench::Benchmark::Function load_call(const Options& options) {
  const SavedFile file = open_function(options);
  const Inputs inputs = prepare_timing(file, options);
  return with_tag(file, [&]<class Tag>(Tag /*tag*/) {
    const auto loaded = std::make_shared<Loaded<Tag>>(file, inputs, options);
    return timed_call(loaded, file.draws_random_numbers(inputs.shapes));
  });
}

std::vector<bench::Result> time_nodes(const Options& options, const bench::RunOptions& sampling) {
  const SavedFile file = open_function(options);
  const Inputs inputs = prepare_timing(file, options);
  return with_tag(file, [&]<class Tag>(Tag /*tag*/) {
    const Loaded<Tag> loaded(file, inputs, options);
    const detail::OpenFile& open = detail::Inside::of(file);
    const detail::Plan plan = detail::plan_for(open, inputs.shapes);
    const detail::Code code = detail::code_of(*open.package, open.function());
    NodeTimer<Tag> timer(loaded, plan, options.seed);
    return node_results(plan.graph, code, sample_nodes(timer, sampling), sampling);
  });
}

void verify(const Options& options) {
  const SavedFile file = entry_of(open_target(options), options);
  if (!file.has_sample()) {
    throw Error(detail::text("cannot verify '", options.file,
                             "': it has no sample; save it with SaveOptions::sample"));
  }
  with_tag(file, [&]<class Tag>(Tag /*tag*/) {
    // `load` would pass over the sample of a file of release 0.1, and replay any other once more.
    const Bundle<Tag> loaded = load<Tag>(file, options, Replay::skip);
    const bool named = detail::Inside::of(file).package->bundle;
    named ? loaded.verify() : loaded[loaded.names().front()].verify();
    for (const std::string& name : loaded.names()) {
      std::cout << printable(options.file) << ": the sample" << (named ? " of " + name : "")
                << " gives the saved result on " << Device<Tag>(options.device) << '\n';
    }
  });
}

void merge_into(const std::vector<std::string>& files, const std::string& path) {
  for (const std::string& file : files)
    require_kept(SavedFile(file).weights_path(), {path}, "choose another --output");
  merge({files.begin(), files.end()}, path);
  std::cout << printable(path + ": " + target_names(SavedFile(path).targets())) << '\n';
}

void list_devices() { print_devices(std::cout); }

}  // namespace reprise::command
