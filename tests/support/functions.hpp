#pragma once

// Small functions and kinds of memory that the tests of `compile` and `save` share.

#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/ops.hpp>

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "executables.hpp"

namespace reprise::test {

using Gpu = gpu<>;

template <class Tag>
using Backend = detail::BackendOf<Tag>;

/// Compiles a function of one input of two floats.
template <class Tag, class Function>
Executable<Tag> unary(Function function, const CompileOptions<Tag>& options = {}) {
  return compile<Tag>(function, options, InputInfo<float>{"x", {2}});
}

/// Memory that the allocator of tensors does not know.
template <class Tag>
std::shared_ptr<void> foreign_memory(std::size_t bytes) {
  return {Backend<Tag>::allocate(0, bytes), [](void* p) { Backend<Tag>::deallocate(0, p); }};
}

/// A copy of `contents` in such memory.
template <class Tag>
Floats<Tag> foreign_floats(const Values& contents) {
  const auto memory = foreign_memory<Tag>(contents.size() * sizeof(float));
  auto result = Floats<Tag>::borrow(static_cast<float*>(memory.get()), {contents.size()}, memory);
  copy(result, contents);
  synchronize<Tag>();
  return result;
}

/// A copy in a mapping of its own, at an address with these low 32 bits. It lies low if it can.
template <class T, class Tag>
Tensor<T, Tag> mapped_copy(const Tensor<T, Tag>& source, std::uint32_t low_bits) {
  const std::array ranges{detail::Range{low_bits, 256}};
  const auto memory = Backend<Tag>::allocate_like(0, ranges, detail::Address{1} << 34);
  auto result = Tensor<T, Tag>::borrow(reinterpret_cast<T*>(memory.get()), source.shape(), memory);
  copy(result, source);
  return result;
}

template <class Tag>
using Table = Tensor<std::uint64_t, Tag>;

template <class Tag>
Table<Tag> table_of(std::initializer_list<const void*> pointers) {
  std::vector<std::uint64_t> words;
  for (const void* pointer : pointers) words.push_back(detail::address_of(pointer));
  return Table<Tag>::from_host(words, {words.size()});
}

/// `total[i] += in[i]`.
struct Accumulate {
  float* total;
  const float* in;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { total[i] += in[i]; }
};
REPRISE_REGISTER_KERNEL("test.accumulate", Accumulate);

/// `x` plus as many floats from a pointer that reprise does not see being taken.
template <class Tag>
Floats<Tag> plus_raw(const Floats<Tag>& x, const float* raw) {
  Floats<Tag> sum = x + 0;
  for_each_index<Tag>(x.size(), Accumulate{sum.data(), raw});
  return sum;
}

/// `out[i]` is the float that `table[i]` leads to, through `depth` more tables.
struct Chase {
  float* out;
  const void* table;
  std::int64_t depth = 0;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    const void* next = static_cast<const void* const*>(table)[i];
    for (int hop = 0; hop < depth; ++hop) next = *static_cast<const void* const*>(next);
    out[i] = *static_cast<const float*>(next);
  }
};
REPRISE_REGISTER_KERNEL("test.chase", Chase);

template <class Tag, class T>
Floats<Tag> chase(const Tensor<T, Tag>& table, std::int64_t count, int depth = 0) {
  auto out = empty<float, Tag>({count});
  for_each_index<Tag>(count, Chase{out.data(), table.data(), depth});
  return out;
}

#if REPRISE_WITH_CUDA
inline cudaStream_t native_stream() { return current_stream().native_handle(); }

template <class T>
void set_symbol(const T& symbol, std::type_identity_t<T> value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some are pointers
  REQUIRE(cudaMemcpyToSymbol(symbol, static_cast<const void*>(&value), sizeof value) ==
          cudaSuccess);
  synchronize();
}
#endif

}  // namespace reprise::test
