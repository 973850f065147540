#include <utility>

#include "../../tools/state.hpp"
#include "support/functions.hpp"

namespace state_test {

using namespace rp::test;

TEST_CASE("state that shares memory must be given the same values", "[command]") {
  const auto all = floats<rp::cpu>({1, 2, 3, 4});
  const auto part = all.slice(1, 3);
  const auto add = [&](const Floats<rp::cpu>& x) {
    part += x;
    return all + 0;
  };
  const rp::Bundle<rp::cpu> bundle{
      {"add", unary<rp::cpu>(add, {.state = {{"all", all}, {"part", part}}})}};
  const auto set = [&](const Values& whole, const Values& middle) {
    rp::command::NamedArrays arrays;
    for (const auto& [name, given] : {std::pair("all", whole), std::pair("part", middle)}) {
      const auto tensor = floats<rp::cpu>(given);
      arrays[name] = {rp::DType::float32, tensor.shape(),
                      rp::AnyTensor<rp::cpu>(tensor).to_bytes()};
    }
    rp::command::set_state(bundle, arrays);
  };
  set({5, 6, 7, 8}, {6, 7});
  CHECK(values(all) == Values{5, 6, 7, 8});
  CHECK_ERROR(set({1, 50, 60, 4}, {2, 3}), rp::ArgumentError, "gives 'all' other values");
}

}  // namespace state_test
