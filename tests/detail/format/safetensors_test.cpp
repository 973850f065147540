#include <sys/stat.h>

#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>

#include "detail/format/files.hpp"

using namespace format_test;

namespace {

constexpr WriteOptions apart{.safetensors = true};

fs::path weights_of(const fs::path& document) {
  const Json json = Json::parse(text_of(document));
  return document.parent_path() / json["weights"]["file"].get<std::string>();
}

}  // namespace

TEST_CASE("weights in a file of their own come back, and are written the same", "[format]") {
  const Folder folder;
  Contents sample = full_sample();
  sample.add_weight("large", DType::int16, {100001});
  sample.write(folder.file, apart);
  const Contents loaded = contents_of(FileReader(folder.file));
  CHECK(loaded == sample);
  CHECK(Json::parse(text_of(folder.file))["requires"] == Json{"safetensors"});

  loaded.write(folder.path / "again.json", apart);
  CHECK(text_of(folder.path / "again.json") == text_of(folder.file));
  CHECK(folder.entries() == 3);
}

TEST_CASE("a program with no weights gets no weights file", "[format]") {
  const Folder folder;
  small_sample().write(folder.file, apart);
  CHECK(text_of(folder.file) == small_sample().document());
  CHECK(folder.entries() == 1);
}

TEST_CASE("the weights file names every tensor, aligned and with no gaps", "[format]") {
  const Folder folder;
  Contents sample = small_sample();
  sample.add_weight("", DType::boolean, {3});
  sample.add_weight("buffer.1", DType::bfloat16, {});
  sample.add_weight("__metadata__", DType::float32, {0, 2});
  sample.add_weight("z", DType::complex128, {2});
  sample.write(folder.file, apart);

  const std::string weights = text_of(weights_of(folder.file));
  const std::uint64_t header = read_at(raw(weights), 0);
  CHECK(Json::parse(weights.substr(8, header)) == Json::parse(R"({
    "z": {"dtype": "F64", "shape": [2, 2], "data_offsets": [0, 32]},
    "buffer.3": {"dtype": "F32", "shape": [0, 2], "data_offsets": [32, 32]},
    "buffer.1": {"dtype": "BF16", "shape": [], "data_offsets": [32, 34]},
    "buffer.1_": {"dtype": "BOOL", "shape": [3], "data_offsets": [34, 37]}})"));
  CHECK((8 + header) % 16 == 0);
  CHECK(weights.size() == 8 + header + 37);
}

TEST_CASE("the weights file names the small floats, and counts 4-bit values singly", "[format]") {
  const Folder folder;
  Contents sample = small_sample();
  sample.add_weight("a", DType::float8_e4m3fn, {3});
  sample.add_weight("b", DType::float8_e5m2, {});
  sample.add_weight("c", DType::float8_e8m0fnu, {2});
  sample.add_weight("d", DType::float4_e2m1fn_x2, {2, 3});
  sample.add_weight("e", DType::float4_e2m1fn_x2, {});
  sample.write(folder.file, apart);

  const std::string weights = text_of(weights_of(folder.file));
  CHECK(Json::parse(weights.substr(8, read_at(raw(weights), 0))) == Json::parse(R"({
    "a": {"dtype": "F8_E4M3", "shape": [3], "data_offsets": [0, 3]},
    "b": {"dtype": "F8_E5M2", "shape": [], "data_offsets": [3, 4]},
    "c": {"dtype": "F8_E8M0", "shape": [2], "data_offsets": [4, 6]},
    "d": {"dtype": "F4", "shape": [2, 6], "data_offsets": [6, 12]},
    "e": {"dtype": "F4", "shape": [2], "data_offsets": [12, 13]}})"));
  CHECK(contents_of(FileReader(folder.file)) == sample);
}

TEST_CASE("a weights file that is missing, cut or changed is named", "[format]") {
  const Folder folder;
  full_sample().write(folder.file, apart);
  const fs::path path = weights_of(folder.file);
  const std::string sound = text_of(path);
  const auto refused = [&](const std::string& why) {
    REQUIRE_THROWS_MATCHES(contents_of(FileReader(folder.file)), FormatError,
                           MessageMatches(ContainsSubstring("'" + path.string() + "' " + why)));
  };
  const auto put = [&](const std::string& contents) {
    fs::remove(path);  // as truncating makes some file systems flush
    std::ofstream(path, std::ios::binary) << contents;
  };
  for (std::size_t at = 0; at < sound.size(); at += 7) {
    std::string changed = sound;
    changed[at] ^= 1;
    put(changed);
    refused(at < sound.size() - 60 ? "has a header that was changed" : "was changed between");
  }
  put(sound.substr(0, 100));
  refused("has 100 bytes, not");
  put("version https://git-lfs.github.com/spec/v1\n");
  refused("is a Git LFS pointer");
  fs::remove(path);
  refused("cannot be read: No such file");
  CHECK_THROWS_MATCHES(load(text_of(folder.file)), FormatError,
                       MessageMatches(ContainsSubstring("load it by its path")));
}

