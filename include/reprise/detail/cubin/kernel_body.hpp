#pragma once

// The code of a kernel that is understood well enough to be reordered or patched.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/elf.hpp>
#include <reprise/detail/cubin/operands.hpp>
#include <reprise/detail/cubin/records.hpp>
#include <reprise/detail/cubin/register_values.hpp>
#include <reprise/detail/cubin/sass.hpp>
#include <reprise/detail/cubin/variable_reach.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// It points into its image.
struct KernelBody {
  std::size_t symbol = 0;     ///< An index into the image's symbols.
  std::uint32_t section = 0;  ///< The section that holds the code, and nothing else's.
  sass::Code code{};
  Range parameters{};  ///< Where they lie in the driver's bank.
};

/// Nothing for a kernel of another chip, or for one that names a variable or calls a function
/// outside itself, such as `printf` or `malloc`. Throws `FormatError` for a malformed image.
inline std::optional<KernelBody> kernel_body(const elf::Image& cubin, std::size_t image_bytes,
                                             std::string_view name) {
  if (sass::known_chip(cubin.header()) != sass::understood_chip ||
      cubin.header().type != elf::executable)
    return std::nullopt;
  const auto found = std::ranges::find_if(cubin.symbols(), [&](const auto& each) {
    return each.section != 0 && elf::is_kernel(each.symbol) && cubin.name(each.symbol) == name;
  });
  if (found == cubin.symbols().end() || found->symbol.value != 0) return std::nullopt;
  std::optional<sass::Code> code = elf::ReachSearch(cubin, sass::understood_chip, 2 * image_bytes)
                                       .self_contained(found->section);
  if (!code || code->size() == 0 || code->text.size() % sass::Instruction::bytes != 0)
    return std::nullopt;

  KernelBody body{static_cast<std::size_t>(found - cubin.symbols().begin()), found->section,
                  std::move(*code)};
  for (const elf::Section& part : cubin.sections()) {
    if (part.type != elf::attributes || part.info != body.section) continue;
    for (const elf::InfoRecord& record : elf::read_attributes(cubin.contents(part))) {
      if (record.kind != elf::InfoRecord::parameters || record.payload().size() != 8) continue;
      body.parameters = {read_at<std::uint16_t>(record.payload(), 4),
                         read_at<std::uint16_t>(record.payload(), 6)};
    }
  }
  return body;
}

}  // namespace reprise::inline REPRISE_ABI::detail
