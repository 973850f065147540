#include <reprise/adopt.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/runtime/graphs.hpp>
#include <reprise/memory.hpp>
#include <reprise/ops.hpp>

#include <functional>

#include "support/adopting.hpp"
#include "support/executables.hpp"

using namespace rp::test;

namespace {

/// `out = scale * in + shift`, where a null `shift` is 0.
struct Affine {
  float* out;
  const float* in;
  float scale;
  const float* shift = nullptr;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = scale * in[i] + (shift != nullptr ? shift[i] : 0);
  }
};
REPRISE_REGISTER_KERNEL("test.affine", Affine);

struct SumRange {
  float* out;
  const float* begin;
  const float* end;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const {
    float sum = 0;
    for (const float* p = begin; p != end; ++p) sum += *p;
    *out = sum;
  }
};
REPRISE_REGISTER_KERNEL("test.sum_range", SumRange);

struct AddThrough {
  float* out;
  const float* const* table;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = table[0][i] + table[1][i]; }
};
REPRISE_REGISTER_KERNEL("test.add_through", AddThrough);

struct Lookup {
  float* out;
  const float* values;
  const std::int32_t* indices;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = values[indices[i]]; }
};
REPRISE_REGISTER_KERNEL("test.lookup", Lookup);

/// Only a replay can find its pointer.
struct CopyHidden {
  float* out;
  std::uint64_t inverted_address;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = reinterpret_cast<const float*>(~inverted_address)[i];
  }
};

struct Rectify {
  float* values;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    if (values[i] < 0) values[i] = 0;
  }
};

/// Reads through a pointer, but writes through one that only a replay can find.
struct RectifyHidden {
  const float* values;
  std::uint64_t inverted_address;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    if (values[i] < 0) reinterpret_cast<float*>(~inverted_address)[i] = 0;
  }
};

/// The limit and the stale padding after it read as an address.
struct Limit {
  float* out;
  const float* in;
  std::uint32_t limit;
  std::uint32_t padding;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = in[i] < 100 ? in[i] : static_cast<float>(limit % 100'000);
  }
};
REPRISE_REGISTER_KERNEL("test.limit", Limit);

/// Stands in for a framework: one allocation, which it cuts up as it likes, and a capture of raw
/// pointers. Each slot is 64 floats.
template <class Tag>
class Framework {
 public:
  using B = rp::detail::BackendOf<Tag>;
  static constexpr std::int64_t slot_size = 64;

  Framework() { rp::copy(all(), rp::zeros<float, Tag>({8 * slot_size})); }

  [[nodiscard]] float* at(std::int64_t slot) const { return memory_.get() + slot * slot_size; }
  [[nodiscard]] Floats<Tag> all() const { return tensor(0, 8 * slot_size); }
  [[nodiscard]] Floats<Tag> tensor(std::int64_t slot, std::int64_t size = 2) const {
    return Floats<Tag>::borrow(at(slot), {size}, memory_);
  }
  [[nodiscard]] Floats<Tag> holding(std::int64_t slot, const Values& contents) const {
    Floats<Tag> result = tensor(slot, std::ssize(contents));
    rp::copy(result, floats<Tag>(contents));
    return result;
  }

  /// Captures `work`, and adopts the graph, which is gone when this returns.
  rp::Executable<Tag> adopt(const std::function<void()>& work, const rp::NamedTensors<Tag>& inputs,
                            const rp::NamedTensors<Tag>& outputs,
                            const rp::AdoptOptions<Tag>& options = {}) const {
    return adopt_work<Tag>(work, inputs, outputs, options);
  }

 private:
  std::shared_ptr<float> memory_{static_cast<float*>(B::allocate(0, 8 * slot_size * 4)),
                                 [](float* memory) { B::deallocate(0, memory); }};
};

template <class Tag>
void affine(float* out, const float* in, float scale, const float* shift = nullptr,
            std::int64_t count = 2) {
  rp::for_each_index<Tag>(count, Affine{out, in, scale, shift});
}

/// Why each input, then each output, is copied.
template <class Tag>
std::vector<std::string> reasons(const rp::Executable<Tag>& executable) {
  std::vector<std::string> all;
  for (const auto* list : {&executable.signature().inputs, &executable.signature().outputs}) {
    for (const rp::Parameter& parameter : *list) all.push_back(parameter.copied_because);
  }
  return all;
}

}  // namespace

