#pragma once

// Holds replays to a reference run.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/difference.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Backups of all that a run produced or may have changed.
template <Backend B>
using Results = std::vector<Labelled<B>>;

/// An `observe` for `run_sample` that adds to `results`.
template <Backend B>
auto collecting(Results<B>& results, Backups<B>& backups) {
  return [&](const Labelled<B>& live) {
    results.push_back({live.label, backups.take(live.view), live.may_hold_addresses, live.shared});
  };
}

/// Makes equal the words of `b` that differ from `a` only as pointers to two runs' tensors do.
template <Backend B>
void equate_addresses(const Bytes& a, Bytes& b, int device) {
  auto& allocator = Context<B>::of(device).allocator();
  for (std::size_t at = 0; at + sizeof(Address) <= a.size(); at += sizeof(Address)) {
    const Address first = read_at(a, at);
    if (first != read_at(b, at) && allocator.find(first) && allocator.find(read_at(b, at)))
      write_at(b, at, first);
  }
}

/// Where two runs first differ, as text.
template <Backend B>
std::optional<std::string> difference(const Results<B>& expected, const Results<B>& actual,
                                      StreamState<B>& stream,
                                      std::optional<double> tolerance = std::nullopt) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto& [label, a, may_hold_addresses, shared] = expected[i];
    if (i >= actual.size() || a.bytes() != actual[i].view.bytes()) return label + " changes size";
    const View<B>& b = actual[i].view;
    if (same_contents(a, b, stream)) continue;
    for (const Range& piece : pieces_of({0, a.bytes()})) {
      const Bytes wanted = contents_of(part(a, piece), stream);
      Bytes got = contents_of(part(b, piece), stream);
      if (may_hold_addresses) equate_addresses<B>(wanted, got, stream.device());
      const auto found = first_difference(a.dtype, wanted, got, tolerance, piece.base);
      if (found) return text(label, ' ', *found, shared ? text("; ", if_shared) : "");
    }
  }
  return std::nullopt;
}

template <Backend B>
class Judge {
 public:
  /// `run_reference` is called once now, and a few times more if a replay ever differs. `cause`
  /// says why it may differ from itself, if that is known.
  Judge(std::function<Results<B>()> run_reference, std::optional<double> tolerance,
        StreamState<B>& stream, std::string cause = "")
      : run_reference_(std::move(run_reference)),
        cause_(std::move(cause)),
        tolerance_(tolerance),
        stream_(stream),
        expected_(run_reference_()) {}

  /// What is wrong with a replay's results, if anything. The tolerance applies only if the
  /// reference differs from itself; without one, that throws `CaptureError`.
  std::optional<std::string> mismatch(const Results<B>& actual) {
    auto found = difference(expected_, actual, stream_);
    if (!found) return found;
    // Work that adds in any order can agree with itself by chance.
    for (; !unsteady_ && reruns_ < 4; ++reruns_)
      unsteady_ = difference(expected_, run_reference_(), stream_);
    if (!unsteady_) return found;
    if (tolerance_) return difference(expected_, actual, stream_, tolerance_);
    throw CaptureError(
        text("the result changes from run to run (", *unsteady_, "), so no replay can be checked; ",
             !cause_.empty() ? cause_
                             : "if the cause is rounding, set the options' tolerance, else look "
                               "for memory that is read before it is written, or for work that "
                               "races on stream 0"));
  }

 private:
  std::function<Results<B>()> run_reference_;
  std::string cause_;
  std::optional<double> tolerance_;
  StreamState<B>& stream_;
  Results<B> expected_;
  std::optional<std::string> unsteady_;  // how the reference differed from itself
  int reruns_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
