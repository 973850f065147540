#include <reprise/detail/program/variants.hpp>
#include <reprise/file.hpp>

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
  bench::add_context("architecture", printable(file.architecture()));
  bench::add_context("inputs", detail::join(described, printable));
  return inputs;
}

}  // namespace

void inspect(const Options& options) {
  const SavedFile file(options.file);
  const detail::Package& package = detail::package_of(*detail::Inside::of(file));
  const Signature& signature = file.signature();
  const auto sizes = completed(signature, parse_dims(signature, options.dims));
  const detail::Plan plan =
      detail::unpack(package.only_function(), detail::shape_number(signature, sizes));
  if (options.dot) return print_dot(std::cout, package, plan);
  const Summary summary = summarise(package, plan);
  if (!options.json) return print_text(std::cout, package, summary, sizes);
  print_json(std::cout, inspection_json(package, summary, sizes));
}

void run(const Options& options) {
  const SavedFile file(options.file);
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

void check_call(const Options& options) { prepare_timing(SavedFile(options.file), options); }

bench::Benchmark::Function load_call(const Options& options) {
  const SavedFile file(options.file);
  const Inputs inputs = prepare_timing(file, options);
  return with_tag(file, [&]<class Tag>(Tag /*tag*/) {
    const auto loaded = std::make_shared<Loaded<Tag>>(file, inputs, options);
    return timed_call(loaded, file.draws_random_numbers(inputs.shapes));
  });
}

std::vector<bench::Result> time_nodes(const Options& options, const bench::RunOptions& sampling) {
  const SavedFile file(options.file);
  const Inputs inputs = prepare_timing(file, options);
  return with_tag(file, [&]<class Tag>(Tag /*tag*/) {
    const Loaded<Tag> loaded(file, inputs, options);
    const detail::Plan plan = detail::plan_for(*detail::Inside::of(file), inputs.shapes);
    const detail::Code& code = detail::package_of(*detail::Inside::of(file)).code;
    NodeTimer<Tag> timer(loaded, plan, options.seed);
    return node_results(plan.graph, code, sample_nodes(timer, sampling), sampling);
  });
}

void verify(const Options& options) {
  const SavedFile file(options.file);
  if (!file.has_sample()) {
    throw Error(detail::text("cannot verify '", options.file,
                             "': it has no sample; save it with SaveOptions::sample"));
  }
  with_tag(file, [&]<class Tag>(Tag /*tag*/) {
    // `load` would pass over the sample of a file of release 0.1, and replay any other once more.
    load<Tag>(file, options, Replay::skip).verify();
    std::cout << printable(options.file) << ": the sample gives the saved result on "
              << Device<Tag>(options.device) << '\n';
  });
}

void list_devices() { print_devices(std::cout); }

}  // namespace reprise::command
