#include <reprise/detail/passes/arena.hpp>

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "support/catch.hpp"

using namespace reprise::detail;

namespace {

Allocation temporary_of(std::uint64_t bytes, Lifetime lifetime) {
  return {Source::arena, 0, bytes, lifetime};
}

}  // namespace

TEST_CASE("temporaries share room only when one ends before the other on its stream", "[passes]") {
  const auto pack = GENERATE(&pack_by_size, &pack_by_birth);
  const auto bytes_for = [&](Lifetime first, Lifetime second) {
    return pack(std::vector{temporary_of(256, first), temporary_of(256, second)}).bytes;
  };
  CHECK(bytes_for({1, 2, 7, 7}, {2, 9, 7, 7}) == 256);
  CHECK(bytes_for({1, 3, 7, 7}, {2, 9, 7, 7}) == 512);
  CHECK(bytes_for({1, 2, 7, 7}, {2, 9, 8, 8}) == 512);
  CHECK(bytes_for({1, 2, 7, 0}, {2, 9, 7, 7}) == 512);
}

TEST_CASE("temporaries that live together never overlap", "[passes]") {
  const auto pack = GENERATE(&pack_by_size, &pack_by_birth);
  std::mt19937_64 random(GENERATE(range(0U, 20U)));
  std::vector<Allocation> all;
  for (std::uint64_t born = 1; born <= 60; ++born) {
    const std::uint64_t stream = 1 + random() % 2;
    const Lifetime lifetime{born, born + 1 + random() % 8, stream, random() % 8 == 0 ? 0 : stream};
    all.push_back(temporary_of(random() % 3000, lifetime));
  }
  const Arena arena = pack(all);
  int faults = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Range place{arena.offsets[i], all[i].bytes};
    faults += place.end() > arena.bytes || place.base % device_alignment != 0;
    for (std::size_t j = i + 1; j < all.size(); ++j) {
      faults += !all[i].lifetime.ends_before(all[j].lifetime) &&
                place.overlaps({arena.offsets[j], all[j].bytes});
    }
  }
  CHECK(faults == 0);
}

TEST_CASE("packing by birth merges free neighbours, and grows into a free end", "[passes]") {
  const Arena arena =
      pack_by_birth(std::vector{temporary_of(256, {1, 4, 1, 1}), temporary_of(256, {2, 4, 1, 1}),
                                temporary_of(256, {3, 5, 1, 1}), temporary_of(512, {4, 9, 1, 1}),
                                temporary_of(1024, {5, 9, 1, 1})});
  CHECK(arena.offsets == std::vector<std::uint64_t>{0, 256, 512, 0, 512});
  CHECK(arena.bytes == 1536);
}
