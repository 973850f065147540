#pragma once

// What the driver knows of a kernel and of its launches, beyond grid and parameters.

#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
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
  CUlaunchAttributeID id;
  std::size_t count;
  std::size_t width;
  std::array<std::int64_t, 3> usual;
};

// The L2 access policy window is left out: it is a hint, and holds an address.
inline constexpr std::array<LaunchAttribute, 8> launch_attributes{{
    {"cooperative", CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1, 4, {}},
    {"cluster", CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 3, 4, {}},
    {"preferred_cluster", CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION, 3, 4, {}},
    {"cluster_policy", CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 1, 4, {}},
    {"priority", CU_LAUNCH_ATTRIBUTE_PRIORITY, 1, 4, {}},
    {"sync_domain", CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, 1, 4, {}},
    {"sync_domain_map", CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, 2, 1, {0, 1}},
    {"carveout", CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 1, 4, {}},
}};

struct FunctionAttribute {
  std::string_view name;
  CUfunction_attribute id;
  int usual;
  static constexpr std::size_t count = 1;
};

inline constexpr std::array<FunctionAttribute, 7> function_attributes{{
    {"max_dynamic_shared_bytes", CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 48 * 1024},
    {"carveout", CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1},
    {"non_portable_cluster", CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0},
    {"cluster_width", CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 0},
    {"cluster_height", CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, 0},
    {"cluster_depth", CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, 0},
    {"cluster_policy", CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 0},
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

inline std::vector<Attribute> read_attributes(CUgraphNode node) {
  std::vector<Attribute> found;
  for (const LaunchAttribute& entry : launch_attributes) {
    CUlaunchAttributeValue value{};
    // The query fails on a GPU that lacks the feature.
    if (driver().cuGraphKernelNodeGetAttribute(node, entry.id, &value) != CUDA_SUCCESS) continue;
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

inline void write_attributes(CUgraphNode node, const std::vector<Attribute>& attributes) {
  for (const Attribute& attribute : attributes) {
    const LaunchAttribute& entry = entry_for(launch_attributes, attribute);
    CUlaunchAttributeValue value{};
    for (std::size_t i = 0; i < entry.count; ++i) {  // every CUDA host is little-endian
      std::memcpy(value.pad + entry.width * i, &attribute.values[i], entry.width);
    }
    check(driver().cuGraphKernelNodeSetAttribute(node, entry.id, &value),
          "setting the launch attribute " + attribute.name);
  }
}

inline int read_attribute(CUfunction function, CUfunction_attribute id) {
  int value = 0;
  REPRISE_DETAIL_DRIVER_CALL(cuFuncGetAttribute, &value, id, function);
  return value;
}

inline void allow_shared_bytes(CUfunction function, std::size_t bytes) {
  constexpr auto limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  if (bytes == 0 || std::cmp_less_equal(bytes, read_attribute(function, limit))) return;
  const auto wanted = static_cast<int>(std::min<std::size_t>(bytes, INT32_MAX));
  check(driver().cuFuncSetAttribute(function, limit, wanted),
        text("allowing ", bytes, " bytes of shared memory for ", kernel_name(function)));
}

inline std::vector<Attribute> read_attributes(CUfunction function) {
  std::vector<Attribute> found;
  for (const FunctionAttribute& entry : function_attributes) {
    const int value = read_attribute(function, entry.id);
    if (value != entry.usual) found.push_back({std::string(entry.name), {value}});
  }
  return found;
}

inline void write_attributes(CUfunction function, const std::vector<Attribute>& attributes) {
  for (const Attribute& attribute : attributes) {
    const CUfunction_attribute id = entry_for(function_attributes, attribute).id;
    const auto value = static_cast<int>(attribute.values[0]);
    // An attribute that was compiled into the kernel already has this value, and may not be set.
    if (read_attribute(function, id) != value) {
      REPRISE_DETAIL_DRIVER_CALL(cuFuncSetAttribute, function, id, value);
    }
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
