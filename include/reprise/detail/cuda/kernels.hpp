#pragma once

// What the driver knows of a kernel and of its launches, beyond grid and parameters.

#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

inline CUfunction function_of(KernelHandle kernel) {
  return static_cast<CUfunction>(const_cast<void*>(kernel));  // NOLINT(*-const-cast): opaque
}

inline std::string kernel_name(CUfunction function) {
  const char* name = nullptr;
  REPRISE_DETAIL_DRIVER_CALL(cuFuncGetName, &name, function);
  return name;
}

/// Where each parameter lies in the packed parameter buffer; `base` is the offset.
inline std::vector<Range> parameter_layout(CUfunction function) {
  std::vector<Range> layout;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  // The driver gives no count of parameters, but fails for the index after the last.
  while (driver().cuFuncGetParamInfo(function, layout.size(), &offset, &bytes) == CUDA_SUCCESS) {
    layout.push_back({offset, bytes});
  }
  return layout;
}

/// A launch attribute's value is a union whose members are each a few integers of one width.
struct LaunchAttribute {
  std::string_view name;
  int id;  ///< A `CUlaunchAttributeID`.
  std::size_t count;
  std::size_t width;
  std::array<std::int64_t, 3> usual;
};

// The L2 access policy window is left out: it is a hint, and holds an address. A number stands for
// a name that CUDA 12.8 lacks, since a library may have been built with a later toolkit.
inline constexpr std::array<LaunchAttribute, 11> launch_attributes{{
    {"cooperative", CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1, 4, {}},
    {"cluster", CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 3, 4, {}},
    {"preferred_cluster", CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION, 3, 4, {}},
    {"cluster_policy", CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 1, 4, {}},
    {"priority", CU_LAUNCH_ATTRIBUTE_PRIORITY, 1, 4, {}},
    {"sync_domain", CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, 1, 4, {}},
    {"sync_domain_map", CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, 2, 1, {0, 1}},
    {"carveout", CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 1, 4, {}},
    {"nvlink_scheduling", 16, 1, 4, {}},
    {"portable_cluster_mode", 17, 1, 4, {}},
    {"shared_memory_mode", 18, 1, 4, {}},
}};

struct FunctionAttribute {
  std::string_view name;
  int id;  ///< A `CUfunction_attribute`.
  int usual;
  static constexpr std::size_t count = 1;
};

inline constexpr int shared_memory_mode = 17;

inline constexpr std::array<FunctionAttribute, 8> function_attributes{{
    {"max_dynamic_shared_bytes", CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 48 * 1024},
    {"carveout", CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1},
    {"non_portable_cluster", CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0},
    {"cluster_width", CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 0},
    {"cluster_height", CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, 0},
    {"cluster_depth", CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, 0},
    {"cluster_policy", CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 0},
    {"shared_memory_mode", shared_memory_mode, 0},
}};

template <class Table>
const auto& entry_for(const Table& table, const Attribute& attribute) {
  for (const auto& entry : table) {
    if (entry.name == attribute.name && entry.count == attribute.values.size()) return entry;
  }
  throw FormatError(text("a kernel has the attribute '", attribute.name, "' with ",
                         counted(attribute.values.size(), "value"),
                         ", which this version does not know; use a newer reprise"));
}

