#pragma once

// Bounds the value of a register by walking back to the instructions that may have set it. The
// offset in an indexed load does not tell which variable it reads: if `int key[8]` comes just
// before `table`, then `key[i]` and `table[i - 8]` compile to the same instructions.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/sass.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::sass {

/// What is known of a 32-bit value. By default, nothing is.
struct Value {
  static constexpr std::int64_t modulus = std::int64_t{1} << 32;

  /// The value equals a number from `low` to `high`, modulo 2 to the 32.
  std::int64_t low = 0, high = modulus - 1;
  /// The constant in `base + index * stride`. This is a hint at which variable an address is in,
  /// and never a reason to rule one out.
  std::optional<std::int64_t> base;
  bool is_window = false;  ///< Whether it is the low word at `window_at`.
  bool is_cyclic = false;  ///< Whether it depends on itself, as a loop's counter does.

  static Value exactly(std::int64_t number) { return between(number, number, number); }
  static Value between(std::int64_t low, std::int64_t high, std::optional<std::int64_t> base = 0) {
    Value value;
    value.base = base;
    if (low >= -modulus && high < modulus && high - low < modulus) {
      value.low = low;
      value.high = high;
    }
    return value;
  }

  [[nodiscard]] bool is_exact() const { return low == high; }
  [[nodiscard]] std::int64_t unsigned_limit() const { return low < 0 ? modulus - 1 : high; }

  [[nodiscard]] Value plus(const Value& other) const {
    Value sum = between(low + other.low, high + other.high, std::nullopt);
    sum.is_cyclic = is_cyclic || other.is_cyclic;
    // What an unrolled loop adds to its counter may lead past a short table, to the next variable.
    const bool steps = (is_cyclic && other.base != 0) || (other.is_cyclic && base != 0);
    if (base && other.base && !steps) sum.base = (*base + *other.base) % modulus;
    return sum;
  }

  [[nodiscard]] Value times(std::int64_t factor) const {
    if (factor == 1) return *this;
    if (factor <= -bank_bytes || factor >= bank_bytes) return {};
    if (is_exact()) return exactly(low * factor % modulus);
    // The constant in `table[64 - i]` marks the end of the table, so it is no hint.
    if (factor < 0) return between(high * factor, low * factor, std::nullopt);
    return between(low * factor, high * factor);
  }

  [[nodiscard]] Value either(const Value& other) const {
    Value both = between(std::min(low, other.low), std::max(high, other.high), std::nullopt);
    both.is_cyclic = is_cyclic || other.is_cyclic;
    if (both.is_cyclic) {
      // A loop that steps through a variable starts at the least of its offsets.
      both.base = base && other.base ? std::min(base, other.base) : std::max(base, other.base);
    } else if (base == other.base) {
      both.base = base;
    }
    return both;
  }
};

/// The instructions of one section, with what the image says of them.
struct Code {
  std::span<const std::byte> text;
  int chip = 0;
  std::span<const std::byte> literals;  ///< Empty if the driver changes them.
  std::set<std::uint64_t> entries;      ///< The offsets at which functions start.
  std::set<std::uint64_t> relocated;    ///< The offsets of instructions that the driver changes.
  std::vector<std::uint64_t> indirect_targets;  ///< Includes wherever a `brx` may go.

  [[nodiscard]] std::size_t size() const { return text.size() / Instruction::bytes; }
  [[nodiscard]] Instruction operator[](std::size_t index) const {
    const std::size_t at = index * Instruction::bytes;
    return {read_at(text, at), read_at(text, at + 8), chip};
  }
  /// The offset that a relative branch or call goes to.
  [[nodiscard]] std::uint64_t target_of(std::size_t index) const {
    return (index + 1) * Instruction::bytes + static_cast<std::uint64_t>((*this)[index].distance());
  }
};

class RegisterValues {
 public:
  explicit RegisterValues(const Code& code) : code_(code), steps_left_(64 * code.size() + 4096) {}

  /// The offset in its bank at which the instruction at `index` reads.
  Value offset_of(const ConstantRead& read, std::size_t index) {
    if (code_.relocated.contains(index * Instruction::bytes)) return {};
    if (!read.index) return Value::exactly(read.offset);
    const Value start = before(index, *read.index);
    Value offset = start.plus(Value::exactly(read.offset));
    // If the register has the variable's offset, the instruction's is just part of the subscript.
    if (start.base != 0 && !start.is_exact()) offset.base = start.base;
    return offset;
  }

