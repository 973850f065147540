#include <reprise/detail/cubin/address_flow.hpp>
#include <reprise/detail/cubin/early_wait.hpp>
#include <reprise/detail/cubin/kernel_body.hpp>
#include <reprise/detail/cubin/parameter_reads.hpp>

#include <cstddef>
#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "support/catch.hpp"

#if REPRISE_WITH_CUDA

namespace address_flow_test {
namespace {

using namespace reprise::detail;

Bytes cubin_of(const std::string& form) {
  std::ifstream file(REPRISE_TEST_CUBINS "reach_" + form + ".cubin", std::ios::binary);
  const std::string letters(std::istreambuf_iterator<char>(file), {});
  const auto bytes = std::as_bytes(std::span(letters));
  return {bytes.begin(), bytes.end()};
}

/// A letter for each word of the parameters: written, only read, or unused.
std::string flow_of(const std::string& kernel, const Bytes& image = cubin_of("flow")) {
  const elf::Image cubin(image);
  REQUIRE(cubin_has_kernel(image, kernel));
  const auto body = kernel_body(cubin, image.size(), kernel);
  const auto flow = body ? address_flow(*body) : std::nullopt;
  if (!flow) return "unbounded";
  std::string letters;
  for (std::size_t i = 0; i < flow->used.size(); ++i) {
    const char otherwise = flow->used[i] ? 'r' : '-';
    letters += flow->written[i] ? 'w' : otherwise;
  }
  return letters + (flow->indexes ? " indexes" : "") + (flow->polls ? " polls" : "");
}

sass::Code code_of(const Bytes& image, const std::string& kernel) {
  return kernel_body(elf::Image(image), image.size(), kernel).value_or(KernelBody{}).code;
}

}  // namespace

TEST_CASE("a kernel's code says which bytes of its parameters it reads", "[cubin]") {
  const Bytes image = cubin_of("flow");
  const elf::Image cubin(image);
  const auto reads = [&](const std::string& kernel) {
    std::string letters;
    for (const bool is_read :
         parameter_reads(kernel_body(cubin, image.size(), kernel).value_or(KernelBody{})))
      letters += is_read ? 'r' : '-';
    return letters;
  };
  CHECK(reads("reads_members") == "rrrr----rrrrrrrr----r---");
  CHECK(reads("writes_any").find('-') == std::string::npos);
}

TEST_CASE("a kernel's code says which pointers it may write through", "[cubin]") {
  CHECK(flow_of("add") == "wrr--");
  CHECK(flow_of("writes_for_nan") == "rw");
  CHECK(flow_of("writes_either") == "wwr");
  CHECK(flow_of("writes_any") == "wwww");
  CHECK(flow_of("writes_through_shared") == "wr");
  CHECK(flow_of("writes_through_shuffle") == "wr");
  CHECK(flow_of("writes_in_callee") == "wwr");
  CHECK(flow_of("asserts") == "wr");
  CHECK(flow_of("appends") == "ww indexes polls");
  CHECK(flow_of("counts") == "w polls");
  CHECK(flow_of("watches") == "wr polls");
}

TEST_CASE("a kernel that can reach past its parameters is unbounded", "[cubin]") {
  for (const char* kernel : {"gathers", "follows", "follows_with_offset", "follows_packed",
                             "follows_through_shared", "calls_pointer", "reads_variable",
                             "reads_constant", "reads_texture", "prints", "allocates"}) {
    CAPTURE(kernel);
    CHECK(flow_of(kernel) == "unbounded");
  }
}

TEST_CASE("a patched kernel waits before it touches memory or exits", "[cubin]") {
  const Bytes image = cubin_of("flow");
  const std::string kernel = GENERATE("add", "follows", "asserts", "branches", "loops");
  const Trigger trigger = GENERATE(from_range(all_triggers));
  WaitPatcher patcher(image);
  REQUIRE(patcher.patch(kernel, trigger));
  const Bytes& patched = patcher.image();
  CHECK(flow_of(kernel, patched) == flow_of(kernel));

  const sass::Code before = code_of(image, kernel);
  const sass::Code after = code_of(patched, kernel);
  const auto target_of = [&](std::size_t at) {
    return after.target_of(at) / sass::Instruction::bytes;
  };
  int waits = 0;
  for (std::vector<std::size_t> open{0}; !open.empty();) {
    const std::size_t at = open.back();
    open.pop_back();
    const sass::Operands operands = sass::operands_of(after[at]).value_or(sass::Operands{});
    REQUIRE((operands.loads | operands.stores) == sass::no_space);
    REQUIRE(after[at].operation() != sass::exit_thread);
    if (after[at].operation() == sass::bra) open.push_back(target_of(at));
    if (after[at].operation() != sass::acqbulk) {
      if (after[at].may_fall_through()) open.push_back(at + 1);
      continue;
    }
    // It goes back to just after the instruction that was moved.
    ++waits;
    const std::size_t first = at - (trigger == Trigger::before_wait ? 2 : 1);
    const std::size_t site = target_of(at + (trigger == Trigger::after_wait ? 2 : 1)) - 1;
    CHECK(target_of(site) == first);
    CHECK(after[first].bits(0, 32) == before[site].bits(0, 32));
    CHECK((after[at - 1].operation() == sass::preexit) == (trigger == Trigger::before_wait));
    CHECK((after[at + 1].operation() == sass::preexit) == (trigger == Trigger::after_wait));
  }
  CHECK(waits >= (kernel == "branches" ? 2 : 1));
}

TEST_CASE("a kernel is used as it is unless its code is understood", "[cubin]") {
  const Bytes image = cubin_of("flow");
  WaitPatcher patcher(image);
  for (const char* kernel : {"reads_constant", "reads_variable", "reads_texture", "prints", "none"})
    CHECK_FALSE(patcher.patch(kernel, Trigger::at_end));
  CHECK(patcher.image() == image);

  const Bytes older = cubin_of("sm_75");
  const elf::Image cubin(older);
  for (const auto& [symbol, section] : cubin.definitions())
    CHECK_FALSE(WaitPatcher(older).patch(cubin.name(symbol), Trigger::at_end));
}

}  // namespace address_flow_test

#endif
