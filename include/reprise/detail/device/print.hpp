#pragma once

#include <reprise/detail/device/view.hpp>
#include <reprise/dtype.hpp>

#include <cstdint>
#include <ostream>

namespace reprise::inline REPRISE_ABI::detail {

/// Prints nested lists. A long axis shows only its ends, and only those are downloaded.
template <Backend B>
void print_elements(std::ostream& out, const View<B>& view) {  // NOLINT(misc-no-recursion): by rank
  if (view.shape.rank() == 0) {
    return visit_dtype(view.dtype, [&]<class T>(T element) {
      view.download(&element, view.current_stream());
      if constexpr (std::integral<T>) {
        out << +element;  // 8-bit integers are not characters
      } else {
        out << element;
      }
    });
  }
  constexpr std::int64_t shown_at_each_end = 4;
  const std::int64_t rows = view.shape[0];
  const Shape row(std::span(view.shape.begin() + 1, view.shape.end()));
  out << '[';
  for (std::int64_t i = 0; i < rows; ++i) {
    if (i != 0) out << ", ";
    if (i == shown_at_each_end && rows > 2 * shown_at_each_end) {
      out << "..., ";
      i = rows - shown_at_each_end;
    }
    print_elements(out, view.slice(i, i + 1).reshape(row));
  }
  out << ']';
}

template <Backend B>
std::ostream& print(std::ostream& out, const View<B>& view) {
  if (!view.storage) return out << "Tensor()";
  out << "Tensor(";
  print_elements(out, view);
  return out << ", " << view.type() << ", " << B::name << ':' << view.device() << ')';
}

}  // namespace reprise::inline REPRISE_ABI::detail
