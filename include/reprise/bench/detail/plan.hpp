#pragma once

#include <reprise/bench/benchmark.hpp>
#include <reprise/bench/detail/definition.hpp>
#include <reprise/bench/mode.hpp>
#include <reprise/bench/registry.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <regex>
#include <set>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// A benchmark with one list of arguments and one mode, which are both part of `name` and
/// `baseline`.
struct Case {
  std::string name;
  std::optional<std::string> baseline;
  std::vector<std::int64_t> arguments;
  std::optional<Mode> mode;
  const Definition* definition;
};

/// Cases that baselines connect, and that are therefore sampled together.
using Group = std::vector<Case>;

/// Each case's name, and that of its baseline.
using Baselines = std::map<std::string, std::optional<std::string>>;

/// `RunOptions::filter` as a predicate on names.
class Filter {
 public:
  explicit Filter(const std::string& text) : negated_{text.starts_with('-')} {
    try {
      pattern_.assign(text == "all" ? "" : text.substr(negated_ ? 1 : 0));
    } catch (const std::regex_error& error) {
      throw ArgumentError{"the filter '" + text + "' is not a regular expression: " + error.what()};
    }
  }

  bool operator()(const std::string& name) const {
    return std::regex_search(name, pattern_) != negated_;
  }

 private:
  bool negated_;
  std::regex pattern_;
};

inline Case make_case(const Definition& definition, const std::vector<std::int64_t>& arguments,
                      std::optional<Mode> mode) {
  std::string suffix;
  for (const std::int64_t argument : arguments) {
    suffix += '/' + std::to_string(argument);
  }
  if (mode) {
    suffix.append("/").append(name_of(*mode));
  }
  Case made{definition.name + suffix, definition.baseline, arguments, mode, &definition};
  if (made.baseline) {
    *made.baseline += suffix;
  }
  return made;
}

inline std::vector<Case> all_cases(const Registry& registry) {
  using reprise::detail::Inside;
  std::vector<Case> cases;
  for (const Benchmark& benchmark : Inside::of(registry)) {
    const Definition& definition = Inside::of(benchmark);
    if (definition.bad_option) {
      throw Error{"benchmark '" + definition.name + "': " + *definition.bad_option};
    }
    const auto add = [&](const std::vector<std::int64_t>& arguments) {
      if (definition.modes.empty()) {
        cases.push_back(make_case(definition, arguments, std::nullopt));
      }
      for (const Mode mode : definition.modes) {
        cases.push_back(make_case(definition, arguments, mode));
      }
    };
    if (definition.argument_lists.empty()) {
      add({});
    }
    for (const auto& arguments : definition.argument_lists) {
      add(arguments);
    }
  }
  return cases;
}

inline Baselines index_baselines(const std::vector<Case>& cases) {
  Baselines baselines;
  for (const Case& each : cases) {
    if (!baselines.emplace(each.name, each.baseline).second) {
      throw Error{"two benchmarks are named '" + each.name + "'; give one another with name()"};
    }
  }
  return baselines;
}

/// `name`, its baseline, that one's baseline, and so on.
inline std::vector<std::string> baseline_chain(const std::string& name,
                                               const Baselines& baselines) {
  std::vector<std::string> chain{name};
  while (const auto& next = baselines.at(chain.back())) {
    if (!baselines.contains(*next)) {
      throw Error{"benchmark '" + chain.back() + "' has an unknown baseline, '" + *next +
                  "'; register one with that name and the same arguments and mode"};
    }
    if (std::find(chain.begin(), chain.end(), *next) != chain.end()) {
      throw Error{"the baselines of '" + *next + "' lead back to it; remove one of them"};
    }
    chain.push_back(*next);
  }
  return chain;
}

/// The cases that `filter` selects, and their baselines, in the order of registration.
/// Every registration is checked, so that a filter hides no mistake.
inline std::vector<Group> plan(const Registry& registry, const Filter& filter) {
  const std::vector<Case> cases = all_cases(registry);
  const Baselines baselines = index_baselines(cases);

  std::set<std::string> selected;
  for (const Case& each : cases) {
    const auto chain = baseline_chain(each.name, baselines);
    if (filter(each.name)) {
      selected.insert(chain.begin(), chain.end());
    }
  }

  std::vector<Group> groups;
  std::map<std::string, std::size_t> group_of_root;
  for (const Case& each : cases) {
    if (selected.contains(each.name)) {
      const std::string root = baseline_chain(each.name, baselines).back();
      const auto [entry, is_new] = group_of_root.emplace(root, groups.size());
      if (is_new) {
        groups.emplace_back();
      }
      groups[entry->second].push_back(each);
    }
  }
  return groups;
}

}  // namespace reprise::inline REPRISE_ABI::bench::detail
