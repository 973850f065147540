#pragma once

#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/cubin/trim.hpp>
#include <reprise/detail/cubin/variable_reach.hpp>
#include <reprise/detail/cuda/cubin_registry.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/kernels.hpp>
#include <reprise/detail/cuda/limits.hpp>
#include <reprise/detail/cuda/memory.hpp>
#include <reprise/detail/program/code.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Converts the current device's kernels to and from the `Code` that a file holds.
struct REPRISE_DETAIL_VISIBLE Modules {
  /// Structs, and single bytes, which may be empty structs. `for_each_index` clears its padding.
  static std::vector<Range> padded_parameters(KernelHandle kernel) {
    if (kernel_name(kernel).starts_with("_ZN" REPRISE_DETAIL_MANGLED)) return {};
    std::vector<Range> all = parameter_layout(function_of(kernel));
    std::erase_if(all, [](const Range& each) { return each.bytes > 1 && each.bytes <= 8; });
    return all;
  }

  static std::string kernel_name(KernelHandle kernel) {
    return cuda::kernel_name(function_of(kernel));
  }

  static bool has_textures() { return CubinRegistry::instance().textures() > 0; }

  static std::vector<Range> parameters_of(KernelHandle kernel) {
    return parameter_layout(function_of(kernel));
  }

  static SavedCode save_code(std::span<const KernelHandle> kernels) {
    SavedCode saved;
    const Grouped grouped(kernels);
    for (const KernelHandle kernel : kernels) {
      const auto index =
          std::ranges::find(grouped.modules, module_of(kernel)) - grouped.modules.begin();
      saved.code.kernels.push_back({static_cast<std::uint32_t>(index), kernel_name(kernel),
                                    read_attributes(function_of(kernel))});
    }
    bool uses_heap = false;
    for (std::uint32_t i = 0; i < grouped.modules.size(); ++i) {
      auto image = grouped.image(i);
      const std::vector<ReachedVariable> variables = variable_reach(*image, grouped.names[i]);
      for (const ReachedVariable& each : variables)
        add_variable(grouped.modules[i], i, each, saved.variables);
      // A variable that a pointer leads to is saved as a buffer, and so needs no initial value.
      if (!CubinRegistry::instance().is_from_library(image)) {
        if (std::optional<Bytes> cleared = without_unreached_values(*image, variables))
          image = std::make_shared<const Bytes>(std::move(*cleared));
      }
      saved.code.modules.push_back({smallest(image, grouped.modules[i], grouped.names[i])});
      uses_heap = uses_heap || cubin_uses_heap(*image);
    }
    saved.limits = Limits::limits_in_force(uses_heap);
    return saved;
  }

  /// Leaves out those that only the compiler and the driver fill in.
  static NamedVariables variables_named_by(std::span<const KernelHandle> kernels) {
    NamedVariables found;
    const Grouped grouped(kernels);
    for (std::size_t i = 0; i < grouped.modules.size(); ++i) {
      CubinRegistry::Image image;
      try {
        image = grouped.image(i);
      } catch (const CaptureError&) {
        found.complete = found.complete && std::ranges::all_of(grouped.names[i], is_built_in);
        continue;
      }
      const bool library = CubinRegistry::instance().is_from_library(image);
      for (const auto& [variable, reach, by_others] : variable_reach(*image, grouped.names[i])) {
        if (reach == Reach::none || variable.compiler_made || variable.holds_code_address) continue;
        const Range range = find_variable(grouped.modules[i], variable.name);
        const bool in_doubt = reach == Reach::possible && by_others;
        const Origin origin = library    ? Origin::library
                              : in_doubt ? Origin::undeclared
                                         : Origin::declared;
        if (range.bytes != 0)
          found.variables.push_back({variable.name, range, variable.constant, origin});
      }
    }
    return found;
  }

