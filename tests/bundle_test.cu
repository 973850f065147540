// Several functions in one file, and what they share.

#include <reprise/detail/runtime/engine.hpp>
#include <reprise/memory.hpp>

#include <cstdint>
#include <filesystem>
#include <future>
#include <string>
#include <vector>

#include "support/bundles.hpp"

using namespace rp::test;

namespace {

using FunctionNames = std::vector<std::string>;

template <class Tensors>
FunctionNames keys_of(const Tensors& tensors) {
  FunctionNames keys;
  for (const auto& entry : tensors) keys.push_back(entry.first);
  return keys;
}

}  // namespace

REPRISE_TEST_BOTH("a bundle's functions share weights and state", "[bundle]") {
  require_device<TestType>();
  const bool safetensors = GENERATE(false, true);
  const auto tally = compiled_then_loaded(make_tally<TestType>(), {.safetensors = safetensors});
  CHECK(tally.names() == FunctionNames{"feed", "read"});
  CHECK(tally.contains("read"));
  CHECK_FALSE(tally.contains("write"));
  CHECK_ERROR(tally["write"], rp::ArgumentError, "'write'; the names are [feed, read]");
  CHECK(tally["feed"].metadata().at("does") == "feed");
  CHECK(tally["read"].metadata().empty());
  CHECK_NOTHROW(tally.verify());

  const auto x = floats<TestType>({1, 1});
  CHECK(total_of(tally) == Values{10, 20});
  tally["feed"](x);
  CHECK(total_of(tally) == Values{12, 23});
  tally["read"].set_weight("weight", floats<TestType>({100, 200}));
  tally["feed"](x);
  CHECK(values(tally.state().at("total")) == Values{112, 223});
  CHECK(keys_of(tally.weights()) == FunctionNames{"sum", "weight"});
  CHECK(tally.weights().at("sum").read_only());

  const auto again = reloaded(tally);
  again["feed"](x);
  CHECK(total_of(again) == Values{212, 423});
  CHECK(total_of(tally) == Values{112, 223});
}

REPRISE_TEST_BOTH("a bundle refuses bad names, and having no functions", "[bundle]") {
  using Bundle = rp::Bundle<TestType>;
  require_device<TestType>();
  const auto scale = times(floats<TestType>({2, 3}));
  const auto make = [&](const FunctionNames& names) {
    std::vector<std::pair<std::string, rp::Executable<TestType>>> functions;
    for (const std::string& name : names) functions.emplace_back(name, scale);
    return Bundle(functions);
  };
  CHECK_ERROR(make(FunctionNames()), rp::ArgumentError, "no functions");
  CHECK_ERROR(make(FunctionNames(2, "a")), rp::ArgumentError, "two functions are named 'a'");
  CHECK_ERROR(make(FunctionNames(1025, "a")), rp::ArgumentError, "the limit is 1024");
  for (const std::string& bad :
       FunctionNames{"", "a b", "a/b", "\x1b", "\xff", std::string(129, 'a')})
    CHECK_ERROR(make(FunctionNames(1, bad)), rp::ArgumentError, "the name of function 0 is not");

  const FunctionNames good{"Step_2.v-1", std::string(128, 'a')};
  const auto twice = reloaded(make(good));
  CHECK(twice.names() == good);
  CHECK(values(twice[good[1]](floats<TestType>({1, 2}))) == Values{2, 6});
}

TEST_CASE("a bundle's functions are on one device", "[bundle]") {
  const auto first = times(floats<rp::cpu>({2, 3}));
  const rp::Stream<rp::cpu> stream;
  const rp::DeviceGuard<rp::cpu> guard(1);
  const rp::Bundle<rp::cpu>::Entry other("b", times(floats<rp::cpu>({2, 3})));
  CHECK_ERROR((rp::Bundle<rp::cpu>{{"a", first}, other}), rp::ArgumentError,
              "'b' is on cpu:1, but 'a' is on cpu:0");
  CHECK_ERROR(rp::Bundle<rp::cpu>{other}.on(stream), rp::ArgumentError, "cannot run on");
}

