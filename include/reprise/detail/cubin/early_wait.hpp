#pragma once

// Lets a finished kernel be launched before the one that it follows has ended. An instruction
// moves to new room at its end, with a wait for that kernel, so no offset changes:
//
//     LDC R1, ...                 LDC R1, ...
//     ISETP P0, ...      --->     BRA room
//     @P0 EXIT                    @P0 EXIT   <-------------------------------.
//     ...                         ...                                        |
//                           room: ISETP P0, ...; wait and trigger; BRA

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/trigger.hpp>
#include <reprise/detail/cubin/elf.hpp>
#include <reprise/detail/cubin/kernel_body.hpp>
#include <reprise/detail/cubin/records.hpp>
#include <reprise/detail/cubin/wait_sites.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::sass {

/// An instruction's two halves.
struct Encoding {
  std::uint64_t low, high;
};

inline constexpr Encoding wait_for_previous{0x782e, 0x000f'ea00'0000'0000};  // griddepcontrol.wait
inline constexpr Encoding launch_next{0x782d, 0x000f'ea00'0000'0000};        // ...launch_dependents
inline constexpr Encoding no_operation{0x7918, 0x000f'c000'0000'0000};

/// The branch at instruction number `from` that goes to number `to`.
inline Encoding branch(std::size_t from, std::size_t to) {
  const std::uint64_t words = (to - from - 1) * Instruction::bytes / 4;  // it wraps, to go back
  return {0x7947 | (words & 0xff) << 16 | (words >> 8) << 34,
          0x000f'ea00'0380'0000 | (words >> 38 & 0x3ffff)};
}

/// A kernel's instructions with the wait. Nothing if its code is not understood.
inline std::optional<Bytes> with_wait(const Code& code, Trigger trigger) {
  const WaitSites::Sites sites = WaitSites::of(code);
  if (sites.empty()) return std::nullopt;
  Bytes text(code.text.begin(), code.text.end());
  const auto next = [&] { return text.size() / Instruction::bytes; };
  const auto add = [&](Encoding instruction) { elf::append(text, bytes_of(instruction)); };
  for (const std::size_t site : sites) {
    // An operand that is kept for the next instruction does not survive a branch.
    constexpr std::uint64_t reuse_flags = std::uint64_t{0xf} << 58;
    for (const std::size_t index : {site, site == 0 ? site : site - 1}) {
      const std::size_t high = index * Instruction::bytes + 8;
      write_at(text, high, read_at(text, high) & ~reuse_flags);
    }
    const auto moved = read_at<Encoding>(text, site * Instruction::bytes);
    write_at(text, site * Instruction::bytes, branch(site, next()));
    add(moved);
    if (trigger == Trigger::before_wait) add(launch_next);
    add(wait_for_previous);
    if (trigger == Trigger::after_wait) add(launch_next);
    add(branch(next(), site + 1));
  }
  const std::size_t end = round_up(next() + 8, 8);  // the GPU fetches ahead
  while (next() < end) add(no_operation);
  return text;
}

}  // namespace reprise::inline REPRISE_ABI::detail::sass

namespace reprise::inline REPRISE_ABI::detail {

/// A copy of an image, in which kernels are given the wait one by one.
class WaitPatcher {
 public:
  /// The image must outlive this. Throws `FormatError` for a malformed one.
  explicit WaitPatcher(std::span<const std::byte> image)
      : cubin_(image), original_bytes_(image.size()), patched_(image.begin(), image.end()) {}

  /// Returns false, and leaves the kernel as it is, unless it has a `KernelBody`. So a patched
  /// kernel never reads a `__constant__`, which the wait would not bring up to date.
  bool patch(std::string_view kernel, Trigger trigger) {
    const std::optional<KernelBody> body = kernel_body(cubin_, original_bytes_, kernel);
    const std::optional<Bytes> text = body ? sass::with_wait(body->code, trigger) : std::nullopt;
    if (!body || !text) return false;

    // The longer code goes at the image's end. The driver needs no table of segments.
    elf::Header header = cubin_.header();
    header.segments_at = header.segments = 0;
    write_at(patched_, 0, header);
    elf::Section section = cubin_.section(body->section);
    constexpr std::uint64_t alignment = 1024;
    patched_.resize(section.offset = round_up(patched_.size(), alignment));
    section.bytes = text->size();
    elf::append(patched_, *text);
    write_at(patched_, header.sections_at + body->section * sizeof section, section);

    elf::Symbol symbol = cubin_.symbols()[body->symbol].symbol;
    symbol.bytes = text->size();
    const auto table = std::ranges::find(cubin_.sections(), elf::symbol_table, &elf::Section::type);
    write_at(patched_, table->offset + body->symbol * sizeof symbol, symbol);
    return true;
  }

  [[nodiscard]] const Bytes& image() const noexcept { return patched_; }

 private:
  elf::Image cubin_;
  std::size_t original_bytes_;
  Bytes patched_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