  /// The offset that the instruction at `index` adds to the window, if it makes a pointer so.
  std::optional<std::int64_t> pointer_made_at(std::size_t index) {
    const Instruction instruction = code_[index];
    if (instruction.operation() != iadd3 && !instruction.is_two_way_sum()) return std::nullopt;
    Value offset = operand(index, 0);
    Value window = operand(index, 1);
    if (offset.is_window) std::swap(offset, window);
    return window.is_window && offset.is_exact() ? std::optional(offset.low) : std::nullopt;
  }

 private:
  static constexpr int max_depth = 48;

  /// Most functions have no indexed load, so this waits for the first question.
  void find_branches() {
    visited_.resize(code_.size());
    entries_ = code_.entries;
    entries_.insert(0);
    std::size_t indirect_edges = 0;
    for (std::size_t index = 0; index < code_.size(); ++index) {
      const Instruction instruction = code_[index];
      const unsigned op = instruction.operation();
      if (op == bra) {
        sources_.emplace(code_.target_of(index), index);
      } else if (op == call_rel && !instruction.is_indirect()) {
        entries_.insert(code_.target_of(index));
      } else if (op == brx || op == brxu) {
        indirect_edges += code_.indirect_targets.size();
        if (code_.indirect_targets.empty() || indirect_edges > steps_left_) steps_left_ = 0;
        if (steps_left_ == 0) return;
        for (const std::uint64_t target : code_.indirect_targets) sources_.emplace(target, index);
      } else if (op == jmp || op == jmx || op == jmxu) {
        steps_left_ = 0;
      }
    }
  }

  /// The instructions whose result `wanted` may hold at `index`. Empty if that is not known.
  std::vector<std::size_t> writers(std::size_t index, Register wanted) {
    if (visited_.empty()) find_branches();
    ++walk_;
    std::vector<std::size_t> found;
    std::vector<std::size_t> pending;
    const auto go_back_from = [&](std::size_t from) {
      const std::uint64_t offset = from * Instruction::bytes;
      if (entries_.contains(offset)) return false;
      if (code_[from - 1].may_fall_through()) pending.push_back(from - 1);
      const auto [first, last] = sources_.equal_range(offset);
      for (auto source = first; source != last; ++source) pending.push_back(source->second);
      return true;
    };
    if (steps_left_ == 0 || !go_back_from(index)) return {};
    while (!pending.empty()) {
      if (steps_left_ == 0) return {};
      --steps_left_;
      const std::size_t at = pending.back();
      pending.pop_back();
      if (std::exchange(visited_[at], walk_) == walk_) continue;
      const auto written = code_[at].written();
      if (!written) return {};
      if (written->contain(wanted)) {
        if (written->first.number != wanted.number) return {};
        found.push_back(at);
        if (!code_[at].is_guarded()) continue;
      }
      if (!go_back_from(at)) return {};
    }
    return found;
  }

  Value before(std::size_t index, Register source) {
    if (code_[index].is_zero(source)) return Value::exactly(0);
    std::optional<Value> value;
    for (const std::size_t writer : writers(index, source)) {
      const Value result = result_of(writer);
      value = value ? value->either(result) : result;
    }
    return value.value_or(Value{});
  }

  Value result_of(std::size_t index) {
    if (depth_ == max_depth || code_.relocated.contains(index * Instruction::bytes)) return {};
    // Whatever asks for this result while it is being worked out is part of a cycle.
    const auto [known, is_new] = results_.try_emplace(index);
    if (is_new) {
      known->second.is_cyclic = true;
      ++depth_;
      known->second = compute(index);
      --depth_;
    }
    return known->second;
  }

  Value constant(std::size_t index) {
    const auto read = code_[index].constant_read();
    if (!read) return {};
    const Value offset = offset_of(*read, index);
    if (read->bank == literal_bank) {
      if (!offset.is_exact() || offset.low < 0 || read->bytes < 4 ||
          offset.low + 4 > std::ssize(code_.literals)) {
        return {};
      }
      return Value::exactly(
          read_at<std::int32_t>(code_.literals, static_cast<std::size_t>(offset.low)));
    }
    Value value = read->load ? loaded(code_[index]) : Value::between(0, Value::modulus);
    value.is_window =
        read->bank == driver_bank && offset.is_exact() && offset.low == window_at(code_.chip);
    return value;
  }

  static Value loaded(const Instruction& load) {
    const bool is_small_and_unsigned = load.load_bytes() < 4 && load.bits(73) == 0;
    return Value::between(
        0, is_small_and_unsigned ? (1 << (8 * load.load_bytes())) - 1 : Value::modulus);
  }

