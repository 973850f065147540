#pragma once

#include <reprise/detail/proof/checkpoint.hpp>
#include <reprise/detail/proof/claims.hpp>
#include <reprise/detail/proof/judge.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <cstddef>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Looks after the caller's memory while trial runs use it: backs it up, puts it back, and tells
/// when something has changed it that should not have.
template <Backend B>
class Custody {
 public:
  Custody(const Bindings<B>& bindings, Backups<B>& backups)
      : buffers_(bindings.buffers),
        stream_(backups.stream()),
        checkpoint_(backups, &claims_),
        before_warm_up_(backups, &claims_) {}

  [[nodiscard]] Checkpoint<B>& checkpoint() noexcept { return checkpoint_; }
  [[nodiscard]] const RangeSet& pinned() const noexcept { return in_pinned_; }
  [[nodiscard]] std::size_t size() const noexcept { return late_.size(); }

  void claim(const StorageRef<B>& storage, bool exclusive) { claims_.add(storage, exclusive); }

  /// Takes the next buffer into custody. A `late` one was found only after a run had used it.
  void admit(bool late) {
    const LiveBuffer<B>& buffer = buffers_[late_.size()];
    if (!buffer.shared)
      claim(buffer.view.storage, !buffer.name.empty() && buffer.role != Role::weight);
    zero_unwritten(*buffer.view.storage, stream_);
    checkpoint_.add(buffer.view);
    if (!buffer.view.storage->keeps_alive()) freeable_.push_back(late_.size());
    late_.push_back(late && buffer.origin != Origin::library);
  }

  /// Takes in pinned memory that the graph points to.
  void watch(const View<B>& pinned) {
    for (const Range& gap : in_pinned_.gaps_in(pinned.range()))
      checkpoint_.add(pinned_.emplace_back(part(pinned.storage, gap)));
    in_pinned_.add(pinned.range());
  }

  /// A run is about to use memory that is not in custody yet. A failure puts back a tensor, but
  /// other memory only if it is to blame: a library may have filled in a table there that it will
  /// not fill again.
  void before_unprotected_write(const View<B>& view, bool is_tensor) {
    if (in_exposed_.gaps_in(view.range()).empty()) return;
    if (is_tensor) claim(view.storage, false);
    zero_unwritten(*view.storage, stream_);
    before_warm_up_.add(view);
    in_exposed_.add(view.range());
    exposed_.push_back({view, is_tensor});
  }

  /// For a function that has not yet run to its end, and so has finished nothing.
  void blame_all_exposed() {
    for (Exposed& each : exposed_) each.restored = true;
  }

  /// Has each run compare and restore the state that is known now.
  [[nodiscard]] SampleSetup<B> setup(const Signature& signature) const {
    SampleSetup<B> result{signature, stream_, checkpoint_, pinned_};
    for (const View<B>& view : pinned_) result.observed.push_back({"pinned memory", view});
    for (std::size_t i = 0; i < late_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      if (buffer.role != Role::state || late_[i]) continue;
      (buffer.shared ? result.shared : result.restored).push_back(buffer.view);
      if (!is_stray_tensor(buffer)) result.observed.push_back(labelled(buffer));
    }
    return result;
  }

  /// Whether there is any state that each run puts back.
  [[nodiscard]] bool restores_state() const {
    for (std::size_t i = 0; i < late_.size(); ++i) {
      if (buffers_[i].role == Role::state && !late_[i]) return true;
    }
    return false;
  }

  /// The caller's state that differs from its backup, and is about to be put back.
  [[nodiscard]] std::vector<Labelled<B>> changed_state() const {
    std::vector<Labelled<B>> changed;
    for (const View<B>& view : pinned_) {
      if (checkpoint_.has_changed(view)) changed.push_back({"pinned memory", view});
    }
    for (std::size_t i = 0; i < late_.size(); ++i) {
      if (is_changed_state(i)) changed.push_back(labelled(buffers_[i]));
    }
    return changed;
  }

  /// The state that runs leave as they please, since its first contents are not known.
  [[nodiscard]] std::vector<Labelled<B>> late_state() const {
    std::vector<Labelled<B>> late;
    for (std::size_t i = 0; i < late_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      if (late_[i] && buffer.role == Role::state && !is_stray_tensor(buffer))
        late.push_back({buffer.label(), buffer.view, true});
    }
    return late;
  }

  /// Throws the `CaptureError` for late state that runs depend on, or that was the caller's tensor.
  [[noreturn]] void refuse_late(const Labelled<B>& state) {
    for (Exposed& each : exposed_) each.restored |= each.view.range().overlaps(state.view.range());
    throw CaptureError(text("the function changes ", state.label,
                            ", which could not be found before the function had run once; declare "
                            "it in the options' state or scratch"));
  }

  /// For a buffer that the graph is certain to write. A warm-up has then written it too.
  void require_found_in_time(std::size_t number) {
    const LiveBuffer<B>& buffer = buffers_[number];
    if (late_[number] && was_callers_tensor(buffer)) refuse_late({buffer.label(), buffer.view});
  }

  /// Throws `CaptureError` if the function has freed memory that a graph points to.
  void require_present() const {
    for (const std::size_t i : freeable_) detail::require_present(buffers_[i]);
  }

  void require_weights_unchanged() {
    for (std::size_t i = 0; i < late_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      if (buffer.role != Role::weight || !checkpoint_.has_changed(buffer.view)) continue;
      claims_.require_own_change(buffer.view.storage);
      refuse_write(buffer, if_others_write);
    }
  }

