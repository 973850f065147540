#pragma once

#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/passes/packer.hpp>
#include <reprise/detail/program/shapes.hpp>

#include <cstdint>
#include <set>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The shapes to try for real: all of them where there are few. Otherwise they are `opt`, the two
/// `ends` of each variant, the smallest ones, which have every remainder that a kernel may
/// mishandle, and some from all over the range.
inline std::set<std::uint64_t> shapes_to_prove(const Signature& signature,
                                               const std::vector<Packer::Ends>& ends) {
  constexpr std::uint64_t few = 64;
  constexpr std::uint64_t each_kind = 8;
  const std::uint64_t count = shape_count(signature);
  std::set<std::uint64_t> shapes{opt_shape(signature)};
  for (const auto& [first, last] : ends) shapes.insert({first, last});
  for (std::uint64_t i = 0; i < (count <= few ? count : each_kind); ++i) {
    shapes.insert({i, philox(Draw{count, 0}, i).x % count});
  }
  return shapes;
}

}  // namespace reprise::inline REPRISE_ABI::detail
