#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/signature.hpp>

#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

using Names = std::vector<std::string>;

/// Interns the parameters' names for the life of the process. A call's results can then outlive
/// their executable without counting references to it.
REPRISE_DETAIL_VISIBLE inline const Names& intern_names(const std::vector<Parameter>& parameters) {
  static std::mutex mutex;
  static auto* const lists = new std::set<Names>;
  Names names;
  names.reserve(parameters.size());
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  const std::scoped_lock lock(mutex);
  return *lists->insert(std::move(names)).first;
}

}  // namespace reprise::inline REPRISE_ABI::detail
