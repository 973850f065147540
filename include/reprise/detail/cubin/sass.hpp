#pragma once

// The fields of machine instructions. NVIDIA does not document the encodings, so these come from
// comparing cubins with their listings.

#include <reprise/detail/cubin/elf.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace reprise::inline REPRISE_ABI::detail::sass {

/// The chip that an image is for, such as 90, if its instructions are known here.
inline std::optional<int> known_chip(const elf::Header& header) {
  const int abi = header.ident[8];
  if (abi != 7 && abi != 8) return std::nullopt;
  const auto chip = static_cast<int>((abi == 7 ? header.flags : header.flags >> 8) & 0xff);
  for (const int known : {75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121}) {
    if (chip == known) return chip;
  }
  return std::nullopt;
}

// The banks of constant memory.
inline constexpr unsigned driver_bank = 0;    ///< The driver's values, then the parameters.
inline constexpr unsigned literal_bank = 2;   ///< Numbers that belong to one function.
inline constexpr unsigned variable_bank = 3;  ///< The `__constant__` variables.
inline constexpr unsigned address_bank = 4;   ///< The addresses of variables and functions.
inline constexpr std::int64_t bank_bytes = 1 << 16;

/// Where the driver's bank holds the generic address of the variables' bank. Code adds an offset to
/// that to make a pointer to a `__constant__` variable.
inline std::int64_t window_at(int chip) { return chip < 90 ? 0x50 : chip < 100 ? 0xd0 : 0x120; }

/// The low 9 bits of an instruction, named as in listings. Some have a twin for uniform registers,
/// whose number is greater by `uniform_twin`.
// clang-format off
enum Opcode : unsigned {
  mov = 0x002, p2r = 0x003, r2p = 0x004, cs2r = 0x005, vote = 0x006, sel = 0x007, fsel = 0x008,
  fmnmx = 0x009, fset = 0x00a, fsetp = 0x00b, isetp = 0x00c, iadd3 = 0x010, lea = 0x011,
  lop3 = 0x012, iabs = 0x013, prmt = 0x016, imnmx = 0x017, shf = 0x019, sgxt = 0x01a, bmsk = 0x01b,
  plop3 = 0x01c, fmul = 0x020, fadd = 0x021, ffma = 0x023, imad = 0x024, imad_wide = 0x025,
  imad_hi = 0x027, dmul = 0x028, dadd = 0x029, dsetp = 0x02a, dfma = 0x02b, hadd2 = 0x030,
  hfma2 = 0x031, hmul2 = 0x032, hsetp2 = 0x034, iadd = 0x035, viadd = 0x036, f2fp = 0x03e,
  i2fp = 0x045, vimnmx = 0x048, uniform_twin = 0x080, uldc = 0x0b9, uldc_indexed = 0x0bb,
  r2ur = 0x0ca, flo = 0x100, brev = 0x101, fchk = 0x102, f2f = 0x104, f2i = 0x105, i2f = 0x106,
  frnd = 0x107, mufu = 0x108, popc = 0x109, f2f_64 = 0x110, f2i_64 = 0x111, i2f_64 = 0x112,
  frnd_64 = 0x113, nop = 0x118, s2r = 0x119, depbar = 0x11a, bar = 0x11d, bsync = 0x141,
  break_out = 0x142, call_abs = 0x143, call_rel = 0x144, bssy = 0x145, yield = 0x146, bra = 0x147,
  warpsync = 0x148, brx = 0x149, jmp = 0x14a, jmx = 0x14c, exit_thread = 0x14d, lepc = 0x14e,
  brxu = 0x158, jmxu = 0x159, ld = 0x180, ldg = 0x181, ldc = 0x182, ldl = 0x183, lds = 0x184,
  st = 0x185, stg = 0x186, stl = 0x187, sts = 0x188, shfl = 0x189, ldcu = 0x1ac,
  r2ur_before_90 = 0x1c2, s2ur = 0x1c3,
  // These are known only for sm_90.
  vimnmx3 = 0x00f, idp = 0x026, preexit = 0x02d, acqbulk = 0x02e, elect = 0x02f, hset2 = 0x033,
  imma = 0x037, i2ip = 0x039, ldsm = 0x03b, hmma = 0x03c, dmma = 0x03f,
  hmnmx2 = 0x040, stsm = 0x044, viaddmnmx = 0x046, uiadd3_64 = 0x097, uflo = 0x0bd,
  upopc = 0x0bf, endcollective = 0x11b, b2r = 0x11c, ret = 0x150, bpt = 0x15c, nanosleep = 0x15d,
  atom = 0x18a, atom_cas = 0x18b, atoms = 0x18c, atoms_cas = 0x18d, redg = 0x18e, cctl = 0x18f,
  membar = 0x192, match = 0x1a1, atom_float = 0x1a2, atomg_float = 0x1a3, redg_float = 0x1a6,
  syncs = 0x1a7, atomg = 0x1a8, atomg_cas = 0x1a9, qspc = 0x1aa, errbar = 0x1ab, ldgsts = 0x1ae,
  ldgdepbar = 0x1af, arrives = 0x1b0, syncs_uniform = 0x1b2, utmaldg = 0x1b4,
  utmastg = 0x1b5, utmaredg = 0x1b6, utmacmdflush = 0x1b7, utmapf = 0x1b8, utmacctl = 0x1b9,
  stas = 0x1bd, redux = 0x1c4, warpgroup = 0x1c5, fence = 0x1c6, ucgabar = 0x1c7,
  usetmaxreg = 0x1c8, usetshmsz = 0x1c9, hgmma = 0x1f0, igmma = 0x1f1, qgmma = 0x1f3
};
// clang-format on

