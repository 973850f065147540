#pragma once

#include <reprise/detail/cubin/address_flow.hpp>
#include <reprise/detail/cubin/early_wait.hpp>
#include <reprise/detail/cubin/kernel_body.hpp>
#include <reprise/detail/cubin/parameter_reads.hpp>
#include <reprise/detail/cuda/modules.hpp>
#include <reprise/detail/cuda/transfer_ptx.hpp>
#include <reprise/detail/program/footprint.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Reads and patches the machine code of kernels, for `optimize`.
struct REPRISE_DETAIL_VISIBLE KernelCode : Modules {
  /// The code says more than a promise could. Throws `CaptureError` if it is not known.
  static std::vector<KernelReach> reach_of(std::span<const KernelHandle> kernels,
                                           bool /*promised*/) {
    std::vector<KernelReach> all(kernels.size());
    const Grouped grouped(kernels);
    for (std::size_t module = 0; module < grouped.modules.size(); ++module) {
      const CubinRegistry::Image image = recorded_image(grouped, module);
      const elf::Image cubin(*image);
      for (const std::size_t i : members(kernels, grouped.modules[module])) {
        const auto body = kernel_body(cubin, image->size(), kernel_name(kernels[i]));
        if (const std::optional<AddressFlow> flow = body ? address_flow(*body) : std::nullopt)
          all[i] = {.bounded = true,
                    .follows_tables = false,
                    .indexes = flow->indexes,
                    .polls = flow->polls,
                    .used = flow->used,
                    .written = flow->written,
                    .high_words = {flow->high_words.begin(), flow->high_words.end()}};
        if (body) all[i].read_bytes = parameter_reads(*body);
      }
    }
    return all;
  }

  /// A patched kernel is right on any edge, since it waits only where it was launched early.
  static LoadedCode load_patched(const Code& code, std::span<std::optional<Trigger>> triggers) {
    std::vector<Module> images = code.modules;
    for (std::uint32_t module = 0; module < images.size(); ++module) {
      std::optional<WaitPatcher> patcher;
      for (std::size_t i = 0; i < code.kernels.size(); ++i) {
        std::optional<Trigger>& trigger = triggers[i];
        if (!trigger || code.kernels[i].module != module) continue;
        if (!patcher) patcher.emplace(*code.modules[module].image);
        if (!patcher->patch(code.kernels[i].name, *trigger)) trigger.reset();
      }
      if (patcher) images[module] = {std::make_shared<const Bytes>(patcher->image())};
    }
    return load_images(code, images);
  }

  static LoadedCode load_copies(std::span<const KernelHandle> kernels, Trigger trigger) {
    const RelaxedCaptureMode relaxed;
    const Grouped grouped(kernels);
    Code code;
    std::vector<std::size_t> positions;
    for (std::size_t module = 0; module < grouped.modules.size(); ++module) {
      if (has_large_variable(*grouped.image(module))) continue;
      for (const std::size_t i : members(kernels, grouped.modules[module])) {
        positions.push_back(i);
        code.kernels.push_back({static_cast<std::uint32_t>(code.modules.size()),
                                kernel_name(kernels[i]), read_attributes(function_of(kernels[i]))});
      }
      code.modules.push_back(
          {smallest(grouped.image(module), grouped.modules[module], grouped.names[module])});
    }
    std::vector<std::optional<Trigger>> patched(positions.size(), trigger);
    LoadedCode loaded = load_patched(code, patched);
    const auto copies = std::exchange(loaded.kernels, std::vector<KernelHandle>(kernels.size()));
    for (std::size_t i = 0; i < positions.size(); ++i)
      loaded.kernels[positions[i]] = patched[i] ? copies[i] : nullptr;
    return loaded;
  }

  static LoadedCode load_transfer_kernels() {
    std::optional<Bytes> cubin = compile_ptx(transfer_ptx);
    if (!cubin) return {};
    return load_code({{{std::make_shared<const Bytes>(std::move(*cubin))}},
                      {{0, "reprise_copy"}, {0, "reprise_fill"}}});
  }

 private:
  static CubinRegistry::Image recorded_image(const Grouped& grouped, std::size_t module) try {
    return grouped.image(module);
  } catch (const CaptureError& error) {
    throw CaptureError(
        text("optimize must read the code of each kernel, as save must, and ", error.what()));
  }

  /// The positions of a module's kernels.
  static std::vector<std::size_t> members(std::span<const KernelHandle> kernels, CUmodule module) {
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (module_of(kernels[i]) == module) found.push_back(i);
    }
    return found;
  }

  /// A second load of a module takes memory for all its variables again.
  static bool has_large_variable(const Bytes& image) {
    return std::ranges::any_of(cubin_variables(image), [](const CubinVariable& variable) {
      return variable.bytes > std::uint64_t{16} << 20;
    });
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
