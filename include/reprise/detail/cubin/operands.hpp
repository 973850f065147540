#pragma once

// How addresses move through one instruction of sm_90. Floating-point arithmetic cannot carry an
// address, so its inputs are left out. An opcode that is missing here, such as a texture fetch,
// makes its whole kernel one that is not understood.

#include <reprise/detail/cubin/sass.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::sass {

/// The one chip whose instructions are known this well.
inline constexpr int understood_chip = 90;

/// Kinds of memory, as bits. A generic address may lead to any of them.
enum Space : std::uint8_t { no_space = 0, shared = 1, local = 2, global = 4, generic = 7 };

struct Operands {
  struct Input {
    Registers registers;
    /// Whether its value can come out whole, as a term of a sum does and a factor does not.
    bool whole = true;
  };

  Registers result{};           ///< It may write more than these, but nothing that is an address.
  std::vector<Input> inputs{};  ///< What its result, or what it stores in its block, is made of.
  Space loads = no_space;
  Space stores = no_space;
  std::vector<Registers> address{};  ///< The terms of its address in global memory.
  /// Holds the address of a tensor map, which has the address that it loads from or stores to.
  std::optional<Register> tensor_map{};
  bool polls = false;  ///< It sees what running kernels write, as an atomic or volatile load does.
  unsigned predicates = 0;  ///< A bit for each predicate that it may set, other than uniform ones.
  bool pure = false;  ///< It only computes from registers and constants, wherever it is placed.
};

class OperandReader {
 public:
  explicit OperandReader(Instruction instruction) : in_(instruction) {}

  [[nodiscard]] std::optional<Operands> read() const {
    std::optional<Operands> found = integer();
    if (found) found->pure = true;
    if (!found) found = memory();
    if (!found) found = other();
    if (found) found->predicates = predicates();
    return found;
  }

 private:
  using Input = Operands::Input;

  [[nodiscard]] Registers at(unsigned first, unsigned count = 1) const {
    return named(first, count, in_.is_twin());
  }
  [[nodiscard]] Registers uniform_at(unsigned first, unsigned count = 1) const {
    return named(first, count, true);
  }
  [[nodiscard]] Registers named(unsigned first, unsigned count, bool uniform) const {
    const Register start{in_.bits(first, uniform ? 6 : 8), uniform};
    return {start, in_.is_zero(start) ? 0 : count};
  }

  [[nodiscard]] Registers in_slot(unsigned count = 1) const {
    if (in_.slot() == Instruction::Slot::plain_register) return at(32, count);
    return in_.slot() == Instruction::Slot::uniform_register ? uniform_at(32, count) : Registers{};
  }
  [[nodiscard]] Registers second() const { return in_.slot_is_third() ? at(64) : in_slot(); }
  [[nodiscard]] Registers third(unsigned count = 1) const {
    return in_.slot_is_third() ? in_slot(count) : at(64, count);
  }

  [[nodiscard]] Operands computes(std::vector<Input> inputs, unsigned count = 1) const {
    return {at(16, count), std::move(inputs)};
  }

  [[nodiscard]] unsigned predicates() const {
    constexpr unsigned all = 0x7f;  // the eighth is the constant `true`
    const unsigned first = 1U << in_.bits(81, 3) & all;
    if (in_.is_twin()) return 0;
    // clang-format off
    switch (in_.operation()) {
      case r2p: case call_abs: case call_rel:
        return all;
      case ldgsts:
        return 1U << in_.bits(87, 3) & all;
      case iadd3: case isetp: case plop3: case fsetp: case dsetp: case hsetp2: case vimnmx:
        return first | (1U << in_.bits(84, 3) & all);
      case lea: case lop3: case imad: case imad_wide: case imad_hi:
      case shfl: case r2ur: case vote: case flo: case match: case fchk: case b2r: case elect:
      case qspc: case syncs: case ldg: case atom: case atom_cas: case atom_float: case atomg:
      case atomg_cas: case atomg_float: case atoms_cas:
        return first;
      default:
        return 0;
    }
    // clang-format on
  }

