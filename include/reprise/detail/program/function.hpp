#pragma once

// One function of an executable as plain data: its signature, and its plan for every shape.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/copy_on_write.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/detail/program/series.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A number that differs among a variant's plans, with its value for each shape. `field` is its
/// position in the order of `for_each_number`.
struct VaryingField {
  std::uint64_t field = 0;
  Series values;
  bool operator==(const VaryingField&) const = default;
};

/// The shapes that share kernels, topology and pointer layout, and so differ only in numbers.
struct Variant {
  Plan first;                           ///< The plan of the variant's first shape.
  std::vector<VaryingField> varying{};  ///< Sorted by field.
  bool operator==(const Variant&) const = default;
};

/// The arguments of one call that `save` and `verify` can make.
struct Sample {
  std::uint64_t shape = 0;
  /// For each input, bytes that are repeated or cut to fit it. An empty list stands for zeros.
  std::vector<Bytes> inputs{};
  std::optional<double> tolerance{};
  /// The inputs whose values are the caller's own, which `save` writes only on request.
  std::vector<std::size_t> given{};
  bool operator==(const Sample&) const = default;
};

/// `pattern`, repeated or cut to a length. An empty one gives zeros.
inline Bytes repeated(const Bytes& pattern, std::size_t bytes) {
  Bytes result(bytes);
  for (std::size_t at = 0; at < bytes && !pattern.empty(); at += pattern.size()) {
    std::memcpy(&result[at], pattern.data(), std::min(pattern.size(), bytes - at));
  }
  return result;
}

/// Shapes are numbered row-major over the positions of the signature's dimensions. A function with
/// no dimensions has the one shape 0.
struct Function {
  std::string name{};  ///< Its name in a bundle's package.
  Signature signature{};
  CopyOnWrite<std::vector<Variant>> variants{};  ///< They may take many megabytes.
  Series variant_of{};                           ///< For each shape, its variant.
  Series place_of{};              ///< For each shape, its position among that variant's shapes.
  std::uint64_t arena_bytes = 0;  ///< The largest arena that any shape needs.
  std::optional<Sample> sample{};
  /// For each variant, in place of its plan's. There are none unless the function was optimized.
  std::vector<Tuning> tunings{};
  bool operator==(const Function&) const = default;
};

}  // namespace reprise::inline REPRISE_ABI::detail
