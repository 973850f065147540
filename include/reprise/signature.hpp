#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/dim.hpp>
#include <reprise/dtype.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// One axis of an input or output, over all the shapes that an executable
/// takes.
struct Axis {
  std::int64_t min = 0;
  std::int64_t max = 0;
  /// The index in `Signature::dims` of the dimension that this axis always
  /// equals. Without one, the axis is fixed, or belongs to an output whose size
  /// follows from the inputs in another way.
  std::optional<std::size_t> dim{};

  bool operator==(const Axis&) const = default;
};

/// An input or output of an executable.
struct Parameter {
  std::string name;
  DType dtype = DType::float32;
  std::vector<Axis> shape{};
  /// Whether the argument is a host value, not a tensor.
  bool scalar = false;
  /// Whether a call writes to this input.
  bool in_place = false;
  /// Why every call copies this tensor. It is usually empty, which means that calls use the tensor
  /// directly.
  std::string copied_because{};

  bool operator==(const Parameter&) const = default;
};

/// The inputs and outputs of an executable, and the dimensions that their shapes use.
struct Signature {
  std::vector<Dim> dims;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;

  /// A parameter's type as text, such as "float32[n, 3]".
  [[nodiscard]] std::string type_of(const Parameter& parameter) const {
    if (parameter.scalar) return std::string(name_of(parameter.dtype));
    const auto show = [&](const Axis& axis) {
      if (axis.dim) return dims.at(*axis.dim).name();
      return axis.min == axis.max ? detail::text(axis.min) : detail::text(axis.min, "..", axis.max);
    };
    return detail::text(parameter.dtype, '[', detail::join(parameter.shape, show), ']');
  }

  bool operator==(const Signature&) const = default;

  /// Prints "(a: float32[n], b: float32[n]) -> float32[n]".
  friend std::ostream& operator<<(std::ostream& out, const Signature& signature) {
    const auto input = [&](const Parameter& p) {
      return p.name + ": " + (p.in_place ? "in_place " : "") + signature.type_of(p);
    };
    const auto output = [&](const Parameter& p) { return signature.type_of(p); };
    const std::string results = detail::join(signature.outputs, output);
    return out << '(' << detail::join(signature.inputs, input) << ") -> "
               << (signature.outputs.size() == 1 ? results : '(' + results + ')');
  }
};

}  // namespace reprise::inline REPRISE_ABI
