#pragma once

// A view of the ELF64 image that a cubin is, which trusts no offset in it. The types are declared
// here because <elf.h> would put thousands of macros into every user's program.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::elf {

struct Header {
  std::array<std::uint8_t, 16> ident;
  std::uint16_t type, machine;
  std::uint32_t version;
  std::uint64_t entry, segments_at, sections_at;
  std::uint32_t flags;
  std::uint16_t header_bytes, segment_bytes, segments, section_bytes, sections, section_names;
};

struct Segment {
  std::uint32_t type, flags;
  std::uint64_t offset, address, physical_address, file_bytes, memory_bytes, alignment;
};

struct Section {
  std::uint32_t name, type;
  std::uint64_t flags, address, offset, bytes;
  std::uint32_t link, info;
  std::uint64_t alignment, entry_bytes;
};

struct Symbol {
  std::uint32_t name;
  std::uint8_t info, other;
  std::uint16_t section;
  std::uint64_t value, bytes;
};

static_assert(sizeof(Header) == 64 && sizeof(Segment) == 56 && sizeof(Section) == 64 &&
              sizeof(Symbol) == 24);

/// The magic number, 64 bits, little-endian.
inline constexpr std::array<std::uint8_t, 6> ident{0x7f, 'E', 'L', 'F', 2, 1};
inline constexpr std::uint16_t machine_cuda = 190;
/// The `Header::type` of an image that needs no more linking.
inline constexpr std::uint16_t executable = 2;

// Section types.
inline constexpr std::uint32_t program_bits = 1;
inline constexpr std::uint32_t symbol_table = 2;
inline constexpr std::uint32_t string_table = 3;
inline constexpr std::uint32_t relocations_with_addends = 4;
inline constexpr std::uint32_t note = 7;
inline constexpr std::uint32_t no_bits = 8;
inline constexpr std::uint32_t relocations = 9;
inline constexpr std::uint32_t wide_indices = 18;
inline constexpr std::uint32_t attributes = 0x70000000;  // .nv.info
inline constexpr std::uint32_t call_graph = 0x70000001;
inline constexpr std::uint32_t prototypes = 0x70000002;

// From sm_100, an image has a second form of each function, "Mercury", with tables of its own.
inline constexpr std::uint32_t mercury_code = 0x70000016;
inline constexpr std::uint32_t mercury_relocations = 0x70000082;
inline constexpr std::uint32_t mercury_attributes = 0x70000083;
inline constexpr std::uint32_t mercury_symbols = 0x70000085;
inline constexpr std::uint32_t mercury_call_graph = 0x7000008a;

// Section flags.
inline constexpr std::uint64_t allocated = 2;
inline constexpr std::uint64_t instructions = 4;

// Section indices from `first_reserved` are not sections; `wide_index` means "stored elsewhere".
inline constexpr std::uint16_t first_reserved = 0xff00;
inline constexpr std::uint16_t wide_index = 0xffff;

// Symbol types, and the bit of `Symbol::other` that tells a kernel from a device function.
inline constexpr std::uint8_t object = 1;
inline constexpr std::uint8_t function = 2;
inline constexpr std::uint8_t cuda_object = 13;
inline constexpr std::uint8_t entry_point = 0x10;

/// Whether a section's bytes are in the image. CUDA has types of its own for zeroed global, local,
/// shared and reserved shared memory.
inline bool has_contents(const Section& section) {
  constexpr std::array<std::uint32_t, 6> without{0,          no_bits,    0x70000007,
                                                 0x70000009, 0x7000000a, 0x70000015};
  return std::find(without.begin(), without.end(), section.type) == without.end();
}

inline bool holds_relocations(const Section& section) {
  return section.type == relocations || section.type == relocations_with_addends;
}

inline bool is_kernel(const Symbol& symbol) {
  return (symbol.info & 0xf) == function && (symbol.other & entry_point) != 0;
}

[[noreturn]] inline void refuse(const std::string& problem) {
  throw FormatError("a module is not a sound cubin: " + problem);
}

/// The entries of a table, which need not be aligned.
template <class Entry>
std::vector<Entry> entries(std::span<const std::byte> table) {
  if (table.size() % sizeof(Entry) != 0) refuse("a table ends within an entry");
  std::vector<Entry> result(table.size() / sizeof(Entry));
  for (std::size_t i = 0; i < result.size(); ++i) {
    result[i] = read_at<Entry>(table, i * sizeof(Entry));
  }
  return result;
}

