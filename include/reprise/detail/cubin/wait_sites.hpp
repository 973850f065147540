#pragma once

// Where a kernel that is launched early must wait. All that it does before then overlaps the last
// kernel, so the later the better.

#include <reprise/detail/cubin/operands.hpp>
#include <reprise/detail/cubin/register_values.hpp>
#include <reprise/detail/cubin/sass.hpp>

#include <cstddef>
#include <optional>
#include <set>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::sass {

class WaitSites {
 public:
  using Sites = std::set<std::size_t>;

  /// Instructions that can be moved, and that the wait may follow. Every thread runs one of them
  /// before it touches any memory but its launch's constants, and before it exits. There are none
  /// if the code is not understood.
  static Sites of(const Code& code) {
    WaitSites search(code);
    for (std::size_t index = 0; index < code.size(); ++index) {
      if (!operands_of(code[index])) return {};
      const std::size_t target = search.target_of(index);
      if (code[index].operation() == bra && target < index) search.mark_loop(target, index);
    }
    return search.from(0, 4).value_or(Sites{});
  }

 private:
  explicit WaitSites(const Code& code) : code_(code), in_loop_(code.size()) {}

  [[nodiscard]] std::size_t target_of(std::size_t index) const {
    return code_.target_of(index) / Instruction::bytes;
  }

  /// A wait in a loop would be run at every turn.
  void mark_loop(std::size_t first, std::size_t last) {
    for (std::size_t index = first; index <= last; ++index) in_loop_[index] = true;
  }

  /// The sites for all the ways on from an instruction, which may cross a few branches.
  // NOLINTNEXTLINE(misc-no-recursion): as deep as `branches`
  [[nodiscard]] std::optional<Sites> from(std::size_t index, int branches) const {
    std::optional<Sites> latest;
    for (; index + 1 < code_.size() && may_run_early(index); ++index) {
      if (operands_of(code_[index]).value_or(Operands{}).pure) latest = Sites{index};
    }
    if (branches == 0 || index >= code_.size() || !is_plain_branch(index)) return latest;
    std::optional<Sites> sites = from(target_of(index), branches - 1);
    if (!sites || !code_[index].may_fall_through()) return sites ? sites : latest;
    std::optional<Sites> others = from(index + 1, branches - 1);
    if (!others) return latest;
    sites->merge(*others);
    return sites;
  }

  [[nodiscard]] bool is_plain_branch(std::size_t index) const {
    return code_[index].operation() == bra && code_[index].bits(32, 2) == 0 && !in_loop_[index] &&
           target_of(index) > index && !code_.relocated.contains(index * Instruction::bytes);
  }

  /// Those that are not pure stay in their places, since the image may list where they are.
  [[nodiscard]] bool may_run_early(std::size_t index) const {
    const Instruction in = code_[index];
    const std::optional<ConstantRead> read = in.constant_read();
    if (in_loop_[index] || code_.relocated.contains(index * Instruction::bytes) ||
        in.picks_its_bank() || (read && read->bank != driver_bank))
      return false;
    const unsigned op = in.operation();
    const bool makes_zeros = op == cs2r && in.bits(72, 8) == 0xff;  // and reads no clock
    return operands_of(in).value_or(Operands{}).pure || op == s2r || op == s2ur || op == nop ||
           op == bssy || op == i2f || op == f2i || op == mufu || makes_zeros || in.is_half_fma();
  }

  const Code& code_;
  std::vector<bool> in_loop_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::sass
