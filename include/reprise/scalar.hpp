#pragma once

#include <cstdint>
#include <variant>

namespace reprise {

/// A host value for a scalar input. A call converts it to the input's type.
using Scalar = std::variant<bool, std::int64_t, std::uint64_t, double>;

}  // namespace reprise
