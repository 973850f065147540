#pragma once

// The subcommands, apart from the command line. They print to standard output, and throw
// `ArgumentError` for misuse and any other exception for a failure.

#include <reprise/bench/benchmark.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/result.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reprise::command {

/// The parsed command line. Each subcommand reads only the options that it has flags for.
struct Options {
  std::string file;
  std::optional<std::string> entry;  ///< The name of one of the file's functions.
  std::optional<std::string>
      target;  ///< An architecture, perhaps with ':' and a count of multiprocessors.
  int device = 0;
  std::uint64_t seed = 0;
  std::vector<std::string> inputs;  ///< NAME=FILE, or NAME=VALUE for a scalar.
  std::optional<std::string> inputs_file;
  std::optional<std::string> state_in;
  std::optional<std::string> state_out;
  std::vector<std::string> dims;  ///< NAME=SIZE.
  std::string output_dir;
  std::string report_file;  ///< Where `bench` also writes its results.
  bool overwrite_inputs = false;
  bool cast = false;
  bool no_verify = false;
  bool fewer_multiprocessors = false;
  bool per_node = false;
  bool json = false;
  bool dot = false;
};

void inspect(const Options& options);

/// Ends the process if it succeeds.
void run(const Options& options);

/// Checks the file and the inputs of `bench`, with no device.
void check_call(const Options& options);

/// Returns the function that `bench` times, which keeps the file loaded.
bench::Benchmark::Function load_call(const Options& options);

/// The rows of `bench --per-node`.
std::vector<bench::Result> time_nodes(const Options& options, const bench::RunOptions& sampling);

void verify(const Options& options);

/// Joins `files` into one.
void merge_into(const std::vector<std::string>& files, const std::string& path);

void list_devices();

}  // namespace reprise::command
