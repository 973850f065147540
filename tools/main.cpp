// The command line of `reprise`, and its exit status.

#include <reprise/bench/command.hpp>
#include <reprise/bench/detail/home.hpp>
#include <reprise/bench/detail/reports.hpp>
#include <reprise/error.hpp>

#include <CLI/CLI.hpp>

#include <exception>
#include <iostream>
#include <limits>
#include <new>
#include <string>
#include <vector>

#include "commands.hpp"
#include "escape.hpp"
#include "numbers.hpp"
#include "standard_streams.hpp"

namespace reprise::command {
namespace {

using bench::detail::exit_failure;
using bench::detail::exit_misuse;

/// CLI11's own conversion would read 010 as 8, and wrap a negative seed.
template <class T>
void add_number(CLI::App& app, const std::string& flag, T& target, const std::string& help) {
  const auto store = [flag, &target](const std::string& word) {
    const auto number = number_in<T>(word);
    if (!number || word.starts_with('-')) {
      throw ArgumentError(detail::text(flag, " takes a whole number from 0 to ",
                                       std::numeric_limits<T>::max(), ", not '", word, "'"));
    }
    target = *number;
  };
  app.add_option_function<std::string>(flag, store, help)->type_name("N")->default_str("0");
}

/// Each use of the flag takes one word, so that FILE may follow it.
void add_list(CLI::App& app, const std::string& flag, std::vector<std::string>& target,
              const std::string& form, const std::string& help) {
  app.add_option(flag, target, help)->type_name(form)->allow_extra_args(false);
}

/// `Target` holds one path, none or several.
template <class Target>
CLI::Option* add_path(CLI::App& app, const std::string& flag, Target& target,
                      const std::string& help) {
  return app.add_option(flag, target, help)
      ->transform(bench::detail::expand_home)
      ->type_name("FILE");
}

void add_device(CLI::App& app, Options& options) {
  add_number(app, "--device", options.device, "The ordinal of the device to run on");
  app.add_flag("--fewer-multiprocessors", options.fewer_multiprocessors,
               "Allow a smaller GPU than the one that saved the file, though a kernel may hang");
}

void add_call_flags(CLI::App& app, Options& options) {
  add_list(app, "--input", options.inputs, "NAME=VALUE", "A .npy file, or a scalar's value");
  add_path(app, "--inputs", options.inputs_file,
           "An .npz or .safetensors file of arrays that have the inputs' names");
  app.add_flag("--cast", options.cast,
               "Convert arrays to the types that are needed, even if values change");
  add_device(app, options);
  add_number(app, "--seed", options.seed, "The seed of the random numbers that the file draws");
  app.add_flag("--no-verify", options.no_verify, "Do not check the file's sample while loading");
}

void add_dims(CLI::App& app, Options& options) {
  add_list(app, "--dim", options.dims, "NAME=SIZE", "A dimension's size, in place of its opt");
}

CLI::App& add_file_command(CLI::App& app, Options& options, const std::string& name,
                           const std::string& purpose, const std::string& examples) {
  CLI::App& command = *app.add_subcommand(name, purpose);
  add_path(command, "FILE", options.file, "A saved executable or bundle")
      ->required()
      ->type_name("");
  const auto choose = [&options](const std::string& entry) { options.entry = entry; };
  command.add_option_function<std::string>("--entry", choose, "One of a bundle's functions")
      ->type_name("NAME");
  command
      .add_option("--target", options.target,
                  "One of a merged file's targets, such as sm_90 or sm_90:132")
      ->type_name("NAME");
  command.footer("Example:\n  " + examples);
  return command;
}

void add_inspect(CLI::App& app, Options& options) {
  CLI::App& command = add_file_command(
      app, options, "inspect", "Describe a file. Needs no GPU, and runs no code from it",
      "reprise inspect model.json\n  reprise inspect model.json --dot | dot -Tsvg > model.svg");
  CLI::Option* json = command.add_flag("--json", options.json, "Print JSON");
  command.add_flag("--dot", options.dot, "Print the graph for Graphviz")->excludes(json);
  add_dims(command, options);
  command.callback([&] { inspect(options); });
}

void add_run(CLI::App& app, Options& options) {
  CLI::App& command = add_file_command(
      app, options, "run", "Call a file once on arrays from files, and write its results",
      "reprise run model.json --input x=x.npy --input temperature=0.5 --output-dir out");
  add_call_flags(command, options);
  add_path(command, "--output-dir", options.output_dir, "Where each result goes, as NAME.npy")
      ->type_name("DIR")
      ->required();
  add_path(command, "--state-in", options.state_in, "Start from the state in this file");
  add_path(command, "--state-out", options.state_out,
           "Write the state afterwards to this .npz or .safetensors file");
  command.add_flag("--overwrite-inputs", options.overwrite_inputs,
                   "Let a result replace an input's file");
  command.callback([&] {
    if (options.output_dir.empty()) throw ArgumentError("--output-dir is empty; give a folder");
    run(options);
  });
}

int report_calls(const Options& options, const bench::Flags& flags) {
  bench::Benchmark::Function call;
  bench::Registry registry;
  registry.add("call", [&](bench::State& state) { call(state); })
      ->modes({bench::Mode::batch, bench::Mode::cold, bench::Mode::graph});
  if (flags.list_tests || bench::list(registry, flags.run.filter).empty()) {
    check_call(options);  // nothing will run
  } else {
    call = load_call(options);
  }
  return bench::run_command(registry, flags);
}

void report_nodes(const Options& options, const bench::Flags& flags) {
  bench::detail::Reports reports(flags, std::cout);
  const std::vector<bench::Result> results = time_nodes(options, flags.run);
  std::vector<std::string> names;
  names.reserve(results.size());
  for (const bench::Result& result : results) names.push_back(result.name);
  reports.begin(names);
  for (const bench::Result& result : results) reports.add(result);
  const std::vector<std::string> problems = reports.finish();
  if (!problems.empty()) throw Error(problems.front());
}

void add_bench(CLI::App& app, Options& options, bench::Flags& flags, int& status) {
  CLI::App& command = add_file_command(
      app, options, "bench", "Time a file's calls on the device, or each of its kernels",
      "reprise bench model.json --dim batch=8\n  reprise bench model.json --per-node");
  add_dims(command, options);
  add_call_flags(command, options);
  CLI::Option* per_node =
      command.add_flag("--per-node", options.per_node, "Show which kernels take the time");
  bench::add_flags(command, flags);
  for (const char* name : {"filter", "list_tests", "repetitions", "sample_time"}) {
    per_node->excludes(command.get_option(std::string("--benchmark_") + name));
  }
  command.callback([&] {
    options.report_file = flags.out;
    if (options.per_node) return report_nodes(options, flags);
    status = report_calls(options, flags);
  });
}

void add_verify(CLI::App& app, Options& options) {
  CLI::App& command =
      add_file_command(app, options, "verify", "Check that a file's sample gives its saved result",
                       "reprise verify model.json");
  add_device(command, options);
  command.callback([&] { verify(options); });
}

void add_merge(CLI::App& app, std::vector<std::string>& files, std::string& output) {
  CLI::App& command =
      *app.add_subcommand("merge", "Join files that were saved on different devices into one");
  add_path(command, "FILE", files, "The same model, saved on each device")
      ->required()
      ->type_name("");
  add_path(command, "-o,--output", output, "The file to write")->required();
  command.footer("Example:\n  reprise merge a100.json h100.json -o model.json");
  command.callback([&] { merge_into(files, output); });
}

/// Returns the exit status, unless it throws.
int execute(int argc, const char* const* argv) {
  CLI::App app("Inspects, runs and times saved executables and bundles.", "reprise");
  app.set_version_flag("--version", "reprise " REPRISE_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);  // requiring one would hide a misspelt one from the message
  Options options;
  bench::Flags flags;
  int status = 0;
  add_inspect(app, options);
  add_run(app, options);
  add_bench(app, options, flags, status);
  add_verify(app, options);
  std::vector<std::string> merged;
  add_merge(app, merged, options.file);
  app.add_subcommand("devices", "List the devices, and the files that each runs")
      ->footer("Example:\n  reprise devices")
      ->callback(list_devices);
  app.footer(
      "'reprise SUBCOMMAND --help' has an example of each.\n"
      "A file holds native code: run, bench or verify only one that you trust.");
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A subcommand");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) {
      const auto chosen = app.get_subcommands();
      throw ArgumentError(detail::text(error.what(), "; see 'reprise ",
                                       chosen.empty() ? "" : chosen[0]->get_name() + ' ',
                                       "--help'"));
    }
    app.exit(error);  // prints the help or the version, and returns
  }
  if (status == 0) finish_output();  // the harness has reported its own failure
  return status;
}

int report(const std::string& problem, int status) {
  std::cerr << "reprise: " << printable(problem) << '\n';
  return status;
}

}  // namespace
}  // namespace reprise::command

int main(int argc, char** argv) {
  using namespace reprise::command;
  guard_standard_streams();
  try {
    return execute(argc, argv);
  } catch (const reprise::ArgumentError& error) {
    return report(error.what(), exit_misuse);
  } catch (const std::bad_alloc&) {
    return report("the host has run out of memory", exit_failure);
  } catch (const std::exception& error) {
    return report(error.what(), exit_failure);
  }
}