  [[nodiscard]] std::optional<Operands> integer() const {
    const bool times_one =
        in_.slot() == Instruction::Slot::immediate && !in_.slot_is_third() && in_.bits(32, 32) == 1;
    const bool unshifted = in_.bits(75, 5) == 0;
    switch (in_.operation()) {
      case mov:
      case iabs:
        return computes({{in_slot()}});
      case sel:
      case fsel:
      case sgxt:
      case viadd:
        return computes({{at(24)}, {in_slot()}});
      case vimnmx:
        return computes({{at(24)}, {in_slot()}});
      case prmt:
        return computes({{at(24)}, {second()}, {third()}});
      case iadd3:
      case lop3:
      case viaddmnmx:
      case vimnmx3:
        return computes({{at(24)}, {second()}, {third()}});
      case uiadd3_64:
        return Operands{uniform_at(16, 2),
                        {{uniform_at(24, 2)}, {uniform_at(64, 2)}, {wide_slot()}}};
      case lea:
        // Only the form that gives the high word of a 64-bit index has a third operand.
        return computes(
            {{at(24), unshifted},
             {second()},
             {in_.bits(80) != 0 && in_.bits(73) == 0 ? third() : Registers{}, unshifted}});
      case shf:
        return computes({{at(24), false}, {second(), false}, {third(), false}});
      case imad:
        return computes({{at(24), times_one}, {second(), false}, {third()}});
      case imad_wide:
        return computes({{at(24), false}, {second(), false}, {third(2)}}, 2);
      case imad_hi:
        return computes({{at(24), false}, {second(), false}, {third(2), false}});
      case p2r:
        return computes({{at(24)}});
      case ldc:
        return computes({}, loaded_words());
      case uldc:
      case uldc_indexed:
        return Operands{.result = uniform_at(16, loaded_words())};
      case isetp:
      case plop3:
      case r2p:
        return Operands{};
      default:
        return std::nullopt;
    }
  }

  [[nodiscard]] Registers wide_slot() const {
    return in_.slot() == Instruction::Slot::immediate ? Registers{} : uniform_at(32, 2);
  }

  [[nodiscard]] unsigned loaded_words() const { return (in_.load_bytes() + 3) / 4; }

  /// An atomic's type is a 64-bit integer if it has one of these codes.
  [[nodiscard]] unsigned atomic_words() const {
    return in_.bits(73, 3) == 2 || in_.bits(73, 3) == 5 ? 2 : in_.bits(73, 4) == 4 ? 4 : 1;
  }

  /// A register, perhaps with a uniform one that is added to it or says how to cache.
  [[nodiscard]] std::vector<Registers> global_address(unsigned uniform_field) const {
    const Registers plain = at(24, in_.bits(24) == 0 ? 2 : 1);
    if (in_.bits(91) == 0) return {plain};
    return {plain, uniform_at(uniform_field, 2)};
  }

  [[nodiscard]] Operands load(Space space) const {
    Operands made{.result = at(16, loaded_words()), .loads = space};
    if ((space & global) == 0) return made;
    constexpr unsigned weak = 0, constant = 4;
    made.address = global_address(32);
    made.polls = in_.bits(77, 4) != weak && in_.bits(77, 4) != constant;
    return made;
  }

  [[nodiscard]] Operands store(Space space, unsigned words) const {
    Operands made{.stores = space};
    if (space != global) made.inputs = {{at(32, words)}};
    if ((space & global) != 0) made.address = global_address(64);
    return made;
  }

  [[nodiscard]] Operands atomic(Space space, unsigned words, bool swaps = false) const {
    Operands made = store(space, words);
    made.result = at(16, words);
    made.loads = space;
    made.polls = (space & global) != 0;
    if (swaps && space != global) made.inputs.push_back({at(64, words)});
    return made;
  }

