#include <reprise/detail/program/variants.hpp>
#include <reprise/file.hpp>

#include <functional>
#include <iostream>
#include <memory>
#include <string>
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
#include "timing.hpp"

namespace reprise::command {
namespace {

/// The file, or the function of it that `--entry` names.
SavedFile open_entries(const Options& options) {
  const SavedFile file(options.file);
  return options.entry ? file[*options.entry] : file;
}

void require_one(const SavedFile& file, const Options& options) {
  if (file.functions().size() == 1) return;
  throw ArgumentError(detail::text('\'', options.file, "' has the functions [",
                                   detail::join(file.functions(), std::identity{}),
                                   "]; choose one with --entry"));
}

SavedFile open_function(const Options& options) {
  SavedFile file = open_entries(options);
  require_one(file, options);
  return file;
}

/// Checks what `bench` was given, and puts the call in the context of its reports.
Inputs prepare_timing(const SavedFile& file, const Options& options) {
  Inputs inputs = inputs_to_time(file, options);
  constexpr const char* advice = "choose another --benchmark_out";
  require_kept(options.file, {options.report_file}, advice);
  require_kept(file.weights_path(), {options.report_file}, advice);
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

}  // namespace

void inspect(const Options& options) {
  const SavedFile file = open_entries(options);
  const detail::OpenFile& open = detail::Inside::of(file);
  if (open.functions.size() > 1 && !options.dot && options.dims.empty()) {
    const Summary summary = summarise(open);
    if (!options.json) return print_overview(std::cout, *open.package, summary);
    return print_json(std::cout, overview_json(*open.package, summary));
  }
  require_one(file, options);
  const Signature& signature = file.signature();
  const auto sizes = completed(signature, parse_dims(signature, options.dims));
  const detail::Plan plan = detail::unpack(open.function(), detail::shape_number(signature, sizes));
  if (options.dot) return print_dot(std::cout, open, plan);
  const Summary summary = summarise(open, plan);
  if (!options.json) return print_text(std::cout, open, summary, sizes);
  print_json(std::cout, inspection_json(open, summary, sizes));
}

void run(const Options& options) {
  const SavedFile file = open_function(options);
  const Signature& signature = file.signature();
  const Inputs inputs = checked(file, parse_inputs(signature, options.inputs));
  const auto paths = output_paths(signature, options.output_dir);
  make_folder(options.output_dir);
  constexpr const char* advice = "choose another --output-dir";
  require_kept(options.file, paths, advice);
  require_kept(file.weights_path(), paths, advice);
  for (const Input& input : inputs.each) {
    if (options.overwrite_inputs) break;
    require_kept(input.path, paths, "choose another --output-dir, or add --overwrite-inputs");
  }
  with_tag(file, [&]<class Tag>(Tag /*tag*/) { run_once<Tag>(file, inputs, paths, options); });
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
  const SavedFile file = open_entries(options);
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

void list_devices() { print_devices(std::cout); }

}  // namespace reprise::command
