#pragma once

#include <reprise/detail/base/config.hpp>

#include <cstdint>
#include <variant>

namespace reprise::inline REPRISE_ABI {

/// A host value for a scalar input. A call converts it to the input's type.
using Scalar = std::variant<bool, std::int64_t, std::uint64_t, double>;

}  // namespace reprise::inline REPRISE_ABI
