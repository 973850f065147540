// Large programs on the cpu tag. Nothing here is timed: work is counted, or is so much that a
// quadratic step would never end.

#include <reprise/detail/device/pending_frees.hpp>

#include <malloc.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "detail/format/files.hpp"
#include "support/executables.hpp"

using namespace format_test;

namespace {

/// A chain of `length` nodes. The last `buffers` each copy a buffer of their own to the output.
Contents chain_of(std::uint32_t length, std::uint32_t buffers) {
  Contents contents;
  Function& function = contents.function();
  function.signature.outputs = {{"y", DType::uint32, {{1, 1}}}};
  function.variant_of.runs = function.place_of.runs = {{}};
  Plan& plan = function.variants.edit().emplace_back().first;
  plan.outputs = {Shape{1}};
  plan.graph.nodes.resize(length);
  for (std::uint32_t i = 1; i < length; ++i) plan.graph.edges.push_back({i - 1, i});
  for (std::uint32_t i = 0; i < buffers; ++i) {
    const std::uint32_t node = length - buffers + i;
    plan.graph.nodes[node] = {CopyOp{4}, two_words(0, 0)};
    plan.relocations.push_back({node, 0, Source::output});
    plan.relocations.push_back({node, 8, Source::buffer, i});
    contents.package.buffers.push_back(
        {"", Role::state, DType::uint32, {1}, Address{512} * (i + 1)});
    write_at(contents.buffers.emplace_back(4), 0, node);
  }
  return contents;
}

}  // namespace

TEST_CASE("a chain of 100,000 nodes is saved, loaded, called and destroyed", "[format]") {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr std::uint32_t length = 10'000;  // these slow it severalfold
#else
  constexpr std::uint32_t length = 100'000;
#endif
  const Folder folder;
  chain_of(length, 1).write(folder.file);
  CHECK(as<std::uint32_t>(Executable<cpu>::load(folder.file)()).to_vector().at(0) == length - 1);
}

TEST_CASE("a node and a buffer take a few kilobytes, however many there are", "[format]") {
  constexpr std::uint32_t count = 1000;
  const Folder folder;
  chain_of(count, count).write(folder.file);
  CHECK(fs::file_size(folder.file) < 1000 * count);
  const auto heap_bytes = [] { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; };
  const std::size_t before = heap_bytes();
  const auto loaded = Executable<cpu>::load(folder.file);
  CHECK(heap_bytes() < before + std::size_t{2000} * count);
  CHECK(as<std::uint32_t>(loaded()).to_vector().at(0) == count - 1);
}

TEST_CASE("buffers freed behind a busy stream are not each a walk of all the rest", "[format]") {
  constexpr std::size_t count = 2000;
  const Stream<cpu> stream;
  auto& allocator = Context<CpuBackend>::of(0).allocator();
  PendingFrees<CpuBackend> pending;
  const auto free_one = [&] {
    return pending.add(
        std::make_unique<Storage<CpuBackend>>(allocator, 0, Range{}, MemoryKind::device),
        {Inside::of(stream)});
  };
  test::Gate gate(stream);
  std::size_t walked = 0;
  for (std::size_t held = 1; held <= count; ++held) walked += free_one() ? held : 0;
  CHECK(walked < 4 * count);
  gate.open();
  stream.synchronize();
  CHECK(free_one());
  CHECK(pending.take_finished().size() == count + 1);
}

TEST_CASE("a small file of zeros that no host could hold is out of memory", "[format]") {
  // Each of these would be granted by itself.
  constexpr std::uint64_t gibibyte = std::uint64_t{1} << 30;
  const std::uint64_t count = Device<cpu>().properties().total_memory / gibibyte + 1;
  if (count * gibibyte > limits::buffer_bytes) REPRISE_SKIP("this host holds any file");
  Json json = Json::parse(chain_of(1, 1).document());
  Json& buffers = json["targets"][0]["buffers"];
  for (std::uint64_t i = 1; i <= count; ++i) {
    buffers.push_back(buffers[0]);
    buffers[i].update({{"shape", {gibibyte / 4}}, {"address", hex(i << 32, 16)}, {"blob", i}});
    json["blobs"][i] = {{"bytes", gibibyte}, {"chunks", Json::array({{{"zeros", gibibyte}}})}};
  }
  const test::TemporaryFile file;
  file.write(resealed(json));
  CHECK_ERROR(Executable<cpu>::load(file.path()), OutOfMemory, "the file's buffers take");
}
