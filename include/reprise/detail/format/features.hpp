#pragma once

// What a document lists in `requires`: all that a reader must know, or else refuse the file. A
// file lists only what it uses, so that older releases read as many files as they can.

#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/bodies.hpp>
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
  control_flow,     ///< A graph has loops or branches.
};

/// In the order of `Feature`.
inline constexpr std::array<std::string_view, 6> feature_names{
    "safetensors", "limits", "bundle", "small_floats", "binary_variants", "control_flow"};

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
inline VariantsIn place_for_variants(Packages packages) {
  constexpr std::size_t most_in_json = 1000;
  std::size_t nodes = 0;
  for (const Package* package : packages) {
    for (const SavedFunction& function : package->functions) {
      for (const Variant& variant : *function.variants) nodes += variant.first.graph.nodes.size();
    }
  }
  return nodes <= most_in_json ? VariantsIn::json : VariantsIn::blobs;
}

inline bool has_limits(const Package& package) {
  return package.context && package.context->limits != DeviceLimits{};
}

inline bool has_control_flow(const Package& package) {
  return std::ranges::any_of(package.functions, [](const Function& function) {
    return std::ranges::any_of(*function.variants,
                               [](const Variant& each) { return has_bodies(each.first.graph); });
  });
}

inline std::vector<Feature> features_of(Packages packages, bool has_weights_file) {
  const auto any = [&](bool (*has)(const Package&)) {
    return std::ranges::any_of(packages, [&](const Package* package) { return has(*package); });
  };
  std::vector<Feature> features;
  if (has_weights_file) features.push_back(Feature::safetensors);
  if (any(has_limits)) features.push_back(Feature::limits);
  if (packages.front()->bundle) features.push_back(Feature::bundle);
  if (any(has_small_floats)) features.push_back(Feature::small_floats);
  if (place_for_variants(packages) == VariantsIn::blobs)
    features.push_back(Feature::binary_variants);
  if (any(has_control_flow)) features.push_back(Feature::control_flow);
  return features;
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