  /// Twins have one name and the same attributes, in equal images, and reach no variable.
  static std::optional<KernelHandle> find_twin(std::span<const KernelHandle> kernels,
                                               KernelHandle kernel) try {
    const std::string name = kernel_name(kernel);
    const auto image_of = [&](KernelHandle each) {
      return CubinRegistry::instance().find(current_context(), module_of(each), name);
    };
    const auto twin = std::ranges::find_if(kernels, [&](KernelHandle other) {
      return kernel_name(other) == name && *image_of(other) == *image_of(kernel) &&
             read_attributes(function_of(other)) == read_attributes(function_of(kernel));
    });
    if (twin == kernels.end()) return std::nullopt;
    const auto is_reached = [](const ReachedVariable& each) {
      return each.reach != Reach::none && !each.variable.compiler_made;
    };
    if (std::ranges::any_of(variable_reach(*image_of(kernel), std::span(&name, 1)), is_reached))
      return std::nullopt;
    return *twin;
  } catch (const CaptureError&) {
    return std::nullopt;  // no recorder saw the code
  }

  static LoadedCode load_code(const Code& code) { return load_images(code, code.modules); }

  /// Empty if the driver does not know the name.
  static Range find_variable(ModuleHandle module, const std::string& name) {
    CUdeviceptr base = 0;
    std::size_t bytes = 0;
    const CUresult status =
        driver().cuModuleGetGlobal(&base, &bytes, static_cast<CUmodule>(module), name.c_str());
    if (status == CUDA_ERROR_NOT_FOUND) return {};
    check(status, "cuModuleGetGlobal");
    return {base, bytes};
  }

  /// The variable of the kernels' modules that holds an address. Empty if there is none.
  static Range variable_at(std::span<const KernelHandle> kernels, Address address) {
    std::set<CUmodule> seen;
    for (const KernelHandle kernel : kernels) {
      try {
        CUmodule module = module_of(kernel);
        if (!seen.insert(module).second) continue;
        const auto image =
            CubinRegistry::instance().find(current_context(), module, kernel_name(kernel));
        for (const CubinVariable& variable : cubin_variables(*image)) {
          const Range range = find_variable(module, variable.name);
          if (range.contains(address)) return range;
        }
      } catch (const Error&) {
        // Only `save` needs the answer, and `save_code` will throw the same error then.
      }
    }
    return {};
  }

 protected:
  struct Loaded {
    Loaded() = default;
    Loaded(const Loaded&) = delete;
    Loaded& operator=(const Loaded&) = delete;
    ~Loaded() {
      const RelaxedCaptureMode relaxed;
      for (CUmodule module : modules) {
        CubinRegistry::instance().forget_if(
            [&](const auto& entry) { return entry.module == module; });
        driver().cuModuleUnload(module);
      }
    }

    std::vector<CUmodule> modules;
  };

  /// Loads `images` in place of the code's own, which are what `save` will find.
  static LoadedCode load_images(const Code& code, std::span<const Module> images) {
    const RelaxedCaptureMode relaxed;
    auto loaded = std::make_shared<Loaded>();
    LoadedCode result{{}, {}, loaded};
    for (const Module& module : images) {
      CUmodule handle = nullptr;
      const CUresult status = driver().cuModuleLoadData(&handle, module.image->data());
      if (status == CUDA_ERROR_NO_BINARY_FOR_GPU || status == CUDA_ERROR_INVALID_IMAGE ||
          status == CUDA_ERROR_INVALID_SOURCE) {
        throw IncompatibleDevice(
            "the driver refuses a cubin in the file, so it was built for another GPU or by a "
            "newer toolkit; update the driver, or save the executable again on this machine");
      }
      check(status, "cuModuleLoadData");
      loaded->modules.push_back(handle);
      CubinRegistry::instance().add(
          {code.modules[result.modules.size()].image, current_context(), handle});
      result.modules.push_back(handle);
    }
    for (const Kernel& kernel : code.kernels) {
      CUfunction function = nullptr;
      check(driver().cuModuleGetFunction(&function, loaded->modules.at(kernel.module.value_or(0)),
                                         kernel.name.c_str()),
            "finding the kernel " + kernel.name);
      write_attributes(function, kernel.attributes);
      result.kernels.push_back(function);
    }
    return result;
  }

