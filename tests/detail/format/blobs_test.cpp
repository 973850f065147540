#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "detail/format/files.hpp"

using namespace format_test;

namespace {

/// The sizes of a buffer's chunks, negative for runs of zeros.
std::vector<std::int64_t> chunk_sizes(const Bytes& buffer) {
  Contents sample = small_sample();
  sample.add_buffer(buffer);
  const std::string document = sample.document();
  const FileReader reader(raw(document));
  CHECK(crc32c(contents_of(reader).buffers[1]) == crc32c(buffer));
  std::vector<std::int64_t> sizes;
  for (const Chunk& chunk : reader.chunks(1)) {
    sizes.push_back(static_cast<std::int64_t>(chunk.bytes) * (chunk.crc32c ? 1 : -1));
  }
  return sizes;
}

}  // namespace

TEST_CASE("a large buffer travels in chunks, each checked as it is read", "[format]") {
  Contents sample = small_sample();
  const std::size_t chunk = chunk_bytes_for(sample.package.buffers);
  sample.add_buffer(pattern(chunk + 1));
  std::string document = sample.document();
  char& digit = document[document.rfind("==") - 2];
  digit = digit == 'A' ? 'B' : 'A';

  const FileReader reader(raw(document));
  REQUIRE(reader.chunks(1).size() == 2);
  Bytes first(chunk);
  CHECK_NOTHROW(reader.read(1, reader.chunks(1)[0], first));
  check_refused(document, "blobs[1].chunks[1] does not match its checksum");
}

TEST_CASE("long runs of zeros are left out, and short ones kept", "[format]") {
  using Sizes = std::vector<std::int64_t>;
  constexpr std::int64_t block = zero_block_bytes;
  CHECK(chunk_sizes(Bytes(100)) == Sizes{100});
  CHECK(chunk_sizes(Bytes(least_zero_run)) == Sizes{-std::int64_t{least_zero_run}});
  Bytes bytes(10 * block + 5);
  CHECK(chunk_sizes(bytes) == Sizes{-10 * block - 5});
  bytes[block - 1] = bytes[6 * block] = std::byte{1};
  CHECK(chunk_sizes(bytes) == Sizes{block, -5 * block, block, -3 * block - 5});
  bytes.back() = std::byte{1};
  CHECK(chunk_sizes(bytes) == Sizes{block, -5 * block, block, -3 * block, 5});
}

TEST_CASE("a run of zeros is covered by the checksum, and cannot overflow", "[format]") {
  check_refused(edited("/blobs/1/chunks/0", R"({"zeros": 60})"), "does not match its checksum");
  check_refused(edited("/blobs/1/chunks/1", R"({"zeros": 0})"), "zeros is 0");
  check_refused(edited("/blobs/1/chunks/1", R"({"zeros": "18446744073709551615"})"), "too long");
}

TEST_CASE("a small file cannot claim a huge cubin or sample", "[format]") {
  Contents sample = full_sample();
  sample.function().sample->inputs[0] = Bytes(zero_block_bytes);
  const std::string document = sample.document();
  CHECK(load(document) == sample);
  for (const std::size_t blob : {0U, 4U, 7U}) {
    Json json = Json::parse(document);
    json["blobs"][blob] = Json::parse(R"({"bytes": 1e15, "chunks": [{"zeros": 1e15}]})");
    check_refused(resealed(json), "leaves bytes out, as only a buffer's may");
  }
}

TEST_CASE("a size that points at the wrong quote misleads no reader", "[format]") {
  Contents sample = small_sample();
  sample.add_buffer(pattern(13000));  // or every string would be searched
  const std::string document = sample.document();
  CHECK(load(replaced(document, "/", "\\/")) == sample);
  CHECK(load(replaced(document, "13000", "1.3e4")) == sample);
  CHECK(load(Json::parse(document).dump()) == sample);
  // Some of these sizes reach a quote in the chunk that follows.
  for (int bytes = 3; bytes < 60; bytes += 3) {
    for (const char* filler : {"", "A", "AA", "AAA"}) {
      const std::string decoy = text(R"("later": [[[{"bytes": )", bytes, R"(, "base64": ")", filler,
                                     R"("}, {"base64": "x"}]]], "blobs")");
      REQUIRE(load(replaced(document, "\"blobs\"", decoy)).buffers[0] == sample.buffers[0]);
    }
  }
  check_refused(replaced(document, "AAAAAw==", "AA\",\"w=="), "it is damaged");
}