REPRISE_TEST_BOTH("overlapping slices are stored once and loaded once", "[bundle]") {
  require_saving<TestType>();
  const auto all = floats<TestType>({1, 2, 3, 4});
  const rp::Bundle<TestType> made{{"low", times(all.slice(0, 2))},
                                  {"middle", adding_to(all.slice(1, 3))},
                                  {"high", times(all.slice(2, 4))}};
  const TemporaryFile file;
  made.save(file.path());
  CHECK(rp::SavedFile(file.path()).contents()->declared == rp::MemoryTotal{1, 16});

  const auto bundle = compiled_then_loaded(made);
  const auto x = floats<TestType>({1, 1});
  CHECK(values(bundle["middle"](x)) == Values{3, 4});
  CHECK(values(bundle["low"](x)) == Values{1, 3});
  CHECK(values(bundle["high"](x)) == Values{4, 4});
  CHECK(keys_of(bundle.weights()) == FunctionNames{"high/weight", "low/weight"});
  CHECK(rp::SavedFile(file.path()).weights().at(0).name == "low/weight");
}

REPRISE_TEST_BOTH("a bundle takes the room of its largest function", "[bundle]") {
  require_saving<TestType>();
  constexpr std::int64_t count = 2 * mebibyte;  // 8 MiB of floats
  const auto weight = rp::ones<float, TestType>({count});
  const auto state = rp::ones<float, TestType>({2});
  const auto compiled = [&](const std::string& name) {
    const auto step = [&](const Floats<TestType>& x) {
      state += x;
      return (weight + 1).slice(0, 2) * x;
    };
    return unary<TestType>(step, {.weights = {{name, weight}}, .state = {{"state", state}}});
  };
  const rp::Bundle<TestType> made{{"a", compiled("first")}, {"b", compiled("second")}};
  const TemporaryFile both;
  const TemporaryFile alone;
  made.save(both.path(), {.safetensors = true});
  made["a"].save(alone.path(), {.safetensors = true});
  CHECK(rp::SavedFile(both.path()).weights_path().filename() ==
        rp::SavedFile(alone.path()).weights_path().filename());
  CHECK(file_size(both.path()) < file_size(alone.path()) + 20'000);

  const auto x = floats<TestType>({1, 2});
  const auto room_of = [&](const TemporaryFile& file, bool verify) {
    rp::empty_cache<TestType>();
    const std::size_t allocated = rp::memory_allocated<TestType>();
    const auto loaded = rp::Bundle<TestType>::load(file.path(), {.verify = verify});
    for (const std::string& name : loaded.names()) CHECK(values(loaded[name](x)) == Values{2, 4});
    return rp::memory_allocated<TestType>() - allocated;
  };
  const std::size_t one = room_of(alone, true);
  CHECK(one >= 16 * mebibyte);
  CHECK(room_of(both, true) == one);
  CHECK(room_of(both, false) == one);
}

REPRISE_TEST_BOTH("loading keeps no memory for the backup of the state", "[bundle]") {
  require_saving<TestType>();
  const auto state = rp::zeros<float, TestType>({8 * mebibyte});
  const auto step = unary<TestType>([&](const Floats<TestType>& x) { state.slice(0, 2) += x; },
                                    {.state = {{"state", state}}});
  const TemporaryFile file;
  rp::Bundle<TestType>{{"a", step}, {"b", step}}.save(file.path());
  rp::empty_cache<TestType>();
  const std::size_t before = rp::memory_reserved<TestType>();
  const auto loaded = rp::Bundle<TestType>::load(file.path());
  const std::size_t taken = rp::memory_reserved<TestType>() - before;
  CHECK(taken >= 32 * mebibyte);
  CHECK(taken <= 40 * mebibyte);
}

REPRISE_TEST_BOTH("functions that share an arena are right on any number of streams", "[bundle]") {
  require_device<TestType>();
  const auto chain = [](float step) {
    return unary<TestType>([=](const Floats<TestType>& x) { return (x + step) * 2 + step; });
  };
  const auto bundle = reloaded(rp::Bundle<TestType>{{"one", chain(1)}, {"ten", chain(10)}});
  // With 12 each, there are more streams than lanes.
  const std::size_t streams_each = GENERATE(0U, 12U);
  std::vector<std::future<int>> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.push_back(std::async(std::launch::async, [&, t] {
      std::vector<rp::Stream<TestType>> streams(streams_each);
      if (streams.empty()) streams.push_back(rp::default_stream<TestType>());
      int right = 0;
      for (std::size_t i = 0; i < 60; ++i) {
        const rp::StreamGuard guard(streams[i % streams.size()]);
        const auto x = static_cast<float>(1000 * t) + static_cast<float>(i);
        const float y = 2 * x + (i % 5 == 0 ? 30.0F : 3.0F);
        right += values(bundle[i % 5 == 0 ? "ten" : "one"](rp::full<float, TestType>({2}, x))) ==
                 Values{y, y};
      }
      return right;
    }));
  }
  for (auto& thread : threads) CHECK(thread.get() == 60);
}

