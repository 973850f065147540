#pragma once

#include <reprise/detail/base/config.hpp>

#include <stdexcept>
#include <string>

namespace reprise::inline REPRISE_ABI {

/// The base of everything that reprise throws.
class REPRISE_DETAIL_VISIBLE Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A CUDA call failed, or there is no driver to call.
class REPRISE_DETAIL_VISIBLE CudaError : public Error {
 public:
  CudaError(const std::string& message, int code) : Error(message), code_(code) {}

  /// The status that the failing call returned: a `cudaError_t`, `CUresult` or
  /// library status.
  [[nodiscard]] int code() const noexcept { return code_; }

 private:
  int code_;
};

/// An allocation failed even after the cache was released. Later work is
/// unaffected.
class REPRISE_DETAIL_VISIBLE OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// An argument was refused before any work was queued.
class REPRISE_DETAIL_VISIBLE ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A function or graph cannot be captured or saved faithfully, an executable fails `verify`, or an
/// operation conflicts with a capture, `compile` or `adopt` that is in progress.
class REPRISE_DETAIL_VISIBLE CaptureError : public Error {
 public:
  using Error::Error;
};

/// A file is damaged, or is not one that this version reads.
class REPRISE_DETAIL_VISIBLE FormatError : public Error {
 public:
  using Error::Error;
};

/// A valid file was made for another kind of device, or needs a `cpu` kernel that this program
/// lacks.
class REPRISE_DETAIL_VISIBLE IncompatibleDevice : public Error {
 public:
  using Error::Error;
};

}  // namespace reprise::inline REPRISE_ABI
