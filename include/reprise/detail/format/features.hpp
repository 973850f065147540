#pragma once

// What a document lists in `requires`: all that a reader must know, or else refuse the file. A
// file lists only what it uses, so that older releases read as many files as they can.

#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/dtype.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

enum class Feature : std::uint8_t {
  safetensors,      ///< The weights are in a file of their own.
  limits,           ///< The context has limits, without which kernels would fail.
  bundle,           ///< The functions are named, and each has views of the buffers.
  small_floats,     ///< A tensor has an element type that is only stored.
  binary_variants,  ///< Each function's variants are in a blob.
};

/// In the order of `Feature`.
inline constexpr std::array<std::string_view, 5> feature_names{"safetensors", "limits", "bundle",
                                                               "small_floats", "binary_variants"};

inline std::string_view name_in_file(Feature feature) {
  return feature_names.at(static_cast<std::size_t>(feature));
}

inline bool has_small_floats(const Package& package) {
  const auto among = [](const auto& tensors) {
    return std::ranges::any_of(tensors,
                               [](const auto& each) { return is_storage_only(each.dtype); });
  };
  return among(package.buffers) ||
         std::ranges::any_of(package.functions, [&](const SavedFunction& each) {
           return among(each.signature.inputs) || among(each.signature.outputs) ||
                  among(each.views);
         });
}

/// Nodes stay in JSON, where people can read them, while parsing them takes only milliseconds.
inline VariantsIn place_for_variants(const Package& package) {
  constexpr std::size_t most_in_json = 1000;
  std::size_t nodes = 0;
  for (const SavedFunction& function : package.functions) {
    for (const Variant& variant : *function.variants) nodes += variant.first.graph.nodes.size();
  }
  return nodes <= most_in_json ? VariantsIn::json : VariantsIn::blobs;
}

inline std::vector<Feature> features_of(const Package& package, bool has_weights_file) {
  std::vector<Feature> features;
  if (has_weights_file) features.push_back(Feature::safetensors);
  if (package.context && package.context->limits != DeviceLimits{})
    features.push_back(Feature::limits);
  if (package.bundle) features.push_back(Feature::bundle);
  if (has_small_floats(package)) features.push_back(Feature::small_floats);
  if (place_for_variants(package) == VariantsIn::blobs)
    features.push_back(Feature::binary_variants);
  return features;
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
