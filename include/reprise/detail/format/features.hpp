#pragma once

// What a document lists in `requires`: all that a reader must know, or else refuse the file. A
// file lists only what it uses, so that older releases read as many files as they can.

#include <reprise/detail/program/package.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace reprise::detail::file_format {

enum class Feature : std::uint8_t {
  safetensors,  ///< The weights are in a file of their own.
  limits,       ///< The context has limits, without which kernels would fail.
  bundle,       ///< The functions are named, and each has views of the buffers.
};

/// In the order of `Feature`.
inline constexpr std::array<std::string_view, 3> feature_names{"safetensors", "limits", "bundle"};

inline std::string_view name_in_file(Feature feature) {
  return feature_names.at(static_cast<std::size_t>(feature));
}

inline std::vector<Feature> features_of(const Package& package, bool has_weights_file) {
  std::vector<Feature> features;
  if (has_weights_file) features.push_back(Feature::safetensors);
  if (package.context && package.context->limits != DeviceLimits{})
    features.push_back(Feature::limits);
  if (package.bundle) features.push_back(Feature::bundle);
  return features;
}

}  // namespace reprise::detail::file_format
