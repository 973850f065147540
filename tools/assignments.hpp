#pragma once

// Flags of the form NAME=VALUE.

#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>
#include <reprise/signature.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "numbers.hpp"

namespace reprise::command {

/// The value that `words` give to each of `items`. A name may itself hold '=', so the longest match
/// wins: "a=b=1" sets the item "a=b" rather than "a".
template <class Item, class Name>
std::vector<std::optional<std::string>> assigned(const char* flag,
                                                 const std::vector<std::string>& words,
                                                 const std::vector<Item>& items, Name name_in) {
  const auto name = [&](const Item& item) { return std::invoke(name_in, item); };
  std::vector<std::optional<std::string>> values(items.size());
  for (const std::string& word : words) {
    std::size_t best = 0;
    std::size_t length = 0;
    for (std::size_t i = 0; i < items.size(); ++i) {
      const std::string start = name(items[i]) + '=';
      if (start.size() <= length || !word.starts_with(start)) continue;
      best = i;
      length = start.size();
    }
    if (length == 0) {
      throw ArgumentError(detail::text(flag, " '", word, "' must be NAME=VALUE, and the file's ",
                                       "names are [", detail::join(items, name), ']'));
    }
    if (values[best]) {
      throw ArgumentError(detail::text(flag, " gives '", name(items[best]), "' twice"));
    }
    values[best] = word.substr(length);
  }
  return values;
}

/// For each dimension, the size that was chosen, if any.
using ChosenSizes = std::vector<std::optional<std::int64_t>>;

inline ChosenSizes parse_dims(const Signature& signature, const std::vector<std::string>& words) {
  const auto values = assigned("--dim", words, signature.dims, &Dim::name);
  ChosenSizes sizes(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) continue;
    const Dim& dim = signature.dims[i];
    sizes[i] = number_in<std::int64_t>(*values[i]);
    if (!sizes[i] || !dim.position_of(*sizes[i])) {
      throw ArgumentError(
          detail::text("--dim '", dim.name(), '=', *values[i], "' is not a size of ", dim));
    }
  }
  return sizes;
}

/// The chosen sizes, and `opt` for the rest.
inline std::vector<std::int64_t> completed(const Signature& signature, const ChosenSizes& chosen) {
  std::vector<std::int64_t> sizes(chosen.size());
  for (std::size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = chosen[i].value_or(signature.dims[i].opt());
  return sizes;
}

}  // namespace reprise::command
