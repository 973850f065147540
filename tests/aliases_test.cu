// A call whose input lies in the state.

#include <reprise/control.hpp>

#include "support/functions.hpp"

namespace aliases_test {

using namespace rp::test;

REPRISE_TEST_BOTH("an unaligned input in the state is copied only if it is read first", "[call]") {
  require_device<TestType>();
  const auto state = rp::zeros<float, TestType>({4});
  const auto write_then_read = unary<TestType>(
      [&](const Floats<TestType>& x) {
        state += 1;
        return x + 0;
      },
      {.state = {{"s", state}}});
  CHECK(values(write_then_read(state.slice(0, 2))) == Values{1, 1});
  CHECK_ERROR(write_then_read(state.slice(1, 3)), rp::ArgumentError, "'x' overlaps the state");
  CHECK_ERROR(unary<TestType>([&](const Floats<TestType>& /*x*/) {
                return write_then_read(state.slice(1, 3)).template get<float>(0);
              }),
              rp::ArgumentError, "'x' overlaps the state");

  const auto read_then_write = unary<TestType>(
      [&](const Floats<TestType>& x) {
        Floats<TestType> y = x + 0;
        state += 1;
        return y;
      },
      {.state = {{"s", state}}});
  CHECK(values(read_then_write(state.slice(1, 3))) == Values{1, 1});
  CHECK(values(state) == Values{2, 2, 2, 2});
}

REPRISE_TEST_BOTH("state is refused as an input that another stream reads meanwhile", "[call]") {
  require_device<TestType>();
  const auto state = rp::zeros<float, TestType>({2});
  const rp::Stream<TestType> side;
  const auto read_aside = [&](const Floats<TestType>& x) {
    const rp::StreamGuard on(side);
    return x + 0;
  };
  const auto compiled = unary<TestType>(
      [&](const Floats<TestType>& x) {
        const Floats<TestType> y = read_aside(x);
        state += 1;
        return y + 0;
      },
      {.state = {{"s", state}}});
  CHECK_ERROR(compiled(state), rp::ArgumentError, "'x' overlaps the state");
  CHECK(values(compiled(floats<TestType>({5, 6}))) == Values{5, 6});
  CHECK(values(state) == Values{1, 1});
}

REPRISE_TEST_BOTH("a loop's next turn would read a stale copy of the state", "[call]") {
  require_device<TestType>();
  const auto state = rp::ones<float, TestType>({2});
  const auto compiled = rp::compile<TestType>(
      [&](const Floats<TestType>& x) {
        Floats<TestType> total = rp::zeros<float, TestType>({1});
        rp::while_loop(rp::full<bool, TestType>({}, true), 2, [&] {
          total += x;
          state += 1;
        });
        return total;
      },
      {.state = {{"s", state}}}, rp::InputInfo<float>{"x", {1}});
  CHECK(values(compiled(state.slice(0, 1))) == Values{3});
  CHECK_ERROR(compiled(state.slice(1, 2)), rp::ArgumentError, "'x' overlaps the state");
}

}  // namespace aliases_test
