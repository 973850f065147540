#pragma once

// Runs a plan once, outside any lane: for proofs, and for `verify`.

#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/detail/runtime/instance.hpp>
#include <reprise/signature.hpp>

#include <array>
#include <cstddef>
#include <cstring>
#include <span>

namespace reprise::detail {

/// All ones: a NaN, which no arithmetic hides.
inline constexpr std::byte poison{0xff};

template <Backend B>
View<B> filled(View<B> view, std::byte value, StreamState<B>& stream) {
  view.fill(std::array{value}, stream);
  return view;
}

/// Uploads `samples` to the first of `arguments`, which are the inputs and then the outputs, runs
/// the plan with its scratch full of `filler`, and waits.
template <Backend B>
void replay(const Plan& plan, const Signature& signature, const Bindings<B>& bindings,
            std::span<const View<B>> arguments, std::span<const Bytes> samples, Draw draw,
            StreamState<B>& stream, std::byte filler = poison) {
  CallValues values(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (i < samples.size() && signature.inputs[i].scalar) {
      values[i] = 0;
      std::memcpy(&values[i], samples[i].data(), samples[i].size());
      continue;
    }
    if (i < samples.size()) arguments[i].upload(samples[i], stream);
    values[i] = address_of(arguments[i].data);
  }
  const View<B> scratch =
      filled(View<B>::allocate({plan.scratch_bytes}, DType::uint8, stream), filler, stream);
  values.set_rest(address_of(scratch.data), draw);
  Instance<B>(plan, samples.size(), bindings).launch(values, stream.handle());
  B::synchronize(stream.handle());
}

}  // namespace reprise::detail
