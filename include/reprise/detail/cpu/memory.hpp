#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/mapping.hpp>
#include <reprise/detail/base/reservation.hpp>
#include <reprise/detail/cpu/devices.hpp>
#include <reprise/detail/cpu/streams.hpp>

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <span>

namespace reprise::inline REPRISE_ABI::detail::host {

struct Addresses {
  static constexpr std::uint64_t step = std::uint64_t{64} << 10;  // a multiple of any page size

  static Address reserve(Range wanted) {
    void* const base =
        mmap(pointer_to(wanted.base), wanted.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return base == MAP_FAILED ? 0 : address_of(base);
  }

  static void release(Range range) noexcept { munmap(pointer_to(range.base), range.bytes); }
};

template <class = void>
struct REPRISE_DETAIL_VISIBLE Memory {
  static std::size_t page_bytes(int /*device*/) { return Addresses::step; }

  static void* allocate(int /*device*/, std::size_t bytes) {
    return map(bytes, MemoryKind::device);
  }

  static void deallocate(int /*device*/, void* pointer) noexcept {
    munmap(pointer, forget(address_of(pointer)));
  }

  static std::shared_ptr<std::byte> allocate_like(int /*device*/, std::span<const Range> ranges,
                                                  Address near = 0) {
    const MappingLayout layout(ranges, Addresses::step);
    auto reserved = std::make_shared<Reservation<Addresses>>(layout, near);
    const Address place = reserved->place();
    if (place == 0) return nullptr;
    bool usable = true;
    for (const Range& piece : layout.pieces) {
      remember(MemoryKind::device, Range{place + piece.base, piece.bytes});
      usable &= mprotect(pointer_to(place + piece.base), piece.bytes, PROT_READ | PROT_WRITE) == 0;
    }
    std::shared_ptr<std::byte> memory(pointer_to(place + layout.lead),
                                      [place, layout, reserved](std::byte* /*first*/) {
                                        if (Process::forked())
                                          return;  // a thread of the parent may hold the lock
                                        for (const Range& piece : layout.pieces)
                                          forget(place + piece.base);
                                      });
    return usable ? memory : nullptr;
  }

  static std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) {
    auto* pointer = static_cast<std::byte*>(map(bytes, MemoryKind::pinned));
    if (pointer == nullptr) return nullptr;
    return {pointer, [](std::byte* pinned) { deallocate(0, pinned); }};
  }

  /// Finds only memory that this back end allocated.
  static Location locate(Address address) {
    const std::scoped_lock lock(known().mutex);
    const auto after = known().by_base.upper_bound(address);
    if (after == known().by_base.begin()) return {};
    const Location& before = std::prev(after)->second;
    return before.range.contains(address) ? before : Location{};
  }

  static Range with_neighbours(Range allocation) { return allocation; }

  static int device_of(const void* /*pointer*/) { return Devices::current_device(); }

  static void copy(void* target, const void* source, std::size_t bytes, Streams<>::Stream stream) {
    Streams<>::submit(stream, {CopyOp{bytes}, two_words(address_of(target), address_of(source))});
  }

  static void copy_between(void* target, int /*to*/, const void* source, int /*from*/,
                           std::size_t bytes, Streams<>::Stream stream) {
    copy(target, source, bytes, stream);
  }

  static void upload(void* target, const void* source, std::size_t bytes,
                     Streams<>::Stream stream) {
    const auto* first = static_cast<const std::byte*>(source);
    stream->worker->push([target, staged = Bytes(first, first + bytes)] {
      std::memcpy(target, staged.data(), staged.size());
    });
  }

  static void download(void* target, const void* source, std::size_t bytes,
                       Streams<>::Stream stream) {
    copy(target, source, bytes, stream);
    Streams<>::synchronize(stream);
  }

  static void fill(void* target, std::uint32_t value, const FillOp& op, Streams<>::Stream stream) {
    Streams<>::submit(stream, {op, two_words(address_of(target), value)});
  }

 private:
  struct Known {
    std::mutex mutex;
    std::map<Address, Location> by_base;
    std::uint64_t last_id = 0;
  };

  static Known& known() {
    static auto* const shared = new Known;  // never destroyed: global tensors outlive statics
    return *shared;
  }

  static void* map(std::size_t bytes, MemoryKind kind) {
    void* pointer =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pointer == MAP_FAILED) return nullptr;
    remember(kind, Range{address_of(pointer), bytes});
    return pointer;
  }

  static void remember(MemoryKind kind, Range range) {
    const std::scoped_lock lock(known().mutex);
    known().by_base[range.base] = {kind, range, ++known().last_id};
  }

  static std::size_t forget(Address base) noexcept {
    const std::scoped_lock lock(known().mutex);
    return known().by_base.extract(base).mapped().range.bytes;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::host
