#include <reprise/detail/passes/packer.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/validate.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/error.hpp>

#include <cstdint>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "support/catch.hpp"

namespace {

using namespace reprise;
using namespace reprise::detail;

Plan plan_for(std::uint32_t n, std::uint32_t kernel) {
  Plan plan;
  plan.graph.nodes = {{KernelOp{kernel, {n, 1, 1}}, Bytes(28)},
                      {CopyOp{n}, two_words(0, 0)},
                      {FillOp{4, n}, two_words(0, 7)},
                      {EmptyOp{}}};
  plan.graph.edges = {{0, 1}, {0, 2}, {1, 3}};
  plan.relocations = {{0, 0, Source::input, 0},   {0, 8, Source::scalar_high, 1},
                      {0, 16, Source::buffer, 0}, {1, 0, Source::output, 0},
                      {1, 8, Source::arena},      {2, 0, Source::arena}};
  plan.outputs = {Shape{n, 2 * n}};
  plan.arena_bytes = 4 * std::uint64_t{n};
  return plan;
}

/// A valid program with a shape for each of `kernels`, and a variant for each different one.
struct Subject {
  explicit Subject(const std::vector<std::uint32_t>& kernels = {0, 0, 0, 1, 1, 1}) {
    const std::int64_t max = std::ssize(kernels);
    const Axis n{1, max, 0};
    function().signature = {{Dim("n", 1, 1, max)},
                            {{"x", DType::float32, {n, {3, 3}}}, {"k", DType::int64, {}, true}},
                            {{"y", DType::float32, {n, {2, 2 * max}}}}};
    package.buffers = {{"w", Role::weight, DType::float32, {4}, 0x1000}};
    Packer packer;
    std::uint32_t size = 0;
    for (const std::uint32_t kernel : kernels) packer.add(plan_for(++size, kernel));
    std::move(packer).finish(function());
    package.code.modules = {{std::make_shared<const Bytes>(1)}};
    package.code.kernels = {{0, "a"}, {0, "b"}, {0, "c"}};
  }

  SavedFunction& function() { return package.only_function(); }
  Signature& signature() { return function().signature; }
  Buffer& buffer() { return package.buffers[0]; }
  /// Adds a valid sample, whose one outcome has 32 bytes.
  Sample& sample() {
    function().outcomes.resize(1);
    return function().sample.emplace(Sample{1, {{}, {}}, 0.5});
  }
  Plan& plan() { return function().variants.edit()[0].first; }
  Node& node(std::size_t index) { return plan().graph.nodes[index]; }
  Relocation& relocation(std::size_t index) { return plan().relocations[index]; }
  std::vector<VaryingField>& varying() { return function().variants.edit()[0].varying; }
  template <class Op>
  Op& op(std::size_t index) {
    return std::get<Op>(node(index).op);
  }

  Package package{.target = "sm_90", .functions = {{}}};
};

void refused(const std::string& message, void (*damage)(Subject&)) {
  Subject subject;
  damage(subject);
  CHECK_THROWS_MATCHES(validate(subject.package), FormatError,
                       MessageMatches(ContainsSubstring(message)));
}

constexpr std::uint64_t huge = std::numeric_limits<std::uint64_t>::max();

}  // namespace

TEST_CASE("whatever the packer makes is valid, in every shape", "[validate]") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::uint32_t> kernels;
    while (kernels.size() < 12) {
      kernels.insert(kernels.end(), 1 + random() % 3, static_cast<std::uint32_t>(random() % 3));
    }
    CAPTURE(kernels);
    Subject subject(kernels);
    REQUIRE_NOTHROW(validate(subject.package));
    for (std::uint64_t shape = 0; shape < kernels.size(); ++shape) {
      REQUIRE_NOTHROW(validate(subject.function(), 1, unpack(subject.function(), shape), shape));
    }
  }
}

