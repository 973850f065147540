#pragma once

// Tensors and dimensions, from the JSON in which reprise_torch describes them.

#include <reprise/any_tensor.hpp>
#include <reprise/dim.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>
#include <reprise/shape.hpp>

#include <nlohmann/json.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace shim {

namespace rp = reprise;
using Json = nlohmann::json;

inline rp::DType dtype_in(const Json& tensor) {
  const std::string name = tensor.at("dtype");
  for (int i = 0; i <= static_cast<int>(rp::DType::float4_e2m1fn_x2); ++i) {
    if (rp::name_of(static_cast<rp::DType>(i)) == name) return static_cast<rp::DType>(i);
  }
  throw rp::ArgumentError("reprise has no element type '" + name + "'");
}

inline rp::Shape shape_in(const Json& tensor) {
  return rp::Shape(tensor.at("shape").get<std::vector<std::int64_t>>());
}

inline void* address_in(const Json& tensor) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has addresses as integers
  return reinterpret_cast<void*>(tensor.at("address").get<std::uintptr_t>());
}

inline rp::AnyTensor<> borrow(const Json& tensor) {
  return rp::AnyTensor<>::borrow(address_in(tensor), dtype_in(tensor), shape_in(tensor));
}

inline rp::Dim dim_in(const Json& axis) {
  const std::string name = axis.at("name");
  if (axis.contains("sizes")) return rp::Dim::of(name, axis.at("sizes"));
  return rp::Dim(name, axis.at("min"), axis.at("opt"), axis.at("max")).step(axis.at("step"));
}

}  // namespace shim
