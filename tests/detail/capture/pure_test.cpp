// The parts of capture that need no device.

#include <reprise/detail/capture/anchor_search.hpp>
#include <reprise/detail/capture/copy_search.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/output_tracker.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "support/devices.hpp"

using namespace reprise;
using namespace reprise::detail;

TEST_CASE("inputs are named for their places, and dimensions of one name are one", "[capture]") {
  const Dim n{"n", 1, 2, 4};
  const std::vector<InputRequest> inputs{{"", DType::float32, {n, 3}},
                                         {"y", DType::int8, {Dim{1, 1, 2}, n}}};
  const Signature signature = declare_inputs(inputs, 8);
  CHECK(text(signature) == "(arg0: float32[n, 3], y: int8[y.0, n]) -> ()");
  CHECK(signature.dims.size() == 2);
  CHECK_ERROR(declare_inputs(inputs, 7), ArgumentError, "make 8 shapes");
  CHECK_ERROR(declare_inputs({{"x", DType::float32, {n, Dim{"n", 1, 3, 4}}}}, 99), ArgumentError,
              "one name means one dimension");
  CHECK_ERROR(declare_inputs({{"arg1"}, {""}}, 1), ArgumentError, "two inputs are named 'arg1'");
}

TEST_CASE("an output's axis is a dimension only if it equals it at every shape", "[capture]") {
  OutputTracker tracker({});
  const std::vector dtypes{DType::float32};
  const auto add = [&](std::int64_t n, std::int64_t m) {
    tracker.add(dtypes, std::vector{Shape{m, n * n, 7}}, std::vector{n, m});
  };
  add(1, 1);
  add(1, 2);
  add(3, 2);
  CHECK(tracker.outputs() ==
        std::vector<Parameter>{{"output0", DType::float32, {{1, 2, 1}, {1, 9}, {7, 7}}}});
  CHECK_ERROR(tracker.add(dtypes, std::vector{Shape{1}}, std::vector<std::int64_t>{1, 1}),
              CaptureError, "change in number, element type or rank");
}

TEST_CASE("only the regions that a replay needs are anchored, and temporaries go together",
          "[capture]") {
  const std::vector<Region> regions{
      {Source::input}, {Source::arena}, {Source::output}, {Source::arena}, {Source::seed}};
  const auto needing = [&](const std::vector<std::uint32_t>& needed,
                           const std::set<std::uint32_t>& required = {}) {
    return find_anchors(regions, required, [&](const std::vector<AnchorGroup>& groups) {
      std::set<std::uint32_t> kept;
      for (const AnchorGroup& group : groups) kept.insert(group.begin(), group.end());
      return std::ranges::all_of(needed, [&](std::uint32_t i) { return kept.contains(i); });
    });
  };
  CHECK(needing({2}) == std::vector<AnchorGroup>{{2}});
  CHECK(needing({0, 3}) == std::vector<AnchorGroup>{{1, 3}, {0}});
  CHECK(needing({2}, {0}) == std::vector<AnchorGroup>{{0}, {2}});
  CHECK_FALSE(needing({4}));
}

TEST_CASE("an adopted argument is copied only if it, or one in its group, must be", "[capture]") {
  const std::vector<RegionGroup> groups{{{0}}, {{1, 2}}, {{3}}, {{4}, true}, {{5, 6}}};
  int trials = 0;
  bool broken = false;
  const auto copied = [&](std::optional<std::size_t> needed) {
    const auto works = [&](const CopyReasons& reasons) {
      ++trials;
      return !broken && !(needed && reasons[*needed].empty());
    };
    std::string marks;
    for (const std::string& reason : find_copies({"", "", "", "", "", "given", ""}, groups, works,
                                                 [&](const CopyReasons&) { broken = false; }))
      marks += reason.empty() ? '-' : 'c';
    return marks;
  };
  CHECK(copied(std::nullopt) == "----ccc");
  CHECK(trials == 1);
  CHECK(copied(2) == "-cc-ccc");
  broken = true;
  CHECK(copied(3) == "---cccc");
  CHECK_FALSE(broken);
}
