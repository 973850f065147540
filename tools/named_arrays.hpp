#pragma once

// Files of several arrays: .npz and safetensors.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/wrong_file.hpp>
#include <reprise/error.hpp>

#include <string>

#include "array.hpp"
#include "npy.hpp"
#include "npz.hpp"
#include "safetensors.hpp"

namespace reprise::command {

/// The contents tell the format. Throws as `read_npy` does.
inline NamedArrays read_named_arrays(const detail::ByteSource& source, const Wanted& wanted) {
  return read_unchanged(source, [&](const detail::ByteSource& file) {
    const std::string start = file.read_text(0, npy::magic.size());
    if (start.starts_with("PK\3\4")) return read_npz(file, wanted);
    if (start.starts_with("PK\5\6")) return NamedArrays{};  // an archive with no members
    if (start == npy::magic)
      npy::refuse("it holds one array with no name; use numpy.savez, or --input NAME=FILE");
    if (const auto problem = detail::stand_in_problem(file)) npy::refuse("it ", *problem);
    if (!is_safetensors(file))
      npy::refuse(start.empty() ? "it is empty" : "it is neither an .npz nor a safetensors file");
    return read_safetensors(file, wanted);
  });
}

/// The same for a path, which is in the message of any error.
inline NamedArrays read_named_arrays(const std::string& path, const Wanted& wanted) try {
  return read_named_arrays(detail::ByteSource(path), wanted);
} catch (const Error& error) {
  throw Error(detail::text("cannot read '", path, "': ", error.what()));
}

}  // namespace reprise::command