REPRISE_TEST_BOTH("an adopted graph runs on the caller's tensors, and leaves its own alone",
                  "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto x = f.holding(0, {1, 2});
  const auto bias = f.holding(1, {100, 200});
  const auto y = f.holding(3, {-1, -1});
  const bool described = GENERATE(true, false);
  rp::AdoptOptions<TestType> options{.metadata = {{"from", "a framework"}}};
  if (described) options.weights = {{"bias", bias}}, options.scratch = {f.all()};
  const auto adopted = compiled_then_loaded(f.adopt(
                                                [&] {
                                                  affine<TestType>(f.at(2), f.at(0), 2);
                                                  affine<TestType>(f.at(3), f.at(2), 3, f.at(1));
                                                },
                                                {{"x", x}}, {{"y", y}}, options),
                                            {.undeclared_memory = !described});

  CHECK(rp::detail::text(adopted) == "Executable(x: float32[2]) -> float32[2]");
  CHECK(reasons(adopted) == std::vector<std::string>(2));
  CHECK(adopted.metadata().at("from") == "a framework");
  CHECK(adopted.weights().size() == (described ? 1 : 0));
  const auto first = adopted(floats<TestType>({3, 4}));
  CHECK(values(adopted(floats<TestType>({5, 6}))) == Values{130, 236});
  CHECK(first.template get<float>("y").to_vector() == Values{118, 224});
  CHECK_NOTHROW(adopted.verify());
  CHECK(x.to_vector() == Values{1, 2});
  CHECK(y.to_vector() == Values{-1, -1});
}

REPRISE_TEST_BOTH("an output at the address of a larger temporary is copied", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  rp::AdoptOptions<TestType> options;
  if (GENERATE(true, false)) options.scratch = {f.tensor(2, 6 * 64)};
  // The temporary is all zeros, and moving it with the output would give the right answer.
  const auto adopted =
      compiled_then_loaded(f.adopt(
                               [&] {
                                 affine<TestType>(f.at(2), f.at(0), 0, nullptr, 8);
                                 affine<TestType>(f.at(4), f.at(0), 1, f.at(2), 8);
                                 affine<TestType>(f.at(2), f.at(4), 2);
                               },
                               {{"x", f.holding(0, Values(8, 3))}}, {{"y", f.tensor(2)}}, options),
                           {.undeclared_memory = options.scratch.empty()});
  CHECK(reasons(adopted)[0].empty());
  CHECK_THAT(reasons(adopted)[1], ContainsSubstring("a replay with it elsewhere differs"));

  const auto room = rp::full<float, TestType>({8}, 7);
  const std::vector<rp::AnyTensor<TestType>> in{rp::full<float, TestType>({8}, 5)};
  adopted.run(in, std::vector<rp::AnyTensor<TestType>>{room.slice(0, 2)});
  CHECK(room.to_vector() == Values{10, 10, 7, 7, 7, 7, 7, 7});
}

REPRISE_TEST_BOTH("an input that the adopted graph writes to is copied", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto x = f.holding(0, {1, 2});
  const std::int64_t result = GENERATE(0, 1);  // in place, or the input reused as a temporary
  const auto original = f.adopt(
      [&] {
        affine<TestType>(f.at(0), f.at(0), 2);
        affine<TestType>(f.at(result), f.at(0), 3);
      },
      {{"x", x}}, {{"y", f.tensor(result)}}, {.scratch = {f.all()}});
  CHECK(x.to_vector() == Values{1, 2});
  const auto adopted = compiled_then_loaded(original);
  CHECK_THAT(reasons(adopted)[0],
             ContainsSubstring(result == 0 ? "shares memory" : "writes to it"));
  const auto mine = floats<TestType>({3, 4});
  CHECK(values(adopted(mine)) == Values{18, 24});
  CHECK(mine.to_vector() == Values{3, 4});
}

REPRISE_TEST_BOTH("a write to an input is seen though the sample does not cause it", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto work = [&] {
    rp::for_each_index<TestType>(16, Rectify{f.at(0)});
    affine<TestType>(f.at(2), f.at(0), 2);
  };
  const auto x = f.holding(0, Values(16, 1));
  CHECK_ERROR(f.adopt(work, {{"x", x}}, {{"y", f.tensor(2)}}), rp::CaptureError,
              "writes to its input 'x'; list it in AdoptOptions::in_place");
  CHECK(x.to_vector() == Values(16, 1));

  const auto adopted = f.adopt(work, {{"x", x}}, {{"y", f.tensor(2)}}, {.scratch = {x}});
  const auto mine = rp::full<float, TestType>({16}, -3);
  CHECK(values(adopted(mine)) == Values{0, 0});
  CHECK(mine.to_vector() == Values(16, -3));
}

