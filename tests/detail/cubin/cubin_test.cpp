#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/cubin/trim.hpp>
#include <reprise/error.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/cubin_registry.hpp>
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/devices.hpp"

namespace {

using namespace reprise::detail;
using reprise::FormatError;

/// The tables of a small cubin, laid out as nvcc lays them out, for a test to alter.
struct Cubin {
  enum : std::uint16_t { names = 1, symbols, code, zeroed, filled, constants, shared, bank, fixes };

  Cubin() {
    add_section("", 0);
    add_section(".strtab", elf::string_table);
    add_section(".symtab", elf::symbol_table).link = names;
    add_section(".text.scale", 1, Bytes(16));
    add_section(".nv.global", elf::no_bits).bytes = 1 << 20;
    add_section(".nv.global.init", 1, two_numbers(7, 0));
    add_section(".nv.constant3", 1, two_numbers(5, 6));
    add_section(".nv.shared.scale", elf::no_bits).bytes = 1 << 15;
    add_section(".nv.constant0.scale", 1, Bytes(16));
    Bytes fix = two_numbers(8, std::uint64_t{3} << 32);  // `pointer` is the address of `zeros`
    fix.resize(24);
    add_section(".rela.nv.global.init", elf::relocations_with_addends, fix).info = filled;

    table = {{},
             {name("scale"), elf::function, elf::entry_point, code, 0, 16},
             {name("helper"), elf::function, 0, code, 8, 8},
             {name("zeros"), elf::object, 0, zeroed, 0, 1 << 20},
             {name("seven"), elf::object, 0, filled, 0, 8},
             {name("pointer"), elf::object, 0, filled, 8, 8},
             {name("six"), elf::cuda_object, 0, constants, 8, 8},
             {name("tile"), elf::object, 0, shared, 0, 128},
             {name("parameter"), elf::object, 0, bank, 0, 8},
             {name("elsewhere"), elf::function, elf::entry_point, 0, 0, 0}};
  }

  static Bytes two_numbers(std::uint64_t first, std::uint64_t second) {
    Bytes bytes(16);
    write_at(bytes, 0, std::array{first, second});
    return bytes;
  }

  std::uint32_t name(const std::string& string) {
    const auto offset = static_cast<std::uint32_t>(strings.size());
    strings.append(string).push_back('\0');
    return offset;
  }

  elf::Section& add_section(const std::string& title, std::uint32_t type, const Bytes& data = {}) {
    contents.push_back(data);
    return sections.emplace_back(elf::Section{name(title), type, 0, 0, 0, 0, 0, 0, 1, 0});
  }

  /// `alter` sees the tables once their offsets are final.
  Bytes image(const std::function<void(Cubin&)>& alter = [](Cubin&) {}) {
    Bytes result(sizeof header);
    const auto append = [&](const auto& items) {
      const std::size_t offset = result.size();
      for (const std::byte byte : std::as_bytes(std::span(items))) result.push_back(byte);
      return offset;
    };
    for (std::size_t i = 1; i < sections.size(); ++i) {
      if (i == names || i == symbols) {
        sections[i].offset = i == names ? append(strings) : append(table);
      } else {
        sections[i].offset = append(contents[i]);
      }
      if (sections[i].type != elf::no_bits) sections[i].bytes = result.size() - sections[i].offset;
    }
    std::copy(elf::ident.begin(), elf::ident.end(), header.ident.begin());
    header.type = elf::executable;
    header.machine = elf::machine_cuda;
    header.sections_at = result.size();
    header.sections = static_cast<std::uint16_t>(sections.size());
    header.section_bytes = sizeof(elf::Section);
    header.section_names = names;
    header.segments_at = result.size() + sections.size() * sizeof(elf::Section);
    header.segments = 1;
    header.segment_bytes = sizeof(elf::Segment);
    segment = {1, 0, sections[code].offset, 0, 0, 16, 16, 8};
    alter(*this);
    append(sections);
    append(std::array{segment});
    write_at(result, 0, header);
    return result;
  }

