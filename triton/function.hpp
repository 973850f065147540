#pragma once

#include <reprise/signature.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace reprise::triton {

/// The lowest and the highest value that an integer input may hold.
using Bounds = std::pair<std::int64_t, std::int64_t>;

/// A saved function, as requests see it.
struct Function {
  Signature signature;
  /// The outputs, and then each in-place input as `NAME_out`.
  std::vector<Parameter> results;
  std::map<std::string, Bounds> bounds{};  ///< By input.
};

}  // namespace reprise::triton