TEST_CASE("a document reaches nothing but its weights file", "[format]") {
  const Folder folder;
  full_sample().write(folder.file, apart);
  const auto refused = [&](const char* pointer, const Json& value, const char* message) {
    Json json = Json::parse(text_of(folder.file));
    json[Json::json_pointer(pointer)] = value;
    check_refused(json.dump(), message);
  };
  for (const char* name : {"../w.safetensors", "/w.safetensors", "a\\w.safetensors", "..", ""}) {
    refused("/weights/file", name, "not the plain name");
  }
  refused("/weights/file", std::string("w\0.safetensors", 14), "not the plain name");
  refused("/blobs/1/weights_offset", fs::file_size(weights_of(folder.file)) - 59, "in no weights");
  refused("/blobs/1/weights_offset", "18446744073709551615", "in no weights");
  refused("/weights/file", std::string(300, 'w') + ".safetensors", "not the plain name");
  refused("/weights/bytes", limits::file_bytes + 1, "past the limit");
  const auto bytes = fs::file_size(weights_of(folder.file));
  const Json chunk = {{"bytes", bytes}, {"crc32c", "00000000"}};
  refused("/blobs/8", {{"bytes", bytes}, {"weights_offset", 0}, {"chunks", Json::array({chunk})}},
          "more than the weights file");
  refused("/requires", Json::array(), "in no weights");
  refused("/blobs/4/weights_offset", 0, "as only a buffer's may");
}

TEST_CASE("saving other weights leaves the earlier pair whole", "[format]") {
  const Folder folder;
  Contents sample = full_sample();
  sample.write(folder.file, apart);
  fs::copy_file(folder.file, folder.path / "copy.json");
  sample.buffers[0][0] ^= std::byte{1};

  const auto read = [&](std::size_t buffer, auto, auto) {
    if (sample.package.buffers[buffer].role != Role::weight) throw std::domain_error("lost");
  };
  CHECK_THROWS_AS(write_file(folder.file, sample.package, read, apart), std::domain_error);
  CHECK(folder.entries() == 3);

  constexpr auto mode = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.file, mode);
  sample.write(folder.file, apart);
  CHECK(contents_of(FileReader(folder.file)) == sample);
  CHECK(contents_of(FileReader(folder.path / "copy.json")) == full_sample());
  CHECK(fs::status(weights_of(folder.file)).permissions() == mode);
}

TEST_CASE("weights are found beside a link, or beside its target", "[format]") {
  const Folder folder;
  const fs::path target = folder.path / "store" / "model.json";
  full_sample().write(target, apart);
  fs::create_symlink(target, folder.file);
  CHECK(contents_of(FileReader(folder.file)) == full_sample());
  fs::rename(weights_of(target), weights_of(folder.file));
  CHECK(contents_of(FileReader(folder.file)) == full_sample());
}

TEST_CASE("weights may be a link, but only to a file beside the document", "[format]") {
  const Folder folder;
  const fs::path stored = folder.path / "store" / "model.json";
  full_sample().write(stored, apart);
  fs::copy_file(stored, folder.file);
  const fs::path weights = weights_of(folder.file);
  const auto refused = [&](const char* why) {
    CHECK_THROWS_MATCHES(FileReader(folder.file), FormatError,
                         MessageMatches(ContainsSubstring(why)));
    fs::remove(weights);
  };
  fs::create_symlink(weights_of(stored), weights);
  refused("is a link that leads out of the folder");
  fs::create_symlink(weights, weights);
  refused("cannot be read");
  REQUIRE(::mkfifo(weights.c_str(), 0600) == 0);
  refused("it is a pipe");
  fs::create_directory(weights);
  refused("it is a folder");

  // As in a cache that keeps files under their hashes.
  fs::rename(weights_of(stored), stored.parent_path() / "0123");
  fs::create_symlink("store/0123", weights);
  fs::remove(folder.file);
  fs::create_symlink("store/model.json", folder.file);
  CHECK(contents_of(FileReader(folder.path / "store" / ".." / "saved.json")) == full_sample());
}
