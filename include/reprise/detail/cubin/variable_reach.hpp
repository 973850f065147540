#pragma once

// Tells which of a module's variables some of its kernels can touch. Code gets at a variable in
// four ways: a relocation puts its address in an instruction, the code loads that address from bank
// 4, it reads bank 3 where the `__constant__` variables lie, or it makes a pointer into bank 3.

#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/cubin/elf.hpp>
#include <reprise/detail/cubin/records.hpp>
#include <reprise/detail/cubin/register_values.hpp>
#include <reprise/detail/cubin/sass.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

enum class Reach : std::uint8_t {
  /// The kernels can touch the variable only through a pointer that they are given, in a parameter
  /// or in memory.
  none,
  /// There is doubt. For example, an index without known bounds may lead to any constant.
  possible,
  /// The code names the variable, or indexes from its start.
  certain
};

struct ReachedVariable {
  CubinVariable variable;
  Reach reach;
  /// Whether any other kernel of the image may reach it. This is false throughout unless some
  /// variable's reach is `possible`, because finding out means reading all of the code.
  bool reached_by_others;
};

namespace elf {

/// Follows references from kernels, through functions and initialisers, to variables.
class ReachSearch {
 public:
  ReachSearch(const Image& image, int chip, std::size_t image_bytes)
      : image_(image),
        chip_(chip),
        bytes_left_(2 * image_bytes),
        section_reach_(image.sections().size()) {
    for (const Image::Definition& each : image.definitions()) {
      if (image.is_variable(each)) variables_.push_back(each);
      if (each.type() == function && each.symbol.value != 0) {
        inner_functions_.emplace(each.section, each.symbol.value);
      }
    }
    variable_reach_.resize(variables_.size());
    for (std::uint32_t index = 0; index < section_reach_.size(); ++index) {
      const Section& section = image.section(index);
      if (section.info != 0 && info_is_section(section)) parts_.emplace(section.info, index);
      if (image.start_of_name(section) == ".nv.constant3") constants_.push_back(index);
      if (image.start_of_name(section) == ".nv.constant4") addresses_.push_back(index);
    }
  }

  /// The reach of each variable from the code in these sections.
  std::vector<Reach> from(const std::vector<std::uint32_t>& sections) && {
    search(sections);
    return std::move(variable_reach_);
  }

  /// The code in a section, if that reaches no variable of the program's and no other function but
  /// the one that reports a failed assertion.
  std::optional<sass::Code> self_contained(std::uint32_t section) && {
    search({section});
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      if (variable_reach_[i] != Reach::none && !is_compiler_made(image_.name(variables_[i].symbol)))
        return std::nullopt;
    }
    section_reach_[section] = Reach::none;
    const auto is_reached = [](Reach reach) { return reach != Reach::none; };
    if (calls_driver_ || std::ranges::any_of(section_reach_, is_reached)) return std::nullopt;
    return open(section, Reach::none);
  }

 private:
  void search(const std::vector<std::uint32_t>& sections) {
    for (const std::uint32_t section : sections) reach_code(section, Reach::certain);
    while (!pending_code_.empty() || !pending_variables_.empty()) {
      if (!pending_code_.empty()) {
        scan(take(pending_code_));
        continue;
      }
      const std::size_t index = take(pending_variables_);
      for (const auto& relocation : image_.relocations_in(variables_[index])) {
        // A vtable lists functions that may never be called.
        const Image::Definition& target = image_.symbols()[relocation.symbol];
        reach_symbol(target, image_.is_code(target) ? Reach::possible : variable_reach_[index]);
      }
    }
  }

  template <class Index>
  static Index take(std::set<Index>& pending) {
    return pending.extract(pending.begin()).value();
  }

  /// Sections of a malformed image may overlap, which would make the search take quadratic time.
  /// A sound one has each read at most twice, once for each degree of reach.
  std::span<const std::byte> read(const Section& section) {
    const auto contents = image_.contents(section);
    if (contents.size() > bytes_left_) refuse("its sections overlap");
    bytes_left_ -= contents.size();
    return contents;
  }

  void reach_code(std::uint32_t section, Reach reach) {
    if (reach <= section_reach_[section]) return;
    section_reach_[section] = reach;
    pending_code_.insert(section);
  }

  void reach_variable(std::size_t index, Reach reach) {
    if (reach <= variable_reach_[index]) return;
    variable_reach_[index] = reach;
    pending_variables_.insert(index);
  }