REPRISE_TEST_BOTH("an adopted graph updates an in-place input, patched or copied", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto total = f.holding(0, {1, 2});
  const std::int64_t result = GENERATE(2, 0);  // an output in the input's memory has both copied
  rp::AdoptOptions<TestType> options{.in_place = {"total"}};
  if (GENERATE(true, false)) options.scratch = {f.all()};
  const auto original = f.adopt(
      [&] {
        affine<TestType>(f.at(0), f.at(1), 1, f.at(0));
        affine<TestType>(f.at(result), f.at(0), 1);
      },
      {{"total", total}, {"x", f.holding(1, {3, 4})}}, {{"y", f.tensor(result)}}, options);
  CHECK(total.to_vector() == Values{1, 2});
  const auto adopted = compiled_then_loaded(original);
  CHECK(rp::detail::text(adopted) ==
        "Executable(total: in_place float32[2], x: float32[2]) -> float32[2]");
  CHECK(reasons(adopted)[0].empty() == (result != 0));
  CHECK_NOTHROW(adopted.verify());
  CHECK(total.to_vector() == Values{1, 2});

  const auto mine = floats<TestType>({10, 20, 30});
  const auto x = floats<TestType>({1, 2});
  CHECK(values(adopted(mine.slice(0, 2), x)) == Values{11, 22});
  CHECK(values(adopted(mine.slice(1, 3), x)) == Values{23, 32});  // not aligned
  CHECK(mine.to_vector() == Values{11, 23, 32});
  CHECK(x.to_vector() == Values{1, 2});
  CHECK_ERROR(adopted(x.as_const(), x), rp::ArgumentError, "'total' is const");
}

REPRISE_TEST_BOTH("an in-place input that a table points to is copied both ways", "[adopt]") {
  require_high_addresses();
  require_device<TestType>();
  const Framework<TestType> f;
  const std::vector<std::uint64_t> twice(2, rp::detail::address_of(f.at(0)));
  const auto table = rp::Tensor<std::uint64_t, TestType>::from_host(twice, {2});
  const auto* pointers = reinterpret_cast<const float* const*>(table.data());
  const auto x = f.holding(0, {1, 2});
  const auto doubling = compiled_then_loaded(
      f.adopt([&] { rp::for_each_index<TestType>(2, AddThrough{f.at(0), pointers}); }, {{"x", x}},
              {}, {.in_place = {"x"}}));
  CHECK(x.to_vector() == Values{1, 2});
  CHECK(reasons(doubling)[0] == "device memory holds a pointer to it");
  const auto first = floats<TestType>({3, 4});
  const auto second = floats<TestType>({5, 6});
  doubling(first);
  doubling.on(rp::Stream<TestType>())(second);
  doubling(first);
  CHECK(first.to_vector() == Values{12, 16});
  CHECK(second.to_vector() == Values{10, 12});
}

REPRISE_TEST_BOTH("a missed write to an in-place input is seen, whatever the sample", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const float sample = GENERATE(1.0F, -1.0F);
  const auto x = f.holding(0, Values(16, sample));
  const RectifyHidden rectify{f.at(0), ~rp::detail::address_of(f.at(0))};
  const auto adopted = f.adopt([&] { rp::for_each_index<TestType>(16, rectify); }, {{"x", x}}, {},
                               {.in_place = {"x"}});
  CHECK(x.to_vector() == Values(16, sample));
  const auto mine = rp::full<float, TestType>({16}, -3);
  adopted(mine);
  CHECK(mine.to_vector() == Values(16, 0));
  CHECK_ERROR(adopted(x), rp::ArgumentError, "'x' is written to, but overlaps");
}

REPRISE_TEST_BOTH("a missed pointer is seen though it only feeds undeclared state", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const std::uint64_t hidden = ~rp::detail::address_of(f.at(0));
  const auto plus_previous = f.adopt(
      [&] {
        affine<TestType>(f.at(2), f.at(0), 1, f.at(1));
        rp::for_each_index<TestType>(2, CopyHidden{f.at(1), hidden});
      },
      {{"x", f.holding(0, {1, 2})}}, {{"y", f.tensor(2)}});
  plus_previous(floats<TestType>({10, 20}));
  CHECK(values(plus_previous(floats<TestType>({100, 200}))) == Values{110, 220});
}

