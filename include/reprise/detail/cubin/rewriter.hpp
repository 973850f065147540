#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/elf.hpp>
#include <reprise/detail/cubin/records.hpp>
#include <reprise/detail/cubin/selection.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::elf {

/// Writes the selected sections as an image of under `limit` bytes. It has no program headers,
/// which the driver does not need.
class Rewriter {
 public:
  Rewriter(const Image& image, const Selection& selection, std::size_t limit)
      : image_(image), selection_(selection), limit_(limit), numbers_(image.sections().size()) {
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      if (!selection.keeps(i)) continue;
      numbers_[i] = static_cast<std::uint16_t>(kept_.size());
      kept_.push_back(i);
    }
  }

  [[nodiscard]] Bytes write() && {
    Header header = image_.header();
    std::vector<Section> sections(1);
    const auto kept = std::span(kept_).subspan(1);
    // Contents are rewritten before section names. The two may share a string table, and the
    // prototypes must stay at its start.
    for (const std::size_t index : kept) rewrite_contents(index);
    for (const std::size_t index : kept) {
      Section& section = sections.emplace_back(image_.section(index));
      section.name = copy_string(header.section_names, section.name);
      section.link = number(section.link);
      if (info_is_section(section)) section.info = number(section.info);
    }

    out_.resize(sizeof header);
    for (const std::size_t index : kept) place(index, sections[number(index)]);
    header.sections_at = emit(std::as_bytes(std::span(sections)), alignof(Section));
    header.sections = static_cast<std::uint16_t>(sections.size());
    header.section_names = number(header.section_names);
    header.segments_at = header.segments = 0;
    // From version 8 of CUDA's ABI, the flags' top byte is the section of a note about the target.
    if (header.ident[8] >= 8 && header.flags >> 24 != 0) {
      expect(image_.section(header.flags >> 24).type == note);
      header.flags = (header.flags & 0xffffff) | std::uint32_t{number(header.flags >> 24)} << 24;
    }
    write_at(out_, 0, header);
    return std::move(out_);
  }

 private:
  [[nodiscard]] std::uint16_t number(std::size_t index) const {
    expect(index < numbers_.size() && selection_.keeps(index));
    return numbers_[index];
  }

  /// Copies a string into the new table, and returns its offset there.
  std::uint32_t copy_string(std::size_t table, std::uint32_t offset) {
    const std::string_view string = string_at(image_.strings(table), offset);
    Bytes& strings = rewritten_.try_emplace(table, 1).first->second;
    if (string.empty()) return 0;
    const std::size_t at = strings.size();
    expect(at < std::min<std::size_t>(limit_, UINT32_MAX));
    append(strings, std::as_bytes(std::span(string.data(), string.size() + 1)));
    return static_cast<std::uint32_t>(at);
  }

  void rewrite_contents(std::size_t index) {
    const Section& section = image_.section(index);
    const auto contents = image_.contents(section);
    Bytes result;
    if (holds_symbols(section)) {
      result = rewrite_symbols(index);
    } else if (holds_attributes(section) && section.info == 0) {
      for (const InfoRecord& each : read_attributes(contents)) {
        if (each.payload().empty() || selection_.keeps_symbol(section.link, each.subject())) {
          append(result, each.record);
        }
      }
    } else if (holds_call_graph(section) || section.type == prototypes) {
      for (const CallGraphRecord& fact : entries<CallGraphRecord>(contents)) {
        if (selection_.keeps_symbol(section.link, fact.symbol)) append(result, bytes_of(fact));
      }
    } else if (section.type == mercury_code) {
      append(result, contents);
      write_at(result, 0, std::uint32_t{number(read_at<std::uint32_t>(contents, 0))});
    } else {
      return;
    }
    rewritten_bytes_ += result.size();
    expect(rewritten_bytes_ < limit_);
    rewritten_[index] = std::move(result);
  }

  Bytes rewrite_symbols(std::size_t table) {
    const Section& section = image_.section(table);
    const auto names = image_.strings(section.link);
    const std::size_t fixed = std::max<std::size_t>(selection_.prototype_bytes(), 1);
    expect(fixed <= names.size() && names.front() == std::byte{0});
    rewritten_.try_emplace(section.link, names.data(), names.data() + fixed);

    Bytes result;
    std::uint32_t index = 0;
    for (Symbol symbol : entries<Symbol>(image_.contents(section))) {
      if (!selection_.keeps_symbol(table, index++)) symbol = {};
      symbol.name = copy_string(section.link, symbol.name);
      if (symbol.section < first_reserved) symbol.section = number(symbol.section);
      append(result, bytes_of(symbol));
    }
    return result;
  }

  void place(std::size_t index, Section& section) {
    const auto contents = image_.contents(section);
    if (const auto changed = rewritten_.find(index); changed != rewritten_.end()) {
      section.bytes = changed->second.size();
      section.offset = emit(changed->second, section.alignment);
    } else if (contents.empty()) {
      section.offset = out_.size();
    } else {
      // A section of variables shares its bytes with its Mercury twin.
      const auto [placed, is_new] = placed_.try_emplace({section.offset, section.bytes});
      if (is_new) placed->second = emit(contents, section.alignment);
      section.offset = placed->second;
    }
  }

  std::uint64_t emit(std::span<const std::byte> bytes, std::uint64_t alignment) {
    expect(alignment < limit_);
    const std::uint64_t at = round_up(out_.size(), std::max<std::uint64_t>(alignment, 1));
    expect(at + bytes.size() < limit_);
    out_.resize(at);
    append(out_, bytes);
    return at;
  }

  const Image& image_;
  const Selection& selection_;
  std::size_t limit_;
  std::vector<std::size_t> kept_;           // old section numbers, by new
  std::vector<std::uint16_t> numbers_;      // new section numbers, by old
  std::map<std::size_t, Bytes> rewritten_;  // by old section number
  std::size_t rewritten_bytes_ = 0;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> placed_;  // by old offset, size
  Bytes out_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::elf
