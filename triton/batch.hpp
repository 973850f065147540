#pragma once

// Runs any number of independent rows with the batch sizes that a file has.

#include <reprise/dim.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "arguments.hpp"

namespace reprise::triton {

inline std::size_t row_bytes(const Array& array) {
  return static_cast<std::size_t>(array.shape.with(0, 1).count()) * size_of(array.dtype);
}

inline std::span<const std::byte> rows_of(const Array& array, std::int64_t first,
                                          std::int64_t count) {
  return std::span(array.bytes)
      .subspan(static_cast<std::size_t>(first) * row_bytes(array),
               static_cast<std::size_t>(count) * row_bytes(array));
}

/// Adds some rows of `from`, if it has its bytes, to `to`, whose rows have the same shape.
inline void append_rows(Array& to, const Array& from, std::int64_t first, std::int64_t count) {
  to.shape = to.shape.with(0, to.shape[0] + count);
  if (from.bytes.empty()) return;
  const std::span<const std::byte> rows = rows_of(from, first, count);
  to.bytes.insert(to.bytes.end(), rows.begin(), rows.end());
}

inline std::vector<Array> with_no_rows(const std::vector<Array>& arrays) {
  std::vector<Array> empty;
  empty.reserve(arrays.size());
  for (const Array& each : arrays) empty.push_back({each.dtype, each.shape.with(0, 0)});
  return empty;
}

/// The least size that holds `rows`, or else the largest.
inline std::int64_t size_for(const Dim& sizes, std::int64_t rows) {
  if (rows >= sizes.max()) return sizes.max();
  if (!sizes.listed().empty()) return *std::ranges::lower_bound(sizes.listed(), rows);
  const std::int64_t steps =
      (std::max(rows, sizes.min()) - sizes.min() + sizes.step() - 1) / sizes.step();
  return sizes.min() + steps * sizes.step();
}

/// Returns the results of `call(arguments)` for all the rows of `parts`, which can be joined. Too
/// many rows are split. Too few are padded with the last, since made-up values may not be valid.
template <class Call>
std::vector<Array> call_in_batches(std::span<const Arguments* const> parts, const Dim& sizes,
                                   Call call) {
  std::vector<Array> all = with_no_rows(parts.front()->tensors);
  for (const Arguments* part : parts) {
    for (std::size_t i = 0; i < all.size(); ++i)
      append_rows(all[i], part->tensors[i], 0, part->rows);
  }
  const std::int64_t total = all.front().shape[0];
  std::vector<Array> results;
  for (std::int64_t done = 0; done < total; done += sizes.max()) {
    const std::int64_t rows = std::min(total - done, sizes.max());
    Arguments batch{with_no_rows(all), parts.front()->scalars, {}, size_for(sizes, rows)};
    for (std::size_t i = 0; i < all.size(); ++i) {
      append_rows(batch.tensors[i], all[i], done, rows);
      while (batch.tensors[i].shape[0] < batch.rows)
        append_rows(batch.tensors[i], all[i], total - 1, 1);
    }
    const std::vector<Array> more = call(batch);
    if (done == 0) results = with_no_rows(more);
    for (std::size_t i = 0; i < more.size(); ++i) append_rows(results[i], more[i], 0, rows);
  }
  return results;
}

}  // namespace reprise::triton
