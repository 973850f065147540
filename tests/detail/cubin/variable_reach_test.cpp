#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/cubin/register_values.hpp>
#include <reprise/detail/cubin/sass.hpp>
#include <reprise/detail/cubin/trim.hpp>
#include <reprise/detail/cubin/variable_reach.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <random>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"

namespace {

using namespace reprise::detail;

/// Assembles a few instructions for sm_90.
namespace reach_asm {

using Words = std::array<std::uint64_t, 2>;
using Bounds = std::pair<std::int64_t, std::int64_t>;

constexpr Bounds anything{0, sass::Value::modulus - 1};
constexpr Words nothing{0x7918, 0};
constexpr Words unknown{0x71ff, 0};
constexpr Words indirect_branch{0x02007949, 0x03800000};
/// `LDC R5, c[0x3][R1]`
constexpr Words indexed_load{0x00c0000001057b82, 0x800};

Words set_r1(std::uint64_t value) { return {value << 32 | 0x017802, 0xf00}; }
Words add_to_r1(std::uint64_t value) { return {value << 32 | 0x01017810, 0x07ffe0ff}; }
Words guarded(Words words) { return {words[0] & ~std::uint64_t{0xf000}, words[1]}; }

/// Counts instructions from the next one.
Words branch(std::int64_t instructions) {
  const auto distance = static_cast<std::uint64_t>(instructions * 4);
  return {(distance >> 8) << 34 | (distance & 0xff) << 16 | 0x7947,
          instructions < 0 ? 0x0383ffffU : 0x03800000U};
}

/// The bounds of the offset at which `indexed_load` reads.
Bounds bounds(const std::vector<Words>& program, std::vector<std::uint64_t> targets = {}) {
  sass::Code code;
  code.text = std::as_bytes(std::span(program));
  code.chip = 90;
  code.indirect_targets = std::move(targets);
  const auto index =
      static_cast<std::size_t>(std::ranges::find(program, indexed_load) - program.begin());
  const sass::Value offset =
      sass::RegisterValues(code).offset_of(code[index].constant_read().value(), index);
  return {offset.low, offset.high};
}

}  // namespace reach_asm

}  // namespace

TEST_CASE("a register's bounds cover every path to an instruction", "[cubin]") {
  using namespace reach_asm;
  CHECK(bounds({set_r1(8), add_to_r1(4), nothing, indexed_load}) == Bounds{12, 12});
  CHECK(bounds({set_r1(8), guarded(set_r1(20)), indexed_load}) == Bounds{8, 20});
  CHECK(bounds({set_r1(8), guarded(branch(1)), set_r1(20), indexed_load}) == Bounds{8, 20});
  CHECK(bounds({set_r1(8), indirect_branch, set_r1(20), indexed_load}, {48}) == Bounds{8, 20});
}

TEST_CASE("a register has no bounds where its history is in doubt", "[cubin]") {
  using namespace reach_asm;
  constexpr Words load_r0_and_r1{0x02007981, 0xb00};
  CHECK(bounds({nothing, indexed_load}) == anything);
  CHECK(bounds({guarded(set_r1(8)), indexed_load}) == anything);
  CHECK(bounds({set_r1(8), unknown, indexed_load}) == anything);
  CHECK(bounds({set_r1(8), load_r0_and_r1, indexed_load}) == anything);
  CHECK(bounds({set_r1(8), indexed_load, add_to_r1(4), guarded(branch(-3))}) == anything);
  CHECK(bounds({set_r1(8), indexed_load, indirect_branch}) == anything);
}

#if REPRISE_WITH_CUDA

namespace {

using ReachNames = std::set<std::string>;

/// The forms in which tests/CMakeLists.txt compiles reach_kernels.cu.
std::vector<std::string> reach_forms(bool with_debug = true) {
  std::vector<std::string> forms{"sm_75", "sm_90", "linked", "sm_120"};
  if (with_debug) forms.emplace_back("debug");
  return forms;
}

Bytes reach_cubin(const std::string& form) {
  std::ifstream file(REPRISE_TEST_CUBINS "reach_" + form + ".cubin", std::ios::binary);
  REQUIRE(file.is_open());
  const std::string letters(std::istreambuf_iterator<char>(file), {});
  const auto bytes = std::as_bytes(std::span(letters));
  return {bytes.begin(), bytes.end()};
}

/// The program's own variables that the kernels reach. A question mark follows each possible one.
ReachNames reach_names(const Bytes& image, const std::vector<std::string>& kernels) {
  ReachNames names;
  for (const auto& [variable, reach, by_others] : variable_reach(image, kernels)) {
    if (reach == Reach::none || variable.compiler_made) continue;
    names.insert(variable.name + (reach == Reach::possible ? "?" : ""));
  }
  return names;
}

ReachedVariable reach_entry(const Bytes& image, const std::string& kernel,
                            const std::string& name) {
  const auto all = variable_reach(image, std::span(&kernel, 1));
  const auto found = std::ranges::find_if(
      all, [&](const ReachedVariable& each) { return each.variable.name.starts_with(name); });
  REQUIRE(found != all.end());
  return *found;
}

}  // namespace