  elf::Header header{};
  elf::Segment segment{};
  std::vector<elf::Section> sections;
  std::vector<Bytes> contents;
  std::vector<elf::Symbol> table;
  std::string strings;
};

Bytes cubin_words(std::initializer_list<std::int64_t> words) {
  Bytes bytes;
  for (const auto word : words) elf::append(bytes, bytes_of(static_cast<std::uint32_t>(word)));
  return bytes;
}

/// Has the kernel `spare` too, whose sections come before some that trimming must keep.
struct TwoKernels : Cubin {
  enum : std::uint16_t { spare_code = fixes + 1, spare_bank, spare_fixes, frames, frame_fixes };
  enum : std::uint16_t { target = frame_fixes + 1, totals, calls, own_attributes, next };
  enum : std::uint32_t { scale = 1, helper = 2, spare = 10, spare_helper };
  // The first words of attributes.
  enum : std::uint32_t { registers = 0x82f04, externs = 0x40f04, version = 0x1015f03 };

  TwoKernels() {
    sections[code].flags = elf::allocated | elf::instructions;
    sections[code].alignment = 128;
    sections[shared].info = sections[bank].info = code;
    sections[fixes].link = symbols;
    contents[code] = two_numbers(11, 12);
    add(".text.spare", elf::program_bits, Bytes(1024), spare).flags = sections[code].flags;
    add(".nv.constant2.spare", elf::program_bits, Bytes(16), spare_code);
    add(".rel.nv.constant2.spare", elf::relocations, address_of_symbol(spare), spare_bank);
    add(".debug_frame", elf::program_bits, Bytes(16));
    add(".rel.debug_frame", elf::relocations, address_of_symbol(spare), frames);
    add(".note.nv.cuinfo", elf::note, Bytes(16));
    add(".nv.info", elf::attributes,
        cubin_words({registers, spare, 40, version, registers, scale, 32}));
    add(".nv.callgraph", elf::call_graph,
        cubin_words({0, -1, spare, spare_helper, scale, helper, 0, -2, 0, -3, 0, -4}));
    add(".nv.info.scale", elf::attributes, cubin_words({version}), code);
    table.push_back({name("spare"), elf::function, elf::entry_point, spare_code, 0, 1024});
    table.push_back({name("spare_helper"), elf::function, 0, spare_code, 512, 512});
  }

  /// A relocation without an addend.
  static Bytes address_of_symbol(std::uint32_t symbol) { return cubin_words({0, 0, 2, symbol}); }

  elf::Section& add(const std::string& title, std::uint32_t type, const Bytes& data,
                    std::uint32_t info = 0) {
    elf::Section& section = add_section(title, type, data);
    section.link = symbols;
    section.info = info;
    return section;
  }

  /// Adds a function that is no kernel, in both of the forms that newer chips have.
  void add_mercury() {
    add(".text.late", elf::program_bits, Bytes(16)).flags = elf::instructions;
    add(".nv.capmerc.text.spare", elf::mercury_code, cubin_words({spare_code, 5}));
    add(".nv.capmerc.text.late", elf::mercury_code, cubin_words({next, 6}));
    Bytes twins;
    for (const int section : {0, next + 1, next + 2}) {
      const elf::Symbol twin{0, 0, 0, static_cast<std::uint16_t>(section), 0, 0};
      elf::append(twins, bytes_of(twin));
    }
    add(".nv.merc.symtab", elf::mercury_symbols, twins).link = names;
    add(".nv.merc.nv.info", elf::mercury_attributes,
        cubin_words({registers, 1, 7, registers, 2, 8}))
        .link = next + 3;
  }

  std::optional<Bytes> trim(const std::vector<std::string>& kernels = {"scale"}) {
    return trim_cubin(image(), kernels);
  }
};

/// Zero if there is no such section.
std::uint32_t section_named(const elf::Image& image, std::string_view name) {
  for (std::uint32_t i = 0; i < image.sections().size(); ++i) {
    if (image.name(image.section(i)) == name) return i;
  }
  return 0;
}

Bytes section_contents(const elf::Image& image, std::string_view name) {
  const auto contents = image.contents(image.section(section_named(image, name)));
  return {contents.begin(), contents.end()};
}

void check_refused(const Bytes& image, const std::string& message) {
  CHECK_THROWS_MATCHES(check_cubin(image), FormatError, MessageMatches(ContainsSubstring(message)));
}

}  // namespace

TEST_CASE("a cubin has the kernels that it defines, and no other function is one", "[cubin]") {
  const Bytes image = Cubin().image();
  CHECK(cubin_has_kernel(image, "scale"));
  for (const char* name : {"scal", "scale2", "helper", "zeros", "elsewhere", ""}) {
    CAPTURE(name);
    CHECK_FALSE(cubin_has_kernel(image, name));
  }
}

