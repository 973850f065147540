// A warm call on a GPU allocates nothing on the heap. The `cpu` back end queues its work there, so
// it makes no such promise.

#include <reprise/bundle.hpp>
#include <reprise/compile.hpp>
#include <reprise/ops.hpp>

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "checks.hpp"
#include "counting_new.hpp"

namespace {

using namespace rp::test;

/// Runs `call(i)` for a hundred values of `i`, twice, and counts allocations the second time.
template <class Call>
void expect_no_allocation(const std::string& what, Call call) {
  std::size_t made = 0;
  for (int round = 0; round < 2; ++round) {
    const std::size_t before = heap_allocations();
    for (std::size_t i = 0; i < 100; ++i) call(i);
    made = heap_allocations() - before;
  }
  expect(made == 0, "no allocation " + what + ", but there were " + std::to_string(made), __LINE__);
}

template <class Tag>
void a_warm_call_allocates_nothing_on_the_heap(Tag /*tag*/) {
  using Floats = rp::Tensor<float, Tag>;
  const std::size_t at_start = heap_allocations();
  const Floats weight = rp::full<float, Tag>(rp::Shape(), 3);
  const std::vector<rp::Extent> shape(1, rp::Dim("n", 1, 2, 4));
  const auto executable = rp::compile<Tag>(
      [&](const Floats& a, const Floats& b, const Floats& gain) { return (a + b) * weight * gain; },
      rp::InputInfo<float>("a", shape), rp::InputInfo<float>("b", shape),
      rp::ScalarInfo<float>("gain"));
  EXPECT(heap_allocations() > at_start);  // so the counter works

  std::array<Floats, 2> pairs;
  for (Floats& pair : pairs) pair = rp::ones<float, Tag>(rp::Shape(2));
  const Floats longer = rp::ones<float, Tag>(rp::Shape(4));
  expect_no_allocation("with the same arguments",
                       [&](std::size_t /*i*/) { executable(pairs[0], pairs[1], 1.0F); });
  expect_no_allocation("with other addresses and scalars", [&](std::size_t i) {
    executable(pairs[i % 2], pairs[1 - i % 2], static_cast<float>(i));
  });
  expect_no_allocation("with two shapes in turn", [&](std::size_t i) {
    const Floats& x = i % 2 == 0 ? pairs[0] : longer;
    executable(x, x, 1.0F);
  });
  const auto elsewhere = executable.on(rp::Stream<Tag>());
  expect_no_allocation("on an assigned stream",
                       [&](std::size_t /*i*/) { elsewhere(pairs[0], pairs[1], 1.0F); });
  const auto grow = rp::compile<Tag>([&] { weight += 0; });
  const rp::Bundle<Tag> bundle{{"scale", executable}, {"grow", grow}};
  expect_no_allocation("of a bundle's functions in turn", [&](std::size_t /*i*/) {
    bundle["grow"]();
    bundle["scale"](pairs[0], pairs[1], 1.0F);
  });
  EXPECT(rp::as<float>(executable(longer, longer, 2.0F)).to_vector() == std::vector<float>(4, 12));
}

}  // namespace

int main() {
  return status_on("gpu", [](auto tag) { a_warm_call_allocates_nothing_on_the_heap(tag); });
}
