#pragma once

// Changes a document's values and then mends its sizes and checksums, as a forger would. Doing so
// here, and not in the harness, makes each input that fails a file that fails by itself.

#include <reprise/detail/format/json_text.hpp>
#include <reprise/detail/format/reader.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace fuzz {

using namespace reprise::detail;
using namespace reprise::detail::file_format;
using Json = nlohmann::json;

inline std::span<const std::byte> raw(std::string_view string) {
  return std::as_bytes(std::span(string));
}

/// An input is a document, or a document, a zero byte and its weights file.
inline std::pair<std::string_view, std::string_view> split(const std::uint8_t* data,
                                                           std::size_t size) {
  const std::string_view all(reinterpret_cast<const char*>(data), size);
  const std::size_t end = std::min(all.find('\0'), size);
  return {all.substr(0, end), all.substr(std::min(end + 1, size))};
}

inline void mutate_bytes(std::string& bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, size + 64));
}

inline std::string decoded(const std::string& base64) {
  const auto padding = static_cast<std::size_t>(std::ranges::count(base64, '='));
  std::string bytes(base64.size() / 4 * 3 - std::min(padding, base64.size() / 4 * 3), '\0');
  return decode_base64(base64, std::as_writable_bytes(std::span(bytes))) ? bytes : "";
}

inline void mutate_value(Json& document, std::mt19937_64& random) {
  std::vector<Json*> values{&document};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]->is_structured()) continue;
    for (Json& item : *values[i]) values.push_back(&item);
  }
  Json& value = *values[random() % values.size()];
  const Json other = *values[random() % values.size()];
  const auto number = [&]() -> Json {  // near a power of two, where sums and products wrap
    if (random() % 2 == 0) return random() % 10;
    const std::uint64_t near = (std::uint64_t{2} << random() % 64) + random() % 5 - 2;
    return random() % 4 == 0 ? Json(static_cast<std::int64_t>(0 - near)) : Json(near);
  };
  // The keys that seeds are likely to leave out.
  constexpr std::array optional{
      "step",        "period",     "addend",          "height",       "depth",
      "pitch",       "zeros",      "target_pitch",    "source_pitch", "target_rows",
      "module",      "draws",      "source_rows",     "dim",          "scratch_bytes",
      "stack_bytes", "heap_bytes", "multiprocessors", "offset",       "max_turns"};
  if (random() % 16 == 0) {
    value = other;
  } else if (value.is_number()) {
    value = number();
  } else if (value.is_structured() && !value.empty() && random() % 2 == 0) {
    value.erase(std::next(value.begin(), static_cast<std::ptrdiff_t>(random() % value.size())));
  } else if (value.is_array()) {
    value.push_back(value.empty() ? other : Json(value[random() % value.size()]));
  } else if (value.contains("base64")) {
    std::string bytes = decoded(value["base64"].get<std::string>());
    mutate_bytes(bytes);
    append_base64((value["base64"] = "").get_ref<std::string&>(), raw(bytes));
  } else if (value.contains("address")) {
    value["address"] = hex(number().get<std::uint64_t>(), 16);
  } else if (value.contains("dtype")) {
    value["dtype"] = dtype_names[random() % dtype_names.size()];
  } else if (value.is_object()) {
    value[optional[random() % optional.size()]] = number();
  } else if (value.is_string() && other.is_string() && random() % 2 == 0) {
    value = other;
  } else if (value.is_string()) {
    mutate_bytes(value.get_ref<std::string&>());
  }
}

inline void reseal_blob(Json& blob, std::string_view weights) {
  std::uint64_t total = 0;
  for (Json& chunk : blob.at("chunks")) {
    if (chunk.contains("base64")) {
      const std::string bytes = decoded(chunk["base64"].get<std::string>());
      chunk.update({{"bytes", bytes.size()}, {"crc32c", hex(crc32c(raw(bytes)), 8)}});
    } else if (!chunk.contains("zeros")) {
      const auto at = blob.at("weights_offset").get<std::uint64_t>() + total;
      chunk["crc32c"] = hex(crc32c(raw(weights.substr(at, chunk.at("bytes")))), 8);
    }
    total += chunk.at(chunk.contains("zeros") ? "zeros" : "bytes").get<std::uint64_t>();
  }
  blob["bytes"] = total;
}

inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Throws if the document is too damaged to have checksums.
inline void reseal(Json& json, std::string_view weights) {
  if (weights.size() >= 8) {
    const std::string_view header = weights.substr(0, 8 + read_at(raw(weights), 0));
    json["weights"].update(
        {{"bytes", weights.size()}, {"header_crc32c", hex(crc32c(raw(header)), 8)}});
  }
  for (Json& blob : json.at("blobs")) reseal_blob(blob, weights);
  const std::string unsealed = dump(json);
  Document document(ByteSource(raw(unsealed)), Ends::searched);
  const std::vector<Blob> all = list_blobs(document, weights.size());
  auto sealed = json["targets"].begin();
  for (const JsonValue& target : document.root()["targets"].items()) {
    const Package package = decode_package(document, target);
    (*sealed)["crc32c"] =
        hex(checksum(package, blobs_of(target, all, document), document.variants_in()), 8);
    if (package.context) (*sealed)["context_crc32c"] = hex(checksum(*package.context), 8);
    ++sealed;
  }
}

/// Stands in for libFuzzer's own mutator, which still gets a share, for the sake of syntax.
inline std::size_t mutate(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  std::mt19937_64 random(seed);
  const auto [document, given] = split(data, size);
  std::string weights(given);
  Json json;
  try {
    if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, room);
    scan(document, Ends::searched);  // since copying and printing recurse
    json = Json::parse(document);
    if (!weights.empty() && random() % 2 == 0) {
      mutate_bytes(weights);
    } else {
      for (auto left = 1 + random() % 2; left != 0; --left) mutate_value(json, random);
    }
    reseal(json, weights);
  } catch (const std::exception&) {
    if (json.is_null()) return LLVMFuzzerMutate(data, size, room);
  }
  const std::string result = dump(json) + (weights.empty() ? "" : '\0' + weights);
  if (result.size() > room) return LLVMFuzzerMutate(data, size, room);
  std::ranges::copy(result, data);
  return result.size();
}

}  // namespace fuzz