/// `ask(id, value)` returns false if the GPU or its driver lacks that attribute. Throws
/// `CaptureError` for a node that kernels may change.
template <std::predicate<int, CUlaunchAttributeValue&> Ask>
std::vector<Attribute> read_launch_attributes(Ask ask) {
  if (CUlaunchAttributeValue value{};
      ask(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, value) &&
      value.deviceUpdatableKernelNode.deviceUpdatable != 0) {
    throw CaptureError(
        "the graph has a device-updatable kernel node, and updates would reach only that graph, "
        "not the executable; keep what changes in device memory, for the kernel to read");
  }
  std::vector<Attribute> found;
  for (const LaunchAttribute& entry : launch_attributes) {
    CUlaunchAttributeValue value{};
    if (!ask(entry.id, value)) continue;
    std::array<std::int64_t, 3> values{};
    for (std::size_t i = 0; i < entry.count; ++i) {
      values[i] = entry.width == 1 ? read_at<std::uint8_t>(bytes_of(value), i)
                                   : read_at<std::int32_t>(bytes_of(value), 4 * i);
    }
    if (values != entry.usual) {
      found.push_back({std::string(entry.name), {values.data(), values.data() + entry.count}});
    }
  }
  return found;
}

inline std::vector<Attribute> read_attributes(CUgraphNode node) {
  return read_launch_attributes([&](int id, CUlaunchAttributeValue& value) {
    return driver().cuGraphKernelNodeGetAttribute(node, bits_as<CUlaunchAttributeID>(id), &value) ==
           CUDA_SUCCESS;
  });
}

/// Throws `IncompatibleDevice` if an attribute could not be set.
inline void require_set(CUresult status, const Attribute& attribute) {
  if (status != CUDA_ERROR_INVALID_VALUE)
    return check(status, "setting the attribute " + attribute.name);
  throw IncompatibleDevice(
      text("this GPU or its driver refuses a kernel's attribute '", attribute.name,
           "'; update the driver, or save the executable again on this machine"));
}

inline void write_attributes(CUgraphNode node, const std::vector<Attribute>& attributes) {
  for (const Attribute& attribute : attributes) {
    const LaunchAttribute& entry = entry_for(launch_attributes, attribute);
    CUlaunchAttributeValue value{};
    for (std::size_t i = 0; i < entry.count; ++i) {  // every CUDA host is little-endian
      std::memcpy(value.pad + entry.width * i, &attribute.values[i], entry.width);
    }
    require_set(driver().cuGraphKernelNodeSetAttribute(node, bits_as<CUlaunchAttributeID>(entry.id),
                                                       &value),
                attribute);
  }
}

/// Nothing if the driver lacks the attribute.
inline std::optional<int> read_attribute(CUfunction function, int id) {
  int value = 0;
  const CUresult status =
      driver().cuFuncGetAttribute(&value, bits_as<CUfunction_attribute>(id), function);
  if (status == CUDA_ERROR_INVALID_VALUE) return std::nullopt;
  check(status, "cuFuncGetAttribute");
  return value;
}

inline void allow_shared_bytes(CUfunction function, std::size_t bytes) {
  constexpr auto limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  if (bytes == 0 || std::cmp_less_equal(bytes, read_attribute(function, limit).value_or(0))) return;
  if (read_attribute(function, shared_memory_mode).value_or(0) != 0)
    return;  // a mode overrides the limit
  const auto wanted = static_cast<int>(std::min<std::size_t>(bytes, INT32_MAX));
  check(driver().cuFuncSetAttribute(function, limit, wanted),
        text("allowing ", bytes, " bytes of shared memory for ", kernel_name(function)));
}

inline std::vector<Attribute> read_attributes(CUfunction function) {
  std::vector<Attribute> found;
  for (const FunctionAttribute& entry : function_attributes) {
    const int value = read_attribute(function, entry.id).value_or(entry.usual);
    if (value != entry.usual) found.push_back({std::string(entry.name), {value}});
  }
  return found;
}

inline void write_attributes(CUfunction function, const std::vector<Attribute>& attributes) {
  for (const Attribute& attribute : attributes) {
    const int id = entry_for(function_attributes, attribute).id;
    const auto value = static_cast<int>(attribute.values[0]);
    // An attribute that was compiled into the kernel already has this value, and may not be set.
    if (read_attribute(function, id) != value) {
      require_set(driver().cuFuncSetAttribute(function, bits_as<CUfunction_attribute>(id), value),
                  attribute);
    }
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
