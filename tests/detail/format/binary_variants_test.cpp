#include <reprise/detail/format/binary_variants.hpp>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "detail/format/files.hpp"
#include "support/devices.hpp"

using namespace format_test;

namespace {

Bytes bytes_from(std::initializer_list<std::uint8_t> values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

/// The full sample, with empty nodes added until it has this many.
Contents sample_with_nodes(std::size_t count) {
  Contents sample = full_sample();
  sample.function().variants.edit()[0].first.graph.nodes.resize(count);
  return sample;
}

}  // namespace

TEST_CASE("variants are encoded as the manual says", "[format]") {
  Variant variant{{{{{KernelOp{3, {300, 1, 1}, {2, 1, 1}, 0, {{"a", {-1}}}}, bytes_from({9})}}, {}},
                   {{0, 8, Source::arena, 0, -2}},
                   {Shape{5}},
                   6,
                   7}};
  variant.varying = {{4, {{{0, 1, -1, 2}}}}};
  // clang-format off
  const Bytes expected = bytes_from({
      1, 1, 1, 10, 6, 7,                   // one variant, its output, scratch and draws
      1, 1, 3, 0xac, 2, 1, 1, 2, 1, 1, 0,  // one node, which runs a kernel
      1, 1, 'a', 1, 1,                     // its attribute
      1, 9, 1, 8, 3, 3,                    // its parameters and its relocation
      0, 1, 4, 1, 0, 2, 1, 2});            // no edges, and one varying field
  // clang-format on
  CHECK(BinaryEncoder::encode({variant}) == expected);
  CHECK(BinaryDecoder::decode(expected) == std::vector{variant});
}

TEST_CASE("a file has its variants in a blob once they have many nodes", "[format]") {
  CHECK(Json::parse(sample_with_nodes(1000).document())["requires"].empty());
  const Contents sample = sample_with_nodes(1001);
  Json json = Json::parse(sample.document());
  CHECK(json["requires"] == Json::array({"binary_variants"}));
  CHECK(load(json.dump()) == sample);

  Json& blob = json["targets"][0]["variants"]["blob"];
  auto& base64 = json["blobs"][blob.get<std::size_t>()]["chunks"][0]["base64"];
  base64.get_ref<std::string&>()[40] ^= 2;
  check_refused(json.dump(), "it is damaged");
  blob = 0;
  check_refused(json.dump(), "which is another's");
  json["requires"].clear();
  check_refused(json.dump(), "variants is an object, not an array");
}

TEST_CASE("a damaged blob of variants is refused, or is valid", "[format]") {
  Contents sample = full_sample();
  const Bytes whole = BinaryEncoder::encode(*sample.function().variants);
  std::size_t refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CHECK_THROWS_AS(BinaryDecoder::decode(std::span(whole).first(at)), FormatError);
    for (const int flipped : {0x01, 0x08, 0x7f, 0x80, 0xff}) {
      Bytes damaged = whole;
      damaged[at] ^= static_cast<std::byte>(flipped);
      try {
        sample.function().variants.edit() = BinaryDecoder::decode(damaged);
        validate(sample.package);
        checked_plan(sample.function(), sample.buffers.size(), 1);
      } catch (const FormatError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > whole.size());
}

TEST_CASE("a blob of variants has the limits of a document", "[format]") {
  const auto refuses = [](std::initializer_list<std::uint8_t> bytes, const char* message) {
    CHECK_ERROR(BinaryDecoder::decode(bytes_from(bytes)), FormatError, message);
  };
  refuses({0x81, 0x80, 0x04}, "more than 65536 variants");
  refuses({1, 0, 0, 0, 0x81, 0x80, 0x40}, "more than 1048576 nodes");
  refuses({1, 0x81, 0x80, 0x80, 0x10}, "items in variants");
  refuses({1, 0x80, 0x80, 0x01}, "a list is cut short");
  refuses({0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2}, "more than 64 bits");
  refuses({0, 0}, "more follows");
  CHECK_ERROR(BinaryEncoder::encode(std::vector<Variant>(limits::variants + 1)), FormatError,
              "more than 65536 variants");
}
