#pragma once

#include <reprise/detail/base/config.hpp>

namespace reprise::inline REPRISE_ABI {

/// How `Executable::save` and `Bundle::save` write a file.
struct SaveOptions {
  /// Puts the weights in a `.safetensors` file beside the JSON one, so that they need no decoding.
  bool safetensors = false;
  /// Runs the executable on a sample, and saves the sample and the result, for `load` and `verify`
  /// to check. Turn it off if the state allows no further call.
  bool sample = true;
  /// Promises that no kernel reads a texture or surface object. Without this, `save` refuses while
  /// one exists, since its handle looks like any integer.
  bool uses_no_textures = false;

  /// Saves the values that you gave as a sample, or that an adopted graph's inputs held. Otherwise
  /// generated floats replace yours, and `save` refuses if you gave integers other than 0.
  bool given_sample = false;

  /// Saves whole each allocation of yours that the graph points into and that you did not declare,
  /// with any unrelated data in it. Otherwise `save` refuses.
  bool undeclared_memory = false;
};

}  // namespace reprise::inline REPRISE_ABI
