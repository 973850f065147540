#pragma once

// From engines to others that have a copy of their state, and share their weights and code.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/package/bind.hpp>
#include <reprise/detail/package/clone_plan.hpp>
#include <reprise/detail/package/extract_bundle.hpp>
#include <reprise/detail/package/uploader.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Throws `CaptureError` unless all that the engine's calls may write can be found and moved.
template <Backend B>
void require_clonable(const Engine<B>& engine) {
  const Bindings<B>& bindings = engine.bindings();
  if (!bindings.unsavable_because.empty()) {
    throw CaptureError(
        text("cannot clone the executable, since it may use memory that cannot be "
             "copied: ",
             join(bindings.unsavable_because, std::identity{})));
  }
  for (const auto& [storage, touch] : bindings.held) {
    if (storage->kind() == MemoryKind::pinned && !only_reads(touch.access))
      throw CaptureError("cannot clone the executable: it writes to pinned memory; return that");
  }
  if (!engine.saved_outcomes() && B::Graphs::has_textures()) {
    throw CaptureError(
        "cannot clone while a texture or surface object exists: its handle looks like any integer, "
        "and may lead to the state; if the executable uses none, save it with "
        "SaveOptions::uses_no_textures, and clone what load returns");
  }
  for (const LiveBuffer<B>& buffer : bindings.buffers) require_present(buffer);
}

/// Adds the memory that the engine's kernels can reach by name.
template <Backend B>
void add_named_variables(const Engine<B>& engine, RangeSet& variables) {
  const Bindings<B>& bindings = engine.bindings();
  for (const LiveBuffer<B>& buffer : bindings.buffers) {
    if (!buffer.variable.empty()) variables.add(buffer.range());
  }
  if (engine.saved_outcomes() && bindings.origins_known) return;  // its file listed them all
  const NamedVariables named = B::Graphs::variables_named_by(bindings.kernels);
  if (!named.complete) {
    throw CaptureError(
        "cannot clone the executable: no reprise::Recorder saw its kernels, which may keep state "
        "in module variables; make one at the top of main, and link reprise::recorder");
  }
  for (const NamedVariable& variable : named.variables) variables.add(variable.range);
}

/// Makes the bindings of a clone. No call of the originals may be queued meanwhile.
template <Backend B>
class Cloner {
 public:
  Cloner(const Members<B>& originals, StreamState<B>& stream)
      : originals_(originals),
        stream_(stream),
        bundle_(extract_bundle(originals, WithCode::no, stream, "clone")),
        copied_(buffers_to_copy(bundle_)) {}

  std::vector<Bindings<B>> run(const RangeSet& variables) && {
    // Kernels reach a variable by name, so only a second load of their module gives them another.
    const bool reload = changes_variables(variables);
    if (reload) {
      bundle_ = extract_bundle(originals_, WithCode::yes, stream_, "clone");
      refuse_weights_in_variables();
      copied_ = buffers_to_copy(bundle_);
      code_ = B::Graphs::load_code(bundle_.whole.package.code);
    }
    const std::vector<View<B>> blocks = copy_blocks();
    PatchedCode<B> patched;
    for (std::size_t i = 0; i < bundle_.functions.size(); ++i) {
      Bindings<B>& bindings = bundle_.functions[i];
      const SavedFunction& function = bundle_.whole.package.functions[i];
      for (std::size_t k = 0; k < function.views.size(); ++k) {
        const BufferView& view = function.views[k];
        if (copied_[view.buffer]) move_to(blocks[view.buffer], view, bindings.buffers[k]);
      }
      bindings.guards.clear();
      // Of what is held, calls write only to empty tensors and to the old code's variables.
      const bool holds_old_code = reload && originals_.engines[i]->saved_outcomes();
      std::erase_if(bindings.held, [&](const StorageUse<B>& use) {
        return holds_old_code || !only_reads(use.touch.access);
      });
      if (!reload) continue;
      bind_code(bindings, code_, function.kernels);
      if (!bindings.patched.empty()) patched.add(function, bindings.kernels);
      patched.give_to(bindings);
    }
    return std::move(bundle_.functions);
  }

 private:
  [[nodiscard]] bool changes_variables(const RangeSet& variables) const {
    const std::vector<LiveBuffer<B>>& blocks = bundle_.whole.bindings.buffers;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (copied_[i] && variables.overlaps(blocks[i].range())) return true;
    }
    const auto writes_variable = [&](const StorageUse<B>& use) {
      return !only_reads(use.touch.access) && variables.overlaps(use.touch.range);
    };
    return std::ranges::any_of(bundle_.functions, [&](const Bindings<B>& function) {
      return std::ranges::any_of(function.held, writes_variable);
    });
  }

  /// The clone would have a weight of its own, which `set_weight` on the original would miss.
  void refuse_weights_in_variables() const {
    const Package& package = bundle_.whole.package;
    for (const SavedFunction& function : package.functions) {
      for (const BufferView& view : function.views) {
        const Buffer& block = package.buffers[view.buffer];
        if (view.name.empty() || block.role != Role::weight || !block.variable) continue;
        throw CaptureError(text("cannot clone the weight '", view.name,
                                "': it lies in the module variable ", block.variable->name,
                                ", and a clone needs modules of its own for the state in them; "
                                "keep either in a tensor, or declare the weight as state"));
      }
    }
  }

  /// Returns the clone's view of each block.
  std::vector<View<B>> copy_blocks() const {
    const std::vector<Buffer>& buffers = bundle_.whole.package.buffers;
    const int device = stream_.device();
    std::vector<View<B>> blocks = allocate_buffers<B>(buffers, copied_, device);
    find_variables(buffers, copied_, code_, device, blocks);
    Uploader<B> uploader(device);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const View<B>& original = bundle_.whole.bindings.buffers[i].view;
      if (copied_[i]) {
        uploader.duplicate(blocks[i].data, original.range());
        blocks[i].storage->order(stream_, Access::write);
      } else {
        blocks[i] = original;
      }
    }
    write_pointers(buffers, copied_, blocks, uploader);
    uploader.finish();
    return blocks;
  }

  static void move_to(const View<B>& block, const BufferView& view, LiveBuffer<B>& buffer) {
    buffer.view = view_in(block, view);
    buffer.withheld = withheld_in(buffer.view, view);
    buffer.shared = false;
  }

  const Members<B>& originals_;
  StreamState<B>& stream_;
  ExtractedBundle<B> bundle_;
  std::vector<bool> copied_;  // for each block
  LoadedCode code_;           // empty unless the clone has its own
};

template <Backend B>
Engines<B> clone_engines(const Members<B>& originals) {
  Engine<B>::forbid_inside_compile();
  const int device = originals.engines.front()->bindings().device;
  const typename B::OnDevice on(device);
  const typename B::RelaxedCaptureMode relaxed;
  RangeSet variables;
  originals.for_each([&](std::size_t i) {
    require_clonable(*originals.engines[i]);
    add_named_variables(*originals.engines[i], variables);
  });
  const auto stream = StreamRegistry<B>::create(device, 0);
  std::vector<Bindings<B>> bindings;
  Engine<B>::between_calls(originals.engines,
                           [&] { bindings = Cloner<B>(originals, *stream).run(variables); });

  // Only now, since `set_weight` holds the list of engines while it waits to pause the originals.
  std::vector<EngineParts> parts;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Engine<B>& original = *originals.engines[i];
    parts.push_back({original.function(), original.summary().metadata, original.saved_outcomes()});
  }
  return make_engines(std::move(parts), std::move(bindings));
}

}  // namespace reprise::inline REPRISE_ABI::detail