  /// Kernels by their module.
  struct Grouped {
    explicit Grouped(std::span<const KernelHandle> kernels) {
      for (const KernelHandle kernel : kernels) {
        const std::uint32_t index = intern(modules, module_of(kernel));
        names.resize(modules.size());
        names[index].push_back(kernel_name(kernel));
      }
    }

    [[nodiscard]] CubinRegistry::Image image(std::size_t i) const {
      return CubinRegistry::instance().find(current_context(), modules[i], names[i].front());
    }

    std::vector<CUmodule> modules;
    std::vector<std::vector<std::string>> names;  ///< Of each module's kernels.
  };

  /// Whether a mangled name is that of `index_kernel` with one of reprise's own functors.
  static bool is_built_in(const std::string& kernel) {
    return kernel.starts_with("_ZN" REPRISE_DETAIL_MANGLED "12index_kernelINS1_");
  }

  static CUmodule module_of(KernelHandle kernel) {
    CUmodule module = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuFuncGetModule, &module, function_of(kernel));
    return module;
  }

  /// The image trimmed to `kernels`, if the driver loads that and reports the same resources for
  /// each kernel. The layout of a cubin is undocumented, so on any doubt this returns the whole
  /// image.
  static CubinRegistry::Image smallest(const CubinRegistry::Image& image, CUmodule module,
                                       std::span<const std::string> kernels) {
    std::optional<Bytes> trimmed = trim_cubin(*image, kernels);
    Loaded trial;
    CUmodule copy = nullptr;
    if (!trimmed || driver().cuModuleLoadData(&copy, trimmed->data()) != CUDA_SUCCESS) return image;
    trial.modules.push_back(copy);
    for (const std::string& name : kernels) {
      const auto expected = resources_of(module, name);
      if (expected.empty() || resources_of(copy, name) != expected) return image;
    }
    return std::make_shared<const Bytes>(std::move(*trimmed));
  }

 private:
  /// A kernel's registers, thread limit, memory sizes and parameter layout, as the driver reports
  /// them. Empty if a query fails.
  static std::vector<std::uint64_t> resources_of(CUmodule module, const std::string& kernel) {
    CUfunction function = nullptr;
    if (driver().cuModuleGetFunction(&function, module, kernel.c_str()) != CUDA_SUCCESS) return {};
    std::vector<std::uint64_t> found;
    for (const auto id : {CU_FUNC_ATTRIBUTE_NUM_REGS, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                          CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                          CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES}) {
      int value = 0;
      if (driver().cuFuncGetAttribute(&value, id, function) != CUDA_SUCCESS) return {};
      found.push_back(static_cast<std::uint64_t>(value));
    }
    for (const Range& parameter : parameter_layout(function)) found.push_back(parameter.end());
    return found;
  }

  /// Whether a variable still has its initial contents. It ignores the words that the driver filled
  /// with this process's addresses.
  static bool is_initial(const CubinVariable& variable, Bytes contents) {
    Bytes initial(variable.initial.begin(), variable.initial.end());
    initial.resize(contents.size());
    for (const std::uint64_t at : variable.relocated_at) {
      for (auto i = at; i < std::min(at + 8, contents.size()); ++i) contents[i] = initial[i];
    }
    return contents == initial;
  }

  static void add_variable(CUmodule module, std::uint32_t index, const ReachedVariable& found,
                           std::vector<LiveVariable>& variables) {
    const CubinVariable& variable = found.variable;
    const Range range = find_variable(module, variable.name);
    if (range.bytes == 0) return;
    Bytes contents(range.bytes);
    Memory::copy(contents.data(), pointer_to(range.base), range.bytes, cudaStreamPerThread);
    check(cudaStreamSynchronize(cudaStreamPerThread), "reading a module's variable");
    // The host may have replaced an address of data that the driver filled in.
    const bool holds_data_address =
        !variable.relocated_at.empty() && !variable.holds_code_address && !variable.compiler_made;
    variables.push_back({index, variable.name, range,
                         holds_data_address || !is_initial(variable, std::move(contents)),
                         variable.holds_code_address, found.reach != Reach::none});
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
