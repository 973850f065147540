#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/memory.hpp>
#include <reprise/ops.hpp>

#include <limits>
#include <sstream>

#include "support/executables.hpp"

using namespace rp::test;

namespace {

struct Mean {
  float* out;
  const float* in;
  std::int64_t count;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*i*/) const {
    *out = 0;
    for (std::int64_t k = 0; k < count; ++k) *out += in[k] / static_cast<float>(count);
  }
};
REPRISE_REGISTER_KERNEL("test.mean", Mean);

template <class Tag>
rp::Executable<Tag> make_add(const rp::Dim& n, const rp::CompileOptions<Tag>& options = {}) {
  return rp::compile<Tag>([](const auto& a, const auto& b) { return a + b; }, options,
                          rp::InputInfo<float>{"a", {n}}, rp::InputInfo<float>{"b", {n}});
}

}  // namespace

TEST_CASE("a dimension whose bounds make no sense is refused", "[shapes]") {
  CHECK_ERROR(rp::Dim("n", 2, 1, 3), rp::ArgumentError, "'n' needs 0 <= min <= opt <= max");
  CHECK_ERROR(rp::Dim(1, 4, 3), rp::ArgumentError, "opt 4 and max 3");
  CHECK_ERROR(rp::Dim(-1, 0, 3), rp::ArgumentError, "min -1");
  CHECK_ERROR(rp::Dim("n", 2, 4, 9).step(2), rp::ArgumentError, "cannot step by 2");
  CHECK_ERROR(rp::Dim("n", 2, 4, 8).step(0), rp::ArgumentError, "cannot step by 0");
  CHECK_ERROR(rp::Dim::of("n", {}), rp::ArgumentError, "lists no sizes");
  CHECK(rp::Dim::of("n", {8, 2, 8, 4}).opt() == 8);
  CHECK(rp::Dim::of("n", {8, 2, 8, 4}).count() == 3);
}

REPRISE_TEST_BOTH("a call takes each declared size and no other", "[shapes]") {
  require_device<TestType>();
  const rp::Dim n =
      GENERATE(rp::Dim("n", 2, 3, 6), rp::Dim("n", 2, 4, 6).step(2), rp::Dim::of("n", {5, 2, 6}));
  const auto add = compiled_then_loaded(make_add<TestType>(n));
  CHECK(add.signature().dims == std::vector{n});
  for (std::int64_t size = 1; size <= 7; ++size) {
    const auto x = rp::full<float, TestType>({size}, 3);
    if (n.position_of(size)) {
      CHECK(values(add(x, x)) == Values(static_cast<std::size_t>(size), 6));
    } else {
      CHECK_ERROR(add(x, x), rp::ArgumentError, "must be float32[n] with n in ");
    }
  }
  CHECK_ERROR(add(rp::ones<float, TestType>({2}), rp::ones<float, TestType>({6})),
              rp::ArgumentError, "'b' has shape [6], but must be float32[n] with n = 2");
}

REPRISE_TEST_BOTH("output shapes follow, and print by name where they equal a dimension",
                  "[shapes]") {
  require_device<TestType>();
  const auto executable = compiled_then_loaded(rp::compile<TestType>(
      [](const auto& x, const auto& y) {
        return std::tuple((x + 1).reshape({x.size()}), x * 2, y);
      },
      rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 2, 3}, 2}},
      rp::InputInfo<float>{"y", {rp::Dim{4, 4, 5}}}));
  std::ostringstream out;
  out << executable;
  CHECK(out.str() ==
        "Executable(x: float32[n, 2], y: float32[y.0]) -> (float32[2..6], float32[n, 2], "
        "float32[y.0])");
  for (const std::int64_t n : {3, 1, 2}) {
    for (const std::int64_t m : {4, 5}) {
      const std::vector<rp::Shape> expected{{2 * n}, {n, 2}, {m}};
      CHECK(executable.output_shapes({{n, 2}, {m}}) == expected);
      const auto outputs =
          executable(rp::ones<float, TestType>({n, 2}), rp::ones<float, TestType>({m}));
      CHECK(outputs.template get<float>(0).to_vector() ==
            Values(static_cast<std::size_t>(2 * n), 2));
      CHECK(outputs[2].shape() == expected[2]);
    }
  }
  CHECK_ERROR(executable.output_shapes({{1, 2}}), rp::ArgumentError,
              "got 1 shape for 2 tensor inputs");
}

REPRISE_TEST_BOTH("NaNs from a large call do not reach a small one", "[shapes]") {
  require_device<TestType>();
  const auto mean = compiled_then_loaded(rp::compile<TestType>(
      [](const Floats<TestType>& x) {
        auto out = rp::empty<float, TestType>({});
        rp::for_each_index<TestType>(1, Mean{out.data(), (x * 2).data(), x.size()});
        return out;
      },
      rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 300, 300}}}));
  CHECK(std::isnan(
      values(mean(rp::full<float, TestType>({300}, std::numeric_limits<float>::quiet_NaN())))[0]));
  CHECK(values(mean(floats<TestType>({1, 2}))) == Values{3});
}

