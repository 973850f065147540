#pragma once

// Carries a file's state from one `run` to the next.

#include <reprise/bundle.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/saved_file.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "convert.hpp"
#include "named_arrays.hpp"

namespace reprise::command {

/// Throws `ArgumentError` unless named arrays can stand for all of the file's state.
inline void require_portable_state(const SavedFile& file, const char* flag) {
  const auto refuse = [&](const auto&... problem) {
    throw ArgumentError(detail::text("cannot use ", flag, ": ", problem...));
  };
  if (file.has_unnamed_state())
    refuse(
        "the file has state with no name; declare all that it writes as state, and the rest as "
        "weights");
  if (file.state().empty()) refuse("the file has no state");
  const detail::OpenFile& open = detail::Inside::of(file);
  for (const detail::SavedFunction& function : open.functions) {
    for (const detail::BufferView& view : detail::views_of(*open.package, function)) {
      if (view.role == detail::Role::state && !view.name.empty() &&
          !detail::pointers_in(*open.package, view).empty())
        refuse("the state '", view.name,
               "' holds addresses, which mean nothing to another process");
    }
  }
}

/// An array for each of the file's state, of its type and shape.
inline NamedArrays read_state(const SavedFile& file, const std::string& path, Rounding rounding) {
  const std::vector<TensorInfo> state = file.state();
  const auto refuse = [&](const auto&... problem) {
    throw ArgumentError(detail::text("--state-in '", path, "' ", problem...));
  };
  NamedArrays arrays = read_named_arrays(path, [](const std::string& /*name*/) { return true; });
  for (const auto& [name, array] : arrays) {
    if (std::ranges::count(state, name, &TensorInfo::name) == 0)
      refuse("has '", name, "', but the file's state is [",
             detail::join(state, [](const TensorInfo& each) { return each.name; }), ']');
  }
  for (const TensorInfo& each : state) {
    if (!arrays.contains(each.name)) refuse("lacks the state '", each.name, "'");
    Array& array = arrays.at(each.name);
    if (array.shape != each.shape)
      refuse("has '", each.name, "' of shape ", array.shape, ", but that must be ", each.shape);
    try {
      array = converted(std::move(array), each.dtype, rounding);
    } catch (const ArgumentError& error) {
      refuse("has '", each.name, "', which ", error.what());
    }
  }
  return arrays;
}

template <DeviceTag Tag>
void set_state(const Bundle<Tag>& bundle, const NamedArrays& arrays) {
  const auto state = bundle.state();
  for (const auto& [name, array] : arrays) {
    const AnyTensor<Tag>& tensor = state.at(name);
    const auto bytes = tensor.reshape({tensor.shape().count()}).view(DType::uint8);
    copy(bytes.template as<std::uint8_t>(),
         std::span(reinterpret_cast<const std::uint8_t*>(array.bytes.data()), array.bytes.size()));
  }
  for (const auto& [name, array] : arrays) {
    if (state.at(name).to_bytes() == array.bytes) continue;
    throw ArgumentError(detail::text("--state-in gives '", name,
                                     "' other values than state that shares its memory"));
  }
}

inline bool names_npz(const std::string& path) { return path.ends_with(".npz"); }

/// `path` is where the file will go, and decides its format.
template <DeviceTag Tag>
void write_state(const Bundle<Tag>& bundle, detail::AtomicFile& file, const std::string& path) {
  NamedArrays arrays;
  for (const auto& [name, tensor] : bundle.state())
    arrays.emplace(name, Array{tensor.dtype(), tensor.shape(), tensor.to_bytes()});
  names_npz(path) ? write_npz(file, arrays) : write_safetensors(file, arrays);
}

}  // namespace reprise::command
