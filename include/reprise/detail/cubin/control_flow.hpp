#pragma once

#include <reprise/detail/cubin/operands.hpp>
#include <reprise/detail/cubin/register_values.hpp>
#include <reprise/detail/cubin/sass.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::sass {

/// The instructions of one kernel, and the ways from each to the next.
class ControlFlow {
 public:
  /// Nothing unless every instruction is understood, and every branch stays in the kernel.
  static std::optional<ControlFlow> of(const Code& code) {
    ControlFlow flow(code);
    for (std::size_t index = 0; index < code.size(); ++index) {
      std::optional<Operands> operands = operands_of(code[index]);
      const std::optional<std::vector<std::size_t>> next = flow.successors(index);
      if (!operands || !next) return std::nullopt;
      flow.operands_.push_back(std::move(*operands));
      for (const std::size_t each : *next) flow.previous_[each].push_back(index);
    }
    for (std::size_t index = 0; index + 1 < code.size(); ++index) {
      if (code[index].operation() == call_rel && !flow.add_call(index)) return std::nullopt;
    }
    return flow;
  }

  [[nodiscard]] const Code& code() const noexcept { return *code_; }
  [[nodiscard]] const Operands& operands(std::size_t index) const { return operands_[index]; }

  /// The instructions that may run just before one. A call counts as coming just before the next.
  [[nodiscard]] const std::vector<std::size_t>& previous(std::size_t index) const {
    return previous_[index];
  }
  /// For the instruction after a call, those by which the callee returns.
  [[nodiscard]] std::span<const std::size_t> returns_to(std::size_t index) const {
    const auto found = returns_.find(index);
    return found == returns_.end() ? std::span<const std::size_t>() : found->second;
  }
  /// For the first instruction of a subroutine, the calls of it.
  [[nodiscard]] std::span<const std::size_t> calls_of(std::size_t index) const {
    const auto found = calls_.find(index);
    return found == calls_.end() ? std::span<const std::size_t>() : found->second;
  }

  /// Whether a register may be the same after a call as it was before.
  [[nodiscard]] bool may_preserve(std::size_t call, Register wanted) const {
    const std::span<const std::size_t> returns = returns_to(call + 1);
    std::set<std::size_t> seen;
    for (std::vector open(returns.begin(), returns.end()); !open.empty();) {
      const std::size_t index = open.back();
      open.pop_back();
      const bool sets = operands_[index].result.contain(wanted) && !(*code_)[index].is_guarded();
      if (sets || !seen.insert(index).second) continue;
      if (!calls_of(index).empty()) return true;
      open.insert(open.end(), previous_[index].begin(), previous_[index].end());
    }
    const Instruction in = (*code_)[call];
    return in.is_guarded() || in.bits(87, 4) != 7;
  }

 private:
  explicit ControlFlow(const Code& code) : code_(&code), previous_(code.size()) {}

  [[nodiscard]] std::optional<std::size_t> index_at(std::uint64_t offset) const {
    if (offset % Instruction::bytes != 0 || offset >= code_->text.size()) return std::nullopt;
    return offset / Instruction::bytes;
  }

  [[nodiscard]] std::optional<std::vector<std::size_t>> successors(std::size_t index) const {
    const Instruction in = (*code_)[index];
    const unsigned op = in.operation();
    std::vector<std::size_t> next;
    const bool leaves = (op == ret || op == brx) && !in.is_guarded() && in.bits(87, 4) == 7;
    if (!leaves && in.may_fall_through() && index + 1 < code_->size()) next.push_back(index + 1);
    // A collective `warpsync` sends the threads that take no part to the end of the collective.
    if (op == bra || (op == warpsync && in.bits(86) != 0)) {
      const std::optional<std::size_t> target = index_at(code_->target_of(index));
      if (!target) return std::nullopt;
      next.push_back(*target);
    } else if (op == brx) {
      if (code_->indirect_targets.empty()) return std::nullopt;
      for (const std::uint64_t offset : code_->indirect_targets) {
        if (const auto target = index_at(offset)) next.push_back(*target);
      }
    }
    return next;
  }

  bool add_call(std::size_t call) {
    const std::optional<std::size_t> entry = index_at(code_->target_of(call));
    if ((*code_)[call].is_indirect() || !entry) return false;
    std::vector<std::size_t>& calls = calls_[*entry];
    returns_[call + 1] = calls.empty() ? returns_from(*entry) : returns_[calls.front() + 1];
    calls.push_back(call);
    return true;
  }

  [[nodiscard]] std::vector<std::size_t> returns_from(std::size_t entry) const {
    std::vector<std::size_t> found;
    std::set<std::size_t> seen{entry};
    for (std::vector<std::size_t> open{entry}; !open.empty();) {
      const std::size_t index = open.back();
      open.pop_back();
      if ((*code_)[index].operation() == ret) found.push_back(index);
      for (const std::size_t next : successors(index).value_or(std::vector<std::size_t>())) {
        if (seen.insert(next).second) open.push_back(next);
      }
    }
    return found;
  }

  const Code* code_;
  std::vector<Operands> operands_;
  std::vector<std::vector<std::size_t>> previous_;
  std::map<std::size_t, std::vector<std::size_t>> returns_, calls_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::sass
