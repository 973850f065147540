// What only the file of a bundle has.

#include <string>
#include <utility>
#include <vector>

#include "detail/format/files.hpp"
#include "support/devices.hpp"

using namespace format_test;

namespace {

/// The full sample and the small one as two functions, with no default in what a bundle adds.
Contents bundle_sample() {
  Contents sample = full_sample();
  Package& package = sample.package;
  package.buffers[2].address = 0x2000;
  package.buffers[2].role = Role::state;
  SavedFunction& full = sample.function();
  full.name = "full";
  full.views = views_of(package, full);
  full.kernels = {0, 1};
  full.given_sample = true;

  SavedFunction small = small_sample().function();
  small.name = "small";
  small.kernels = {1};
  small.views = {{0, 8, "w", Role::weight, DType::int16, {6}, Origin::library, {{0, 2}, {4, 1}}},
                 {2, 1, "w", Role::state, DType::uint8, {4}, Origin::undeclared}};
  small.sample = {0, {pattern(3)}};
  small.outcomes = {{1}, {2}};
  package.functions.push_back(small);
  package.context = {132};
  package.bundle = true;
  return sample;
}

Json bundle_with(const std::string& pointer, const std::string& value) {
  Json json = Json::parse(bundle_sample().document());
  json[Json::json_pointer(pointer)] = Json::parse(value);
  return json;
}

}  // namespace

TEST_CASE("a bundle reads as it was written, however it is formatted", "[format]") {
  const std::string document = bundle_sample().document();
  CHECK(Json::parse(document)["requires"] == Json::array({"bundle"}));
  CHECK(load(document) == bundle_sample());
  CHECK(load(Json::parse(document).dump(7)) == bundle_sample());
  CHECK(load(replaced(document, "\"functions\"",
                      R"("\u0066\u0075\u006e\u0063\u0074\u0069\u006f\u006e\u0073")")) ==
        bundle_sample());
}

TEST_CASE("a key is lifted for its path, not its depth", "[format]") {
  const std::string document = R"({"a": [[[{"base64": "AA==", "b": [{"params": "00"}]}]]]})";
  CHECK(scan(ByteSource(raw(document)), Ends::searched).json == document);
}

TEST_CASE("the checksum covers all that a bundle adds", "[format]") {
  const std::string small = "/targets/0/functions/1/";
  for (const auto& [pointer, value] : std::vector<std::pair<std::string, std::string>>{
           {"/functions/1/name", R"("other")"},
           {"/functions/1/metadata/key", R"("value")"},
           {"/functions/1/signature/inputs/0/name", R"("z")"},
           {small + "kernels/1", "0"},
           {small + "given_sample", "true"},
           {small + "views/0/buffer", "1"},
           {small + "views/0/offset", "4"},
           {small + "views/0/name", R"("v")"},
           {small + "views/0/role", R"("state")"},
           {small + "views/0/dtype", R"("uint16")"},
           {small + "views/0/shape/0", "5"},
           {small + "views/0/origin", R"("declared")"},
           {small + "views/0/withheld/1/offset", "5"},
           {small + "views/0/withheld/1/bytes", "2"}}) {
    INFO(pointer);
    check_refused(bundle_with(pointer, value).dump(), "does not match its checksum");
  }
}

TEST_CASE("a bundle whose parts do not fit together is refused", "[format]") {
  const std::string small = "/targets/0/functions/1/";
  const auto unreadable = [](const std::string& pointer, const char* value, const char* message) {
    check_refused(bundle_with(pointer, value).dump(), message);
  };
  unreadable("/requires", "[]", "has no \"metadata\"");
  unreadable("/functions", "[]", "functions is empty");
  unreadable("/targets/0/functions", "[]", "has 0 functions, and the document declares 2");
  unreadable(small + "kernels", "[]", "runs kernel 0, which is not");
  unreadable(small + "kernels", "[0]", "runs kernel 0, which is not");
  unreadable(small + "views/0/origin", R"("withheld")", "one of declared, library, undeclared");
  unreadable(small + "sample/inputs/0/blob", "4", "which is another's");

  const auto invalid = [](const std::string& pointer, const char* value, const char* message) {
    check_refused(resealed(bundle_with(pointer, value)), message);
  };
  invalid("/functions/1/name", R"("full")", "two functions are named 'full'");
  invalid("/functions/0/name", R"("\u001b")", "the name of function 0 is not");
  invalid("/targets/0/buffers/2/address", R"("ffff7f001234563b")", "buffer 2 overlaps another");
  invalid("/targets/0/context/library_buffers", "[0]", "the context gives origins");
  invalid(small + "kernels/1", "2", "in the function 'small', it lists kernel 2 of 2");
  invalid(small + "kernels/1", "1", "it lists kernel 1 twice");
  invalid(small + "views/0/buffer", "3", "view 0 is of a buffer that does not exist");
  invalid(small + "views/0/offset", "49", "view 0 lies outside its buffer");
  invalid(small + "views/0/offset", R"("18446744073709551612")", "view 0 lies outside its buffer");
  invalid(small + "views/0/role", R"("state")", "view 0 has a role that");
  invalid(small + "views/1/role", R"("scratch")", "view 1 has a role that");
  invalid(small + "views/1/role", R"("weight")", "two views are named 'w'");
  invalid(small + "views/1/name", R"("")", "the sample has 2 outcomes, not 1");
  invalid(small + "views/0/withheld/1/offset", "1", "view 0 withholds a part");
  invalid(small + "views/0/withheld/1/bytes", "9", "view 0 withholds a part");
  invalid(small + "variants/0/nodes/0/relocations/0", R"({"offset":0,"source":"buffer","index":2})",
          "has a source that does not exist");

  Json json = Json::parse(bundle_sample().document());
  json["targets"][0].erase("context");
  json["targets"][0].erase("context_crc32c");
  check_refused(json.dump(), "the bundle has no context");
  json = bundle_with(small + "given_sample", "true");
  json["targets"][0]["functions"][1].erase("sample");
  check_refused(resealed(json), "the sample was given, but there is none");
}