TEST_CASE("a cubin's variables are its device and constant ones", "[cubin]") {
  const Bytes image = Cubin().image();
  std::vector<std::string> found;
  for (const CubinVariable& v : cubin_variables(image)) {
    found.push_back(
        text(v.name, ' ', v.bytes, ' ', v.initial.empty() ? "zeros" : text(read_at(v.initial, 0))));
    for (const std::uint64_t at : v.relocated_at) found.back() += text(" relocated at ", at);
    CHECK((v.initial.empty() || v.initial.size() == v.bytes));
  }
  CHECK(found == std::vector<std::string>{"zeros 1048576 zeros", "seven 8 7",
                                          "pointer 8 0 relocated at 0", "six 8 6"});
}

TEST_CASE("a cubin may keep its section numbers outside their 16-bit fields", "[cubin]") {
  Cubin cubin;
  Bytes wide(cubin.table.size() * 4);
  write_at(wide, 4, std::uint32_t{Cubin::code});
  cubin.table[1].section = elf::wide_index;
  cubin.add_section(".symtab_shndx", elf::wide_indices, wide).link = Cubin::symbols;
  const Bytes image = cubin.image([](Cubin& c) {
    c.sections[0].bytes = std::exchange(c.header.sections, 0);
    c.sections[0].link = std::exchange(c.header.section_names, elf::wide_index);
  });
  CHECK(cubin_has_kernel(image, "scale"));
}

TEST_CASE("a cubin that points outside itself is refused", "[cubin]") {
  constexpr std::uint64_t far = ~std::uint64_t{0} - 3;
  const auto with = [](const std::function<void(Cubin&)>& alter) { return Cubin().image(alter); };
  check_refused(with([](Cubin& c) { c.header.ident[4] = 1; }), "not a 64-bit");
  check_refused(with([](Cubin& c) { c.header.machine = 62; }), "machine 62");
  check_refused(with([](Cubin& c) { c.header.sections_at = far; }), "section table");
  check_refused(with([](Cubin& c) { c.header.section_names = 99; }), "section 99");
  check_refused(with([](Cubin& c) { c.header.segments = 2; }), "segment table");
  check_refused(with([](Cubin& c) { c.segment.file_bytes = far; }), "segment at");
  check_refused(with([](Cubin& c) { c.sections[Cubin::code].offset = far; }), "section at");
  check_refused(with([](Cubin& c) { c.sections[Cubin::code].name = 9999; }), "name lies outside");
  check_refused(with([](Cubin& c) { --c.sections[Cubin::names].bytes; }), "terminated");
  check_refused(with([](Cubin& c) { --c.sections[Cubin::symbols].bytes; }), "within an entry");
  check_refused(with([](Cubin& c) { c.sections[Cubin::fixes].info = 99; }), "section 99");

  Cubin cubin;
  cubin.table[4].value = far;
  check_refused(cubin.image(), "variable 'seven' lies outside");
  cubin.table.resize(3);
  check_refused(cubin.image(), "symbol 3 of 3");
}

TEST_CASE("a cubin cannot have one table read over and over", "[cubin]") {
  Cubin cubin;
  cubin.contents[Cubin::fixes].resize(24000);
  cubin.add_section(".rela.again", 0);
  check_refused(cubin.image([](Cubin& c) { c.sections.back() = c.sections[Cubin::fixes]; }),
                "tables overlap");
}

TEST_CASE("a cubin cut short anywhere is refused", "[cubin]") {
  const Bytes image = Cubin().image();
  for (auto end = image.begin(); end != image.end(); ++end) {
    REQUIRE_THROWS_AS(check_cubin(Bytes(image.begin(), end)), FormatError);
  }
}

