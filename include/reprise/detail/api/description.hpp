#pragma once

// What `SavedFile` says of a package, or of some of its functions.

#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/bundle_names.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/file_contents.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A buffer is counted whole if any of the functions has a view of it, under the most doubtful
/// origin that they give it.
inline std::optional<FileContents> recorded_contents(const Package& package,
                                                     std::span<const SavedFunction> functions) {
  if (!package.context) return std::nullopt;
  FileContents contents;
  std::vector<std::optional<Origin>> origins(package.buffers.size());
  for (const SavedFunction& function : functions) {
    for (const BufferView& view : views_of(package, function))
      origins[view.buffer] = std::max(origins[view.buffer].value_or(view.origin), view.origin);
    if (!function.sample || contents.sample == SampleValues::given) continue;
    contents.sample =
        has_given_sample(package, function) ? SampleValues::given : SampleValues::generated;
  }
  for (std::size_t i = 0; i < origins.size(); ++i) {
    if (!origins[i] || package.buffers[i].role == Role::scratch) continue;
    MemoryTotal& total = origins[i] == Origin::declared  ? contents.declared
                         : origins[i] == Origin::library ? contents.library
                                                         : contents.undeclared;
    ++total.buffers;
    total.bytes += package.buffers[i].bytes();
  }
  return contents;
}

inline std::optional<DeviceRequirements> recorded_requirements(const Package& package) {
  if (!package.context) return std::nullopt;
  const SavedContext& context = *package.context;
  return DeviceRequirements{context.multiprocessors, context.limits.stack_bytes,
                            context.limits.heap_bytes};
}

inline bool has_unnamed_state(const Package& package, std::span<const SavedFunction> functions) {
  return std::ranges::any_of(functions, [&](const SavedFunction& function) {
    return std::ranges::any_of(views_of(package, function), [](const BufferView& view) {
      return view.role == Role::state && view.name.empty() && view.origin != Origin::library;
    });
  });
}

inline std::vector<NamedPlace> named_places(const Package& package,
                                            std::span<const SavedFunction> functions, Role role) {
  std::vector<NamedPlace> places;
  for (const SavedFunction& function : functions) {
    for (const BufferView& view : views_of(package, function)) {
      if (view.role != role || view.name.empty()) continue;
      places.push_back({function.name, view.name,
                        package.buffers[view.buffer].address + view.offset, view.dtype,
                        view.shape});
    }
  }
  return places;
}

}  // namespace reprise::inline REPRISE_ABI::detail
