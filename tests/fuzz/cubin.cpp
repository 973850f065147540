// Checks a cubin, lists its variables, finds those that its first kernel reaches, and trims it to
// that kernel.

#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/cubin/trim.hpp>
#include <reprise/detail/cubin/variable_reach.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>

namespace {

using namespace reprise::detail;

void trim(std::span<const std::byte> image, const std::string& kernel) {
  const auto trimmed = trim_cubin(image, std::span(&kernel, 1));
  if (!trimmed) return;
  try {
    if (trimmed->size() < image.size() && cubin_has_kernel(*trimmed, kernel)) return;
  } catch (const reprise::FormatError&) {
    // What was trimmed must be sound.
  }
  std::abort();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const auto image = std::as_bytes(std::span(data, size));
  check_cubin(image);
  for (const CubinVariable& variable : cubin_variables(image)) {
    const auto inside = [&](std::uint64_t offset) { return offset < variable.bytes; };
    const Bytes initial(variable.initial.begin(), variable.initial.end());
    if (!initial.empty() && initial.size() != variable.bytes) std::abort();
    if (!std::ranges::all_of(variable.relocated_at, inside)) std::abort();
  }
  const elf::Image cubin(image);
  const auto& definitions = cubin.definitions();
  const auto first =
      std::ranges::find_if(definitions, elf::is_kernel, &elf::Image::Definition::symbol);
  static_cast<void>(cubin_uses_heap(image));
  if (first == definitions.end()) return 0;
  const std::string kernel(cubin.name(first->symbol));
  trim(image, kernel);
  if (variable_reach(image, std::span(&kernel, 1)).size() != cubin_variables(image).size()) {
    std::abort();
  }
  return 0;
} catch (const reprise::FormatError&) {
  return 0;
}
