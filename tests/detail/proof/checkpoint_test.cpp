#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/proof/checkpoint.hpp>
#include <reprise/detail/proof/memory_map.hpp>
#include <reprise/memory.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "support/executables.hpp"

using namespace rp::test;

namespace {

template <class Tag>
using BackendFor = rp::detail::BackendOf<Tag>;

template <class Tensor>
const auto& view_of(const Tensor& tensor) {
  return rp::detail::Inside::of(tensor);
}

}  // namespace

REPRISE_TEST_BOTH("a checkpoint sees and undoes a change of any one byte", "[proof]") {
  require_device<TestType>();
  constexpr std::int64_t count = (5 << 20) + 3;  // for the device's kernel, or two pieces
  const auto all = rp::full<std::uint8_t, TestType>({count + 1}, 7);
  const auto kept = all.slice(1, count + 1);
  const double share = GENERATE(0.0, 0.5);
  rp::detail::Backups<BackendFor<TestType>> backups(0, share);
  rp::detail::Checkpoint<BackendFor<TestType>> checkpoint(backups);
  checkpoint.add(view_of(kept));
  CHECK(backups.bytes_put_on_device() == (share == 0 ? 0 : count));

  for (const std::int64_t at : {std::int64_t{0}, count / 2, count - 1}) {
    CHECK_FALSE(checkpoint.has_changed(view_of(kept)));
    rp::copy(kept.slice(at, at + 1), std::vector<std::uint8_t>{6});
    CHECK(checkpoint.has_changed(view_of(kept)));
    checkpoint.restore(view_of(kept));
    CHECK(kept.slice(at, at + 1).to_vector().front() == 7);
  }
  rp::copy(all.slice(0, 1), std::vector<std::uint8_t>{6});
  CHECK_FALSE(checkpoint.has_changed(view_of(kept)));
}

REPRISE_TEST_BOTH("views that overlap are backed up once, as they first were", "[proof]") {
  require_device<TestType>();
  const auto all = floats<TestType>({1, 2, 3, 4});
  rp::detail::Backups<BackendFor<TestType>> backups(0, 0.5);
  rp::detail::Checkpoint<BackendFor<TestType>> checkpoint(backups);
  checkpoint.add(view_of(all.slice(1, 3)));
  rp::copy(all, Values{5, 6, 7, 8});
  checkpoint.add(view_of(all));
  CHECK(backups.bytes_put_on_device() == 16);

  rp::copy(all, Values(4, 0));
  checkpoint.restore(view_of(all.slice(0, 2)));
  CHECK(values(all) == Values{5, 2, 0, 0});
  checkpoint.restore(view_of(all));
  CHECK(values(all) == Values{5, 2, 3, 8});
}

REPRISE_TEST_BOTH("no pointer leads to a backup", "[proof]") {
  require_device<TestType>();
  rp::detail::Backups<BackendFor<TestType>> backups(0, 0.5);
  const auto backup = backups.take(view_of(floats<TestType>({1, 2})));
  CHECK_FALSE(rp::detail::storage_at<BackendFor<TestType>>(0, backup.range().base));
}

REPRISE_TEST_BOTH("a compile that backups leave too little room keeps them on the host",
                  "[proof]") {
  require_device<TestType>();
  constexpr std::int64_t megabyte = 1 << 20;
  const auto state = rp::zeros<std::uint8_t, TestType>({40 * megabyte});
  rp::empty_cache<TestType>();
  rp::set_memory_limit<TestType>(rp::memory_reserved<TestType>() + 64 * megabyte);
  const auto needs_room = [&] {
    rp::copy(state.slice(0, 1), rp::ones<std::uint8_t, TestType>({10 * megabyte}).slice(0, 1));
  };
  std::optional<rp::Executable<TestType>> compiled;
  CHECK_NOTHROW(compiled = rp::compile<TestType>(needs_room, {.state = {{"state", state}}}));
  rp::set_memory_limit<TestType>(std::nullopt);
  REQUIRE(compiled);
  CHECK(state.slice(0, 1).to_vector().front() == 0);
  (*compiled)();
  CHECK(state.slice(0, 1).to_vector().front() == 1);
}

REPRISE_TEST_BOTH("a compile leaves no large backup in the cache", "[proof]") {
  require_device<TestType>();
  const auto weight = rp::zeros<float, TestType>({20 << 20});
  rp::empty_cache<TestType>();
  const std::size_t before = rp::memory_reserved<TestType>();
  const auto compiled = rp::compile<TestType>([] {}, {.weights = {{"weight", weight}}});
  CHECK(rp::memory_reserved<TestType>() <= before + (4 << 20));
}

TEST_CASE("a walk finds what its roots lead to, once, and nothing else", "[proof]") {
  namespace detail = rp::detail;
  using Words = rp::Tensor<std::uint64_t, rp::cpu>;
  const auto address = [](const auto& tensor) { return view_of(tensor).range().base; };
  const auto leaf = floats<rp::cpu>({1, 2});
  const auto unreached = floats<rp::cpu>({3});
  const auto root = rp::empty<std::uint64_t, rp::cpu>({4});
  const auto other = Words::from_host({address(unreached)}, {1});
  rp::copy(root,
           std::vector{address(leaf) + 4, detail::Address{12}, address(root), address(leaf) + 8});

  detail::Bindings<detail::CpuBackend> bindings{
      .buffers = {{"root", {}, view_of(root)}, {"other", {}, view_of(other)}}};
  detail::MemoryMap map(bindings);
  map.reach(0);
  std::vector<detail::StoredPointer> found;
  map.walk([](const auto& piece) { return detail::contents_of(piece, piece.current_stream()); },
           [&](const detail::StoredWord& word) {
             const detail::BufferOffset target = map.resolve(word.address).place.value();
             map.reach(target.buffer);
             found.push_back({word.offset, target.buffer, target.offset});
           });
  CHECK(found == std::vector<detail::StoredPointer>{{0, 2, 4}, {16, 0, 0}, {24, 2, 8}});
  REQUIRE(bindings.buffers.size() == 3);
  CHECK(bindings.buffers[2].range() == view_of(leaf).range());
  CHECK(bindings.buffers[2].role == detail::Role::state);
}
