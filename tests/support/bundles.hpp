#pragma once

// What the tests of bundles and clones share.

#include <reprise/bundle.hpp>

#include <string>

#include "support/functions.hpp"

namespace reprise::test {

/// The bundle, saved and loaded. One process can leave the files for another to load.
template <DeviceTag Tag>
Bundle<Tag> reloaded(const Bundle<Tag>& bundle, const SaveOptions& options = {}) {
  if (const auto earlier = next_file_in("REPRISE_TEST_LOAD_FROM"))
    return Bundle<Tag>::load(*earlier);
  require_saving<Tag>();
  const TemporaryFile temporary;
  const auto path = next_file_in("REPRISE_TEST_SAVE_TO").value_or(temporary.path());
  bundle.save(path, options);
  return Bundle<Tag>::load(path);
}

/// Runs the rest of the case twice: on the bundle as it was made, and saved and loaded.
template <DeviceTag Tag>
Bundle<Tag> compiled_then_loaded(const Bundle<Tag>& bundle, const SaveOptions& options = {}) {
  require_saving<Tag>();  // cloning needs the recorder too
  const bool loaded = GENERATE(false, true);
  return loaded ? reloaded(bundle, options) : bundle;
}

/// `x * weight`.
template <DeviceTag Tag>
Executable<Tag> times(const Floats<Tag>& weight, const std::string& name = "weight") {
  return unary<Tag>([&](const Floats<Tag>& x) { return x * weight; },
                    {.weights = {{name, weight}}});
}

/// `total += x`, which it also returns.
template <DeviceTag Tag>
Executable<Tag> adding_to(const Floats<Tag>& total, const std::string& name = "total") {
  const auto add = [&](const Floats<Tag>& x) {
    total += x;
    return total + 0;
  };
  return unary<Tag>(add, {.state = {{name, total}}});
}

/// "feed" does `total += x * weight`, and "read" returns `x * weight + total`, for which `total` is
/// a weight named "sum". The weight is {2, 3}, and the total starts at {10, 20}.
template <DeviceTag Tag>
Bundle<Tag> make_tally() {
  const auto weight = floats<Tag>({2, 3});
  const auto total = floats<Tag>({10, 20});
  const auto feed = unary<Tag>([&](const Floats<Tag>& x) { total += x * weight; },
                               {.weights = {{"weight", weight}},
                                .state = {{"total", total}},
                                .metadata = {{"does", "feed"}}});
  const auto read = unary<Tag>([&](const Floats<Tag>& x) { return x * weight + total; },
                               {.weights = {{"weight", weight}, {"sum", total}}});
  return Bundle<Tag>{{"feed", feed}, {"read", read}};
}

/// The total of `make_tally`, as "read" sees it.
template <DeviceTag Tag>
Values total_of(const Bundle<Tag>& tally) {
  return values(tally["read"](floats<Tag>({0, 0})));
}

template <DeviceTag Tag>
Values values(const AnyTensor<Tag>& tensor) {
  return tensor.template as<const float>().to_vector();
}

template <DeviceTag Tag>
detail::Address place_of(const AnyTensor<Tag>& tensor) {
  return detail::Inside::of(tensor).range().base;
}

}  // namespace reprise::test