TEST_CASE("whichever byte of a cubin is changed, its variables lie within it", "[cubin]") {
  const Bytes sound = Cubin().image();
  std::size_t refused = 0;
  for (std::size_t at = 0; at < sound.size(); ++at) {
    Bytes image = sound;
    image[at] = ~image[at];
    try {
      for (const CubinVariable& variable : cubin_variables(image)) {
        if (variable.initial.empty()) continue;
        REQUIRE(variable.initial.data() >= image.data());
        REQUIRE(variable.initial.data() + variable.bytes <= image.data() + image.size());
      }
    } catch (const FormatError&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("trimming drops a kernel with its sections, records and names", "[cubin]") {
  const Bytes trimmed = TwoKernels().trim().value();
  const elf::Image image(trimmed);
  const std::string_view letters(reinterpret_cast<const char*>(trimmed.data()), trimmed.size());
  CHECK(letters.find("spare") == std::string_view::npos);
  CHECK(letters.find("debug") == std::string_view::npos);
  CHECK(image.sections().size() == TwoKernels::next - 5);
  CHECK(section_contents(image, ".nv.info") ==
        cubin_words({TwoKernels::version, TwoKernels::registers, TwoKernels::scale, 32}));
  CHECK(section_contents(image, ".nv.callgraph") ==
        cubin_words({0, -1, TwoKernels::scale, TwoKernels::helper, 0, -2, 0, -3, 0, -4}));
}

TEST_CASE("trimming keeps a kernel's code, every variable and the symbols' indices", "[cubin]") {
  TwoKernels cubin;
  cubin.table.push_back({cubin.name("last"), elf::object, 0, Cubin::constants, 0, 8});
  const Bytes trimmed = cubin.trim().value();
  const elf::Image image(trimmed);
  CHECK(cubin_has_kernel(trimmed, "scale"));
  CHECK(section_contents(image, ".text.scale") == Cubin::two_numbers(11, 12));
  CHECK(image.section(Cubin::code).offset % 128 == 0);
  const auto symbols = elf::entries<elf::Symbol>(section_contents(image, ".symtab"));
  REQUIRE(symbols.size() == cubin.table.size());
  CHECK(image.name(symbols.back()) == "last");
  const auto variables = cubin_variables(trimmed);
  REQUIRE(variables.size() == 5);
  CHECK(variables[0].bytes == 1 << 20);
  CHECK(read_at(variables[1].initial, 0) == 7);
  CHECK(variables[2].relocated_at.size() == 1);
}

TEST_CASE("trimming renumbers a section wherever it is named", "[cubin]") {
  TwoKernels cubin;
  cubin.add_mercury();
  cubin.add(".nv.info.late", elf::attributes, {}, TwoKernels::next);
  cubin.header.ident[8] = 8;
  cubin.header.flags = std::uint32_t{TwoKernels::target} << 24 | 0x5a04;
  const Bytes trimmed = cubin.trim().value();
  const elf::Image image(trimmed);
  const std::uint32_t late = section_named(image, ".text.late");
  CHECK(image.header().flags == (section_named(image, ".note.nv.cuinfo") << 24 | 0x5a04));
  CHECK(image.section(section_named(image, ".nv.info.late")).info == late);
  CHECK(section_named(image, ".nv.capmerc.text.spare") == 0);
  CHECK(section_contents(image, ".nv.capmerc.text.late") == cubin_words({late, 6}));
  CHECK(section_contents(image, ".nv.merc.nv.info") == cubin_words({TwoKernels::registers, 2, 8}));
  CHECK(elf::entries<elf::Symbol>(section_contents(image, ".nv.merc.symtab")).at(2).section ==
        section_named(image, ".nv.capmerc.text.late"));
}

TEST_CASE("trimming follows the second call graph, which CUDA 13.5 writes", "[cubin]") {
  TwoKernels cubin;
  cubin.add_mercury();
  cubin.add(".nv.merc.nv.callgraph", elf::mercury_call_graph, cubin_words({0, -1, 1, 2, 0, -2}))
      .link = TwoKernels::next + 3;
  const Bytes trimmed = cubin.trim().value();
  CHECK(section_contents(elf::Image(trimmed), ".nv.merc.nv.callgraph") ==
        cubin_words({0, -1, 0, -2}));

  cubin.contents.back() = cubin_words({0, -1, 2, 1});  // now kept code calls into `spare`
  CHECK_FALSE(cubin.trim());
}

TEST_CASE("trimming keeps a kernel that anything kept refers to", "[cubin]") {
  TwoKernels cubin;
  cubin.table.push_back(
      {cubin.name("idle"), elf::function, elf::entry_point, TwoKernels::next, 0, 8});
  cubin.add(".text.idle", elf::program_bits, Bytes(1024)).flags = elf::instructions;
  const Bytes address = TwoKernels::address_of_symbol(TwoKernels::spare);
  Bytes& calls = cubin.contents[TwoKernels::calls];
  SECTION("code") { cubin.add(".rel.text.scale", elf::relocations, address, Cubin::code); }
  SECTION("a variable") {
    cubin.add(".rel.nv.constant3", elf::relocations, address, Cubin::constants);
  }
  SECTION("an attribute") {
    cubin.contents[TwoKernels::own_attributes] =
        cubin_words({TwoKernels::externs, TwoKernels::spare});
  }
  SECTION("a call into it") {
    calls = cubin_words({0, -1, TwoKernels::helper, TwoKernels::spare_helper});
  }
  SECTION("a pointer") { calls = cubin_words({0, -2, TwoKernels::spare, 0}); }
  const Bytes trimmed = cubin.trim().value();
  CHECK(cubin_has_kernel(trimmed, "spare"));
  CHECK(section_named(elf::Image(trimmed), ".rel.nv.constant2.spare") != 0);
  CHECK_FALSE(cubin_has_kernel(trimmed, "idle"));
}

TEST_CASE("trimming leaves a prototype at its offset among the strings", "[cubin]") {
  TwoKernels cubin;
  const std::uint32_t prototype = cubin.name("#ii");
  cubin.add(".nv.prototype", elf::prototypes, cubin_words({TwoKernels::helper, prototype}));
  const Bytes trimmed = cubin.trim().value();
  CHECK(elf::string_at(elf::Image(trimmed).strings(Cubin::names), prototype) == std::string("#ii"));
}

TEST_CASE("trimming gives nothing when in doubt, or with nothing to drop", "[cubin]") {
  TwoKernels cubin;
  CHECK_FALSE(trim_cubin(cubin.trim().value(), std::vector<std::string>{"scale"}).has_value());
  CHECK_FALSE(cubin.trim({"scale", "spare"}).has_value());
  CHECK_FALSE(cubin.trim({"scale", "missing"}).has_value());
  CHECK_FALSE(cubin.trim({"helper"}).has_value());

  Bytes& totals = cubin.contents[TwoKernels::totals];
  SECTION("an unknown section") {
    cubin.add(".nv.new", 0x700000ff, Bytes(8), TwoKernels::spare_code);
  }
  SECTION("an unknown attribute") { totals = cubin_words({0x8ee04, TwoKernels::spare, 0}); }
  SECTION("an unknown format") { totals = cubin_words({0x2f05}); }
  SECTION("a record cut short") {
    totals = cubin_words({TwoKernels::registers, TwoKernels::spare});
  }
  SECTION("an unknown heading") { cubin.contents[TwoKernels::calls] = cubin_words({0, -5}); }
  SECTION("a section that serves itself") { cubin.sections[Cubin::bank].info = Cubin::bank; }
  SECTION("a null section in use") { cubin.sections[0].link = Cubin::names; }
  CHECK_FALSE(cubin.trim().has_value());
}

TEST_CASE("whatever is changed in a cubin, trimming gives nothing or a sound one", "[cubin]") {
  TwoKernels cubin;
  cubin.add_mercury();
  const Bytes sound = cubin.image();
  const std::vector<std::string> kernels{"scale"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  int trimmed_ones = 0;
  for (int round = 0; round < 2000; ++round) {
    Bytes image = sound;
    for (int change = 0; change < 4; ++change) {
      // A small number is likelier to be some section's or symbol's.
      image[random() % image.size()] = static_cast<std::byte>(random() % (change < 3 ? 24 : 256));
    }
    const auto trimmed = trim_cubin(image, kernels);
    if (!trimmed) continue;
    ++trimmed_ones;
    CAPTURE(round);
    REQUIRE(trimmed->size() < image.size());
    REQUIRE(cubin_has_kernel(*trimmed, "scale"));
    REQUIRE_FALSE(trim_cubin(*trimmed, kernels).has_value());
  }
  CHECK(trimmed_ones > 100);
}

#if REPRISE_WITH_CUDA
TEST_CASE("A file's image stands for its module, and recorded namesakes are refused", "[cubin]") {
  char identity = 0;
  auto* const module = reinterpret_cast<CUmodule>(&identity);
  const auto ours = std::make_shared<const Bytes>(Cubin().image());
  Bytes longer = *ours;
  longer.resize(longer.size() + 8);

  reprise::detail::cuda::CubinRegistry images;
  images.add({std::make_shared<const Bytes>(longer), nullptr, module, 1});
  SECTION("from a file") {
    images.add({ours, nullptr, module});
    CHECK(images.find(nullptr, module, "scale") == ours);
  }
  SECTION("recorded") {
    images.add({ours, nullptr, module, 2});
    CHECK_ERROR(images.find(nullptr, module, "scale"), reprise::CaptureError, "several modules");
  }
}
#endif
