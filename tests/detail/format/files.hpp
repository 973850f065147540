#pragma once

// What the tests of the file format share.

#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/format/writer.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/catch.hpp"

namespace format_test {

namespace fs = std::filesystem;
using namespace reprise;
using namespace reprise::detail;
using namespace reprise::detail::file_format;
using Json = nlohmann::json;

struct Folder {
  Folder() {
    std::string pattern = fs::temp_directory_path() / "reprise-format-XXXXXX";
    REQUIRE(::mkdtemp(pattern.data()) != nullptr);
    path = pattern;
    file = path / "saved.json";
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  [[nodiscard]] auto entries() const { return std::distance(fs::directory_iterator(path), {}); }

  fs::path path;
  fs::path file;
};

inline std::string text_of(const fs::path& path) {
  std::string result(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(result.data(), std::ssize(result));
  return result;
}

inline std::span<const std::byte> raw(std::string_view string) {
  return std::as_bytes(std::span(string));
}

inline Bytes pattern(std::size_t size) {
  Bytes bytes(size);
  std::byte* const data = bytes.data();
  for (std::size_t i = 0; i < size; ++i) data[i] = static_cast<std::byte>((i * i + 255 * i) % 257);
  return bytes;
}

inline std::string replaced(std::string string, std::string_view from, std::string_view to) {
  REQUIRE(string.find(from) != std::string::npos);
  for (auto at = string.find(from); at != std::string::npos; at = string.find(from, at)) {
    string.replace(at, from.size(), to);
    at += to.size();
  }
  return string;
}

/// The least that passes for a cubin: a header, the null section, and one empty name.
inline Bytes least_cubin() {
  Bytes image(64 + 2 * 64 + 1);
  write_at(image, 0,
           elf::Header{{0x7f, 'E', 'L', 'F', 2, 1}, 2, 190, 1, 0, 0, 64, 0, 64, 0, 0, 64, 2, 1});
  write_at(image, 128, elf::Section{0, elf::string_table, 0, 0, 192, 1, 0, 0, 1, 0});
  return image;
}

/// All that a file holds.
struct Contents {
  void write(const fs::path& path, const WriteOptions& options = {}) const {
    const auto read = [&](std::size_t i, std::uint64_t at, std::span<std::byte> out) {
      std::copy_n(buffers.at(i).data() + at, out.size(), out.data());
    };
    write_file(path, package, read, options);
  }

  [[nodiscard]] std::string document() const {
    const Folder folder;
    write(folder.file);
    return text_of(folder.file);
  }

  void add_buffer(const Bytes& bytes) {
    package.buffers.push_back({"", Role::state, DType::uint8, {bytes.size()}, 0x1000});
    buffers.push_back(bytes);
  }

  void add_weight(const std::string& name, DType dtype, const Shape& shape) {
    package.buffers.push_back({name, Role::weight, dtype, shape, 0x1000});
    buffers.push_back(pattern(package.buffers.back().bytes()));
  }

  bool operator==(const Contents&) const = default;

  SavedFunction& function() { return package.only_function(); }

  Package package{.target = "cpu", .functions = {{}}};
  std::vector<Bytes> buffers;
};

inline Contents contents_of(const FileReader& reader) {
  Contents contents{reader.package(), {}};
  for (std::size_t i = 0; i < reader.package().buffers.size(); ++i) {
    Bytes& bytes = contents.buffers.emplace_back(reader.package().buffers[i].bytes());
    for (const Chunk& chunk : reader.chunks(i)) {
      if (chunk.crc32c) reader.read(i, chunk, std::span(bytes).subspan(chunk.offset, chunk.bytes));
    }
  }
  return contents;
}

inline Contents load(const std::string& document) { return contents_of(FileReader(raw(document))); }

/// Doubles a vector on the host.
inline Contents small_sample() {
  Contents sample;
  SavedFunction& function = sample.function();
  function.signature = {{}, {{"x", DType::float32, {{2, 2}}}}, {{"y", DType::float32, {{2, 2}}}}};
  Plan& plan = function.variants.edit().emplace_back().first;
  plan.graph.nodes = {{KernelOp{0, {2, 1, 1}}, Bytes(16)}};
  plan.relocations = {{0, 0, Source::input, 0}, {0, 8, Source::output, 0}};
  plan.outputs = {Shape{2}};
  function.variant_of.runs = function.place_of.runs = {{}};
  sample.package.code.kernels = {{std::nullopt, "twice"}};
  sample.add_buffer(pattern(4));
  return sample;
}

/// Gives every field of release 0.1 a value other than its default.
inline Contents full_sample() {
  constexpr std::int64_t least = std::numeric_limits<std::int64_t>::min();
  Contents sample;
  Package& package = sample.package;
  SavedFunction& function = sample.function();
  package.target = "sm_90";
  function.metadata = {{"base64", "\"a\\b\"\n\t\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\\"},
                       {"", "]}"}};
  function.signature = {{Dim("n", 2, 4, 6).step(2), Dim::of("m", {8, 1})},
                        {{"x", DType::bfloat16, {{2, 6, 0}, {1, 8, 1}, {3, 3}}, false, true, "why"},
                         {"k", DType::int64, {}, true}},
                        {{"y", DType::complex64, {{2, 6, 0}, {0, 9}}}}};
  package.buffers = {{"w", Role::weight, DType::float32, {3, 5}, 0xffff7f0012345600}};
  sample.buffers = {pattern(60)};
  package.buffers[0].pointers = {{4, 2, -8}, {12, 0}};
  sample.add_buffer({});
  sample.add_buffer(pattern(5));
  package.buffers[2].role = Role::scratch;
  package.buffers[2].variable = {0, "table", 16};
  function.sample = {5, {pattern(7), {}}, 1e-3 / 3};
  function.outcomes = {{0xfeed0001}, {2, pattern(288)}};
  function.arena_bytes = (std::uint64_t{1} << 53) + 1;

  Plan plan;
  Bytes params(42);
  params[41] = std::byte{0xab};
  plan.graph.nodes = {{KernelOp{1, {7, 2, 3}, {32, 4, 2}, 49152, {{"cluster", {2, 1}}}}, params},
                      {CopyOp{4, 2, 3, 5, 6, 7, 8}, two_words(0, 0)},
                      {FillOp{2, 3, 4, 16}, two_words(0, 0xbeef)},
                      {EmptyOp{}}};
  plan.graph.edges = {{0, 1, 1, 2, 3}, {1, 3}};
  plan.relocations = {{0, 0, Source::input, 1},       {0, 8, Source::scalar_high, 1},
                      {0, 16, Source::seed},          {0, 24, Source::draw, 0, 4},
                      {1, 0, Source::output, 0, -16}, {1, 8, Source::buffer, 1, least},
                      {2, 0, Source::arena}};
  plan.outputs = {Shape{2, 9}};
  plan.arena_bytes = 1000000000000000;
  plan.draws = 12;
  function.variants.edit() = {{plan, {{2, {{{0, 2, 2, 2}}}}}}, {}};
  function.variants.edit()[1].first.outputs = {Shape{6, 0}};
  function.variant_of.runs = {{0, 0, 1, 5}};
  function.place_of.runs = {{0, 0, 1, 1}, {5, 0, 0, 1}};

  sample.package.code.modules = {{std::make_shared<const Bytes>(least_cubin())}};
  sample.package.code.kernels = {{0, "first"}, {0, "_Z6secondPf", {{"carve_out", {-1}}}}};
  return sample;
}

/// The full sample, with a context that has no default either.
inline Contents context_sample() {
  Contents sample = full_sample();
  sample.add_weight("", DType::int16, {5});
  sample.add_buffer(pattern(7));
  sample.package.context = {132, {8192, std::uint64_t{1} << 33}, {2, 3}, {4}, true};
  return sample;
}

inline auto naming(const fs::path& path, const std::string& cause) {
  return MessageMatches(ContainsSubstring("'" + path.string() + "': " + cause));
}

inline void check_refused(const std::string& document, const std::string& message) {
  const Folder folder;
  std::ofstream(folder.file, std::ios::binary) << document;
  CHECK_THROWS_MATCHES(contents_of(FileReader(folder.file)), FormatError,
                       MessageMatches(ContainsSubstring("'" + folder.file.string() + "'") &&
                                      ContainsSubstring(message)));
}

/// The document with the checksum that its values call for, as a hostile one would have.
inline std::string resealed(Json json) {
  const std::string unsealed = json.dump();
  Document document(ByteSource(raw(unsealed)), Ends::searched);
  const JsonValue target = document.root()["targets"].items().front();
  const Package package = decode_package(document, target);
  const std::vector<Blob> blobs =
      blobs_of(target, list_blobs(document, ~std::uint64_t{}), document);
  json["targets"][0]["crc32c"] = hex(checksum(package, blobs, document.variants_in()), 8);
  if (package.context) json["targets"][0]["context_crc32c"] = hex(checksum(*package.context), 8);
  return json.dump();
}

/// The full sample, with the value at a JSON pointer replaced.
inline std::string edited(const std::string& pointer, const std::string& value) {
  Json json = Json::parse(full_sample().document());
  json[Json::json_pointer(pointer)] = Json::parse(value);
  return json.dump();
}

}  // namespace format_test