/// The string at `offset` in a table that `Image::strings` returned.
inline const char* string_at(std::span<const std::byte> table, std::uint32_t offset) {
  if (offset >= table.size()) refuse("a name lies outside its string table");
  return reinterpret_cast<const char*>(table.data() + offset);
}

/// A view of an image whose tables all lie within it. Throws `FormatError` for any other.
class Image {
 public:
  struct Definition {
    Symbol symbol;
    std::uint32_t section;
    [[nodiscard]] int type() const { return symbol.info & 0xf; }
  };

  struct Relocation {
    std::uint64_t offset;
    std::uint32_t symbol;  ///< An index into `symbols()`.
  };

  explicit Image(std::span<const std::byte> bytes) : bytes_(bytes) {
    const auto header = read_at<Header>(part(0, 1, sizeof(Header), "header"), 0);
    if (!std::equal(ident.begin(), ident.end(), header.ident.begin())) {
      refuse("it is not a 64-bit little-endian ELF image");
    }
    if (header.machine != machine_cuda) {
      refuse(text("it is for ELF machine ", header.machine, ", not CUDA"));
    }
    read_sections(header);
    check_segments(header);
    for (std::size_t index = 0; index < sections_.size(); ++index) {
      if (sections_[index].type == symbol_table) read_symbols(index);
    }
    read_relocations();
  }

  [[nodiscard]] Header header() const { return read_at<Header>(bytes_, 0); }
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  /// The symbols that belong to a section.
  [[nodiscard]] const std::vector<Definition>& definitions() const { return definitions_; }
  /// Every symbol, by its index. One that belongs to no section has section 0.
  [[nodiscard]] const std::vector<Definition>& symbols() const { return symbols_; }
  [[nodiscard]] const Section& section(std::uint64_t index) const {
    if (index >= sections_.size()) {
      refuse(text("it refers to section ", index, " of ", sections_.size()));
    }
    return sections_[index];
  }
  [[nodiscard]] std::span<const std::byte> contents(const Section& section) const {
    if (!has_contents(section) || section.bytes == 0) return {};
    return part(section.offset, section.bytes, 1, "section");
  }
  /// A table that ends in a zero, so that every string in it ends too.
  [[nodiscard]] std::span<const std::byte> strings(std::uint64_t index) const {
    const auto table = contents(section(index));
    if (section(index).type != string_table || table.empty() || table.back() != std::byte{0}) {
      refuse(text("section ", index, " is not a terminated string table"));
    }
    return table;
  }
  [[nodiscard]] std::string_view name(const Section& section) const {
    return string_at(section_names_, section.name);
  }
  [[nodiscard]] std::string_view name(const Symbol& symbol) const {
    return string_at(symbol_names_, symbol.name);
  }

  /// Whether the symbol is a `__device__` or `__constant__` variable.
  [[nodiscard]] bool is_variable(const Definition& definition) const {
    if (definition.type() != object && definition.type() != cuda_object) return false;
    const std::string_view home = start_of_name(sections_[definition.section]);
    return definition.symbol.bytes != 0 &&
           (home == ".nv.global" || home == ".nv.global.init" || home == ".nv.constant3");
  }

  /// Where the driver writes within the symbol as it loads the image, by ascending offset from the
  /// symbol's start.
  [[nodiscard]] std::vector<Relocation> relocations_in(const Definition& definition) const {
    std::vector<Relocation> found;
    for (auto next = written_.lower_bound({definition.section, definition.symbol.value});
         next != written_.end() && next->first.first == definition.section; ++next) {
      const std::uint64_t offset = next->first.second - definition.symbol.value;
      if (offset >= definition.symbol.bytes) break;
      found.push_back({offset, next->second});
    }
    return found;
  }

  /// The records of a section that `holds_relocations`.
  [[nodiscard]] std::vector<Relocation> relocations_of(const Section& table) const {
    std::vector<Relocation> found;
    for_each_relocation(table, [&](const Relocation& each) { found.push_back(each); });
    return found;
  }

  /// Whether the symbol stands for code, of this image or of the driver.
  [[nodiscard]] bool is_code(const Definition& definition) const {
    return definition.type() == function ||
           (sections_[definition.section].flags & instructions) != 0;
  }

  /// The first 32 bytes of a section's name, which is enough to recognise the known sections.
  /// Measuring a long name in full for each symbol would take quadratic time.
  [[nodiscard]] std::string_view start_of_name(const Section& section) const {
    const char* const first = string_at(section_names_, section.name);
    const std::string_view start(first,
                                 std::min<std::size_t>(32, section_names_.size() - section.name));
    return start.substr(0, start.find('\0'));
  }

