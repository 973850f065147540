#pragma once

// The kernels of the random functions. Each wraps its indices, so that operands of any sizes and
// integers of any values are safe. None has padding, in which stale bytes could reach a file.

#include <reprise/launch.hpp>

#include <cstdint>

namespace property {

/// Elements that repeat without end.
template <class T>
struct Cycle {
  const T* first = nullptr;
  std::int64_t count = 0;

  REPRISE_HOST_DEVICE T operator[](std::int64_t i) const {
    return first[static_cast<std::uint64_t>(i) % static_cast<std::uint64_t>(count)];
  }
};

/// The operands count unequally, so that swapping them, or two writes, changes the result.
REPRISE_HOST_DEVICE inline float mixed(float a, float b) { return 0.75F * a - 0.5F * b + 0.125F; }

/// With a mask, it writes only where the mask is not 0. `out` may be `a`.
struct Mix {
  float* out;
  const float* a;
  Cycle<float> b;
  Cycle<std::int32_t> mask;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    if (mask.count == 0 || mask[i] != 0) out[i] = mixed(a[i], b[i]);
  }
};

struct Gather {
  float* out;
  const float* a;
  Cycle<float> b;
  Cycle<std::int32_t> indices;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = mixed(a[i], b[i + indices[i]]);
  }
};

struct Rotate {
  float* out;
  Cycle<float> a;
  const std::int64_t* shift;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = a[i + *shift % a.count]; }
};

struct FillTable {
  std::uint64_t* table;
  const float* first;
  const float* second;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    table[i] = reinterpret_cast<std::uint64_t>(i == 0 ? first : second);
  }
};

/// Reads `count` floats behind a table's two pointers: both, or the one that `choices` picks.
struct MixThroughTable {
  float* out;
  const float* a;
  const std::uint64_t* table;
  std::int64_t count;
  Cycle<std::int32_t> choices;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    const float b = choices.count == 0 ? mixed(read(0, i), read(1, i)) : read(choices[i] & 1, i);
    out[i] = mixed(a[i], b);
  }

  [[nodiscard]] REPRISE_HOST_DEVICE float read(std::int32_t entry, std::int64_t i) const {
    return reinterpret_cast<const float*>(table[entry])[i % count];
  }
};

/// Sets a flag by some bits of a float, to true in three cases of four.
struct Decide {
  bool* flag;
  const float* value;

  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const {
    *flag = reinterpret_cast<const unsigned char*>(value)[1] % 4 != 0;
  }
};

REPRISE_REGISTER_KERNEL("property.decide", Decide);
REPRISE_REGISTER_KERNEL("property.mix", Mix);
REPRISE_REGISTER_KERNEL("property.gather", Gather);
REPRISE_REGISTER_KERNEL("property.rotate", Rotate);
REPRISE_REGISTER_KERNEL("property.fill_table", FillTable);
REPRISE_REGISTER_KERNEL("property.mix_through_table", MixThroughTable);

}  // namespace property
