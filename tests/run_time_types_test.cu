// Programs that learn their element types and their files only at run time.

#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/file.hpp>
#include <reprise/ops.hpp>

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "support/executables.hpp"

using namespace rp::test;

REPRISE_TEST_BOTH("a tensor's bytes can be viewed as another type", "[tensor]") {
  require_device<TestType>();
  const auto words =
      rp::Tensor<std::uint32_t, TestType>::from_host({0x3f80'0000, 0x0403'0201}, {1, 2});
  CHECK(words.template view<float>().to_vector().front() == 1);
  const auto bytes = words.template view<std::uint8_t>().reshape({8});
  CHECK(bytes.slice(4, 8).to_vector() == std::vector<std::uint8_t>{1, 2, 3, 4});
  CHECK(words.template view<std::uint64_t>().shape() == rp::Shape{1, 1});
  bytes.slice(4, 5) += 1;
  CHECK(words.to_vector().back() == 0x0403'0202);

  CHECK_ERROR(bytes.slice(0, 3).template view<float>(), rp::ArgumentError, "no whole number");
  CHECK_ERROR(bytes.slice(1, 5).template view<float>(), rp::ArgumentError, "not aligned to 4");
  CHECK_ERROR(bytes.slice(0, 1).reshape({}).template view<float>(), rp::ArgumentError, "no axis");
  const auto constant = rp::AnyTensor<TestType>(words.as_const()).view(rp::DType::int16);
  CHECK(constant.shape() == rp::Shape{1, 4});
  CHECK(constant.read_only());
}

REPRISE_TEST_BOTH("a function of inputs typed at run time is compiled and called", "[call]") {
  require_device<TestType>();
  using Any = rp::AnyTensor<TestType>;
  const std::vector<rp::AnyInputInfo> inputs{
      rp::AnyInputInfo{"sum", rp::DType::float32, {rp::Dim{"n", 1, 2, 3}}}.in_place(),
      rp::AnyInputInfo::scalar("step", rp::DType::float32).sample(floats<TestType>({2})),
      rp::InputInfo<std::int32_t>{"bits", {1}}};
  const auto executable = compiled_then_loaded(rp::compile<TestType>(
      [](std::span<const Any> in) {
        in[0].template as<float>() += in[1].template as<float>();
        return std::vector{in[0], in[2].view(rp::DType::float32)};
      },
      {}, inputs));

  const auto sum = floats<TestType>({1, 2, 3});
  const std::vector<Any> tensors{sum, rp::full<std::int32_t, TestType>({1}, 0x4000'0000)};
  const auto outputs = executable.call(tensors, std::vector<rp::Scalar>{0.5});
  CHECK(values(sum) == Values{1.5, 2.5, 3.5});
  CHECK(values(outputs.template get<float>(0)) == Values{1.5, 2.5, 3.5});
  CHECK(values(outputs.template get<float>(1)) == Values{2});
  CHECK_ERROR(executable.call(tensors), rp::ArgumentError, "'bits' is missing");
}

TEST_CASE("a declaration at run time that makes no sense is refused", "[call]") {
  using rp::AnyInputInfo;
  CHECK_ERROR(AnyInputInfo::scalar("z", rp::DType::complex64), rp::ArgumentError, "rank 0");
  CHECK_ERROR(AnyInputInfo::scalar("k", rp::DType::int8).in_place(), rp::ArgumentError,
              "is a scalar");
  CHECK_ERROR(AnyInputInfo("i", rp::DType::int8, {1}).sample(floats<rp::cpu>({1})),
              rp::ArgumentError, "'i' is int8, but its sample is float32");
}

REPRISE_TEST_BOTH("a saved file describes itself, and loads once it is open", "[file]") {
  require_saving<TestType>();
  const auto weight = floats<TestType>({10});
  const auto count = rp::zeros<std::int64_t, TestType>({});
  const auto compiled = rp::compile<TestType>(
      [&](const Floats<TestType>& x) {
        count += 1;
        return x.size() == 1 ? rp::uniform<float, TestType>({7}) : x * weight.reshape({});
      },
      {.weights = {{"weight", weight}}, .state = {{"count", count}}, .metadata = {{"by", "me"}}},
      rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 2, 3}}}.sample(floats<TestType>({4, 5})));
  const TemporaryFile temporary;
  compiled.save(temporary.path(), {.safetensors = true, .given_sample = true});

  const rp::SavedFile file(temporary.path());
  CHECK(file.architecture() == compiled.device().architecture());
  CHECK(file.signature() == compiled.signature());
  CHECK(file.metadata() == compiled.metadata());
  CHECK(file.weights() == std::vector<rp::TensorInfo>{{"weight", rp::DType::float32, {1}}});
  CHECK(file.state() == std::vector<rp::TensorInfo>{{"count", rp::DType::int64, {}}});
  CHECK(file.weights_path().extension() == ".safetensors");
  CHECK(file.output_shapes({{1}}) == std::vector{rp::Shape{7}});
  CHECK_ERROR(file.output_shapes({{4}}), rp::ArgumentError, "n in 1..3");
  CHECK(file.draws_random_numbers({{1}}));
  CHECK_FALSE(file.draws_random_numbers({{2}}));
  CHECK_ERROR(file.sample_input(1, {1}), rp::ArgumentError, "no sample for input 1");

  std::filesystem::remove(temporary.path());
  const auto x =
      rp::AnyTensor<TestType>::from_bytes(file.sample_input(0, {3}), rp::DType::float32, {3});
  CHECK(values(rp::Executable<TestType>::load(file)(x)) == Values{40, 50, 40});
}
