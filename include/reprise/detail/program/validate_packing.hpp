#pragma once

// Checks the series from which plans are unpacked.

#include <reprise/detail/program/function.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/program/require.hpp>
#include <reprise/detail/program/series.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/program/variants.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::validation {

/// The position after run `index`, in a series of `length` values.
inline std::uint64_t end_of_run(const Series& series, std::size_t index, std::uint64_t length) {
  return index + 1 < series.runs.size() ? series.runs[index + 1].start : length;
}

struct Bounds {
  std::int64_t min = std::numeric_limits<std::int64_t>::min();
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
  bool operator==(const Bounds&) const = default;
};

/// Checks each run, not each value: a run is monotonic, so its first and last values bound it.
inline void check_series(const Series& series, std::uint64_t length, Bounds bounds,
                         const char* what) {
  require(!series.runs.empty() && series.runs.front().start == 0, "the series of ", what,
          " does not start at 0");
  for (std::size_t i = 0; i < series.runs.size(); ++i) {
    const Run& run = series.runs[i];
    const std::uint64_t end = end_of_run(series, i, length);
    require(run.start < end && run.period != 0, "the series of ", what,
            " has a run that is out of order, past the end or of period 0");
    if (bounds == Bounds{}) continue;  // a 64-bit field may wrap
    std::int64_t last = 0;
    require(!__builtin_mul_overflow(run.step, (end - 1 - run.start) / run.period, &last) &&
                !__builtin_add_overflow(run.first, last, &last) &&
                bounds.min <= std::min(run.first, last) && std::max(run.first, last) <= bounds.max,
            "the series of ", what, " leaves the range ", bounds.min, "..", bounds.max);
  }
}

/// The shapes that belong to a variant.
struct Members {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

/// Checks that the places of each variant's shapes count up from 0.
inline std::vector<Members> check_numbering(const Function& function) {
  const std::uint64_t shapes = shape_count(function.signature);
  const Series& variant_of = function.variant_of;
  const Series& place_of = function.place_of;
  require(!function.variants->empty(), "there are no variants");
  require(function.tunings.empty() || function.tunings.size() == function.variants->size(),
          "there are ", function.tunings.size(), " tunings for ", function.variants->size(),
          " variants");
  check_series(variant_of, shapes, {0, std::ssize(*function.variants) - 1}, "variants");
  check_series(place_of, shapes, {}, "places");

  std::vector<Members> members(function.variants->size());
  std::size_t variant_run = 0;
  std::size_t place_run = 0;
  for (std::uint64_t shape = 0, stretches = 0; shape < shapes; ++stretches) {
    require(stretches < limits::stretches, "the shapes change variant more than ",
            limits::stretches, " times, which is the limit");
    if (shape == end_of_run(variant_of, variant_run, shapes)) ++variant_run;
    if (shape == end_of_run(place_of, place_run, shapes)) ++place_run;
    // The longest stretch with one variant and one run of places.
    const Run& run = variant_of.runs[variant_run];
    std::uint64_t length = std::min(end_of_run(variant_of, variant_run, shapes),
                                    end_of_run(place_of, place_run, shapes)) -
                           shape;
    if (run.step != 0) length = std::min(length, run.period - (shape - run.start) % run.period);

    Members& variant = members[static_cast<std::size_t>(Series::value_in(run, shape))];
    if (variant.count == 0) variant.first = shape;
    // Three places are enough: a run that rises by one twice in a row has step 1 and period 1.
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(length, 3); ++i) {
      const std::int64_t place = Series::value_in(place_of.runs[place_run], shape + i);
      require(std::cmp_equal(place, variant.count + i), "shape ", shape + i, " has place ", place,
              " in its variant, not ", variant.count + i);
    }
    variant.count += length;
    shape += length;
  }
  return members;
}

/// Checks that each varying value fits its field, and that output sizes stay within the signature.
inline void check_varying(const Signature& signature, const Variant& variant,
                          std::uint64_t shapes) {
  if (variant.varying.empty()) return;
  std::vector<Bounds> leading(2);  // `arena_bytes` and `draws`, and then the sizes of the outputs
  for (const Parameter& output : signature.outputs) {
    for (const Axis& axis : output.shape) leading.push_back({axis.min, axis.max});
  }
  auto next = variant.varying.begin();
  std::uint64_t fields = 0;
  for_each_number(variant.first, [&](const auto& number) {
    const std::uint64_t field = fields++;
    if (next == variant.varying.end() || next->field != field) return;
    const Bounds of_type = sizeof number == 4 ? Bounds{0, 0xffffffff} : Bounds{};
    check_series((next++)->values, shapes, field < leading.size() ? leading[field] : of_type,
                 "a varying field");
  });
  if (next == variant.varying.end()) return;
  throw FormatError(
      text("varying field ", next->field, " is out of order, or not one of the plan's ", fields));
}

}  // namespace reprise::inline REPRISE_ABI::detail::validation
