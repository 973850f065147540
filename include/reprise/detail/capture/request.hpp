#pragma once

// What `compile` or `adopt` was asked for, with the tag and the element types taken out.

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/input_request.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
struct DeclaredBuffer {
  std::string name;
  Role role;
  View<B> view;
};

template <Backend B>
struct Request {
  using Work = std::function<std::vector<View<B>>(std::span<const View<B>>)>;

  int device = 0;
  Work function{};  ///< None for a graph that is adopted.
  std::vector<InputRequest> inputs{};
  std::vector<DeclaredBuffer<B>> buffers{};
  std::vector<View<B>> scratch{};
  std::vector<std::string> output_names{};
  bool warm_up = false;
  bool writes_no_variables = false;
  bool optimize = false;
  bool early_launch = true;
  /// Takes the widest order and every early launch, fast or not, so that tests can rely on them.
  bool untimed = false;
  std::function<void(std::uint64_t, std::uint64_t)> tuning_progress{};
  std::vector<Range> temporaries{};  ///< Within `scratch`, for `adopt`.
  std::optional<double> tolerance{};
  std::uint64_t max_shapes = 0;
  std::function<void(std::uint64_t, std::uint64_t)> progress{};
  std::map<std::string, std::string> metadata{};
};

}  // namespace reprise::inline REPRISE_ABI::detail
