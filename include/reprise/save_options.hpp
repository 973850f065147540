#pragma once

namespace reprise {

/// How `Executable::save` writes a file.
struct SaveOptions {
  /// Puts the weights in a `.safetensors` file beside the JSON one, so that they need no decoding.
  bool safetensors = false;
  /// Runs the executable once on its sample, and saves the sample and the result for `verify`. Turn
  /// it off if the sample is private, or the state allows no further call.
  bool sample = true;
  /// Promises that no kernel reads a texture or surface object. Without this, `save` refuses while
  /// one exists, since its handle looks like any integer.
  bool uses_no_textures = false;
};

}  // namespace reprise