 private:
  template <class Visit>
  void for_each_relocation(const Section& table, Visit visit) const {
    const std::size_t stride = table.type == relocations ? 16 : 24;
    const auto records = contents(table);
    if (records.size() % stride != 0) refuse("a table ends within an entry");
    for (std::size_t at = 0; at < records.size(); at += stride) {
      visit(Relocation{read_at(records, at), read_at<std::uint32_t>(records, at + 12)});
    }
  }

  [[nodiscard]] std::span<const std::byte> part(std::uint64_t offset, std::uint64_t count,
                                                std::uint64_t each, const char* what) const {
    if (offset > bytes_.size() || count > (bytes_.size() - offset) / each) {
      refuse(text("its ", what, " at offset ", offset, " runs past the image's ",
                  counted(bytes_.size(), "byte")));
    }
    return bytes_.subspan(offset, count * each);
  }

  void read_sections(const Header& header) {
    if (header.sections_at == 0 || header.section_bytes != sizeof(Section)) {
      refuse("it has no table of 64-byte section headers");
    }
    const auto table = [&](std::uint64_t count) {
      return entries<Section>(part(header.sections_at, count, sizeof(Section), "section table"));
    };
    // Numbers too large for the header's 16 bits are kept in section 0.
    const Section first = table(1).front();
    sections_ = table(header.sections == 0 ? first.bytes : header.sections);
    section_names_ =
        strings(header.section_names == wide_index ? first.link : header.section_names);
    for (const Section& each : sections_) {
      static_cast<void>(contents(each));
      static_cast<void>(section(each.link));
      string_at(section_names_, each.name);
    }
  }

  void check_segments(const Header& header) const {
    if (header.segments == 0) return;
    if (header.segment_bytes != sizeof(Segment)) refuse("its program headers are not 56 bytes");
    const auto table = part(header.segments_at, header.segments, sizeof(Segment), "segment table");
    for (const Segment& segment : entries<Segment>(table)) {
      if (segment.file_bytes == 0) continue;
      static_cast<void>(part(segment.offset, segment.file_bytes, 1, "segment"));
    }
  }

  void read_symbols(std::size_t table) {
    if (!symbol_names_.empty()) refuse("it has two symbol tables");
    symbol_names_ = strings(sections_[table].link);
    const auto wide_table = std::find_if(sections_.begin(), sections_.end(), [&](const Section& s) {
      return s.type == wide_indices && s.link == table;
    });
    std::vector<std::uint32_t> wide;
    if (wide_table != sections_.end()) wide = entries<std::uint32_t>(contents(*wide_table));

    for (const Symbol& symbol : entries<Symbol>(contents(sections_[table]))) {
      const std::size_t index = symbols_.size();
      string_at(symbol_names_, symbol.name);
      Definition definition{symbol, symbol.section};
      if (symbol.section == wide_index) {
        if (index >= wide.size()) refuse(text("symbol ", index, " has no section index"));
        definition.section = wide[index];
      } else if (symbol.section == 0 || symbol.section >= first_reserved) {
        symbols_.push_back({symbol, 0});
        continue;
      }
      const std::uint64_t room = section(definition.section).bytes;
      if (is_variable(definition) && (symbol.value > room || symbol.bytes > room - symbol.value)) {
        refuse(text("variable '", name(symbol), "' lies outside its section"));
      }
      definitions_.push_back(definition);
      symbols_.push_back(definition);
    }
  }

  void read_relocations() {
    std::size_t total = 0;
    for (const Section& table : sections_) {
      if (!holds_relocations(table)) continue;
      total += contents(table).size();
      if (total > bytes_.size()) refuse("its relocation tables overlap");
      // Code has most of the relocations, and no variables.
      const bool in_code = start_of_name(section(table.info)).starts_with(".text");
      for_each_relocation(table, [&](const Relocation& each) {
        if (each.symbol >= symbols_.size()) {
          refuse(text("a relocation refers to symbol ", each.symbol, " of ", symbols_.size()));
        }
        if (!in_code) written_.emplace(std::pair(table.info, each.offset), each.symbol);
      });
    }
  }

  std::span<const std::byte> bytes_;
  std::span<const std::byte> section_names_;
  std::span<const std::byte> symbol_names_;
  std::vector<Section> sections_;
  std::vector<Definition> definitions_;
  std::vector<Definition> symbols_;
  // The symbols whose addresses the driver writes, by section and offset.
  std::multimap<std::pair<std::uint32_t, std::uint64_t>, std::uint32_t> written_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::elf
