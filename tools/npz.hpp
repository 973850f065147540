#pragma once

// NumPy's .npz format: a zip archive of .npy files.

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/byte_source.hpp>

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "array.hpp"
#include "convert.hpp"
#include "npy.hpp"
#include "npy_header.hpp"

namespace reprise::command {

namespace npz {

/// A place in a file, for minizip. An exception may not pass through that, so it waits here.
struct Cursor {
  const detail::ByteSource* source = nullptr;  ///< Null when writing.
  detail::AtomicFile* target = nullptr;
  std::uint64_t at = 0;
  std::exception_ptr failure{};

  [[nodiscard]] std::uint64_t size() const {
    return source != nullptr ? source->size() : target->size();
  }

  /// Returns `count` if `transfer()` succeeds, and otherwise 0.
  template <class Transfer>
  uLong move(uLong count, Transfer transfer) noexcept try {
    transfer();
    at += count;
    return count;
  } catch (...) {
    failure = std::current_exception();
    return 0;
  }

  /// Throws unless a call of minizip's has succeeded.
  void require(bool succeeded, const std::string& problem) const {
    if (failure) std::rethrow_exception(failure);
    if (!succeeded) npy::refuse(problem);
  }

  static Cursor& of(void* stream) { return *static_cast<Cursor*>(stream); }

  zlib_filefunc64_def functions() {
    return {[](void* self, const void* /*name*/, int /*mode*/) { return self; },
            [](void* self, void* /*stream*/, void* out, uLong count) {
              Cursor& in = of(self);
              count = std::min<std::uint64_t>(count, in.size() - in.at);
              return in.move(
                  count, [&] { in.source->read(in.at, {static_cast<std::byte*>(out), count}); });
            },
            [](void* self, void* /*stream*/, const void* data, uLong count) {
              Cursor& out = of(self);
              const std::string_view bytes(static_cast<const char*>(data), count);
              return out.move(count, [&] {
                out.at == out.size() ? out.target->append(bytes)
                                     : out.target->overwrite(out.at, bytes);
              });
            },
            [](void* self, void* /*stream*/) -> ZPOS64_T { return of(self).at; },
            [](void* self, void* /*stream*/, ZPOS64_T offset, int origin) -> long {
              Cursor& cursor = of(self);
              offset += origin == ZLIB_FILEFUNC_SEEK_END   ? cursor.size()
                        : origin == ZLIB_FILEFUNC_SEEK_CUR ? cursor.at
                                                           : 0;
              if (offset > cursor.size()) return -1;
              cursor.at = offset;
              return 0;
            },
            [](void* /*self*/, void* /*stream*/) { return 0; },
            [](void* /*self*/, void* /*stream*/) { return 0; },
            this};
  }
};

inline constexpr unsigned piece_bytes = 1 << 20;
inline constexpr std::string_view extension = ".npy";

/// The current member. Memory grows only with what is really there, whatever the archive claims.
inline Array read_member(unzFile archive, const Cursor& cursor, const unz_file_info64& info) {
  constexpr uLong encrypted = 1;
  cursor.require((info.flag & encrypted) == 0, "it is encrypted");
  cursor.require(info.compression_method == 0 || info.compression_method == Z_DEFLATED,
                 "it is compressed in a way that NumPy does not use; write the file with "
                 "numpy.savez or numpy.savez_compressed");
  cursor.require(unzOpenCurrentFile(archive) == UNZ_OK, "it is damaged");
  detail::Bytes bytes;
  for (int count = 1; count != 0;) {
    const std::size_t held = bytes.size();
    bytes.resize(held + piece_bytes);
    count = unzReadCurrentFile(archive, &bytes[held], piece_bytes);
    cursor.require(count >= 0, "it is damaged");
    bytes.resize(held + static_cast<std::size_t>(count));
  }
  cursor.require(unzCloseCurrentFile(archive) == UNZ_OK && bytes.size() == info.uncompressed_size,
                 "it does not match its checksum");
  return read_npy(detail::ByteSource(bytes));
}

}  // namespace npz

/// Throws as `read_npy` does.
inline NamedArrays read_npz(const detail::ByteSource& file, const Wanted& wanted) {
  constexpr const char* damaged = "it is a zip archive that is damaged or cut short";
  npz::Cursor cursor{&file};
  zlib_filefunc64_def functions = cursor.functions();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
  unz_global_info64 whole{};
  cursor.require(archive && unzGetGlobalInfo64(archive.get(), &whole) == UNZ_OK, damaged);
  NamedArrays arrays;
  for (std::uint64_t i = 0; i < whole.number_entry; ++i) {
    unz_file_info64 info{};
    std::string name(std::size_t{1} << 16, '\0');
    cursor.require((i == 0 ? unzGoToFirstFile : unzGoToNextFile)(archive.get()) == UNZ_OK &&
                       unzGetCurrentFileInfo64(archive.get(), &info, name.data(), name.size(),
                                               nullptr, 0, nullptr, 0) == UNZ_OK,
                   damaged);
    name.resize(info.size_filename);
    if (name.ends_with("/data.pkl"))
      npy::refuse("it is a PyTorch pickle, which is never loaded; use safetensors");
    if (!name.ends_with(npz::extension)) continue;
    name.resize(name.size() - npz::extension.size());
    if (!wanted(name)) continue;
    if (arrays.contains(name)) npy::refuse("it has two arrays named '", name, "'");
    try {
      arrays.emplace(name, npz::read_member(archive.get(), cursor, info));
    } catch (const FormatError& error) {
      npy::refuse("in its array '", name, "', ", error.what());
    }
  }
  return arrays;
}

inline void write_npz(detail::AtomicFile& file, const NamedArrays& arrays) {
  constexpr const char* failed = "cannot write a zip archive";
  npz::Cursor cursor{nullptr, &file};
  zlib_filefunc64_def functions = cursor.functions();
  const auto close = [](zipFile open) { return zipClose(open, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(
      zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions));
  cursor.require(archive != nullptr, failed);
  const auto append = [&](std::string_view bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += npz::piece_bytes) {
      const std::string_view piece = bytes.substr(at, npz::piece_bytes);
      cursor.require(zipWriteInFileInZip(archive.get(), piece.data(),
                                         static_cast<unsigned>(piece.size())) == ZIP_OK,
                     failed);
    }
  };
  for (const auto& [name, given] : arrays) {
    constexpr uLong utf8_name = 1 << 11;
    const Array array = for_numpy(given);
    const std::string member = name + std::string(npz::extension);
    cursor.require(
        zipOpenNewFileInZip4_64(archive.get(), member.c_str(), nullptr, nullptr, 0, nullptr, 0,
                                nullptr, 0, 0, 0, 0, 0, 0, nullptr, 0, 0, utf8_name, 1) == ZIP_OK,
        failed);
    append(npy_header(array));
    append(detail::as_text(array.bytes));
    cursor.require(zipCloseFileInZip(archive.get()) == ZIP_OK, failed);
  }
  cursor.require(close(archive.release()) == ZIP_OK, failed);
}

}  // namespace reprise::command
