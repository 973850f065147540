#pragma once

// Which bytes of its parameters a kernel can read. Whatever the others hold, it does the same.

#include <reprise/detail/cubin/control_flow.hpp>
#include <reprise/detail/cubin/kernel_body.hpp>
#include <reprise/detail/cubin/register_values.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

namespace sass {

/// Where the driver's bank holds the generic addresses of itself and of the parameters.
inline constexpr std::int64_t bank_window = 0xc0, parameter_window = 0x198;

/// Whether a read at this offset in the driver's bank may lead to any of the parameters.
inline bool reaches_whole_bank(const Value& offset) {
  if (!offset.is_exact()) return offset.low < 0 || offset.high >= bank_bytes / 2;
  return (offset.low & ~4) == bank_window || (offset.low & ~4) == parameter_window;
}

}  // namespace sass

/// A flag for each byte. It is empty if the code is not understood, or may read any of them.
inline std::vector<bool> parameter_reads(const KernelBody& body) {
  if (!sass::ControlFlow::of(body.code)) return {};
  std::vector<bool> read(body.parameters.bytes);
  const auto base = static_cast<std::int64_t>(body.parameters.base);
  sass::RegisterValues values(body.code);
  for (std::size_t index = 0; index < body.code.size(); ++index) {
    const std::optional<sass::ConstantRead> constant = body.code[index].constant_read();
    if (constant && body.code[index].picks_its_bank()) return {};
    if (!constant || constant->bank != sass::driver_bank) continue;
    const sass::Value offset = values.offset_of(*constant, index);
    if (sass::reaches_whole_bank(offset)) return {};
    const std::int64_t end = std::min(offset.high + constant->bytes - base, std::ssize(read));
    for (std::int64_t at = std::max<std::int64_t>(offset.low - base, 0); at < end; ++at)
      read[static_cast<std::size_t>(at)] = true;
  }
  return read;
}

}  // namespace reprise::inline REPRISE_ABI::detail
