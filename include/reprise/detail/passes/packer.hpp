#pragma once

#include <reprise/detail/program/function.hpp>
#include <reprise/detail/program/series.hpp>
#include <reprise/detail/program/variants.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Takes the plan of each shape in turn.
class Packer {
 public:
  /// The first and last shape of a variant.
  struct Ends {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
  };

  void add(Plan plan) {
    const std::size_t index = variant_for(plan);
    Open& variant = variants_[index];
    std::uint64_t field = 0;
    for_each_number(plan, [&](const auto& number) {
      const auto value = static_cast<std::int64_t>(number);
      if (variant.count == 0) variant.fields.push_back({value, false});
      Field& known = variant.fields[field];
      if (!known.varies && value != known.first) {
        known.varies = true;
        variant.series[field].push(known.first, variant.count);
      }
      if (known.varies) variant.series[field].push(value);
      ++field;
    });
    variant_of_.push(static_cast<std::int64_t>(index));
    place_of_.push(static_cast<std::int64_t>(variant.count++));
    arena_bytes_ = std::max(arena_bytes_, plan.arena_bytes);
    if (plan.tuning && variant.first.tuning) {
      std::uint64_t& largest = variant.first.tuning->captured_arena_bytes;
      largest = std::max(largest, plan.tuning->captured_arena_bytes);
    }
    variant.ends.last = shapes_++;
  }

  /// Moves the packed plans into `function`, and returns each variant's ends.
  std::vector<Ends> finish(Function& function) && {
    std::vector<Ends> ends;
    for (Open& open : variants_) {
      if (auto tuning = std::exchange(open.first.tuning, {})) function.tunings.push_back(*tuning);
      Variant& variant = function.variants.edit().emplace_back(Variant{std::move(open.first)});
      for (auto& [field, builder] : open.series) {
        variant.varying.push_back({field, std::move(builder).finish()});
      }
      ends.push_back(open.ends);
    }
    function.variant_of = std::move(variant_of_).finish();
    function.place_of = std::move(place_of_).finish();
    function.arena_bytes = arena_bytes_;
    return ends;
  }

 private:
  struct Field {
    std::int64_t first;
    bool varies;
  };
  struct Open {
    Plan first;
    Ends ends;
    std::uint64_t count = 0;
    std::vector<Field> fields{};
    std::map<std::uint64_t, SeriesBuilder> series{};
  };

  std::size_t variant_for(const Plan& plan) {
    for (std::size_t i = variants_.size(); i-- > 0;) {  // neighbours are most often alike
      if (same_structure(variants_[i].first, plan)) return i;
    }
    variants_.push_back({plan, {shapes_, shapes_}});
    return variants_.size() - 1;
  }

  std::vector<Open> variants_;
  SeriesBuilder variant_of_;
  SeriesBuilder place_of_;
  std::uint64_t shapes_ = 0;
  std::uint64_t arena_bytes_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
