#include <reprise/saved_file.hpp>

#include <cstdint>
#include <string>

#include "detail/format/files.hpp"

using namespace format_test;

namespace {

/// The document of `context_sample`, with one value of its context replaced.
Json with_context_value(const char* key, const char* value) {
  Json json = Json::parse(context_sample().document());
  json["targets"][0]["context"][key] = Json::parse(value);
  return json;
}

}  // namespace

// If this fails, files that users have saved no longer load.
TEST_CASE("a context keeps its keys and its checksum", "[format]") {
  const Json target = Json::parse(context_sample().document())["targets"][0];
  CHECK(target["context"] == Json::parse(R"({
    "multiprocessors": 132, "stack_bytes": 8192, "heap_bytes": 8589934592,
    "library_buffers": [2, 3], "undeclared_buffers": [4], "given_sample": true})"));
  CHECK(target["context_crc32c"] == "0de0616a");
}

TEST_CASE("a context with no limits adds only keys that release 0.1 ignores", "[format]") {
  Contents sample = context_sample();
  sample.package.context->limits = {};
  Json json = Json::parse(sample.document());
  CHECK(json["targets"][0].erase("context") == 1);
  CHECK(json["targets"][0].erase("context_crc32c") == 1);
  sample.package.context.reset();
  CHECK(json == Json::parse(sample.document()));
}

TEST_CASE("either limit makes a file require a reader that knows limits", "[format]") {
  const Folder folder;
  Contents sample = context_sample();
  sample.package.context->limits = GENERATE(DeviceLimits{2048, 0}, DeviceLimits{0, 1 << 24});
  CHECK(Json::parse(sample.document())["requires"] == Json::array({"limits"}));
  sample.write(folder.file, {.safetensors = true});
  CHECK(Json::parse(text_of(folder.file))["requires"] == Json::array({"safetensors", "limits"}));
  CHECK(contents_of(FileReader(folder.file)) == sample);
}

TEST_CASE("a context of defaults is not taken for none", "[format]") {
  Contents sample = small_sample();
  CHECK_FALSE(load(sample.document()).package.context.has_value());
  sample.package.context = SavedContext{};
  CHECK(load(sample.document()) == sample);
}

TEST_CASE("the context's checksum covers each of its values, and no unknown key", "[format]") {
  const auto check_noticed = [](const char* key, const char* value) {
    CAPTURE(key);
    const Json json = with_context_value(key, value);
    check_refused(json.dump(), "targets[0].context does not match its checksum");
    CHECK(load(resealed(json)).package.context != context_sample().package.context);
  };
  check_noticed("multiprocessors", "78");
  check_noticed("stack_bytes", "0");
  check_noticed("heap_bytes", "1");
  check_noticed("library_buffers", "[2]");
  check_noticed("undeclared_buffers", "[]");
  check_noticed("given_sample", "false");
  CHECK(load(with_context_value("later", "[1]").dump()) == context_sample());
}

TEST_CASE("a file that has lost its context does not pass for one of release 0.1", "[format]") {
  Contents sample = context_sample();
  Json json = Json::parse(sample.document());
  json["targets"][0].erase("context_crc32c");
  check_refused(json.dump(), "targets[0] has no \"context_crc32c\"");
  json["targets"][0].erase("context");
  check_refused(json.dump(), "targets[0] has no \"context\"");

  sample.package.context->limits = {};
  check_refused(replaced(sample.document(), "\"context\"", "\"bontext\""),
                "targets[0] has no \"context\"");
}

TEST_CASE("a context's value of the wrong type is reported with its place", "[format]") {
  const auto refused = [](const char* key, const char* value, const char* problem) {
    check_refused(with_context_value(key, value).dump(), text("targets[0].context.", key, problem));
  };
  refused("multiprocessors", "4294967296", " is 4294967296, not an integer from 0 to 4294967295");
  refused("stack_bytes", "-1", " is -1, not an integer from 0 to");
  refused("heap_bytes", "\"8M\"", " is \"8M\", not an integer");
  refused("library_buffers", "2", " is 2, not an array");
  refused("undeclared_buffers", "[0.5]", "[0] is 0.5, not an integer");
  refused("given_sample", "1", " is 1, not true or false");
  check_refused(edited("/targets/0/context", "null"), "targets[0].context is null, not an object");
}

TEST_CASE("an invalid context is refused even if its checksum is right", "[format]") {
  check_refused(resealed(with_context_value("library_buffers", "[5]")), "names buffer 5 of 5");
  check_refused(resealed(with_context_value("undeclared_buffers", "[9]")), "names buffer 9 of 5");
  check_refused(resealed(with_context_value("library_buffers", "[3, 3]")), "buffer 3 twice");
  check_refused(resealed(with_context_value("undeclared_buffers", "[3]")), "buffer 3 twice");
  Json json = Json::parse(context_sample().document());
  json["targets"][0].erase("sample");
  check_refused(resealed(json), "the sample was given, but there is none");
}

TEST_CASE("SavedFile totals weights and state by their origin, without scratch", "[format]") {
  const Folder folder;
  Contents sample = context_sample();
  const auto saved = [&] {
    sample.write(folder.file);
    return SavedFile(folder.file);
  };
  CHECK(saved().contents() == FileContents{{2, 60}, {1, 10}, {1, 7}, SampleValues::given});
  CHECK(saved().requirements() == DeviceRequirements{132, 8192, std::uint64_t{1} << 33});

  sample.package.context = SavedContext{};
  CHECK(saved().contents() == FileContents{{4, 77}, {}, {}, SampleValues::generated});
  CHECK(saved().requirements() == DeviceRequirements{});
  sample.function().sample.reset();
  CHECK(saved().contents().value().sample == SampleValues::none);

  sample.package.context.reset();
  CHECK_FALSE(saved().contents().has_value());
  CHECK_FALSE(saved().requirements().has_value());
}