REPRISE_TEST_BOTH("calls that share state run in order, however it was declared", "[bundle]") {
  require_device<TestType>();
  const auto total = floats<TestType>({0, 0});
  const auto borrowed = [&] { return Floats<TestType>::borrow(total.data(), total.shape()); };
  const auto seen = borrowed();
  rp::synchronize<TestType>();
  // It gives zeros unless a write comes between its two reads.
  const auto change = unary<TestType>(
      [&](const Floats<TestType>& x) {
        const Floats<TestType> before = seen * x;
        return seen * x - before;
      },
      {.weights = {{"seen", seen}}});
  const auto bundle = compiled_then_loaded(rp::Bundle<TestType>{
      {"first", adding_to(total)}, {"second", adding_to(borrowed())}, {"change", change}});
  const auto x = floats<TestType>({1, 2});
  rp::synchronize<TestType>();

  SECTION("on streams") {
    if (is_instrumented<TestType>()) REPRISE_SKIP("compute-sanitizer makes launches wait");
    const rp::Stream<TestType> held;
    const rp::Stream<TestType> free;
    bundle.on(held)["first"](x);
    bundle.on(free)["second"](x);
    rp::synchronize<TestType>();
    Gate gate(held);
    bundle.on(held)["first"](x);
    const Floats<TestType> later = bundle.on(free)["second"](x);
    CHECK_FALSE(free.query());
    gate.open();
    CHECK(values(later) == Values{4, 8});
  }
  SECTION("on threads") {
    std::vector<std::future<int>> threads;
    for (const std::string& name : bundle.names()) {
      threads.push_back(std::async(std::launch::async, [&, name] {
        const rp::Stream<TestType> stream;
        const rp::StreamGuard guard(stream);
        int zeros = 0;
        for (int i = 0; i < 300; ++i) zeros += values(bundle[name](x)) == Values{0, 0};
        return zeros;
      }));
    }
    for (auto& thread : threads) thread.wait();
    CHECK(threads[2].get() == 300);
    CHECK(values(bundle.state().at("total")) == Values{600, 1200});
  }
}

REPRISE_TEST_BOTH("saving, cloning and set_weight do not block each other for good", "[bundle]") {
  require_saving<TestType>();
  const auto tally = reloaded(make_tally<TestType>());
  const rp::Bundle<TestType> reversed{{"read", tally["read"]}, {"feed", tally["feed"]}};
  const auto weight = floats<TestType>({2, 3});
  const TemporaryFile file;
  auto setting = std::async(std::launch::async, [&] {
    for (int i = 0; i < 200; ++i) tally["read"].set_weight("weight", weight);
  });
  auto saving = std::async(std::launch::async, [&] {
    for (int i = 0; i < 5; ++i) reversed.save(file.path());
  });
  for (int i = 0; i < 20; ++i) CHECK(total_of(tally.clone()) == Values{10, 20});
  setting.get();
  saving.get();
}

REPRISE_TEST_BOTH("a bundle holds only the bytes that some function uses", "[bundle]") {
  require_saving<TestType>();
  const auto all = floats<TestType>({1, 2, 3, 4, 5, 6});
  const auto reading = [&](std::int64_t first) {
    const auto rows = all.slice(first, first + 2);
    return unary<TestType>([&](const Floats<TestType>& x) { return x * rows; });
  };
  const auto contents = [](const rp::Executable<TestType>& executable) {
    const auto& buffer = rp::detail::Inside::of(executable).engine->bindings().buffers.at(0);
    return values(rp::detail::Inside::make<rp::AnyTensor<TestType>>(buffer.view, true));
  };
  const auto loaded = reloaded(rp::Bundle<TestType>{{"low", reading(0)}, {"high", reading(4)}});
  CHECK(contents(loaded["low"]) == Values{1, 2, 0, 0, 5, 6});
  CHECK(contents(reloaded(loaded["low"])) == Values{1, 2, 0, 0, 0, 0});
  CHECK(contents(reloaded(loaded.clone()["high"])) == Values{0, 0, 0, 0, 5, 6});
}

