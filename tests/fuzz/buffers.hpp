#pragma once

#include <reprise/detail/format/reader.hpp>

#include <cstddef>

namespace fuzz {

/// Decodes each chunk into memory of just its size, so that ASan sees any overrun.
inline void read_buffers(const reprise::detail::FileReader& file) {
  for (std::size_t i = 0; i < file.package().buffers.size(); ++i) {
    for (const auto& chunk : file.chunks(i)) {
      if (!chunk.crc32c) continue;
      reprise::detail::Bytes piece(chunk.bytes);
      file.read(i, chunk, piece);
    }
  }
}

}  // namespace fuzz
