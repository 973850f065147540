#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "detail/format/files.hpp"

using namespace format_test;

TEST_CASE("CRC-32C gives the published values, with or without the instruction", "[format]") {
  CHECK(crc32c(raw("123456789")) == 0xe3069283);
  CHECK(crc32c(Bytes(32)) == 0x8a9136aa);
  const Bytes bytes = pattern(50);
  for (std::size_t split = 0; split <= bytes.size(); ++split) {
    const auto head = std::span(bytes).first(split);
    const auto tail = std::span(bytes).subspan(split);
    CHECK(crc32c(tail, crc32c(head)) == portable_crc32c(bytes));
  }
}

TEST_CASE("base64 is that of RFC 4648, and each value has one spelling", "[format]") {
  const std::vector<std::string> spellings{"",         "Zg==",     "Zm8=",    "Zm9v",
                                           "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
  for (std::size_t size = 0; size < spellings.size(); ++size) {
    const auto bytes = raw("foobar").first(size);
    std::string encoded;
    append_base64(encoded, bytes);
    CHECK(encoded == spellings[size]);
    Bytes decoded(size);
    CHECK(decode_base64(encoded, decoded));
    CHECK(std::ranges::equal(decoded, bytes));
  }
  Bytes four(4);
  for (const char* wrong : {"Zm9vYh==", "Zm9vYgA=", "Zm9vYg", "Zm=vYg==", "Zm9v\xffg==", ""}) {
    CAPTURE(wrong);
    CHECK_FALSE(decode_base64(wrong, four));
  }
}

TEST_CASE("a file gives back what was written, and is written again the same", "[format]") {
  Contents exact = small_sample();
  exact.function().sample = {0, {pattern(3)}};
  exact.function().outcomes = {{7}};
  for (const Contents& sample : {small_sample(), exact, full_sample(), context_sample()}) {
    const Folder folder;
    sample.write(folder.file);
    const Contents loaded = contents_of(FileReader(folder.file));
    CHECK(loaded == sample);
    CHECK(loaded.document() == text_of(folder.file));
    CHECK(load(text_of(folder.file)) == sample);
  }
}

// If this fails, files that users have saved no longer load.
TEST_CASE("version 1 keeps its layout and its checksums", "[format]") {
  const std::string expected = R"({
  "format": "reprise.executable",
  "version": 1,
  "requires": [],
  "metadata": {},
  "signature": {
    "dims": [],
    "inputs": [{"name": "x", "dtype": "float32", "shape": [2]}],
    "outputs": [{"name": "y", "dtype": "float32", "shape": [2]}]
  },
  "targets": [
    {
      "architecture": "cpu",
      "modules": [],
      "kernels": [{"name": "twice"}],
      "buffers": [
        {"role": "state", "dtype": "uint8", "shape": [4], "address": "0000000000001000", "blob": 0}
      ],
      "scratch_bytes": 0,
      "variants": [
        {
          "output_shapes": [[2]],
          "nodes": [
            {
              "id": 0,
              "op": "kernel",
              "kernel": 0,
              "name": "twice",
              "grid": [2, 1, 1],
              "block": [1, 1, 1],
              "params": "0000000000000000 0000000000000000",
              "relocations": [
                {"offset": 0, "source": "input", "index": 0},
                {"offset": 8, "source": "output", "index": 0}
              ]
            }
          ],
          "edges": []
        }
      ],
      "variant_of": [{"start": 0, "first": 0}],
      "place_of": [{"start": 0, "first": 0}],
      "crc32c": "34aa354a"
    }
  ],
  "blobs": [
    {
      "bytes": 4,
      "chunks": [
        {"bytes": 4, "crc32c": "5b37b833", "base64": "AAAAAw=="}
      ]
    }
  ]
}
)";
  CHECK(small_sample().document() == expected);
  CHECK(Json::parse(full_sample().document())["targets"][0]["crc32c"] == "aa427a06");
}

TEST_CASE("a reformatted file loads the same", "[format]") {
  const Contents sample = full_sample();
  const std::string document = sample.document();
  Json json = Json::parse(document);  // which sorts the keys, and so puts the blobs first
  CHECK(load(json.dump()) == sample);
  CHECK(load(json.dump(3, '\t', true)) == sample);
  CHECK(load(replaced(document, "\n", "\r\n")) == sample);
  CHECK(load("\xef\xbb\xbf" + document) == sample);
  CHECK(load(replaced(document, "/", "\\/")) == sample);
  CHECK(load(replaced(document, "AAAA", "AA\\u0041A")) == sample);
  CHECK(load(replaced(document, "\"base64\": ", "\"b\\u0061se64\"\n:")) == sample);
  CHECK(load(replaced(document, "1000000000000000", "1e+15")) == sample);

  json["later"] = Json::parse(R"([[[{"base64": "not \" that"}]], null])");
  json["targets"][0]["variants"][0]["nodes"][0]["later"] = 1.5;
  json["blobs"][0]["chunks"][0]["later"] = "base64";
  CHECK(load(json.dump()) == sample);
}

TEST_CASE("numbers that a double cannot hold are strings", "[format]") {
  CHECK_THAT(full_sample().document(),
             ContainsSubstring(R"("scratch_bytes": "9007199254740993")") &&
                 ContainsSubstring(R"("addend": "-9223372036854775808")") &&
                 ContainsSubstring(R"("tolerance": "0.0003333333333333333")"));
}

