#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/ops.hpp>
#include <reprise/random.hpp>

#include "support/executables.hpp"

using namespace rp::test;

namespace {

/// Reads memory by an address that no relocation describes, so that no file holds it.
struct AddUnseen {
  float* out;
  const float* in;
  std::uint64_t inverted_address;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = in[i] + *reinterpret_cast<const float*>(~inverted_address);
  }
};
REPRISE_REGISTER_KERNEL("test.add_unseen", AddUnseen);

template <class Tag>
rp::Executable<Tag> adding_unseen(const Floats<Tag>& unseen, std::optional<double> tolerance) {
  const std::uint64_t inverted = ~rp::detail::address_of(unseen.data());
  return rp::compile<Tag>(
      [&](const Floats<Tag>& x) {
        auto out = rp::empty<float, Tag>(x.shape());
        rp::for_each_index<Tag>(x.size(), AddUnseen{out.data(), x.data(), inverted});
        return out;
      },
      {.output_names = {"y"}, .tolerance = tolerance},
      rp::InputInfo<float>{"x", {rp::Dim{"n", 0, 3, 4}}});
}

}  // namespace

REPRISE_TEST_BOTH("verify and save change no state and draw no random numbers", "[verify]") {
  require_device<TestType>();
  const auto count = rp::full<std::int32_t, TestType>({}, 41);
  rp::manual_seed<TestType>(7);
  const Values first_draw = rp::uniform<float, TestType>({2}).to_vector();
  rp::manual_seed<TestType>(7);
  const auto executable = compiled_then_loaded(rp::compile<TestType>(
      [&](const Floats<TestType>& cache, const Floats<TestType>& step) {
        count += 1;
        cache += step;
        return rp::uniform<float, TestType>({2});
      },
      {.state = {{"count", count}}}, rp::InputInfo<float>{"cache", {2}}.in_place(),
      rp::ScalarInfo<float>{"step"}));
  CHECK_NOTHROW(executable.verify());
  CHECK_NOTHROW(executable.verify());
  CHECK(count.to_vector()[0] == 41);
  CHECK(executable.state().at("count").template as<std::int32_t>().to_vector()[0] == 41);
  CHECK(values(executable(floats<TestType>({0, 0}), 1)) == first_draw);
}

REPRISE_TEST_BOTH("verify finds memory that the file lacks", "[verify]") {
  require_saving<TestType>();
  const auto unseen = floats<TestType>({1});
  const auto exact = reloaded(adding_unseen(unseen, std::nullopt));
  const auto tolerant = reloaded(adding_unseen(unseen, 0.01));
  CHECK_NOTHROW(exact.verify());

  rp::copy(unseen, Values{1.001F});
  rp::synchronize<TestType>();
  CHECK_ERROR(exact.verify(), rp::CaptureError, "the output 'y' differs");
  CHECK_NOTHROW(tolerant.verify());

  rp::copy(unseen, Values{2});
  rp::synchronize<TestType>();
  CHECK_ERROR(tolerant.verify(), rp::CaptureError, "at element 0");
}

REPRISE_TEST_BOTH("load replays the sample unless it is told not to", "[verify]") {
  require_saving<TestType>();
  const auto unseen = floats<TestType>({1});
  const TemporaryFile file;
  adding_unseen(unseen, std::nullopt).save(file.path());
  rp::copy(unseen, Values{2});
  rp::synchronize<TestType>();
  CHECK_ERROR(rp::Executable<TestType>::load(file.path()), rp::FormatError,
              "fails its saved sample");
  const auto unchecked = rp::Executable<TestType>::load(file.path(), {.verify = false});
  CHECK(values(unchecked(floats<TestType>({1}))) == Values{3});
}

REPRISE_TEST_BOTH("each save takes a fresh sample, of state and weights as they stand",
                  "[verify]") {
  require_saving<TestType>();
  const auto weight = floats<TestType>({1, 2});
  const auto total = floats<TestType>({0, 0});
  const auto loaded =
      reloaded(rp::compile<TestType>([&](const Floats<TestType>& x) { total += x * weight; },
                                     {.weights = {{"weight", weight}}, .state = {{"total", total}}},
                                     rp::InputInfo<float>{"x", {2}}.sample(floats<TestType>({3}))));
  if (GENERATE(true, false)) {
    loaded(floats<TestType>({1, 1}));
  } else {
    loaded.set_weight("weight", floats<TestType>({5, 6}));
  }
  CHECK_ERROR(loaded.verify(), rp::CaptureError, "the state 'total' differs. If neither state");
  const auto again = reloaded(loaded);
  CHECK_NOTHROW(again.verify());
}

REPRISE_TEST_BOTH("a sample is small whatever its shape, and can be left out", "[verify]") {
  require_saving<TestType>();
  const auto twice = rp::compile<TestType>([](const Floats<TestType>& x) { return x + x; },
                                           rp::InputInfo<float>{"x", {100'000}});
  const TemporaryFile file;
  twice.save(file.path());
  const std::size_t with_sample = file.read().size();
  CHECK_NOTHROW(rp::Executable<TestType>::load(file.path()).verify());
  twice.save(file.path(), {.sample = false});
  CHECK(with_sample - file.read().size() < 8000);
  CHECK_ERROR(rp::Executable<TestType>::load(file.path()).verify(), rp::ArgumentError,
              "without a sample");
}