TEST_CASE("a kernel reaches the device variables that it or its callees name", "[cubin]") {
  const std::string form = GENERATE(from_range(reach_forms()));
  CAPTURE(form);
  const Bytes image = reach_cubin(form);
  CHECK(reach_names(image, {}).empty());
  CHECK(reach_names(image, {"plain", "prints", "allocates"}).empty());
  CHECK(reach_names(image, {"counts"}) == ReachNames{"counter"});
  CHECK(reach_names(image, {"follows"}) == ReachNames{"pointer", "pointee"});
  CHECK(reach_names(image, {"calls_back"}) == ReachNames{"callback", "callee_state?"});
  CHECK(reach_entry(image, "prints", "$str").reach == Reach::certain);
}

TEST_CASE("a bounded index reaches no constant on either side of its table", "[cubin]") {
  const std::string form = GENERATE(from_range(reach_forms(false)));
  CAPTURE(form);
  const Bytes image = reach_cubin(form);
  CHECK(reach_names(image, {"keys"}) == ReachNames{"key_before", "key_after"});
  CHECK(reach_names(image, {"masked"}) == ReachNames{"table"});
  CHECK(reach_entry(image, "by_thread", "key_before").reach == Reach::none);
}

TEST_CASE("an unbounded index or a pointer leaves the other constants in doubt", "[cubin]") {
  const std::string form = GENERATE(from_range(reach_forms()));
  const Bytes image = reach_cubin(form);
  for (const char* kernel : {"unbounded", "loops", "escapes"}) {
    CAPTURE(form, kernel);
    CHECK(reach_names(image, {kernel}) == ReachNames{"key_before?", "table", "key_after?"});
    CHECK(reach_entry(image, kernel, "key_after").reached_by_others);
  }
  CHECK(reach_entry(image, "shifted", "table").reach != Reach::none);
}

TEST_CASE("an index into the first constant is certain of that one alone", "[cubin]") {
  const std::string kernel = GENERATE("walks_first", "by_grid");
  CAPTURE(kernel);
  CHECK(reach_names(reach_cubin("sm_90"), {kernel}) ==
        ReachNames{"key_before", "table?", "key_after?"});
}

TEST_CASE("other kernels are looked at only when some variable is in doubt", "[cubin]") {
  const Bytes image = reach_cubin("sm_90");
  CHECK_FALSE(reach_entry(image, "plain", "counter").reached_by_others);
  CHECK(reach_entry(image, "calls_back", "counter").reached_by_others);
  CHECK_FALSE(reach_entry(image, "calls_back", "callback").reached_by_others);
}

TEST_CASE("trimming a cubin does not change what its kernels reach", "[cubin]") {
  const std::string form = GENERATE(from_range(reach_forms()));
  CAPTURE(form);
  const Bytes image = reach_cubin(form);
  const std::vector<std::string> kernels{"masked", "counts", "calls_back"};
  CHECK(reach_names(trim_cubin(image, kernels).value(), kernels) == reach_names(image, kernels));
}

TEST_CASE("every variable is possible in code that cannot be read", "[cubin]") {
  Bytes image = reach_cubin("sm_90");
  auto header = read_at<elf::Header>(image, 0);
  std::string kernel = "plain";
  SECTION("an unknown chip") { header.flags |= 0xffff; }
  SECTION("an unknown layout") { header.ident[8] = 99; }
  SECTION("an image that is not linked") { header.type = 1; }
  SECTION("a missing kernel") { kernel = "missing"; }
  write_at(image, 0, header);
  const auto all = variable_reach(image, std::span(&kernel, 1));
  CHECK(std::ranges::count(all, Reach::possible, &ReachedVariable::reach) ==
        std::ssize(cubin_variables(image)));
}

TEST_CASE("a cubin tells what kind each variable is, and whether it uses the heap", "[cubin]") {
  Bytes image = reach_cubin("linked");
  for (const CubinVariable& variable : cubin_variables(image)) {
    CAPTURE(variable.name);
    CHECK(variable.constant == (variable.name == "table" || variable.name.starts_with("key")));
    CHECK(variable.compiler_made == variable.name.starts_with("$str"));
    CHECK(variable.holds_code_address == (variable.name == "callback"));
  }
  CHECK(cubin_uses_heap(image));
  while (const auto name = std::ranges::search(image, std::as_bytes(std::span("malloc")))) {
    name.front() = std::byte{'w'};
  }
  CHECK_FALSE(cubin_uses_heap(image));
}

TEST_CASE("whatever is changed in a cubin, its reach is found or it is refused", "[cubin]") {
  const Bytes sound = reach_cubin(GENERATE("sm_75", "linked"));
  const std::vector<std::string> kernels{"loops", "calls_back", "prints"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  int found = 0;
  for (int round = 0; round < 100; ++round) {
    Bytes image = sound;
    for (int change = 0; change < 8; ++change) {
      image[random() % image.size()] = static_cast<std::byte>(random());
    }
    try {
      found += variable_reach(image, kernels).empty() ? 0 : 1;
    } catch (const reprise::FormatError&) {
      // Refusing is as good an answer.
    }
  }
  CHECK(found > 10);
}

#endif