REPRISE_TEST_BOTH("a tensor of no rows can be run, saved and loaded", "[shapes]") {
  require_device<TestType>();
  const auto none = rp::empty<float, TestType>({0, 3});
  const auto executable = compiled_then_loaded(rp::compile<TestType>(
      [&](const auto& x) { return std::pair(x + 1, none); }, {.weights = {{"none", none}}},
      rp::InputInfo<float>{"x", {rp::Dim{"n", 0, 0, 2}, 3}}));
  const auto [same, empty] = rp::as<float, float>(executable(none));
  CHECK(same.shape() == rp::Shape{0, 3});
  CHECK(empty.shape() == rp::Shape{0, 3});
  CHECK(executable(rp::ones<float, TestType>({1, 3})).template get<float>(0).to_vector() ==
        Values{2, 2, 2});
}

REPRISE_TEST_BOTH("kernels, node count and offsets may change with the shape", "[shapes]") {
  require_device<TestType>();
  const auto table = floats<TestType>({10, 20, 30, 40, 50, 60, 70});
  const auto function = [&](Floats<TestType> x) {
    const std::int64_t n = x.size();
    for (std::int64_t i = 0; i < n % 3; ++i) x = n % 2 == 0 ? x * 2 : x + static_cast<float>(n);
    return (x + table.slice(n % 7, n % 7 + 1).reshape({})).slice(n / 2, n);
  };
  // More shapes than a lane keeps, visited twice.
  const auto executable = compiled_then_loaded(
      rp::compile<TestType>(function, rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 5, 150}}}));
  executable.prepare({{77}});
  int right = 0;
  for (std::int64_t i = 0; i < 300; ++i) {
    const auto x = rp::uniform<float, TestType>({i % 150 + 1});
    right += values(executable(x)) == function(x).to_vector();
  }
  CHECK(right == 300);
}

REPRISE_TEST_BOTH("a fault that the first shape lacks is found", "[shapes]") {
  require_device<TestType>();
  const auto unfinished = [](const Floats<TestType>& x) {
    auto out = rp::empty<float, TestType>(x.shape());
    // Only at the first shape is this all of it.
    rp::copy(out.slice(0, 1), x.slice(0, 1));
    if (x.size() == 1) return out;
    rp::detail::BackendOf<TestType>::copy(out.data() + 1, x.data() + 1,
                                          4 * static_cast<std::size_t>(x.size() - 1),
                                          rp::default_stream<TestType>().native_handle());
    return out;
  };
  CHECK_ERROR(rp::compile<TestType>(unfinished, rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 1, 4}}}),
              rp::CaptureError, "at n = 2");
  const auto reshaped = [](const Floats<TestType>& x) {
    return x.size() == 2 ? x.reshape({1, 2}) : x;
  };
  CHECK_ERROR(rp::compile<TestType>(reshaped, rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 1, 4}}}),
              rp::CaptureError, "rank");
}

REPRISE_TEST_BOTH("too many shapes are refused at once, with the ways to cut them", "[shapes]") {
  require_device<TestType>();
  const auto never = [](const auto&) { FAIL("the function ran"); };
  const rp::Dim n{"n", 1, 1, 2000};
  CHECK_ERROR(rp::compile<TestType>(never, rp::InputInfo<float>{"x", {n, n.named("m")}}),
              rp::ArgumentError, "make 4000000 shapes");
  CHECK_ERROR(make_add<TestType>(n, {.max_shapes = 10}), rp::ArgumentError, "Dim::step");
  CHECK_ERROR(rp::compile<TestType>(never, rp::InputInfo<float>{"x", {n, rp::Dim{"n", 1, 1, 2}}}),
              rp::ArgumentError, "declared as both");
}

REPRISE_TEST_BOTH("a compile reports progress, and can warm up every shape", "[shapes]") {
  require_device<TestType>();
  std::vector<std::uint64_t> reports;
  std::vector<std::int64_t> eager_sizes;
  const auto count = rp::zeros<float, TestType>({});
  const auto executable = rp::compile<TestType>(
      [&](const Floats<TestType>& x) {
        using B = rp::detail::BackendOf<TestType>;
        if (!B::is_capturing(rp::current_stream<TestType>().native_handle()))
          eager_sizes.push_back(x.size());
        return x + (count += 1);
      },
      {.state = {{"count", count}},
       .warm_up = true,
       .progress = [&](std::uint64_t done,
                       std::uint64_t total) { reports.push_back(10 * done + total); }},
      rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 1, 4}}});
  CHECK(reports == std::vector<std::uint64_t>{14, 24, 34, 44});
  eager_sizes.erase(std::ranges::unique(eager_sizes).begin(), eager_sizes.end());
  CHECK(std::ranges::search(eager_sizes, std::array{2, 3, 4}).size() == 3);  // before any is proved
  CHECK(values(executable(floats<TestType>({1, 2}))) == Values{2, 3});
}

TEST_CASE("offsets and counts past 2^31 are right", "[shapes]") {
  require_device();
  using Bytes = rp::Tensor<std::uint8_t>;
  constexpr std::int64_t count = (std::int64_t{1} << 31) + 512;
  const auto tail =  // compiled once, as that is slow
      rp::compile([](const Bytes& x) { return ((x + 1) + 1).slice(x.size() - 2, x.size()); },
                  rp::InputInfo<std::uint8_t>{"x", {count}});
  const Bytes x = rp::zeros<std::uint8_t>({count});
  rp::copy(x.slice(count - 2, count), std::vector<std::uint8_t>{5, 6});
  CHECK(rp::as<std::uint8_t>(tail(x)).to_vector() == std::vector<std::uint8_t>{7, 8});
  const auto loaded = reloaded(tail);
  CHECK(rp::as<std::uint8_t>(loaded(x)).to_vector() == std::vector<std::uint8_t>{7, 8});
}