TEST_CASE("a program of a trillion shapes is validated without visiting them", "[validate]") {
  constexpr std::int64_t max = std::int64_t{1} << 40;
  Package package{.target = "cpu"};
  Function& function = package.functions.emplace_back();
  function.signature = {{Dim("n", 1, 1, max)}, {{"x", DType::uint8, {{1, max, 0}}}}, {}};
  function.variants.edit().resize(1);
  function.variant_of.runs = {{}};
  function.place_of.runs = {{0, 0, 1, 1}};
  CHECK_NOTHROW(validate(package));
  function.place_of.runs.push_back({max - 1, 0, 0, 1});
  CHECK_THROWS_AS(validate(package), FormatError);
}

TEST_CASE("a short series that changes variant without end is refused", "[validate]") {
  constexpr std::uint64_t variants = 4096;
  constexpr std::uint64_t sweeps = limits::stretches / variants + 1;
  constexpr std::int64_t max = variants * sweeps;
  Function function;
  function.signature.dims = {Dim("n", 1, 1, max)};
  function.variants.edit().resize(variants);
  for (std::uint64_t i = 0; i < sweeps; ++i)
    function.variant_of.runs.push_back({i * variants, 0, 1});
  function.place_of.runs = {{0, 0, 1, variants}};
  CHECK_THROWS_MATCHES(validation::check_numbering(function), FormatError,
                       MessageMatches(ContainsSubstring("change variant more than")));
}

TEST_CASE("sizes that would wrap or swell on the host are refused", "[validate]") {
  refused("last address", [](Subject& s) { s.buffer().address = huge - 4096; });
  refused("buffers have more", [](Subject& s) { s.buffer().shape = {limits::buffer_bytes}; });
  refused("scratch has more", [](Subject& s) { s.function().arena_bytes = huge; });
  refused("wider than", [](Subject& s) { s.signature().inputs[1].dtype = DType::complex128; });
  refused("has 1025 bytes", [](Subject& s) {
    s.signature().dims[0] = s.signature().dims[0].named(std::string(1025, 'n'));
  });
}

TEST_CASE("host nodes, and addends outside their buffers, are valid", "[validate]") {
  Subject subject({0});
  subject.relocation(0).addend = -4096;
  subject.relocation(2).addend = 1 << 30;
  subject.node(3) = {HostOp{}, two_words(1, 2)};
  CHECK_NOTHROW(validate(subject.package));
}

TEST_CASE("a signature that contradicts itself is refused", "[validate]") {
  refused("input 1 has no name", [](Subject& s) { s.signature().inputs[1].name = ""; });
  refused("output 0 has no name", [](Subject& s) { s.signature().outputs[0].name = ""; });
  refused("two inputs are named 'x'", [](Subject& s) { s.signature().inputs[1].name = "x"; });
  refused("only an input", [](Subject& s) { s.signature().outputs[0].in_place = true; });
  refused("scalar 'x'", [](Subject& s) { s.signature().inputs[0].scalar = true; });
  refused("9 axes", [](Subject& s) { s.signature().inputs[0].shape.resize(9); });
  refused("from -1 to -1", [](Subject& s) { s.signature().inputs[0].shape[1] = {-1, -1}; });
  refused("no dimension", [](Subject& s) { s.signature().inputs[0].shape[1].max = 4; });
  refused("dimension 1 of 1", [](Subject& s) { s.signature().inputs[0].shape[0].dim = 1; });
  refused("for dimension n", [](Subject& s) { s.signature().outputs[0].shape[0].max = 5; });
  refused("2^56 elements", [](Subject& s) { s.signature().outputs[0].shape[1].max = huge / 2; });
  refused("no input has", [](Subject& s) { s.signature().dims.emplace_back("m", 1, 1, 2); });
}

