#pragma once

// NVIDIA's own sections of a cubin, and the records in them, as far as reprise must know them.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/elf.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::elf {

inline void expect(bool understood) {
  if (!understood) throw FormatError("a cubin's layout is not one that can be trimmed");
}

inline void append(Bytes& bytes, std::span<const std::byte> more) {
  bytes.insert(bytes.end(), more.begin(), more.end());
}

inline bool holds_symbols(const Section& section) {
  return section.type == symbol_table || section.type == mercury_symbols;
}

inline bool holds_attributes(const Section& section) {
  return section.type == attributes || section.type == mercury_attributes;
}

inline bool holds_call_graph(const Section& section) {
  return section.type == call_graph || section.type == mercury_call_graph;
}

/// Whether `Section::info` is the index of the section that this one belongs to. Otherwise it
/// refers to symbols.
inline bool info_is_section(const Section& section) {
  return !holds_symbols(section) && section.type != mercury_code &&
         (section.flags & instructions) == 0;
}

/// Whether trimming knows the section's type. An unknown type might hold indices that trimming
/// changes.
inline bool is_understood(const Section& section) {
  // The unnamed types hold plain data: variables, relocation rules, constant banks, chip features.
  constexpr auto types = std::to_array<std::uint32_t>({program_bits,
                                                       symbol_table,
                                                       string_table,
                                                       relocations_with_addends,
                                                       note,
                                                       relocations,
                                                       attributes,
                                                       call_graph,
                                                       prototypes,
                                                       mercury_code,
                                                       mercury_relocations,
                                                       mercury_attributes,
                                                       mercury_symbols,
                                                       mercury_call_graph,
                                                       0x70000008,
                                                       0x7000000b,
                                                       0x7000007c,
                                                       0x7000007d,
                                                       0x70000084,
                                                       0x70000086});
  return !has_contents(section) ||
         std::find(types.begin(), types.end(), section.type) != types.end();
}

/// A record of `.nv.info`: a format, a kind, and 16 bits that are a value or the payload's size.
struct InfoRecord {
  static constexpr std::uint8_t sized = 4;
  static constexpr std::uint8_t parameters = 0x0a;      ///< Says where they lie in their bank.
  static constexpr std::uint8_t externs = 0x0f;         ///< Lists symbols that a function uses.
  static constexpr std::uint8_t branch_targets = 0x34;  ///< Lists where indirect branches go.

  std::uint8_t kind;
  std::span<const std::byte> record;

  [[nodiscard]] std::span<const std::byte> payload() const { return record.subspan(4); }

  /// The symbol of the function whose frame size, minimum or maximum stack size, or register count
  /// this record gives.
  [[nodiscard]] std::uint32_t subject() const {
    expect((kind == 0x11 || kind == 0x12 || kind == 0x23 || kind == 0x2f) && payload().size() == 8);
    return read_at<std::uint32_t>(payload(), 0);
  }
};

inline std::vector<InfoRecord> read_attributes(std::span<const std::byte> rest) {
  std::vector<InfoRecord> result;
  while (!rest.empty()) {
    expect(rest.size() >= 4);
    const auto format = read_at<std::uint8_t>(rest, 0);
    const std::size_t bytes =
        format == InfoRecord::sized ? 4U + read_at<std::uint16_t>(rest, 2) : 4;
    expect(format >= 1 && format <= InfoRecord::sized && bytes % 4 == 0 && bytes <= rest.size());
    result.push_back({read_at<std::uint8_t>(rest, 1), rest.first(bytes)});
    rest = rest.subspan(bytes);
  }
  return result;
}

/// A record of `.nv.callgraph` or `.nv.prototype`.
struct CallGraphRecord {
  /// In the call graph, a record with symbol 0 is a heading: its value is one of these, and says
  /// what the following records mean.
  enum Heading : std::int32_t { calls = -1, address_taken = -2, calls_pointer = -3, refers = -4 };

  std::uint32_t symbol;
  std::int32_t value;  ///< A symbol under `calls` and `refers`; else a prototype's string offset.
};

}  // namespace reprise::inline REPRISE_ABI::detail::elf