  void reach_range(std::uint32_t section, std::uint64_t first, std::uint64_t end, Reach reach) {
    if (!ranges_done_.emplace(section, first, end, reach).second) return;
    for (std::size_t index = 0; index < variables_.size(); ++index) {
      const auto& [symbol, home] = variables_[index];
      if (home == section && symbol.value < end && first < symbol.value + symbol.bytes) {
        reach_variable(index, reach);
      }
    }
  }

  void reach_symbol(const Image::Definition& target, Reach reach) {
    // The driver's own functions, such as `vprintf`, know nothing of this module's variables.
    if (target.section == 0) {
      calls_driver_ |= image_.is_code(target) && image_.name(target.symbol) != "__assertfail";
    } else if (image_.is_code(target)) {
      reach_code(target.section, reach);
    } else if (image_.is_variable(target)) {
      const std::uint64_t first = target.symbol.value;
      reach_range(target.section, first, first + target.symbol.bytes, reach);
    } else {
      reach_range(target.section, 0, ~std::uint64_t{0}, Reach::possible);
      follow_relocations(target.section, 0, ~std::uint64_t{0}, Reach::possible);
    }
  }

  /// Reaches whatever the driver writes the address of in this part of a section that holds no
  /// variables, such as bank 4.
  void follow_relocations(std::uint32_t section, std::uint64_t first, std::uint64_t end,
                          Reach reach) {
    if (!tables_done_.emplace(section, first, end, reach).second) return;
    const Image::Definition part{{0, 0, 0, 0, first, end - first}, section};
    for (const auto& relocation : image_.relocations_in(part)) {
      const Image::Definition& target = image_.symbols()[relocation.symbol];
      if (target.section == 0 || image_.is_code(target) || image_.is_variable(target)) {
        reach_symbol(target, reach);
      } else {
        reach_everything();
      }
    }
  }

  void reach_everything() {
    if (std::exchange(everything_done_, true)) return;
    for (std::size_t i = 0; i < variables_.size(); ++i) reach_variable(i, Reach::possible);
  }

  void reach_bank(unsigned bank, std::int64_t signed_first, std::int64_t signed_end, Reach reach) {
    const auto first = static_cast<std::uint64_t>(signed_first);
    const auto end = static_cast<std::uint64_t>(signed_end);
    if (bank == sass::variable_bank) {
      for (const std::uint32_t section : constants_) reach_range(section, first, end, reach);
      return;
    }
    if (addresses_.empty()) reach_everything();
    // Either half of an address counts as the whole.
    for (const auto section : addresses_) follow_relocations(section, first / 8 * 8, end, reach);
  }

  /// Reaches the constants that start at `offset` and have more than `bytes` bytes.
  void reach_constant_at(std::int64_t offset, std::int64_t bytes, Reach reach) {
    for (std::size_t index = 0; index < variables_.size(); ++index) {
      const auto& [symbol, home] = variables_[index];
      if (std::ranges::find(constants_, home) != constants_.end() &&
          std::cmp_equal(symbol.value, offset) && std::cmp_greater(symbol.bytes, bytes)) {
        reach_variable(index, reach);
      }
    }
  }

  /// Whether one constant holds all of these bytes.
  [[nodiscard]] bool is_one_constant(std::int64_t first, std::int64_t end) const {
    return std::ranges::any_of(variables_, [&](const Image::Definition& each) {
      return std::ranges::find(constants_, each.section) != constants_.end() &&
             std::cmp_less_equal(each.symbol.value, first) &&
             std::cmp_less_equal(end, each.symbol.value + each.symbol.bytes);
    });
  }

  void reach_read(const sass::ConstantRead& read, const sass::Value& offset, Reach reach) {
    constexpr std::int64_t size = sass::bank_bytes;
    // Offsets in the upper half of a bank are encoded as negative numbers, so they wrap around.
    const std::int64_t first = offset.low & (size - 1);
    const std::int64_t end = first + std::min(offset.high - offset.low + read.bytes, size);
    reach_bank(read.bank, first, end, Reach::possible);
    if (end > size) reach_bank(read.bank, 0, end - size, Reach::possible);
    if (offset.is_exact()) {
      reach_bank(read.bank, first, read.load ? end : first + 1, reach);
    } else if (read.bank == sass::variable_bank && is_one_constant(first, end)) {
      reach_bank(read.bank, first, end, reach);
    } else if (read.bank == sass::variable_bank && offset.base) {
      const std::int64_t base = *offset.base & (size - 1);
      if (((base - first) & (size - 1)) < end - first) reach_constant_at(base, read.bytes, reach);
    }
  }

