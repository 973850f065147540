#pragma once

// From the times of a call's nodes to the rows of a report.

#include <reprise/bench/detail/statistics.hpp>
#include <reprise/bench/detail/stopping.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "escape.hpp"
#include "kernel_names.hpp"
#include "node_text.hpp"

namespace reprise::command {

/// Seconds, with an entry for each round.
using Times = std::vector<double>;

struct NodeTimes {
  std::vector<Times> nodes;
  Times total;
  Times overhead;              ///< The times of a trivial node: a 4-byte memset.
  std::vector<double> runs{};  ///< How many times each node runs in a round.
  std::optional<std::string> warning{};

  /// `round` is what `NodeTimer` gave.
  void add(const std::vector<double>& round) {
    nodes.resize(round.size() - 1);
    total.push_back(0);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      nodes[i].push_back(round[i]);
      total.back() += round[i];
    }
    overhead.push_back(round.back());
  }
};

inline bench::Measurement measured(const Times& times, const bench::RunOptions& options) {
  bench::Measurement result;
  result.median = bench::Seconds(bench::detail::median(times));
  result.p99 = bench::Seconds(bench::detail::quantile(times, 0.99));
  result.noise = bench::detail::noise(times);
  result.settled = bench::detail::has_settled(times, options);
  result.samples = times.size();
  result.iterations = std::ssize(times);
  return result;
}

/// The total, the overhead, each kernel from the slowest down, and each node in order. The total is
/// the baseline, so a ratio is a share of it.
inline std::vector<bench::Result> node_results(const detail::Graph& graph, const detail::Code& code,
                                               const NodeTimes& times,
                                               const bench::RunOptions& options) {
  const auto share = [&](std::string name, const Times& part, bench::Counters counters = {}) {
    bench::Measurement result = measured(part, options);
    result.ratio = bench::detail::paired_ratio(part, times.total);
    result.counters = std::move(counters);
    return bench::Result{std::move(name), "total", 0, std::move(result)};
  };
  struct Sum {
    Times times;
    double nodes = 0;
  };
  std::map<std::string, Sum> sums;
  std::vector<bench::Result> nodes;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const NodeText node = describe(graph.nodes[i], code, qualified_name);
    nodes.push_back(
        share(detail::text("node/", i, '/', shortened(node.name, 48),
                           node.size.empty() ? "" : " (" + node.size + ')'),
              times.nodes[i],
              times.runs[i] == 1 ? bench::Counters{} : bench::Counters{{"runs", times.runs[i]}}));
    const detail::KernelOp* op = detail::kernel_op(graph.nodes[i]);
    Sum& sum =
        sums[op == nullptr ? node.name
                           : detail::text("kernel/", op->kernel, '/',
                                          shortened(demangled(code.kernels[op->kernel].name), 72))];
    sum.times.resize(times.total.size());
    std::ranges::transform(sum.times, times.nodes[i], sum.times.begin(), std::plus{});
    ++sum.nodes;
  }

  bench::Measurement total = measured(times.total, options);
  total.counters["nodes"] = static_cast<double>(nodes.size());
  if (times.warning) total.warnings = {*times.warning};
  std::vector<bench::Result> results{{"total", {}, 0, total},
                                     {"overhead", {}, 0, measured(times.overhead, options)}};
  for (const auto& [name, sum] : sums)
    results.push_back(share(name, sum.times, {{"nodes", sum.nodes}}));
  std::ranges::sort(results.begin() + 2, results.end(), {}, [](const bench::Result& row) {
    return std::pair(-std::get<bench::Measurement>(row.outcome).median, row.name);
  });
  results.insert(results.end(), nodes.begin(), nodes.end());
  return results;
}

}  // namespace reprise::command
