#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/dim.hpp>
#include <reprise/dtype.hpp>

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// An input as its author declared it.
struct InputRequest {
  std::string name;
  DType dtype = DType::float32;
  std::vector<std::variant<std::int64_t, Dim>> shape{};
  bool scalar = false;
  bool in_place = false;
  Bytes sample{};  ///< Empty if none was given. It is repeated or cut to fit each shape.
};

}  // namespace reprise::inline REPRISE_ABI::detail
