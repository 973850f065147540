#pragma once

// Reads NumPy's .npy format. It is safe on any bytes, and on a file that is being rewritten.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/base/wrong_file.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>
#include <reprise/shape.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "array.hpp"

namespace reprise::command {

namespace npy {

inline constexpr std::string_view magic = "\x93NUMPY";

/// In the order of `DType`. NumPy has no bfloat16, and saves that of ml_dtypes as two plain bytes.
/// The storage-only types have no code, since plain bytes would not tell them apart. Each is a
/// record of one byte, whose field has the type's name.
inline constexpr std::array<std::string_view, 15> type_codes{
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8", "c8", "c16"};
static_assert(type_codes.size() == static_cast<std::size_t>(DType::float8_e4m3fn));

template <class... Parts>
[[noreturn]] void refuse(const Parts&... problem) {
  throw FormatError(detail::text(problem...));
}

struct Header {
  DType dtype = DType::uint8;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python dictionary that describes an array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view source) : rest_(source) {}

  Header parse() {
    std::optional<DType> type;
    bool big_endian = false;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    list_until("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !type) {
        if (take("[")) {
          type = record();
        } else {
          const std::string_view code = string();
          type = dtype_named(code);
          big_endian = code.starts_with('>');
        }
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape" && !shape) {
        shape = sizes();
      } else {
        refuse("its header has an unknown or repeated key, '", key.substr(0, shown), "'");
      }
    });
    skip_space();
    if (!rest_.empty()) damaged("its end");
    if (!type || !fortran_order || !shape) refuse("its header lacks descr, fortran_order or shape");
    return {*type, big_endian, *fortran_order, *shape};
  }

 private:
  static constexpr std::size_t shown = 24;  // characters of the header in a message

  static DType dtype_named(std::string_view type) {
    const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O')) {
      refuse("it holds pickled Python objects, which are never loaded; save an array of numbers");
    }
    if (code == "V1" || code == "f1") {
      refuse(
          "its elements are single bytes of a type that it does not name; save "
          "array.view([(TYPE, 'u1')]), where TYPE is one of ",
          detail::join(std::span(detail::dtype_names).subspan(type_codes.size()),
                       [](std::string_view name) { return detail::text('\'', name, '\''); }));
    }
    const auto* const found = std::ranges::find(type_codes, code);
    if (found == type_codes.end()) {
      refuse("its element type is '", type.substr(0, shown),
             "'; a tensor holds bool, integers, floats up to float64, or complex numbers");
    }
    return static_cast<DType>(found - type_codes.begin());
  }

  /// The rest of a list of fields, which must be that of a storage-only type.
  DType record() {
    expect("(");
    const bool has_title = take("(");
    const auto* const name = std::ranges::find(detail::dtype_names, string());
    const auto dtype = static_cast<DType>(name - detail::dtype_names.begin());
    if (has_title || !is_storage_only(dtype) || !take(",") || !take("'|u1'") || !take(")") ||
        !take("]")) {
      refuse("it is a structured array; save each field as an array of its own");
    }
    return dtype;
  }

  [[noreturn]] void damaged(std::string_view expected) const {
    refuse("its header is damaged: expected ", expected, " at '", rest_.substr(0, shown), "'");
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view word) {
    skip_space();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) damaged(word);
  }

  /// Items with commas between them, and perhaps after the last.
  template <class Item>
  void list_until(std::string_view end, Item item) {
    while (!take(end)) {
      item();
      if (!take(",")) return expect(end);
    }
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t length = rest_.find(quote);
    if (quote == '\0' || length == std::string_view::npos) damaged("a string");
    return std::exchange(rest_, rest_.substr(length + 1)).substr(0, length);
  }

  Shape sizes() {
    std::vector<std::int64_t> found;
    expect("(");
    list_until(")", [&] {
      if (found.size() == Shape::max_rank) refuse("it has more than ", Shape::max_rank, " axes");
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), found.emplace_back());
      if (error != std::errc{}) damaged("a size");
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      take("L");  // Python 2's long integers
    });
    try {
      return Shape(found);
    } catch (const ArgumentError& error) {
      refuse("its header is damaged: ", error.what());
    }
  }

  std::string_view rest_;
};