struct Register {
  unsigned number;
  bool uniform;
};

/// Consecutive registers, which an instruction writes.
struct Registers {
  Register first;
  unsigned count;

  [[nodiscard]] bool contain(Register other) const {
    return other.uniform == first.uniform && other.number - first.number < count;
  }
};

/// A read of `bytes` bytes of a bank, at `offset` plus the value of `index`.
struct ConstantRead {
  unsigned bank;
  std::int64_t offset;
  std::int64_t bytes;
  std::optional<Register> index;
  /// Whether it is a load. Otherwise it is an operand, and `bytes` is only an upper bound.
  bool load;
};

class Instruction {
 public:
  static constexpr std::size_t bytes = 16;

  /// What an arithmetic instruction has in bits 32 to 63, which is its second or third operand.
  enum class Slot : std::uint8_t { plain_register, immediate, constant, uniform_register };

  Instruction(std::uint64_t low, std::uint64_t high, int chip)
      : low_(low), high_(high), chip_(chip) {}

  /// A field of at most 32 bits, which must lie within one half of the instruction.
  [[nodiscard]] unsigned bits(unsigned first, unsigned count = 1) const {
    const std::uint64_t rest = first < 64 ? low_ >> first : high_ >> (first - 64);
    return static_cast<unsigned>(rest & ((std::uint64_t{1} << count) - 1));
  }
  [[nodiscard]] std::int64_t signed_bits(unsigned first, unsigned count) const {
    const std::int64_t sign = std::int64_t{1} << (count - 1);
    return (bits(first, count) ^ sign) - sign;
  }

  /// The opcode, with a uniform twin given as the instruction that it mirrors.
  [[nodiscard]] unsigned operation() const { return bits(0, 9) - (is_twin() ? uniform_twin : 0U); }
  [[nodiscard]] bool is_twin() const {
    // clang-format off
    switch (bits(0, 9) - uniform_twin) {
      case mov: case vote: case sel: case isetp: case iadd3: case lea: case lop3: case prmt:
      case shf: case sgxt: case plop3: case imad: case imad_wide: case p2r: case r2p: case bmsk:
        return true;
      default:
        return false;
    }
    // clang-format on
  }
  [[nodiscard]] bool is_guarded() const { return bits(12, 4) != 7; }
  [[nodiscard]] bool is_zero(Register source) const {
    return source.number == (source.uniform && chip_ < 100 ? 63U : 255U);
  }

  [[nodiscard]] Slot slot() const {
    if (form() == 2 || form() == 4) return Slot::immediate;
    if (form() == 3 || form() == 5) return Slot::constant;
    return form() >= 6 ? Slot::uniform_register : Slot::plain_register;
  }
  [[nodiscard]] bool slot_is_third() const { return form() == 2 || form() == 3 || form() == 7; }

  /// Whether it is one of the 64-bit moves and selections that sm_120 brought, whose operands are
  /// laid out differently.
  [[nodiscard]] bool is_long_form() const {
    return chip_ >= 100 && slot_is_third() && (operation() == mov || operation() == sel);
  }
  /// The opcode `iadd` was a form of `hfma2` before sm_100.
  [[nodiscard]] bool is_half_fma() const { return operation() == (chip_ < 100 ? iadd : hfma2); }
  [[nodiscard]] bool is_two_way_sum() const {
    if (slot_is_third()) return false;
    return operation() == viadd ? bits(72, 9) == 0
                                : operation() == iadd && chip_ >= 100 && bits(74, 3) == 0;
  }

