#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/elf.hpp>
#include <reprise/detail/cubin/records.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::elf {

/// Decides which sections stay. They stay or go in groups: a section with all those that belong to
/// it, such as a kernel's code with its attributes, parameters, shared memory and relocations.
class Selection {
 public:
  Selection(const Image& image, std::span<const std::string> kernels)
      : image_(image), needs_(image.sections().size()), kept_(needs_.size()) {
    const auto& sections = image.sections();
    expect(image.header().type == executable && sections.size() < first_reserved);
    expect(sections[0].type == 0 && sections[0].link == 0 && sections[0].info == 0);
    for (std::size_t i = 0; i < sections.size(); ++i) {
      expect(is_understood(sections[i]));
      groups_.push_back(find_group(i));
      if (holds_symbols(sections[i])) symbols_[i] = entries<Symbol>(image.contents(sections[i]));
      expect(symbols_.size() <= 2);
    }
    for (std::size_t i = 0; i < sections.size(); ++i) read_needs(sections[i], groups_[i]);
    choose(kernels);
  }

  [[nodiscard]] bool keeps(std::size_t section) const { return kept_[groups_[section]]; }
  [[nodiscard]] bool keeps_symbol(std::size_t table, std::uint32_t symbol) const {
    return kept_[group_of_symbol(table, symbol)];
  }
  /// How many bytes the prototypes take at the start of the symbols' string table. Records refer to
  /// them by offset, so they must not move.
  [[nodiscard]] std::size_t prototype_bytes() const { return prototype_bytes_; }
  [[nodiscard]] bool drops_a_kernel() const { return drops_a_kernel_; }

 private:
  /// The group for symbols that have no section. It is always kept.
  static constexpr std::size_t always = 0;

  [[nodiscard]] std::size_t find_group(std::size_t index) const {
    // The longest chain: relocations, a constant bank, Mercury code, code.
    for (int depth = 0;; ++depth) {
      expect(depth < 4);
      const Section& section = image_.section(index);
      if (section.type == mercury_code) {
        expect(section.bytes >= 4);
        index = read_at<std::uint32_t>(image_.contents(section), 0);
        expect((image_.section(index).flags & instructions) != 0);
      } else if (info_is_section(section) && section.info != 0) {
        index = section.info;
      } else {
        return index;
      }
    }
  }

  [[nodiscard]] std::size_t group_of_symbol(std::size_t table, std::uint32_t symbol) const {
    const auto found = symbols_.find(table);
    expect(found != symbols_.end() && symbol < found->second.size());
    const std::uint16_t section = found->second[symbol].section;
    if (section >= first_reserved && section != wide_index) return always;
    expect(section < groups_.size());
    return groups_[section];
  }

  void read_needs(const Section& section, std::size_t group) {
    const auto contents = image_.contents(section);
    const auto need = [&](std::uint32_t symbol) {
      needs_[group].push_back(group_of_symbol(section.link, symbol));
    };
    needs_[group].push_back(groups_[section.link]);
    if (section.type == relocations || section.type == relocations_with_addends ||
        section.type == mercury_relocations) {
      const std::size_t stride = section.type == relocations ? 16 : 24;
      expect(contents.size() % stride == 0);
      for (std::size_t at = 0; at < contents.size(); at += stride) {
        need(read_at<std::uint32_t>(contents, at + 12));
      }
    } else if (holds_attributes(section)) {
      for (const InfoRecord& attribute : read_attributes(contents)) {
        if (attribute.kind != InfoRecord::externs) continue;
        for (const auto symbol : entries<std::uint32_t>(attribute.payload())) need(symbol);
      }
    } else if (holds_call_graph(section) || section.type == prototypes) {
      read_facts(section);
    }
  }

  void read_facts(const Section& section) {
    std::int32_t heading = holds_call_graph(section) ? CallGraphRecord::calls : 0;
    for (const CallGraphRecord& fact : entries<CallGraphRecord>(image_.contents(section))) {
      if (fact.symbol == 0) {
        expect(holds_call_graph(section) && fact.value >= CallGraphRecord::refers &&
               fact.value < 0);
        heading = fact.value;
        continue;
      }
      const std::size_t group = group_of_symbol(section.link, fact.symbol);
      const auto value = static_cast<std::uint32_t>(fact.value);
      if (heading == CallGraphRecord::calls || heading == CallGraphRecord::refers) {
        needs_[group].push_back(group_of_symbol(section.link, value));
        continue;
      }
      if (heading == CallGraphRecord::address_taken) needs_[always].push_back(group);
      const std::string_view prototype =
          string_at(image_.strings(image_.section(section.link).link), value);
      prototype_bytes_ = std::max(prototype_bytes_, value + prototype.size() + 1);
    }
  }

  [[nodiscard]] bool is_for_debuggers(const Section& section) const {
    std::string_view name = image_.name(section);
    if (name.starts_with(".nv.merc.")) name.remove_prefix(8);
    return section.type == program_bits && (section.flags & allocated) == 0 &&
           (name.starts_with(".debug_") || name.starts_with(".nv_debug_"));
  }

  void choose(std::span<const std::string> kernels) {
    const std::set<std::string_view> wanted(kernels.begin(), kernels.end());
    std::set<std::string_view> found;
    std::vector<bool> is_entry(kept_.size());
    std::vector<std::size_t> pending{always};
    for (const auto& [symbol, section] : image_.definitions()) {
      if (!is_kernel(symbol)) continue;
      expect((image_.section(section).flags & instructions) != 0 && groups_[section] == section);
      is_entry[section] = true;
      if (!wanted.contains(image_.name(symbol))) continue;
      found.insert(image_.name(symbol));
      pending.push_back(section);
    }
    expect(found == wanted);
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      if (groups_[i] == i && !is_entry[i] && !is_for_debuggers(image_.section(i))) {
        pending.push_back(i);
      }
    }
    while (!pending.empty()) {
      const std::size_t group = pending.back();
      pending.pop_back();
      if (kept_[group]) continue;
      kept_[group] = true;
      pending.insert(pending.end(), needs_[group].begin(), needs_[group].end());
    }
    for (std::size_t i = 0; i < kept_.size(); ++i) drops_a_kernel_ |= is_entry[i] && !kept_[i];
  }

  const Image& image_;
  std::map<std::size_t, std::vector<Symbol>> symbols_;  // by their table's section
  std::vector<std::size_t> groups_;                     // by section: its group's main section
  std::vector<std::vector<std::size_t>> needs_;         // by group
  std::vector<bool> kept_;                              // by group
  std::size_t prototype_bytes_ = 0;
  bool drops_a_kernel_ = false;
};

}  // namespace reprise::inline REPRISE_ABI::detail::elf
