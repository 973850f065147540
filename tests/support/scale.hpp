#pragma once

#include <reprise/compile.hpp>
#include <reprise/ops.hpp>

#include "support/executables.hpp"

namespace reprise::test {

/// `(x + 1) * weight`, which has a temporary and a weight of {2, 3}.
template <class Tag>
rp::Executable<Tag> make_scale() {
  const auto weight = floats<Tag>({2, 3});
  return rp::compile<Tag>([&](const Floats<Tag>& x) { return (x + 1) * weight; },
                          {.weights = {{"weight", weight}}}, rp::InputInfo<float>{"x", {2}});
}

}  // namespace reprise::test
