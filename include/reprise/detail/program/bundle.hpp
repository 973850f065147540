#pragma once

// What each function of a package sees of the code and the buffers. These functions hide the
// difference between a bundle and a plain package, whose one function sees all.

#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/package.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The function's name. That of a plain package is "main".
inline std::string name_in(const Package& package, const Function& function) {
  return package.bundle ? function.name : "main";
}

inline std::vector<std::string> names_in(const Package& package,
                                         std::span<const SavedFunction> functions) {
  std::vector<std::string> names;
  names.reserve(functions.size());
  for (const SavedFunction& function : functions) names.push_back(name_in(package, function));
  return names;
}

/// The place in `Code::kernels` of each kernel that the function's nodes refer to by index.
inline std::vector<std::uint32_t> kernels_of(const Package& package,
                                             const SavedFunction& function) {
  if (package.bundle) return function.kernels;
  std::vector<std::uint32_t> all(package.code.kernels.size());
  std::iota(all.begin(), all.end(), std::uint32_t{0});
  return all;
}

/// The function's own kernels, in its order, with all the modules.
inline Code code_of(const Package& package, const SavedFunction& function) {
  Code code{package.code.modules, {}};
  for (const std::uint32_t kernel : kernels_of(package, function))
    code.kernels.push_back(package.code.kernels[kernel]);
  return code;
}

/// The memory that the function's relocations refer to by index.
inline std::vector<BufferView> views_of(const Package& package, const SavedFunction& function) {
  if (package.bundle) return function.views;
  std::vector<BufferView> views;
  views.reserve(package.buffers.size());
  for (const Buffer& buffer : package.buffers) {
    views.push_back({static_cast<std::uint32_t>(views.size()), 0, buffer.name, buffer.role,
                     buffer.dtype, buffer.shape});
  }
  if (!package.context) return views;
  for (const std::uint32_t i : package.context->library_buffers) views[i].origin = Origin::library;
  for (const std::uint32_t i : package.context->undeclared_buffers)
    views[i].origin = Origin::undeclared;
  return views;
}

inline std::size_t view_count(const Package& package, const SavedFunction& function) {
  return package.bundle ? function.views.size() : package.buffers.size();
}

/// The stored pointers that lie wholly in a view. Their offsets count from the start of its buffer.
inline std::span<const StoredPointer> pointers_in(const Package& package, const BufferView& view) {
  if (view.bytes() < sizeof(Address)) return {};
  const std::vector<StoredPointer>& all = package.buffers[view.buffer].pointers;
  const std::uint64_t last = view.offset + view.bytes() - sizeof(Address);
  return {std::ranges::lower_bound(all, view.offset, {}, &StoredPointer::offset),
          std::ranges::upper_bound(all, last, {}, &StoredPointer::offset)};
}

/// Where those pointers lie, counted from the start of the view.
inline std::vector<std::uint64_t> pointer_offsets(const Package& package, const BufferView& view) {
  std::vector<std::uint64_t> offsets;
  for (const StoredPointer& pointer : pointers_in(package, view))
    offsets.push_back(pointer.offset - view.offset);
  return offsets;
}

/// Whether the function's sample holds values of the author's own.
inline bool has_given_sample(const Package& package, const SavedFunction& function) {
  return package.bundle ? function.given_sample : package.context && package.context->given_sample;
}

}  // namespace reprise::inline REPRISE_ABI::detail
