#pragma once

// Named arrays in the safetensors format.

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/safetensors.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "array.hpp"
#include "npy.hpp"

namespace reprise::command {

namespace safetensors {

/// The format's own limit.
inline constexpr std::uint64_t max_header_bytes = 100'000'000;

inline nlohmann::json parse_header(const std::string& header) {
  std::set<std::string> names;
  const auto check = [&](int depth, nlohmann::json::parse_event_t event,
                         const nlohmann::json& item) {
    if (depth > 8) npy::refuse("its header is nested too deeply");
    if (depth == 1 && event == nlohmann::json::parse_event_t::key &&
        !names.insert(item.get<std::string>()).second)
      npy::refuse("it has two arrays named ", item.dump());
    return true;
  };
  nlohmann::json parsed = nlohmann::json::parse(header, check, false);
  if (!parsed.is_object()) npy::refuse("its header is damaged");
  return parsed;
}

/// `data` is where the arrays' bytes start.
inline Array read_array(const detail::ByteSource& file, std::uint64_t data,
                        detail::file_format::JsonValue entry) {
  using detail::file_format::JsonValue;
  Array array{
      static_cast<DType>(entry["dtype"].one_of(detail::file_format::safetensors_dtypes)), {}, {}};
  auto sizes = entry["shape"].list([](JsonValue size) { return size.integer<std::int64_t>(); });
  if (array.dtype == DType::float4_e2m1fn_x2) {
    if (sizes.empty() || sizes.back() % 2 != 0)
      entry.refuse("has an odd number of 4-bit values in a row");
    sizes.back() /= 2;
  }
  try {
    array.shape = Shape(sizes);
  } catch (const ArgumentError&) {
    entry["shape"].refuse("has a negative size, or too many axes or elements");
  }
  const auto ends =
      entry["data_offsets"].list([](JsonValue at) { return at.integer<std::uint64_t>(); });
  const std::size_t bytes = static_cast<std::size_t>(array.shape.count()) * size_of(array.dtype);
  if (ends.size() != 2 || ends[0] > ends[1] || ends[1] - ends[0] != bytes)
    entry["data_offsets"].refuse(detail::text("does not span ", detail::counted(bytes, "byte")));
  if (ends[1] > file.size() - data) npy::refuse("it is cut short");
  array.bytes.resize(bytes);
  file.read(data + ends[0], array.bytes);
  normalise_booleans(array);
  return array;
}

}  // namespace safetensors

inline bool is_safetensors(const detail::ByteSource& file) {
  return file.size() > 8 && file.read_text(8, 1) == "{";
}

/// Throws as `read_npy` does.
inline NamedArrays read_safetensors(const detail::ByteSource& file, const Wanted& wanted) {
  detail::Bytes start(8);
  file.read(0, start);
  const std::uint64_t length = detail::read_at(start, 0);
  if (length > std::min(file.size() - 8, safetensors::max_header_bytes))
    npy::refuse("its header is damaged or cut short");
  const nlohmann::json header = safetensors::parse_header(file.read_text(8, length));
  NamedArrays arrays;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__" || !wanted(name)) continue;
    try {
      arrays.emplace(
          name, safetensors::read_array(file, 8 + length, detail::file_format::JsonValue(entry)));
    } catch (const FormatError& error) {
      npy::refuse("in its array '", name, "', ", error.what());
    }
  }
  return arrays;
}

/// Throws `ArgumentError` for an array that would not read back as it is.
inline void write_safetensors(detail::AtomicFile& file, const NamedArrays& arrays) {
  std::vector<detail::Buffer> buffers;
  for (const auto& [name, array] : arrays) {
    if (name == "__metadata__" || array.dtype == DType::complex128 ||
        (array.dtype == DType::float4_e2m1fn_x2 && array.shape.rank() == 0))
      throw ArgumentError(detail::text("safetensors cannot hold '", name, "', of type ",
                                       array.dtype, array.shape, "; use .npz"));
    buffers.push_back({name, detail::Role::weight, array.dtype, array.shape});
  }
  const std::vector<std::size_t> order = detail::file_format::weights_in_order(buffers);
  file.append(detail::file_format::safetensors_header(buffers, order));
  for (const std::size_t i : order) file.append(detail::as_text(arrays.at(buffers[i].name).bytes));
}

}  // namespace reprise::command