  [[nodiscard]] std::optional<Operands> memory() const {
    const unsigned matrices = 1U << in_.bits(72, 2);
    // clang-format off
    switch (in_.operation()) {
      case ld: return load(generic);
      case ldg: return load(global);
      case ldl: return load(local);
      case lds: return load(shared);
      case st: return store(generic, loaded_words());
      case stg: return store(global, loaded_words());
      case stl: return store(local, loaded_words());
      case sts: case stas: return store(shared, loaded_words());
      case stsm: return store(shared, matrices);
      case ldsm: return Operands{.result = at(16, matrices), .loads = shared};
      case atom: return atomic(generic, atomic_words());
      case atom_cas: return atomic(generic, atomic_words(), true);
      case atom_float: return atomic(generic, 1);
      case atomg: case atomg_cas: return atomic(global, atomic_words());
      case atomg_float: return atomic(global, 1);
      case atoms: return atomic(shared, atomic_words());
      case atoms_cas: return compare_in_block();
      case redg: case redg_float:
        return Operands{.stores = global, .address = global_address(64), .polls = true};
      case ldgsts:
        return Operands{.loads = global, .stores = shared, .address = copy_address()};
      case utmaldg: case utmapf:
        return Operands{.loads = global, .stores = shared, .tensor_map = uniform_at(24).first};
      case utmastg: case utmaredg:
        return Operands{.stores = global, .tensor_map = uniform_at(24).first};
      case cctl:  // it may discard what it points to
        return Operands{.stores = global, .address = {at(24, 2)}};
      default: return std::nullopt;
    }
    // clang-format on
  }

  /// The form that only says whether it swapped has a result of one word.
  [[nodiscard]] Operands compare_in_block() const {
    Operands made = atomic(shared, atomic_words(), true);
    if (in_.bits(87) != 0) made.result = at(16);
    return made;
  }

  /// In one form, the uniform register is a part of the address in shared memory.
  [[nodiscard]] std::vector<Registers> copy_address() const {
    if (in_.slot_is_third()) return global_address(64);
    return {at(24, 2)};
  }

  [[nodiscard]] std::optional<Operands> other() const {
    // clang-format off
    switch (in_.operation()) {
      case shfl: return computes({{at(24)}});
      case r2ur: case redux: return Operands{uniform_at(16), {{at(24)}}};
      case s2ur: case uflo: case upopc: return Operands{uniform_at(16)};
      case cs2r: return computes({}, in_.bits(80) != 0 ? 2 : 1);
      case dmul: case dadd: case dfma: case lepc: return computes({}, 2);
      case fmnmx: case fset: case fmul: case fadd: case ffma: case hadd2: case hfma2: case hmul2:
      case hset2: case iadd: case f2fp: case hmnmx2: case i2fp: case brev: case f2f: case f2i:
      case i2f: case frnd: case mufu: case popc: case f2f_64: case i2f_64: case frnd_64: case s2r:
      case bmsk: case idp: case i2ip: case vote: case flo:
      case match:
        return computes({});
      case f2i_64: return computes({}, in_.bits(75, 2) == 3 ? 2 : 1);
      case nop: case depbar: case bsync: case break_out: case bssy: case yield: case warpsync:
      case bra: case brx: case exit_thread: case hmma: case imma: case dmma: case hgmma:
      case igmma: case qgmma: case ldgdepbar: case membar:
      case fsetp: case dsetp: case hsetp2: case fchk: case bar: case b2r: case elect: case qspc:
      case preexit: case acqbulk: case endcollective: case call_abs: case call_rel: case ret:
      case bpt: case nanosleep: case syncs: case syncs_uniform: case errbar:
      case arrives: case utmacmdflush: case warpgroup: case fence: case ucgabar: case usetmaxreg:
      case usetshmsz:
        return Operands{};
      case utmacctl:  // only the form that prefetches a tensor map, which is then not rewritten
        return in_.bits(82) != 0 ? std::optional(Operands{}) : std::nullopt;
      default: return std::nullopt;
    }
    // clang-format on
  }

  Instruction in_;
};

/// Nothing for an instruction that is not understood.
inline std::optional<Operands> operands_of(Instruction instruction) {
  return OperandReader(instruction).read();
}

}  // namespace reprise::inline REPRISE_ABI::detail::sass
