#pragma once

// The names of a bundle's functions, and those under which it lists their tensors.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>
#include <reprise/shape.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

inline bool is_function_name(std::string_view name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '.' || c == '-';
  };
  return !name.empty() && name.size() <= limits::function_name_bytes &&
         std::ranges::all_of(name, allowed);
}

/// What is wrong with these as the names of a bundle's functions, if anything.
inline std::optional<std::string> fault_in_names(std::span<const std::string> names) {
  if (names.empty()) return "the bundle has no functions";
  if (names.size() > limits::functions)
    return text("the bundle has ", names.size(), " functions, and the limit is ",
                limits::functions);
  std::set<std::string_view> taken;
  for (const std::string& name : names) {
    if (!is_function_name(name)) {
      return text("the name of function ", taken.size(), " is not 1 to ",
                  limits::function_name_bytes, " ASCII letters, digits, '_', '.' or '-'");
    }
    if (!taken.insert(name).second) return text("two functions are named '", name, "'");
  }
  return std::nullopt;
}

/// Throws `ArgumentError` unless `name` is one of `names`.
inline std::size_t find_function(std::span<const std::string> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  throw ArgumentError(text("there is no function named '", name, "'; the names are [",
                           join(names, std::identity{}), ']'));
}

/// A weight or state, as one function names it.
struct NamedPlace {
  std::string function;
  std::string name;
  Address address = 0;
  DType dtype = DType::uint8;
  Shape shape{};

  [[nodiscard]] bool is_same_tensor(const NamedPlace& other) const {
    return dtype == other.dtype && shape == other.shape &&
           (address == other.address || shape.count() == 0);
  }
};

/// The names under which a bundle lists these tensors, each with its position in `places`. A name
/// that means one tensor is listed once. Any other is listed as "function/name" for each function.
inline std::vector<std::pair<std::string, std::size_t>> listed_names(
    std::span<const NamedPlace> places) {
  std::map<std::string, const NamedPlace*> meanings;
  const auto agrees = [&](const std::string& name, const NamedPlace& place) {
    return meanings.try_emplace(name, &place).first->second->is_same_tensor(place);
  };
  std::set<std::string_view> ambiguous;
  for (const NamedPlace& place : places) {
    if (!agrees(place.name, place)) ambiguous.insert(place.name);
  }
  meanings.clear();
  std::vector<std::pair<std::string, std::size_t>> listed;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const NamedPlace& place = places[i];
    const std::string name =
        ambiguous.contains(place.name) ? place.function + '/' + place.name : place.name;
    if (!meanings.contains(name)) listed.emplace_back(name, i);
    if (agrees(name, place)) continue;
    throw ArgumentError(text("the name '", name,
                             "' would stand for two of the bundle's tensors; ask each function for "
                             "its own"));
  }
  return listed;
}

}  // namespace reprise::inline REPRISE_ABI::detail
