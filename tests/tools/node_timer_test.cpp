#include <cstdint>
#include <filesystem>
#include <optional>

#include "../../tools/node_timer.hpp"
#include "../../tools/sample_inputs.hpp"
#include "support/devices.hpp"

// The file adds 1 to the state `calls`, and its scalar to an in-place input.
TEST_CASE("timing nodes leaves state and in-place inputs as they were loaded", "[command]") {
  const auto tests = std::filesystem::path(__FILE__).parent_path().parent_path();
  const rp::SavedFile file(tests / "fixtures/v1/shapes_cpu.json");
  rp::command::Options options;
  options.inputs = {"k=2"};
  const rp::command::Inputs inputs = rp::command::inputs_to_time(file, options);
  rp::command::Loaded<rp::cpu> loaded(file, inputs, options);
  const auto calls = [&] { return loaded.executable().state().at("calls").to_bytes(); };
  const auto total = [&] { return loaded.tensors().back().to_bytes(); };
  const auto calls_before = calls();
  const auto total_before = total();

  const auto plan = rp::detail::plan_for(rp::detail::Inside::of(file), inputs.shapes);
  rp::command::NodeTimer<rp::cpu> timer(loaded, plan, 0);
  for (int round = 0; round < 2; ++round) {
    CHECK(timer.round(std::nullopt).value().size() == plan.graph.nodes.size() + 1);
    CHECK(calls() == calls_before);
    CHECK(total() == total_before);
  }
  loaded.call();
  CHECK(calls() != calls_before);
  CHECK(total() != total_before);
}
