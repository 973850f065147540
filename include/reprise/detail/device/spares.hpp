#pragma once

#include <reprise/detail/base/config.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// A cache of freed storage, kept unsplit for the next request of the same size. It has one stack
/// for each small size, and for up to 64 others. `Item` has a `next_spare_` pointer, and no item
/// is owned.
template <class Item>
class Spares {
 public:
  /// Null if there is none.
  Item* take(std::uint64_t size) noexcept {
    Stack& stack = stack_for(size);
    if (stack.size != size || stack.top == nullptr) return nullptr;
    return std::exchange(stack.top, stack.top->next_spare_);
  }

  /// If the size hashes to a stack that holds another size, those items go to `evict` first.
  template <class Evict>
  void add(Item* item, std::uint64_t size, Evict evict) {
    Stack& stack = stack_for(size);
    if (stack.size != size) [[unlikely]]
      empty(stack, evict);
    stack.size = size;
    item->next_spare_ = std::exchange(stack.top, item);
  }

  /// Gives `evict` the items of more than `above` bytes.
  template <class Evict>
  void clear(Evict evict, std::uint64_t above = 0) {
    for (Stack& stack : stacks_) {
      if (stack.size > above) empty(stack, evict);
    }
  }

 private:
  struct Stack {
    std::uint64_t size = 0;
    Item* top = nullptr;
  };

  static constexpr std::uint64_t small_sizes = 128;

  /// Sizes are multiples of 512 bytes. Fibonacci hashing spreads both neighbouring sizes and powers
  /// of two. More stacks for large sizes would keep more memory from being reused.
  Stack& stack_for(std::uint64_t size) noexcept {
    const std::uint64_t steps = size >> 9;
    return stacks_[steps < small_sizes ? 64 + steps : steps * 0x9E37'79B9'7F4A'7C15 >> 58];
  }

  template <class Evict>
  [[gnu::noinline]] static void empty(Stack& stack, Evict evict) {
    while (stack.top != nullptr) evict(std::exchange(stack.top, stack.top->next_spare_));
  }

  std::array<Stack, 64 + small_sizes> stacks_{};
};

}  // namespace reprise::inline REPRISE_ABI::detail