  /// Throws `CaptureError` if eager runs have left a change that was not put back.
  void check_run() {
    require_weights_unchanged();
    for (std::size_t i = 0; i < late_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      const bool suspect =
          late_[i] ? was_callers_tensor(buffer) : buffer.shared && !is_stray_tensor(buffer);
      if (!suspect || !checkpoint_.has_changed(buffer.view)) continue;
      if (late_[i]) refuse_late({buffer.label(), buffer.view});
      refuse_change(buffer);
    }
  }

  /// Takes what runs have left in late state, or in a library's, for its first contents.
  void settle() const {
    for (std::size_t i = 0; i < late_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      const bool stays =
          buffer.origin == Origin::library || (late_[i] && !was_callers_tensor(buffer));
      if (stays && buffer.role == Role::state) checkpoint_.update(buffer.view);
    }
  }

  /// Nothing runs during a capture, so nothing should change. Throws `CaptureError` if it has.
  void check_captures() {
    for (const View<B>& view : pinned_) {
      if (checkpoint_.has_changed(view)) refuse_host_write();
    }
    for (std::size_t i = 0; i < late_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      const bool may_change = buffer.role == Role::state || !buffer.variable.empty();
      if (!may_change || is_stray_tensor(buffer) || !checkpoint_.has_changed(buffer.view)) continue;
      if (buffer.origin != Origin::library) refuse_change(buffer);
      checkpoint_.update(buffer.view);  // it has made a table for a new shape
    }
  }

  /// Work that escapes a capture changes nothing if it resets state to what that holds already. So
  /// this repeats the check for `capture()`, while the state is as a run has left it.
  template <class Capture>
  void check_capture_after_run(Backups<B>& backups, Capture capture) {
    Checkpoint<B> after_run(backups);
    std::vector<const LiveBuffer<B>*> changed;
    for (std::size_t i = 0; i < late_.size(); ++i) {
      if (!is_changed_state(i)) continue;
      after_run.add(buffers_[i].view);
      changed.push_back(&buffers_[i]);
    }
    if (changed.empty()) return;
    capture();
    for (const LiveBuffer<B>* buffer : changed) {
      // Another thread's tensor may change at any time, but hardly back to what it held at first.
      if (is_stray_tensor(*buffer) ? !checkpoint_.has_changed(buffer->view)
                                   : after_run.has_changed(buffer->view))
        refuse_change(*buffer);
    }
  }

  /// After a failure, which may have been a write to anything. Only a run can say which words of
  /// shared memory are its own, so each has put those back itself.
  void restore_all() const {
    const auto restore = [](const Checkpoint<B>& from, const View<B>& view) {
      try {
        from.restore(view);
      } catch (const CaptureError&) {
        // Another thread may have made this change, so it stays.
      }
    };
    for (std::size_t i = 0; i < late_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      if (!buffer.shared && !(late_[i] && buffer.role == Role::state))
        restore(checkpoint_, buffer.view);
    }
    for (const View<B>& view : pinned_) restore(checkpoint_, view);
    for (const Exposed& each : exposed_) {
      if (each.restored) restore(before_warm_up_, each.view);
    }
  }

  [[noreturn]] static void refuse_host_write() {
    throw CaptureError(
        "pinned memory that the graph uses changed while the function was being captured; no call "
        "would repeat what the host writes there, so use Tensor::from_host or a scalar input");
  }

  [[noreturn]] static void refuse_write(const LiveBuffer<B>& weight, const char* more = "") {
    throw CaptureError(text("the function writes to ", weight.label(),
                            ", but weights are only read; declare it in the options' state, or, if "
                            "only a first run writes it, do that before compile",
                            more));
  }

 private:
  /// A change in contents does not say whose it is.
  static constexpr const char* if_others_write =
      ". If other code wrote to it meanwhile, that write has been undone";

  struct Exposed {
    View<B> view;
    bool restored;
  };

  static Labelled<B> labelled(const LiveBuffer<B>& buffer) {
    return {buffer.label(), buffer.view, buffer.name.empty(), buffer.shared};
  }

  /// A tensor that the function is not seen to use may be another thread's, which stale padding
  /// happens to point at.
  static bool is_stray_tensor(const LiveBuffer<B>& buffer) {
    return buffer.shared && buffer.view.storage->keeps_alive();
  }

  [[nodiscard]] bool is_changed_state(std::size_t number) const {
    const LiveBuffer<B>& buffer = buffers_[number];
    return buffer.role == Role::state && !late_[number] && buffer.origin != Origin::library &&
           checkpoint_.has_changed(buffer.view);
  }

  /// Whether a buffer lies in a tensor that the caller had before the function first ran.
  [[nodiscard]] bool was_callers_tensor(const LiveBuffer<B>& buffer) const {
    return !buffer.shared && in_exposed_.overlaps(buffer.range());
  }

  [[noreturn]] void refuse_change(const LiveBuffer<B>& buffer) {
    claims_.require_own_change(buffer.view.storage);
    throw CaptureError(text(buffer.label(), " was changed by work that is not in the graph. ",
                            capture_mistake::escaped,
                            buffer.shared ? text(". Or, ", if_shared) : if_others_write));
  }

  const std::vector<LiveBuffer<B>>& buffers_;
  std::vector<bool> late_;             // for each buffer
  std::vector<std::size_t> freeable_;  // the buffers that the caller alone keeps alive
  StreamState<B>& stream_;
  Claims<B> claims_;
  Checkpoint<B> checkpoint_;
  std::vector<View<B>> pinned_;
  RangeSet in_pinned_;
  Checkpoint<B> before_warm_up_;
  std::vector<Exposed> exposed_;
  RangeSet in_exposed_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
