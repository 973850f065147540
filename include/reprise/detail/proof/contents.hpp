#pragma once

// Tensors' contents on the host: samples to run on, and results to compare.

#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/program/input_request.hpp>
#include <reprise/detail/program/program.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/dtype.hpp>

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace reprise::detail {

/// The type of an element's numbers: its own, or a complex one's parts'.
constexpr DType part_of(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

/// The range of seeded floats. Each hides faults that the other shows: roots and logarithms make
/// NaNs of the wide one, and a ReLU or a clamp does nothing to the narrow one.
enum class Spread : std::uint8_t {
  narrow,  ///< (0, 1]
  wide,    ///< (-8, 8]
};

/// Whether `spread` makes a difference to this input's sample.
inline bool has_seeded_floats(const InputRequest& input) {
  return input.sample.empty() && input.dtype >= DType::float16;
}

/// `pattern`, repeated or cut to a length. An empty one gives zeros.
inline Bytes repeated(const Bytes& pattern, std::size_t bytes) {
  Bytes result(bytes);
  for (std::size_t at = 0; at < bytes && !pattern.empty(); at += pattern.size()) {
    std::memcpy(&result[at], pattern.data(), std::min(pattern.size(), bytes - at));
  }
  return result;
}

/// The user's sample, else seeded floats. Integers may be indices, so they are zeros.
inline Bytes make_sample(const InputRequest& input, std::size_t bytes, Draw draw, Spread spread) {
  Bytes sample = repeated(input.sample, bytes);
  if (!input.sample.empty()) return sample;
  visit_dtype(part_of(input.dtype), [&]<class T>(T /*type*/) {
    if constexpr (FloatElement<T>) {
      for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
        const Block128 bits = philox(draw, at);
        const auto unit = 1 - fraction<T>(bits.x, bits.y);
        write_at(sample, at, T(spread == Spread::narrow ? unit : 16 * unit - 8));
      }
    }
  });
  return sample;
}

/// The call that `verify` repeats. Seeded values are a short pattern, which keeps files small.
inline Sample sample_call(const Signature& signature, const std::vector<InputRequest>& inputs,
                          std::optional<double> tolerance) {
  constexpr std::size_t period = 1021;  // a prime, so that rows differ
  Sample sample{opt_shape(signature), {}, tolerance};
  const std::vector<std::int64_t> sizes = sizes_at(signature, sample.shape);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const InputRequest& input = inputs[i];
    const std::size_t each = size_of(input.dtype);
    const auto count = static_cast<std::size_t>(input_shape(signature.inputs[i], sizes).count());
    const std::size_t bytes = has_seeded_floats(input) ? period * each : input.sample.size();
    sample.inputs.push_back(
        make_sample(input, std::min(bytes, count * each), {0, i}, Spread::narrow));
  }
  return sample;
}

/// Something that a run produced or may have changed.
struct Result {
  std::string what;
  DType dtype;
  Bytes bytes;
};

/// Where two runs first differ, as text. Without a tolerance any bit counts; with one, floats
/// match if `|a - b| <= tolerance * max(1, |a|)`.
inline std::optional<std::string> difference(const std::vector<Result>& expected,
                                             const std::vector<Result>& actual,
                                             std::optional<double> tolerance = {}) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Result& a = expected[i];
    if (i >= actual.size() || a.bytes.size() != actual[i].bytes.size())
      return a.what + " changes size";
    const Bytes& b = actual[i].bytes;
    if (a.bytes == b) continue;
    std::optional<std::string> found;
    visit_dtype(part_of(a.dtype), [&]<class T>(T /*type*/) {
      using Number = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
      for (std::size_t at = 0; at < b.size() && !found; at += sizeof(T)) {
        if (std::memcmp(&a.bytes[at], &b[at], sizeof(T)) == 0) continue;
        const auto x = read_at<Number>(a.bytes, at);
        const auto y = read_at<Number>(b, at);
        if constexpr (FloatElement<T>) {
          const double scale = std::max(1.0, std::abs(double{x}));
          if (tolerance && std::isfinite(scale) &&
              std::abs(double{x} - double{y}) <= *tolerance * scale)
            continue;
        }
        if constexpr (FloatElement<T> || std::integral<T>) {
          found =
              text(a.what, " has ", +y, " at element ", at / size_of(a.dtype), " instead of ", +x);
        }
      }
    });
    if (found) return found;
  }
  return std::nullopt;
}

/// Waits for a view's contents.
template <Backend B>
Bytes contents_of(const View<B>& view, StreamState<B>& stream) {
  Bytes bytes(view.bytes());
  view.download(bytes.data(), stream);
  return bytes;
}

/// Some of a storage's memory: elements of `dtype` if it is a whole number of them, else bytes.
template <Backend B>
View<B> part(const StorageRef<B>& storage, Range range, DType dtype = DType::uint8) {
  if (range.bytes % size_of(dtype) != 0) dtype = DType::uint8;
  return {storage, pointer_to(range.base), {range.bytes / size_of(dtype)}, dtype};
}

template <Backend B>
View<B> bytes_view(const StorageRef<B>& storage) {
  return part(storage, storage->range());
}

/// Gives `visit(address, bytes)` a view's contents, a few megabytes at a time. No piece is empty,
/// and no aligned word is split.
template <Backend B, class Visit>
void for_each_piece(const View<B>& view, StreamState<B>& stream, Visit visit) {
  constexpr std::uint64_t most = std::uint64_t{4} << 20;
  Bytes piece;
  const Range whole = view.range();
  for (Address at = whole.base; at < whole.end(); at += piece.size()) {
    piece.resize(std::min(most - at % 8, whole.end() - at));
    part(view.storage, {at, piece.size()}).download(piece.data(), stream);
    visit(at, piece);
  }
}

}  // namespace reprise::detail