TEST_CASE("buffers and code that cannot be loaded are refused", "[validate]") {
  refused("last address", [](Subject& s) { s.package.buffers[0].address = huge - 8; });
  refused("two buffers", [](Subject& s) { s.package.buffers.push_back(s.package.buffers[0]); });
  refused("target has no name", [](Subject& s) { s.package.target = ""; });
  refused("there are modules", [](Subject& s) { s.package.target = "cpu"; });
  refused("no image", [](Subject& s) { s.package.code.modules[0].image = nullptr; });
  refused("'b' has no module", [](Subject& s) { s.package.code.kernels[1].module.reset(); });
  refused("module 1 of 1", [](Subject& s) { s.package.code.kernels[1].module = 1; });
  refused("kernel 2 has no name",
          [](Subject& s) { s.package.code.kernels[2].name.push_back('\0'); });
  refused("kernel 3 of 3", [](Subject& s) { s.op<KernelOp>(0).kernel = 3; });
}

TEST_CASE("a variable or a stored pointer that leads astray is refused", "[validate]") {
  refused("buffer 0 has no name", [](Subject& s) { s.buffer().variable = {0, ""}; });
  refused("'v' is in module 1 of 1", [](Subject& s) { s.buffer().variable = {1, "v"}; });
  refused("last offset", [](Subject& s) { s.buffer().variable = {0, "v", huge - 8}; });
  refused("lies outside", [](Subject& s) { s.buffer().pointers = {{9}}; });
  refused("lies outside", [](Subject& s) { s.buffer().pointers = {{huge - 3}}; });
  refused("overlaps", [](Subject& s) { s.buffer().pointers = {{0}, {7}}; });
  refused("out of order", [](Subject& s) { s.buffer().pointers = {{8}, {0}}; });
  refused("does not exist", [](Subject& s) { s.buffer().pointers = {{0, 1}}; });
}

TEST_CASE("a sample that does not fit its program is refused", "[validate]") {
  Subject sound;
  sound.sample();
  sound.function().outcomes = {{0, Bytes(32)}};
  sound.buffer().role = Role::state;
  sound.buffer().pointers = {{0}, {8}};
  CHECK_NOTHROW(validate(sound.package));

  using Limits = std::numeric_limits<double>;
  refused("shape 6 of 6", [](Subject& s) { s.sample().shape = 6; });
  refused("has 1 inputs", [](Subject& s) { s.sample().inputs.pop_back(); });
  refused("tolerance of -1", [](Subject& s) { s.sample().tolerance = -1; });
  refused("tolerance of inf", [](Subject& s) { s.sample().tolerance = Limits::infinity(); });
  refused("tolerance of nan", [](Subject& s) { s.sample().tolerance = Limits::quiet_NaN(); });
  refused("0 outcomes", [](Subject& s) { s.sample(), s.function().outcomes.clear(); });
  refused("31 bytes, not 32",
          [](Subject& s) { s.sample(), s.function().outcomes = {{0, Bytes(31)}}; });
  refused("no tolerance", [](Subject& s) {
    s.sample().tolerance.reset();
    s.function().outcomes = {{0, Bytes(32)}};
  });
  refused("1 outcomes, not 3", [](Subject& s) {
    s.sample();
    s.buffer().role = Role::state;
    s.signature().inputs[0].in_place = true;
  });
}

TEST_CASE("a graph that cannot be built is refused", "[validate]") {
  refused("launch size of 0", [](Subject& s) { s.op<KernelOp>(0).block[2] = 0; });
  refused("8 bytes of parameters, not 16", [](Subject& s) { s.node(2).params.resize(8); });
  refused("8 bytes of parameters, not 0", [](Subject& s) { s.node(3).params.resize(8); });
  refused("node 1 copies", [](Subject& s) { s.op<CopyOp>(1).height = 2; });
  refused("node 1 copies", [](Subject& s) { s.op<CopyOp>(1) = {4, 3, 2, 4, 4, 3, 2}; });
  refused("node 1 copies", [](Subject& s) { s.op<CopyOp>(1) = {4, 3, 1, huge, 4}; });
  refused("elements of 3 bytes", [](Subject& s) { s.op<FillOp>(2).element_bytes = 3; });
  refused("node 2 fills", [](Subject& s) { s.op<FillOp>(2) = {4, 2, 2, 7}; });
  refused("from node 3 to node 3", [](Subject& s) { s.plan().graph.edges.push_back({3, 3}); });
  refused("from node 3 to node 4", [](Subject& s) { s.plan().graph.edges.push_back({3, 4}); });
  refused("out of order", [](Subject& s) { s.plan().graph.edges.push_back({0, 3}); });
}

