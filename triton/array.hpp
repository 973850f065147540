#pragma once

#include <reprise/dtype.hpp>
#include <reprise/error.hpp>
#include <reprise/shape.hpp>

#include <array>
#include <cstddef>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::triton {

/// A tensor on the host.
struct Array {
  DType dtype = DType::uint8;
  Shape shape{};
  std::vector<std::byte> bytes{};
};

template <class... Parts>
std::string sentence(const Parts&... parts) {
  std::ostringstream words;
  (words << ... << parts);
  return words.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw ArgumentError(sentence(parts...));
}

/// Triton's name for an element type, such as "FP32".
inline const char* triton_name(DType dtype) {
  constexpr std::array names{"BOOL",   "INT8",   "INT16", "INT32", "INT64", "UINT8", "UINT16",
                             "UINT32", "UINT64", "FP16",  "BF16",  "FP32",  "FP64"};
  static_assert(names.size() == static_cast<std::size_t>(DType::complex64));
  if (dtype >= DType::complex64)
    refuse("Triton has no type for ", dtype, "; take and return a view of it as another type");
  return names.at(static_cast<std::size_t>(dtype));
}

}  // namespace reprise::triton
