#pragma once

#include <reprise/detail/base/config.hpp>

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Whether a file is one of NVIDIA's libraries that keep data of their own on the device.
inline bool is_cuda_library(std::string_view path) {
  constexpr std::array<std::string_view, 9> names{"libcublas",   "libcudnn",    "libcudss",
                                                  "libcufft",    "libcurand",   "libcusolver",
                                                  "libcusparse", "libcutensor", "libnpp"};
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(names, [&](std::string_view name) { return file.starts_with(name); });
}

/// Whether such a library is on this thread's stack. One that is linked statically is not seen.
inline bool is_called_by_library() {
  std::array<void*, 48> frames{};
  const int count = ::backtrace(frames.data(), static_cast<int>(frames.size()));
  return std::any_of(frames.begin(), frames.begin() + count, [](const void* frame) {
    Dl_info found{};
    return ::dladdr(frame, &found) != 0 && found.dli_fname != nullptr &&
           is_cuda_library(found.dli_fname);
  });
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
