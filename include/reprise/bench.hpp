#pragma once

/// \file Include this in each file that defines benchmarks. One file of the program also includes
/// <reprise/bench/main.hpp>, which alone pays for compiling CLI11 and nlohmann_json.
/// <reprise/bench/device.hpp> adds timing on a stream.
///
///     void sum(reprise::bench::State& state) {
///       const std::vector<float> values(state.range(0));
///       for (auto _ : state) {
///         reprise::bench::do_not_optimize(std::reduce(values.begin(), values.end()));
///       }
///     }
///     REPRISE_BENCHMARK(sum)->range(8, 4096);

#include <reprise/bench/benchmark.hpp>
#include <reprise/bench/context.hpp>
#include <reprise/bench/do_not_optimize.hpp>
#include <reprise/bench/mode.hpp>
#include <reprise/bench/registry.hpp>
#include <reprise/bench/state.hpp>
