#include <atomic>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <stop_token>
#include <string>
#include <thread>

#include "../../../tools/npy.hpp"
#include "detail/format/files.hpp"

using namespace format_test;

namespace {

/// Samples with other values of `mark` differ only in a weight, and their files have one size.
Contents rewriting_sample(unsigned char mark) {
  Contents sample = small_sample();
  sample.add_weight("w", DType::uint8, {250000});
  sample.buffers[1].front() = sample.buffers[1].back() = std::byte{mark};
  return sample;
}

/// Saves a sample, and returns the path of the file that holds its weight.
fs::path rewriting_save(const Contents& sample, const fs::path& path, bool safetensors) {
  sample.write(path, {.safetensors = safetensors});
  const fs::path holder = safetensors ? FileReader(path).weights_path() : path;
  // A write within the same tick of a coarse clock would leave the file's times as they are.
  fs::last_write_time(holder, fs::last_write_time(holder) - std::chrono::hours(1));
  return holder;
}

/// Truncates the file and writes it again, as `cp` does.
void rewriting_copy(const std::string& contents, const fs::path& path) {
  std::ofstream(path, std::ios::binary) << contents;
}

void rewriting_check_reported(const FileReader& reader, const fs::path& path) {
  CHECK_THROWS_MATCHES(contents_of(reader), FormatError,
                       MessageMatches(ContainsSubstring("'" + path.string() + "'") &&
                                      ContainsSubstring("changed while it was being read") &&
                                      !ContainsSubstring("damaged")));
}

}  // namespace

TEST_CASE("a file that is truncated after opening is said to have changed", "[format]") {
  const Folder folder;
  const fs::path path = rewriting_save(rewriting_sample(1), folder.file, GENERATE(false, true));
  const FileReader reader(folder.file);
  for (const auto size : {fs::file_size(path) - 100, fs::file_size(path) / 2, std::uintmax_t{0}}) {
    fs::resize_file(path, size);
    rewriting_check_reported(reader, path);
  }
}

TEST_CASE("a file that is overwritten after opening never gives the new contents", "[format]") {
  const bool safetensors = GENERATE(false, true);
  const Folder folder;
  const Contents sample = rewriting_sample(1);
  const fs::path path = rewriting_save(sample, folder.file, safetensors);
  const fs::path other = rewriting_save(rewriting_sample(2), folder.path / "b.json", safetensors);
  const std::string original = text_of(path);
  REQUIRE(fs::file_size(other) == original.size());

  const FileReader reader(folder.file);
  rewriting_copy(text_of(other), path);
  rewriting_check_reported(reader, path);
  rewriting_copy(original, path);
  CHECK(contents_of(reader) == sample);
}

TEST_CASE("a file that is replaced or deleted after opening still loads", "[format]") {
  const Folder folder;
  const Contents sample = rewriting_sample(1);
  const fs::path path = rewriting_save(sample, folder.file, GENERATE(false, true));
  const FileReader reader(folder.file);
  const ByteSource source(path);
  rewriting_sample(2).write(folder.file);
  fs::remove(path);
  CHECK(contents_of(reader) == sample);
  CHECK_FALSE(source.has_changed());
}

TEST_CASE("a file that is rewritten all the time loads rightly or is refused", "[format]") {
  const bool safetensors = GENERATE(false, true);
  const Folder folder;
  const Contents first = rewriting_sample(1);
  const Contents second = rewriting_sample(2);
  const fs::path path = rewriting_save(first, folder.file, safetensors);
  const std::string one = text_of(path);
  const std::string other = text_of(rewriting_save(second, folder.path / "b.json", safetensors));

  std::atomic<int> rewrites{0};
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      rewriting_copy(++rewrites % 2 == 0 ? one : other, path);
      // Without a pause, the file would hardly ever be whole when it is opened.
      std::this_thread::sleep_for(std::chrono::microseconds(rewrites % 8 * 500));
    }
  });
  while (rewrites < 100) {
    try {
      const Contents loaded = contents_of(FileReader(folder.file));
      REQUIRE((loaded == first || (!safetensors && loaded == second)));
    } catch (const FormatError& error) {
      REQUIRE_THAT(error.what(), ContainsSubstring(path.string()));
    }
  }
}

TEST_CASE("a file is scanned as its bytes are, wherever the window ends", "[format]") {
  const Folder folder;
  const std::string rest =
      R"("a": "\\\\\"]\\", "blobs": [{"chunks": [{"bytes": 1000, "b\u0061se64": ")" +
      std::string(base64_length(1000), 'A') +
      R"("}]}], "targets": [{"variants": [{"nodes": [{"params": "00 \"11"}]}]}]})";
  for (std::size_t spaces = 0; spaces < TextWindow::least_bytes; ++spaces) {
    const std::string document = '{' + std::string(spaces, ' ') + rest;
    fs::remove(folder.file);  // as truncating makes some file systems flush
    rewriting_copy(document, folder.file);
    for (const Ends ends : {Ends::searched, Ends::predicted}) {
      const Scan found = scan(ByteSource(folder.file), ends);
      REQUIRE(found.json == scan(ByteSource(raw(document)), ends).json);
      REQUIRE(found.base64.at(0)->offset == document.find("AAAA"));
      REQUIRE(found.base64.at(0)->size == base64_length(1000));
      REQUIRE(*found.params.at(0) == R"(00 \"11)");
    }
  }
}

TEST_CASE("a .npy file that changes after opening is refused", "[format]") {
  const Folder folder;
  const std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (4,)}";
  const std::string start =
      std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
  rewriting_copy(start + "abcd", folder.file);
  fs::last_write_time(folder.file, fs::last_write_time(folder.file) - std::chrono::hours(1));
  const ByteSource file(folder.file);
  CHECK(as_text(command::read_npy(file).bytes) == "abcd");
  for (const std::string& contents : {start + "efgh", std::string(100, 'x'), start}) {
    rewriting_copy(contents, folder.file);
    CHECK_THROWS_MATCHES(command::read_npy(file), FormatError,
                         MessageMatches(ContainsSubstring("changed while it was being read")));
  }
}