  /// A pointer may lead to any function whose address the call graph says is taken. Without a call
  /// graph, it may lead to any function at all.
  void reach_indirect_callees() {
    if (std::exchange(indirect_callees_done_, true)) return;
    bool has_call_graph = false;
    for (const Section& section : image_.sections()) {
      if (section.type != call_graph) continue;
      has_call_graph = true;
      std::int32_t heading = CallGraphRecord::calls;
      for (const CallGraphRecord& record : entries<CallGraphRecord>(read(section))) {
        if (record.symbol >= image_.symbols().size()) refuse("its call graph has a stray symbol");
        if (record.symbol == 0) {
          heading = record.value;
        } else if (heading == CallGraphRecord::address_taken || heading < CallGraphRecord::refers) {
          reach_symbol(image_.symbols()[record.symbol], Reach::possible);
        }
      }
    }
    if (has_call_graph) return;
    for (const Image::Definition& each : image_.definitions()) {
      if (each.type() == function && !is_kernel(each.symbol)) reach_symbol(each, Reach::possible);
    }
  }

  /// Gathers a section's code from its parts, and follows their relocations.
  sass::Code open(std::uint32_t section, Reach reach) {
    sass::Code code;
    code.text = read(image_.section(section));
    code.chip = chip_;
    if (code.text.empty() || code.text.size() % sass::Instruction::bytes != 0) reach_everything();
    const auto [first, last] = parts_.equal_range(section);
    for (auto next = first; next != last; ++next) {
      const std::uint32_t index = next->second;
      const Section& part = image_.section(index);
      if (holds_relocations(part)) {
        for (const auto& [offset, symbol] : image_.relocations_of(part)) {
          code.relocated.insert(offset - offset % sass::Instruction::bytes);
          reach_symbol(image_.symbols()[symbol], reach);
        }
      } else if (part.type == attributes) {
        for (const InfoRecord& record : read_attributes(read(part))) {
          if (record.kind != InfoRecord::branch_targets) continue;
          // The counts among the targets do no harm, since a false branch only widens a bound.
          const auto words = entries<std::uint32_t>(record.payload());
          code.indirect_targets.insert(code.indirect_targets.end(), words.begin(), words.end());
        }
      } else if (parts_.contains(index)) {
        follow_relocations(index, 0, ~std::uint64_t{0}, Reach::possible);
      } else if (image_.start_of_name(part).starts_with(".nv.constant2.")) {
        code.literals = image_.contents(part);
      }
    }
    const auto [inner, end] = inner_functions_.equal_range(section);
    for (auto next = inner; next != end; ++next) code.entries.insert(next->second);
    return code;
  }

  /// Without separate compilation, a kernel's section has a copy of each function whose address is
  /// taken. This gives the starts of the functions that the section calls by name.
  static std::set<std::uint64_t> called_directly(const sass::Code& code) {
    std::set<std::uint64_t> called;
    for (std::size_t index = 0; !code.entries.empty() && index < code.size(); ++index) {
      if (code[index].operation() == sass::call_rel && !code[index].is_indirect()) {
        called.insert(code.target_of(index));
      }
    }
    return called;
  }

  void scan(std::uint32_t section) {
    const Reach of_section = section_reach_[section];
    const sass::Code code = open(section, of_section);
    const std::set<std::uint64_t> called = called_directly(code);
    sass::RegisterValues values(code);
    Reach reach = of_section;
    bool has_window = false;
    for (std::size_t index = 0; index < code.size(); ++index) {
      const sass::Instruction instruction = code[index];
      const std::uint64_t at = index * sass::Instruction::bytes;
      if (code.entries.contains(at)) reach = called.contains(at) ? of_section : Reach::possible;
      const unsigned op = instruction.operation();
      if (op == sass::jmx || op == sass::jmxu ||
          ((op == sass::call_abs || op == sass::call_rel) && instruction.is_indirect())) {
        reach_indirect_callees();
      }
      if (instruction.picks_its_bank()) reach_everything();
      if (const auto read = instruction.constant_read()) {
        if (read->bank == sass::variable_bank || read->bank == sass::address_bank) {
          reach_read(*read, values.offset_of(*read, index), reach);
        } else if (read->bank == sass::driver_bank && read->offset < sass::window_at(chip_) + 8) {
          has_window |= is_window(*read, values.offset_of(*read, index));
        }
      }
      if (!has_window) continue;
      if (const auto offset = values.pointer_made_at(index)) reach_constant_at(*offset, 0, reach);
    }
    // Pointers are not followed, so one into the bank may lead anywhere in it.
    if (has_window) reach_bank(sass::variable_bank, 0, sass::bank_bytes, Reach::possible);
  }

