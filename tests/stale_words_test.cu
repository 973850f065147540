// Padding in a kernel's parameters keeps parts of old pointers, and real scalars lie beside them.

#include <reprise/compile.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/ops.hpp>

#include <cstdint>

#include "support/functions.hpp"

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/read_buffer.hpp>
#endif

using namespace rp::test;

namespace {

/// Adds a scalar that is 16 bits of `word`. The rest of that word stands for padding.
struct AddPartOfWord {
  float* out;
  const float* in;
  std::uint64_t word;
  std::uint64_t shift;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = in[i] + static_cast<float>(word >> shift & 0xffff);
  }
};
REPRISE_REGISTER_KERNEL("test.add_part_of_word", AddPartOfWord);

template <class Tag>
Floats<Tag> add_seven_over(const Floats<Tag>& x, const void* stale, std::uint64_t shift) {
  const std::uint64_t rest = rp::detail::address_of(stale) & ~(std::uint64_t{0xffff} << shift);
  auto out = rp::empty<float, Tag>(x.shape());
  rp::for_each_index<Tag>(
      x.size(), AddPartOfWord{out.data(), x.data(), rest | std::uint64_t{7} << shift, shift});
  return out;
}

}  // namespace

REPRISE_TEST_BOTH("a scalar over part of a stale pointer is not relocated", "[capture]") {
  require_device<TestType>();
  const std::uint64_t shift = GENERATE(0U, 32U);
  // At one of these sizes, neighbouring blocks lie a multiple of 2^16 apart.
  const std::int64_t size = GENERATE(16383, 16383 - 128);
  const auto add = rp::compile<TestType>(
      [&](const Floats<TestType>& x) { return add_seven_over(x, x.data(), shift); },
      rp::InputInfo<float>{"x", {size}});
  CHECK(rp::detail::Inside::of(add).engine->plan(0).relocations.size() == 2);
  const auto elsewhere = rp::ones<float, TestType>({size + 64}).slice(64, size + 64);
  CHECK(values(add(elsewhere)) == Values(static_cast<std::size_t>(size), 8));
}

#if REPRISE_WITH_CUDA
TEST_CASE("a stale pointer to the library's own pinned memory is ignored", "[capture]") {
  using Gpu = rp::gpu<>;
  require_saving<Gpu>();
  const void* const pinned = rp::detail::cuda::ReadBuffer(1).data();
  const auto add = unary<Gpu>([&](const Floats<Gpu>& x) { return add_seven_over(x, pinned, 0); });
  CHECK(values(reloaded(add)(floats<Gpu>({1, 2}))) == Values{8, 9});
}
#endif