REPRISE_TEST_BOTH("a bundle keeps each function's choice of what to disclose", "[bundle]") {
  require_saving<TestType>();
  const auto foreign = foreign_floats<TestType>({5, 6});
  const float* const raw = foreign.data();
  const auto stray = unary<TestType>([&](const Floats<TestType>& x) { return plus_raw(x, raw); });
  const auto given =
      rp::compile<TestType>([](const Floats<TestType>& x) { return x + 1; },
                            rp::InputInfo<float>{"x", {2}}.sample(floats<TestType>({7, 8})));
  const rp::Bundle<TestType> made{{"given", given}, {"stray", stray}};
  const TemporaryFile file;
  CHECK_ERROR(made.save(file.path()), rp::CaptureError, "the function 'stray': cannot save: ");
  made.save(file.path(), {.given_sample = true, .undeclared_memory = true});
  const rp::SavedFile saved(file.path());
  CHECK(saved.contents()->undeclared.buffers == 1);
  CHECK(saved.contents()->sample == rp::SampleValues::given);
  CHECK(saved["given"].contents()->undeclared.buffers == 0);
  CHECK(saved["stray"].contents()->sample == rp::SampleValues::generated);

  const auto loaded = rp::Bundle<TestType>::load(saved);
  CHECK_ERROR(loaded.save(file.path()), rp::CaptureError, "SaveOptions::undeclared_memory");
  loaded.save(file.path(), {.undeclared_memory = true});
  CHECK(rp::SavedFile(file.path()).contents()->sample == rp::SampleValues::generated);
}

REPRISE_TEST_BOTH("functions from different loads stay apart in one bundle", "[bundle]") {
  require_saving<TestType>();
  const auto counter = adding_to(floats<TestType>({0, 0}));
  const auto first = reloaded(counter);
  const auto bundle =
      reloaded(rp::Bundle<TestType>{{"a", first}, {"b", reloaded(counter)}, {"c", first.clone()}});
  const auto x = floats<TestType>({1, 2});
  for (const std::string& name : bundle.names()) CHECK(values(bundle[name](x)) == Values{1, 2});
}

REPRISE_TEST_BOTH("each kind of file says how to load it", "[bundle]") {
  using Executable = rp::Executable<TestType>;
  require_saving<TestType>();
  const auto tally = make_tally<TestType>();
  const auto x = floats<TestType>({1, 1});
  const TemporaryFile file;
  tally.save(file.path());
  CHECK_ERROR(Executable::load(file.path()), rp::FormatError,
              "the functions [feed, read]; load it with Bundle::load");

  const rp::SavedFile saved(file.path());
  CHECK(saved.functions() == FunctionNames{"feed", "read"});
  CHECK_ERROR(saved.signature(), rp::ArgumentError, "[feed, read]; choose one");
  CHECK_ERROR(saved["none"], rp::ArgumentError, "the names are [feed, read]");
  CHECK(saved.weights().size() == 2);
  CHECK(saved["feed"].signature() == tally["feed"].signature());
  CHECK(saved["feed"].weights().size() == 1);
  CHECK(saved["read"].state().empty());
  CHECK(saved["read"].output_shapes(std::vector<rp::Shape>(1, x.shape())).at(0) == x.shape());
  CHECK(values(Executable::load(saved["read"])(x)) == Values{12, 23});

  const std::string text = file.read();
  const auto from_bytes = rp::Bundle<TestType>::load(std::as_bytes(std::span(text)));
  CHECK(total_of(from_bytes) == Values{10, 20});
  if (!rp::GpuTag<TestType>) {
    from_bytes.save(file.path());
    CHECK(file.read() == text);
  }

  from_bytes["read"].save(file.path());
  CHECK(file.read().find("\"requires\": []") != std::string::npos);
  const auto plain = rp::Bundle<TestType>::load(file.path());
  CHECK(plain.names() == FunctionNames{"main"});
  plain.save(file.path());
  CHECK(values(Executable::load(file.path())(x)) == Values{12, 23});
}

REPRISE_TEST_BOTH("verify names the function that fails", "[bundle]") {
  require_device<TestType>();
  const auto tally = reloaded(make_tally<TestType>());
  tally["feed"](floats<TestType>({1, 1}));
  CHECK_ERROR(tally.verify(), rp::CaptureError, "the function 'feed': the executable fails");
}

TEST_CASE("a file of release 0.1 can be cloned, but not saved in a bundle", "[bundle]") {
  const auto old = rp::Bundle<rp::cpu>::load(std::filesystem::path(__FILE__).parent_path() /
                                             "fixtures/v1/shapes_cpu.json");
  CHECK_NOTHROW(old.clone().verify());
  const TemporaryFile file;
  CHECK_ERROR(old.save(file.path()), rp::CaptureError, "from a file of release 0.1");
}