TEST_CASE("no character of a file can be changed unnoticed", "[format]") {
  const Contents sample = context_sample();
  const std::string sound = Json::parse(sample.document()).dump();
  const auto in_word = [&](std::size_t at) { return sound[at] >= '_' && sound[at] <= 'z'; };
  for (std::size_t at = 0; at < sound.size(); ++at) {
    if (in_word(at) && in_word(at - 1)) continue;  // one letter of each word will do
    std::string document = sound;
    document[at] ^= 1;  // keeps digits digits, and most letters letters
    CAPTURE(document.substr(at < 30 ? 0 : at - 30, 60));
    REQUIRE_THROWS_AS(load(document), FormatError);
  }
}

TEST_CASE("a file cut short anywhere says so", "[format]") {
  const std::string document = small_sample().document();
  for (std::size_t size = 1; size <= document.rfind('}'); ++size) {
    REQUIRE_THROWS_MATCHES(FileReader(raw(document).first(size)), FormatError,
                           MessageMatches(ContainsSubstring("cut short")));
  }
}

TEST_CASE("a file that is something else is told for what it is", "[format]") {
  check_refused("", "it is empty");
  check_refused("version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull");
  check_refused("\x89PNG\r\n", "other than a JSON object");
  check_refused("[1, 2]", "other than a JSON object");
  check_refused("\xff\xfe{", "UTF-16");
  check_refused(R"({"name": "left-pad"})", "JSON with no \"format\"");
  check_refused(R"({"format": "other.model"})", "JSON of format \"other.model\"");
  check_refused(R"({"format": 1e999})", "number out of range");
  check_refused("{\n\n\"a\" 1}", "error on line 3");
  check_refused("{\"a\":" + std::string(1000000, '['), "nested more than 64 deep");
  check_refused(R"({"format": "reprise.executable", "version": 2})", "version 2, and this");
  check_refused(edited("/requires", R"(["telepathy"])"), "requires \"telepathy\"");
}

TEST_CASE("a refusal says what is needed", "[format]") {
  const std::string sound = small_sample().document();
  check_refused("", "give a file that Executable::save wrote");
  check_refused(R"({"name": "left-pad"})", "give a file that Executable::save wrote");
  check_refused("\xff\xfe{", "convert it to UTF-8");
  check_refused(edited("/version", "2"), "load it with a newer reprise");
  check_refused(edited("/requires", R"(["telepathy"])"), "load it with a newer reprise");
  check_refused(sound.substr(0, sound.size() / 2), "copy or save it again");
  check_refused(replaced(sound, "AAAAAw==", "AAAABw=="), "copy or save it again");
  check_refused(replaced(sound, "[2, 1, 1]", "[3, 1, 1]"), "copy or save it again");
}

TEST_CASE("damage is reported with its place", "[format]") {
  const std::string node = "/targets/0/variants/0/nodes/0";
  check_refused(edited(node + "/grid/0", "8"), "targets[0] does not match its checksum");
  check_refused(edited(node + "/grid/0", "-1"),
                "targets[0].variants[0].nodes[0].grid[0] is -1, not an integer from 0 to");
  check_refused(edited(node + "/grid", "[1]"), "has 1 size, not 3");
  check_refused(edited(node + "/op", "\"host\""), "not one of empty, kernel, copy, fill");
  check_refused(edited(node + "/name", "\"first\""), "kernel 1, which is not \"first\"");
  check_refused(edited(node + "/params", "\"abc\""), "params is not pairs");
  check_refused(edited(node, "{}"), "nodes[0] has no \"id\"");
  check_refused(edited("/signature", "[]"), "signature is an array, not an object");
  check_refused(edited("/signature/dims/0/min", "5"), "signature.dims[0] is refused");
  check_refused(edited("/targets/0/buffers/0/shape", "[-1]"), "shape has a negative size");
  check_refused(edited("/targets/0/buffers/0/blob", "0"), "blob 0, which is another's");
  check_refused(edited("/targets/0/sample/tolerance", "\"1,5\""), "not a decimal number");
  check_refused(edited("/targets", "[]"), "targets is empty");
  check_refused(edited("/blobs/0/chunks/0/bytes", "3000000"), "too little base64");
  check_refused(edited("/blobs/0/chunks/0/base64", "99"), "base64 is not a string");
  check_refused(edited("/blobs/1/chunks/0/base64", "0"), "base64 is not a string");
  check_refused(edited("/blobs/8", R"({"bytes": 1, "chunks":
                                        [{"bytes": 1, "crc32c": "00000000", "base64": "Zg=="}]})"),
                "blobs[8].chunks[0] does not match");
}

TEST_CASE("sound blobs in each other's places are refused", "[format]") {
  Contents sample = small_sample();
  sample.add_buffer(Bytes(4));
  Json json = Json::parse(sample.document());
  std::swap(json["blobs"][0], json["blobs"][1]);
  check_refused(json.dump(), "does not match its checksum");
}

TEST_CASE("an invalid program is refused even if its checksums are right", "[format]") {
  Json json = Json::parse(full_sample().document());
  Json& target = json["targets"][0];
  target["buffers"][2]["shape"][0] = 4;
  check_refused(resealed(json), "buffer 2 has 4 bytes, and its blob has 5");
  target["variants"][0]["nodes"][1]["relocations"][1]["offset"] = 9;
  check_refused(resealed(json), "outside the parameters");
  std::swap(json["blobs"][0], json["blobs"][1]);
  check_refused(resealed(json), "not a sound cubin");
}
