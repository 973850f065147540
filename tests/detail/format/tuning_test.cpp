#include <string>

#include "detail/format/files.hpp"

namespace tuning_test {
namespace {

using namespace format_test;

Contents tuned_sample() {
  Contents sample = small_sample();
  sample.package.only_function().tunings = {{.chains = 3,
                                             .early_launch = true,
                                             .triggers = {Trigger::before_wait, Trigger::at_end},
                                             .captured_ns = 9000,
                                             .optimized_ns = 7000,
                                             .captured_arena_bytes = 64}};
  return sample;
}

}  // namespace

TEST_CASE("tunings add only keys that release 0.1 ignores", "[format]") {
  CHECK(load(tuned_sample().document()) == tuned_sample());
  Json json = Json::parse(tuned_sample().document());
  CHECK(json["targets"][0]["tunings"] == Json::parse(R"([{
    "chains": 3, "early_launch": true, "triggers": "20", "captured_ns": 9000,
    "optimized_ns": 7000, "captured_scratch_bytes": 64}])"));
  CHECK(json["targets"][0].erase("tunings") + json["targets"][0].erase("tunings_crc32c") == 2);
  CHECK(json == Json::parse(small_sample().document()));
}

TEST_CASE("damaged tunings are refused", "[format]") {
  const auto with = [](const char* key, const Json& value) {
    Json json = Json::parse(tuned_sample().document());
    json["targets"][0]["tunings"][0][key] = value;
    return json.dump();
  };
  check_refused(with("triggers", "21"), "tunings does not match its checksum");
  check_refused(with("triggers", "3"), "is not made of the digits 0, 1 and 2");

  Json json = Json::parse(tuned_sample().document());
  std::vector<Tuning> twice(2);
  json["targets"][0]["tunings"] = Json::parse("[{}, {}]");
  json["targets"][0]["tunings_crc32c"] = hex(file_format::checksum(twice), 8);
  check_refused(json.dump(), "2 tunings for 1 variants");
}

}  // namespace tuning_test