TEST_CASE("a relocation that would read or write astray is refused", "[validate]") {
  refused("in no node", [](Subject& s) { s.relocation(5).node = 4; });
  refused("outside the parameters", [](Subject& s) { s.relocation(2).offset = 21; });
  refused("outside the parameters", [](Subject& s) { s.relocation(2).offset = 0xfffffffc; });
  refused("overlaps", [](Subject& s) { s.relocation(1).offset = 7; });
  refused("out of order", [](Subject& s) { std::swap(s.relocation(3), s.relocation(5)); });
  refused("not zero", [](Subject& s) { s.relocation(5).offset = 8; });
  refused("does not exist", [](Subject& s) { s.relocation(0).index = 2; });
  refused("does not exist", [](Subject& s) { s.relocation(1).index = 0; });
  refused("does not exist", [](Subject& s) { s.relocation(2).index = 1; });
  refused("does not exist", [](Subject& s) { s.relocation(3).index = 1; });
  refused("does not exist", [](Subject& s) { s.relocation(4).index = 1; });
}

TEST_CASE("shapes that cannot be unpacked are refused", "[validate]") {
  refused("no variants", [](Subject& s) { s.function().variants.edit().clear(); });
  refused("variant 2 has no shapes",
          [](Subject& s) { s.function().variants.edit().emplace_back(); });
  refused("does not start at 0", [](Subject& s) { s.function().place_of.runs.clear(); });
  refused("does not start at 0", [](Subject& s) { s.function().variant_of.runs[0].start = 1; });
  refused("period 0", [](Subject& s) { s.function().variant_of.runs[0].period = 0; });
  refused("past the end", [](Subject& s) { s.function().variant_of.runs.push_back({6}); });
  refused("range 0..1", [](Subject& s) { s.function().variant_of.runs[0].period = 2; });
  refused("shape 3 has place 3", [](Subject& s) { s.function().place_of.runs.resize(1); });
  refused("not one of the plan's", [](Subject& s) { s.varying().back().field = 1000; });
  refused("out of order", [](Subject& s) { std::swap(s.varying()[0], s.varying()[1]); });
  // The varying fields are the scratch, the output's two sizes, the grid, and two widths.
  refused("range 2..12", [](Subject& s) { s.varying()[2].values.runs[0].step = -1; });
  refused("range 0..4294967295", [](Subject& s) { s.varying()[3].values.runs[0].step = huge / 2; });
}

TEST_CASE("a plan that does not fit its shape is refused", "[validate]") {
  Subject subject;
  const auto check = [&](const Plan& plan, std::uint64_t shape, const std::string& message) {
    CHECK_THROWS_MATCHES(validate(subject.function(), 1, plan, shape), FormatError,
                         MessageMatches(ContainsSubstring(message)));
  };
  Plan plan = unpack(subject.function(), 2);
  check(plan, 6, "no shape 6");
  check(plan, 1, "output 'y' is [3, 6] in shape 1, which does not fit float32[n, 2..12]");
  plan.outputs = {Shape{3, 13}};
  check(plan, 2, "is [3, 13]");
  plan.outputs = {Shape{3}};
  check(plan, 2, "is [3]");
  plan.outputs.clear();
  check(plan, 2, "has 0 outputs");
  plan.arena_bytes = 25;
  check(plan, 2, "needs 25 bytes of scratch, and the program has 24");
}
