#pragma once

// Cuts a cubin down to some of its kernels. NVIDIA does not document the layout, so whatever is
// not known here ends the attempt. Sections are renumbered but symbols never are, since records
// of many kinds hold their indices.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/elf.hpp>
#include <reprise/detail/cubin/rewriter.hpp>
#include <reprise/detail/cubin/selection.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace reprise::inline REPRISE_ABI::detail {

/// A smaller image with only these kernels and what they may need: every variable, the device
/// functions, and the kernels that any of those refer to. Debugging sections go too.
///
/// Returns nothing if the image is malformed, is not fully understood, lacks one of the kernels or
/// has none to drop. Only the driver can say that the result loads, so ask it before relying on
/// that.
inline std::optional<Bytes> trim_cubin(std::span<const std::byte> image,
                                       std::span<const std::string> kernels) {
  try {
    const elf::Image whole(image);
    const elf::Selection selection(whole, kernels);
    if (!selection.drops_a_kernel()) return std::nullopt;
    Bytes trimmed = elf::Rewriter(whole, selection, image.size()).write();
    static_cast<void>(elf::Image(trimmed));
    return trimmed;
  } catch (const FormatError&) {
    return std::nullopt;
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
