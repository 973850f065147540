#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Works out the outputs' half of a signature from what the function returns at each shape.
class OutputTracker {
 public:
  explicit OutputTracker(std::vector<std::string> names) : names_(std::move(names)) {}

  void add(std::span<const DType> dtypes, std::span<const Shape> shapes,
           std::span<const std::int64_t> sizes) {
    if (!std::exchange(started_, true)) start(dtypes, shapes, sizes.size());
    const auto same_rank = [](const Shape& s, const Parameter& p) {
      return s.rank() == p.shape.size();
    };
    if (!std::ranges::equal(dtypes, outputs_, {}, {}, &Parameter::dtype) ||
        !std::ranges::equal(shapes, outputs_, same_rank)) {
      throw CaptureError(
          "the function's results change in number, element type or rank from one run to another; "
          "only their sizes may follow the inputs");
    }
    auto equal_dims = equal_dims_.begin();
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      for (std::size_t a = 0; a < shapes[i].rank(); ++a) {
        const std::int64_t size = shapes[i][a];
        Axis& axis = outputs_[i].shape[a];
        axis.min = std::min(axis.min, size);
        axis.max = std::max(axis.max, size);
        std::erase_if(*equal_dims++, [&](std::size_t dim) { return sizes[dim] != size; });
      }
    }
  }

  [[nodiscard]] std::vector<Parameter> outputs() const {
    std::vector<Parameter> result = outputs_;
    auto equal_dims = equal_dims_.begin();
    for (Parameter& output : result) {
      for (Axis& axis : output.shape) {
        if (const auto& dims = *equal_dims++; !dims.empty()) axis.dim = dims.front();
      }
    }
    return result;
  }

 private:
  void start(std::span<const DType> dtypes, std::span<const Shape> shapes, std::size_t dims) {
    if (!names_.empty() && names_.size() != dtypes.size()) {
      throw ArgumentError(text("output_names has ", counted(names_.size(), "name"),
                               ", but the function returns ", counted(dtypes.size(), "tensor")));
    }
    std::vector<std::size_t> all_dims(dims);
    std::iota(all_dims.begin(), all_dims.end(), std::size_t{0});
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
      outputs_.push_back({names_.empty() ? text("output", i) : names_[i], dtypes[i]});
      for (const std::int64_t size : shapes[i]) {
        outputs_.back().shape.push_back({size, size});
        equal_dims_.push_back(all_dims);
      }
    }
    require_distinct_names(outputs_, "outputs");
  }

  std::vector<std::string> names_;
  bool started_ = false;
  std::vector<Parameter> outputs_;
  std::vector<std::vector<std::size_t>> equal_dims_;  // for each axis of each output, in turn
};

}  // namespace reprise::inline REPRISE_ABI::detail