  /// How many bytes a load reads.
  [[nodiscard]] unsigned load_bytes() const {
    const unsigned size = bits(73, 3);
    return size < 4 ? 1U << (size / 2) : 1U << (size - 2);
  }

  [[nodiscard]] std::optional<ConstantRead> constant_read() const {
    const unsigned op = operation();
    const unsigned bank = bits(54, 5);
    if (chip_ >= 100 ? bits(0, 12) == (0x600 | ldcu) : op == uldc_indexed) {
      return load(bank, op == ldcu ? signed_bits(37, 17) : signed_bits(38, 16), true);
    }
    if (slot() != Slot::constant) return std::nullopt;
    if (op == ldc) return load(bank, signed_bits(38, 16), false);
    // With this bit, a uniform register describes a buffer that takes the place of a bank.
    if (bits(91) != 0) return std::nullopt;
    if (op == uldc) return ConstantRead{bank, bits(38, 16), load_bytes(), std::nullopt, true};
    if (op > frnd_64 || is_long_form()) return std::nullopt;
    const bool wide = (op >= imad_wide && op <= dfma) || op >= f2f_64;
    const unsigned offset = bits(38, 16);
    return ConstantRead{bank, offset, wide && offset % 8 == 0 ? 8 : 4 - offset % 4, std::nullopt,
                        false};
  }

  /// Whether it is a load whose index register also picks the bank.
  [[nodiscard]] bool picks_its_bank() const { return operation() == ldc && bits(78, 2) != 0; }

  /// The registers that it may write. Nothing means that it may write any.
  [[nodiscard]] std::optional<Registers> written() const {
    const auto some = [&](unsigned count) { return Registers{{bits(16, 8), is_twin()}, count}; };
    const auto uniform = [&](unsigned count) { return Registers{{bits(16, 8), true}, count}; };
    // A pair of registers starts at an even number.
    const unsigned pair = bits(16) == 0 ? 2 : 1;
    // clang-format off
    switch (operation()) {
      case r2p: case fsetp: case isetp: case plop3: case dsetp: case hsetp2: case fchk: case nop:
      case depbar: case bar: case bsync: case break_out: case bssy: case yield: case bra:
      case warpsync: case brx: case exit_thread: case st: case stg: case stl: case sts:
        return some(0);
      case p2r: case vote: case fsel: case fmnmx: case fset: case iadd3: case lea: case lop3:
      case iabs: case prmt: case shf: case sgxt: case bmsk: case fmul: case fadd: case ffma:
      case imad: case imad_hi: case hadd2: case hfma2: case hmul2: case viadd: case f2fp: case i2fp:
      case vimnmx: case flo: case brev: case f2f: case f2i: case i2f: case frnd: case mufu:
      case popc: case s2r: case shfl:
        return some(1);
      case mov:
        return some(is_long_form() || bits(80) != 0 ? 2 : 1);
      case sel: case imnmx: case iadd:
        return some(chip_ >= 100 ? pair : 1);
      case cs2r: case imad_wide: case dmul: case dadd: case dfma: case f2f_64: case f2i_64:
      case i2f_64: case frnd_64: case lepc:
        return some(pair);
      case ld: case ldg: case ldc: case ldl: case lds:
        return some((load_bytes() + 3) / 4);
      case uldc: case uldc_indexed: case ldcu:
        return uniform((load_bytes() + 3) / 4);
      case r2ur: case r2ur_before_90: case s2ur:
        return uniform(1);
      default:
        return std::nullopt;
    }
    // clang-format on
  }

  /// How far a relative branch or call goes from the end of the instruction, in bytes.
  [[nodiscard]] std::int64_t distance() const {
    const std::int64_t upper = signed_bits(64, 18) * (std::int64_t{1} << 30) + bits(34, 30);
    return (chip_ < 90 ? upper : upper * 256 + bits(16, 8)) * 4;
  }
  /// Whether a call takes its target from a register or a bank.
  [[nodiscard]] bool is_indirect() const { return form() != 4; }
  [[nodiscard]] bool may_fall_through() const {
    if (is_guarded() || bits(87, 4) != 7 || form() != 4) return true;
    // A branch may also depend on whether the warp has diverged.
    return operation() == bra ? bits(32, 2) != 0 || bits(91) != 0 : operation() != exit_thread;
  }

 private:
  [[nodiscard]] unsigned form() const { return bits(9, 3); }

  [[nodiscard]] ConstantRead load(unsigned bank, std::int64_t offset, bool uniform) const {
    const Register index{bits(24, 8), uniform};
    return {bank, offset, load_bytes(), is_zero(index) ? std::nullopt : std::optional(index), true};
  }

  std::uint64_t low_, high_;
  int chip_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::sass