  /// The first, second or third operand of an arithmetic instruction. Only sums can negate theirs,
  /// and others give those bits other meanings.
  Value operand(std::size_t index, int position, bool may_negate = false) {
    const Instruction in = code_[index];
    const auto sign = [&](unsigned bit) { return may_negate && in.bits(bit) != 0 ? -1 : 1; };
    const auto named_at = [&](unsigned first) {
      return before(index, {in.bits(first, 8), in.is_twin()});
    };
    if (position == 0) return named_at(24).times(sign(72));
    if ((position == 2) != in.slot_is_third()) return named_at(64).times(sign(75));
    switch (in.slot()) {
      case Instruction::Slot::immediate:
        return Value::exactly(in.signed_bits(32, 32));
      case Instruction::Slot::constant:
        return constant(index).times(sign(63));
      case Instruction::Slot::plain_register:
        return named_at(32).times(sign(63));
      default:
        return before(index, {in.bits(32, 8), true}).times(sign(63));
    }
  }

  /// The first register that an instruction writes, for those that compute addresses.
  Value compute(std::size_t index) {
    const Instruction in = code_[index];
    const auto plain = [&](int position) { return operand(index, position); };
    const auto term = [&](int position) { return operand(index, position, true); };
    if (in.is_long_form()) {
      const bool moves_immediate =
          in.operation() == mov && in.slot() == Instruction::Slot::immediate;
      return moves_immediate ? Value::exactly(in.signed_bits(24, 32)) : Value{};
    }
    if (in.is_two_way_sum()) return term(0).plus(term(1));
    // The compiler moves an immediate as `-0 * 0 + immediate` when other units are busy.
    if (in.is_half_fma() && in.slot_is_third() && in.slot() == Instruction::Slot::immediate &&
        in.bits(24, 8) == 0xff && in.bits(64, 23) == 0x1ff) {
      return plain(2);
    }
    const bool adds_carry = in.bits(74) != 0;
    switch (in.operation()) {
      case mov:
        return in.is_twin() || in.bits(72, 4) == 0xf ? plain(1) : Value{};
      case r2ur:
      case r2ur_before_90:
        return plain(0);
      case sel:
        return plain(0).either(plain(1));
      case iadd3:
        return adds_carry ? Value{} : term(0).plus(term(1)).plus(term(2));
      case imad:
      case imad_wide:
        return adds_carry ? Value{} : product(plain(0), plain(1)).plus(term(2));
      case lea:
        if (adds_carry || in.bits(80) != 0) return {};
        return term(0).times(std::int64_t{1} << in.bits(75, 5)).plus(term(1));
      case shf:
        return shifted(index);
      case lop3:
        // This truth table is that of `first & second`.
        if (in.bits(72, 8) != 0xc0) return {};
        return Value::between(0, std::min(plain(0).unsigned_limit(), plain(1).unsigned_limit()));
      case s2r:
        return special(in.bits(72, 8));
      case ldc:
      case uldc:
      case uldc_indexed:
      case ldcu:
        return constant(index);
      case ld:
      case ldg:
      case lds:
        return loaded(in);
      default:
        return {};
    }
  }

  static Value product(const Value& left, const Value& right) {
    if (right.is_exact()) return left.times(right.low);
    return left.is_exact() ? right.times(left.low) : Value::between(0, Value::modulus);
  }

  /// A funnel shift takes its low word from the first operand and its high word from the third.
  Value shifted(std::size_t index) {
    const Instruction in = code_[index];
    const Value count = operand(index, 1);
    const bool is_unsigned_word = in.bits(73, 2) == 3;
    const bool right = in.bits(76) != 0;
    const bool gives_high_word = in.bits(80) != 0;
    if (!count.is_exact() || count.low < 0 || count.low > 31 || !is_unsigned_word ||
        right != gives_high_word) {
      return {};
    }
    if (right) return Value::between(0, operand(index, 2).unsigned_limit() >> count.low);
    return operand(index, 0).times(std::int64_t{1} << count.low);
  }

  static Value special(unsigned number) {
    constexpr unsigned lane = 0x00, thread_x = 0x21, thread_z = 0x23;
    if (number == lane) return Value::between(0, 31);
    return Value::between(0, number >= thread_x && number <= thread_z ? 1023 : Value::modulus);
  }

  const Code& code_;
  std::size_t steps_left_;  // This keeps the time linear in the size of the code.
  std::set<std::uint64_t> entries_;
  std::multimap<std::uint64_t, std::size_t> sources_;  // branches, by their target's offset
  std::vector<std::size_t> visited_;                   // by instruction: the last walk through it
  std::size_t walk_ = 0;
  std::map<std::size_t, Value> results_;
  int depth_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail::sass