REPRISE_TEST_BOTH("adopt backs up undeclared weights only once", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  constexpr std::size_t bytes = 16 * rp::test::mebibyte;
  const auto weight = rp::full<float, TestType>({bytes / sizeof(float)}, 10);
  const float* const shift = weight.data();
  const std::size_t before = rp::memory_allocated<TestType>();
  rp::reset_max_memory_allocated<TestType>();
  const auto adopted = f.adopt([&] { affine<TestType>(f.at(1), f.at(0), 2, shift); },
                               {{"x", f.holding(0, {1, 2})}}, {{"y", f.tensor(1)}});
  CHECK((rp::max_memory_allocated<TestType>() - before) / bytes == 1);
  CHECK(values(adopted(floats<TestType>({3, 4}))) == Values{16, 18});
}

REPRISE_TEST_BOTH("a missed pointer to an output is seen though no input feeds it", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const std::uint64_t hidden = ~rp::detail::address_of(f.at(1));
  const auto doubling = f.adopt(
      [&] {
        affine<TestType>(f.at(1), f.at(0), 2);
        rp::for_each_index<TestType>(2, CopyHidden{f.at(0), hidden});
      },
      {}, {{"y", f.holding(1, {2, 4})}}, {.state = {{"last", f.holding(0, {1, 2})}}});
  doubling();
  doubling();
  CHECK(values(doubling()) == Values{8, 16});
}

