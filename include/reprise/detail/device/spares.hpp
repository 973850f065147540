#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace reprise::detail {

/// A cache of freed storage, kept unsplit for the next request of the same size. It has one stack
/// for each of up to 256 sizes, found by hashing. `Item` has a `next_spare_` pointer, and no item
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

  /// Fibonacci hashing spreads both neighbouring sizes and powers of two. Sizes are multiples of
  /// 512 bytes.
  Stack& stack_for(std::uint64_t size) noexcept {
    return stacks_[(size >> 9) * 0x9E37'79B9'7F4A'7C15 >> 56];
  }

  template <class Evict>
  [[gnu::noinline]] static void empty(Stack& stack, Evict evict) {
    while (stack.top != nullptr) evict(std::exchange(stack.top, stack.top->next_spare_));
  }

  std::array<Stack, 256> stacks_{};
};

}  // namespace reprise::detail