/// The header's text, and the position of the bytes after it.
inline std::pair<std::string, std::uint64_t> read_header(const detail::ByteSource& file) {
  constexpr std::size_t length_at = magic.size() + 2;
  const std::string prefix = file.read_text(0, length_at + 4);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(prefix));
  if (prefix.empty()) refuse("it is empty");
  if (prefix.starts_with("PK\3\4") || prefix.starts_with("PK\5\6")) {
    refuse("it is a zip archive; give an .npz file with --inputs");
  }
  if (const auto problem = detail::stand_in_problem(file)) refuse("it ", *problem);
  if (prefix.starts_with('\x80')) refuse("it is a pickle, which is never loaded; use numpy.save");
  if (!prefix.starts_with(magic)) refuse("it is not a .npy file; write it with numpy.save");

  const auto require_bytes = [&](std::size_t count) {
    if (file.size() < count) refuse("it is cut short in its header");
  };
  require_bytes(length_at + 4);
  const int major = std::to_integer<int>(bytes[magic.size()]);
  const int minor = std::to_integer<int>(bytes[magic.size() + 1]);
  if (major < 1 || major > 3 || minor != 0) {
    refuse("it is version ", major, '.', minor, " of the format; 1.0, 2.0 and 3.0 are known");
  }
  const std::size_t start = length_at + (major == 1 ? 2 : 4);
  const std::size_t length = major == 1 ? detail::read_at<std::uint16_t>(bytes, length_at)
                                        : detail::read_at<std::uint32_t>(bytes, length_at);
  require_bytes(start + length);
  return {file.read_text(start, length), start + length};
}

/// Reorders `data` from Fortran order, in which the first axis varies fastest.
inline detail::Bytes to_row_major(std::span<const std::byte> data, const Shape& shape,
                                  std::size_t element_bytes) {
  std::array<std::size_t, Shape::max_rank> strides{};
  std::size_t stride = element_bytes;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    strides[axis] = std::exchange(stride, stride * static_cast<std::size_t>(shape[axis]));
  }
  detail::Bytes result(data.size());
  std::array<std::int64_t, Shape::max_rank> index{};
  std::size_t from = 0;
  for (std::size_t to = 0; to < result.size(); to += element_bytes) {
    std::memcpy(&result[to], &data[from], element_bytes);
    for (std::size_t axis = shape.rank(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * static_cast<std::size_t>(std::exchange(index[axis], 0));
    }
  }
  return result;
}

inline void swap_bytes(Array& array) {
  const bool has_two_parts = array.dtype == DType::complex64 || array.dtype == DType::complex128;
  const std::size_t width = size_of(array.dtype) / (has_two_parts ? 2 : 1);
  for (std::size_t at = 0; at < array.bytes.size(); at += width) {
    std::ranges::reverse(std::span(array.bytes).subspan(at, width));
  }
}

inline Array read_array(const detail::ByteSource& file) {
  const auto [source, start] = read_header(file);
  const Header header = HeaderParser(source).parse();
  const std::size_t each = size_of(header.dtype);
  const std::size_t needed = static_cast<std::size_t>(header.shape.count()) * each;
  if (const std::uint64_t held = file.size() - start; held != needed) {
    refuse("it has ", detail::counted(held, "byte"), " of data, but ", header.dtype, header.shape,
           " takes ", needed,
           held < needed ? "; it is cut short" : "; save one array in each file");
  }
  Array array{header.dtype, header.shape, detail::Bytes(needed)};
  file.read(start, array.bytes);
  if (header.fortran_order) array.bytes = to_row_major(array.bytes, header.shape, each);
  if (header.big_endian) swap_bytes(array);
  normalise_booleans(array);
  return array;
}

}  // namespace npy

/// Returns `read(file)`. Some formats have no checksum, so a file that changed is refused even if
/// it seems sound.
template <class Read>
auto read_unchanged(const detail::ByteSource& file, Read read) {
  try {
    auto contents = read(file);
    if (!file.has_changed()) return contents;
  } catch (const FormatError&) {
    if (!file.has_changed()) throw;
  }
  npy::refuse("it ", detail::ByteSource::changed);
}

/// Throws `FormatError`, or `Error` if the system cannot read the file. It allocates no more than
/// the file's size, or twice that for Fortran order.
inline Array read_npy(const detail::ByteSource& file) {
  return read_unchanged(file, npy::read_array);
}

}  // namespace reprise::command