  /// Of the driver's bank, only parameters are arrays. So an offset that is known to vary is not
  /// the window's, but one of which nothing is known might be.
  [[nodiscard]] bool is_window(const sass::ConstantRead& read, const sass::Value& offset) const {
    const std::int64_t window = sass::window_at(chip_);
    if (!offset.is_exact()) return !offset.base;
    return offset.low < window + 8 && window < offset.low + read.bytes;
  }

  using Visit = std::tuple<std::uint32_t, std::uint64_t, std::uint64_t, Reach>;

  const Image& image_;
  int chip_;
  std::size_t bytes_left_;
  std::vector<Image::Definition> variables_;
  std::vector<std::uint32_t> constants_, addresses_;   // the sections of banks 3 and 4
  std::multimap<std::uint32_t, std::uint32_t> parts_;  // sections, by the one they belong to
  std::multimap<std::uint32_t, std::uint64_t> inner_functions_;  // offsets, by section
  std::vector<Reach> section_reach_, variable_reach_;
  std::set<std::uint32_t> pending_code_;
  std::set<std::size_t> pending_variables_;
  std::set<Visit> ranges_done_, tables_done_;
  bool everything_done_ = false, indirect_callees_done_ = false, calls_driver_ = false;
};

}  // namespace elf

/// One entry for each of `cubin_variables(image)`, in that order. Every variable is `possible` if
/// the image is for an unknown chip, is not linked yet, or lacks one of the kernels. Throws
/// `FormatError` for a malformed image.
inline std::vector<ReachedVariable> variable_reach(std::span<const std::byte> image,
                                                   std::span<const std::string> kernels) {
  const elf::Image cubin(image);
  std::vector<ReachedVariable> result;
  for (const elf::Image::Definition& each : cubin.definitions()) {
    if (!cubin.is_variable(each)) continue;
    result.push_back({elf::describe_variable(cubin, each), Reach::possible, false});
  }
  if (result.empty()) return result;

  const std::set<std::string_view> wanted(kernels.begin(), kernels.end());
  std::set<std::string_view> missing = wanted;
  std::vector<std::uint32_t> ours;
  std::vector<std::uint32_t> others;
  for (const auto& [symbol, section] : cubin.definitions()) {
    if (!elf::is_kernel(symbol)) continue;
    const std::string_view name = cubin.name(symbol);
    (wanted.contains(name) ? ours : others).push_back(section);
    missing.erase(name);
  }

  const std::optional<int> chip = sass::known_chip(cubin.header());
  const auto search = [&](const std::vector<std::uint32_t>& sections) {
    if (sections.empty()) return std::vector(result.size(), Reach::none);
    if (!chip || cubin.header().type != elf::executable) {
      return std::vector(result.size(), Reach::possible);
    }
    return elf::ReachSearch(cubin, *chip, image.size()).from(sections);
  };
  if (missing.empty()) {
    const std::vector<Reach> reach = search(ours);
    for (std::size_t i = 0; i < result.size(); ++i) result[i].reach = reach[i];
  }
  if (std::ranges::find(result, Reach::possible, &ReachedVariable::reach) != result.end()) {
    const std::vector<Reach> reach = search(others);
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i].reached_by_others = reach[i] != Reach::none;
    }
  }
  return result;
}

/// A copy of an image in which the program's variables that are out of reach start as zeros, or
/// nothing if they do already. `variables` is the image's `variable_reach`.
inline std::optional<Bytes> without_unreached_values(std::span<const std::byte> image,
                                                     std::span<const ReachedVariable> variables) {
  std::optional<Bytes> copy;
  for (const auto& [variable, reach, by_others] : variables) {
    const auto is_zero = [](std::byte each) { return each == std::byte{0}; };
    if (reach != Reach::none || variable.compiler_made ||
        std::ranges::all_of(variable.initial, is_zero))
      continue;
    if (!copy) copy.emplace(image.begin(), image.end());
    std::fill_n(copy->begin() + (variable.initial.data() - image.data()), variable.initial.size(),
                std::byte{0});
  }
  return copy;
}

}  // namespace reprise::inline REPRISE_ABI::detail