REPRISE_TEST_BOTH("a scalar that reads as an address in adopted scratch survives", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const std::uint64_t stale = rp::detail::address_of(f.at(5));
  const Limit limit{f.at(2), f.at(0), static_cast<std::uint32_t>(stale),
                    static_cast<std::uint32_t>(stale >> 32)};
  const auto adopted = compiled_then_loaded(f.adopt([&] { rp::for_each_index<TestType>(2, limit); },
                                                    {{"x", f.holding(0, {1, 2})}},
                                                    {{"y", f.tensor(2)}}, {.scratch = {f.all()}}));
  CHECK(values(adopted(floats<TestType>({3, 1000}))) ==
        Values{3, static_cast<float>(limit.limit % 100'000)});
}

REPRISE_TEST_BOTH("an adopted graph may reach an input and scratch through a table", "[adopt]") {
  require_high_addresses();
  require_device<TestType>();
  const Framework<TestType> f;
  const auto table = rp::Tensor<std::uint64_t, TestType>::from_host(
      {rp::detail::address_of(f.at(0)), rp::detail::address_of(f.at(2))}, {2});
  const auto* pointers = reinterpret_cast<const float* const*>(table.data());
  const auto adopted = compiled_then_loaded(f.adopt(
      [&] {
        affine<TestType>(f.at(2), f.at(1), 10);
        rp::for_each_index<TestType>(2, AddThrough{f.at(3), pointers});
      },
      {{"a", f.holding(0, {1, 2})}, {"b", f.holding(1, {3, 4})}}, {{"y", f.tensor(3)}},
      {.scratch = {f.tensor(2)}}));
  CHECK(reasons(adopted)[0] == "device memory holds a pointer to it");
  CHECK(reasons(adopted)[1].empty());
  CHECK(reasons(adopted)[2].empty());
  CHECK(values(adopted(floats<TestType>({5, 6}), floats<TestType>({7, 8}))) == Values{75, 86});
}

REPRISE_TEST_BOTH("an address that may be an input's end is not guessed at", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const std::int64_t result = GENERATE(1, 2);  // the output starts where the input ends, or not
  const auto adopted = compiled_then_loaded(
      f.adopt([&] { rp::for_each_index<TestType>(1, SumRange{f.at(result), f.at(0), f.at(1)}); },
              {{"x", f.holding(0, Values(64, 1))}}, {{"y", f.tensor(result, 1)}}),
      {.undeclared_memory = true});
  CHECK_FALSE(reasons(adopted)[0].empty());
  CHECK(values(adopted(rp::full<float, TestType>({64}, 2))) == Values{128});
}

REPRISE_TEST_BOTH("adopted arguments that merely touch are patched", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto adopted = f.adopt([&] { affine<TestType>(f.at(1), f.at(0), 2, nullptr, 64); },
                               {{"x", f.holding(0, Values(64, 1))}}, {{"y", f.tensor(1, 64)}});
  CHECK(reasons(adopted) == std::vector<std::string>(2));
  CHECK(values(adopted(rp::full<float, TestType>({64}, 2))) == Values(64, 4));
}

REPRISE_TEST_BOTH("integers are patched only where their sample can prove it", "[adopt]") {
  require_device<TestType>();
  using Ints = rp::Tensor<std::int32_t, TestType>;
  const Framework<TestType> f;
  const std::int32_t sample = GENERATE(0, 1);
  const Ints indices = rp::full<std::int32_t, TestType>({2}, sample);
  const std::int32_t* raw = indices.data();
  const auto adopted = compiled_then_loaded(
      f.adopt([&] { rp::for_each_index<TestType>(2, Lookup{f.at(1), f.at(0), raw}); },
              {{"i", indices}}, {{"y", f.tensor(1)}},
              {.weights = {{"values", f.holding(0, {5, 6, 7})}}}),
      {.given_sample = true});
  CHECK(reasons(adopted)[0].empty() == (sample != 0));
  CHECK(values(adopted(Ints::from_host({2, 0}, {2}))) == Values{7, 5});
}

REPRISE_TEST_BOTH("adopting leaves state as it was, declared or not", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto total = f.holding(1, {10, 20});
  rp::AdoptOptions<TestType> options;
  if (GENERATE(true, false)) options.state = {{"total", total}};
  const auto adopted =
      compiled_then_loaded(f.adopt(
                               [&] {
                                 affine<TestType>(f.at(1), f.at(0), 1, f.at(1));
                                 affine<TestType>(f.at(2), f.at(1), 1);
                               },
                               {{"x", f.holding(0, {1, 2})}}, {{"y", f.tensor(2)}}, options),
                           {.undeclared_memory = options.state.empty()});
  CHECK(total.to_vector() == Values{10, 20});
  adopted(floats<TestType>({1, 1}));
  CHECK(values(adopted(floats<TestType>({2, 2}))) == Values{13, 23});
}

REPRISE_TEST_BOTH("scratch that holds something after all is kept", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto constant = f.holding(1, {100, 200});
  const auto adopted = compiled_then_loaded(
      f.adopt([&] { affine<TestType>(f.at(2), f.at(0), 1, f.at(1)); },
              {{"x", f.holding(0, {1, 2})}}, {{"y", f.tensor(2)}}, {.scratch = {f.all()}}),
      {.undeclared_memory = true});
  CHECK(reasons(adopted) == std::vector<std::string>(2));
  CHECK(values(adopted(floats<TestType>({3, 4}))) == Values{103, 204});
}

REPRISE_TEST_BOTH("a wrong description of a graph is refused, and changes nothing", "[adopt]") {
  require_device<TestType>();
  const Framework<TestType> f;
  const auto x = f.holding(0, {1, 2});
  const auto y = f.holding(1, {3, 4});
  const auto work = [&] { affine<TestType>(f.at(1), f.at(0), 2); };
  CHECK_ERROR(f.adopt(work, {{"x", x}}, {}, {.weights = {{"w", y}}}), rp::CaptureError,
              "writes to the weight 'w'");
  CHECK_ERROR(f.adopt(work, {{"x", x}, {"z", x}}, {{"y", y}}), rp::ArgumentError, "overlaps 'x'");
  CHECK_ERROR(f.adopt(work, {{"x", x}}, {{"y", y}}, {.weights = {{"w", x}}}), rp::ArgumentError,
              "overlaps 'w'");
  CHECK_ERROR(f.adopt(work, {{"x", x}}, {{"y", y}, {"y", x}}), rp::ArgumentError, "two outputs");
  CHECK_ERROR(f.adopt(work, {{"x", {}}}, {{"y", y}}), rp::ArgumentError, "no storage");
  CHECK_ERROR(f.adopt(work, {{"x", x}}, {{"y", y}}, {.in_place = {"y"}}), rp::ArgumentError,
              "lists 'y', which is no input");
  CHECK_ERROR(f.adopt(work, {{"x", x.as_const()}}, {{"y", y}}, {.in_place = {"x"}}),
              rp::ArgumentError, "'x' is const");
  CHECK(x.to_vector() == Values{1, 2});
  CHECK(y.to_vector() == Values{3, 4});
}

#if REPRISE_WITH_CUDA
TEST_CASE("an adopted graph may allocate, and may not be null", "[adopt]") {
  CHECK_ERROR(rp::adopt(nullptr, {}, {}), rp::ArgumentError, "null graph");
  require_device();
  const Framework<rp::gpu<>> f;
  const auto adopted = compiled_then_loaded(f.adopt(
      [&] {
        float* work = nullptr;
        REQUIRE(cudaMallocAsync(&work, 8, rp::current_stream().native_handle()) == cudaSuccess);
        affine<rp::gpu<>>(work, f.at(0), 2);
        affine<rp::gpu<>>(f.at(1), work, 3);
        REQUIRE(cudaFreeAsync(work, rp::current_stream().native_handle()) == cudaSuccess);
      },
      {{"x", f.holding(0, {1, 2})}}, {{"y", f.tensor(1)}}));
  CHECK(values(adopted(floats<rp::gpu<>>({3, 4}))) == Values{18, 24});
}
#endif
