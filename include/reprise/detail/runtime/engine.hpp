#pragma once

#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/device/late_release.hpp>
#include <reprise/detail/passes/scalars.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/validate.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/detail/runtime/aliases.hpp>
#include <reprise/detail/runtime/arenas.hpp>
#include <reprise/detail/runtime/argument_checks.hpp>
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/detail/runtime/engine_list.hpp>
#include <reprise/detail/runtime/entry.hpp>
#include <reprise/detail/runtime/instance.hpp>
#include <reprise/detail/runtime/lanes.hpp>
#include <reprise/detail/runtime/names.hpp>
#include <reprise/detail/runtime/ordering.hpp>
#include <reprise/detail/runtime/shape_matcher.hpp>
#include <reprise/detail/runtime/staging.hpp>
#include <reprise/detail/runtime/write_locks.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A function and its bindings, ready for calls from any thread. Copies of an executable share one.
template <Backend B>
class Engine : public std::enable_shared_from_this<Engine<B>> {
 public:
  using Stream = StreamState<B>;
  using Arguments = std::span<const Argument<B>>;

  /// Only an executable that was loaded has `saved_outcomes`. With no `arenas`, it has its own.
  Engine(Function function, Bindings<B> bindings, Metadata metadata,
         std::optional<std::vector<Outcome>> saved_outcomes = std::nullopt,
         std::shared_ptr<Arenas<B>> arenas = nullptr)
      : function_(std::move(function)),
        bindings_(std::move(bindings)),
        metadata_(std::move(metadata)),
        saved_outcomes_(std::move(saved_outcomes)),
        summary_{function_.signature, metadata_, intern_names(function_.signature.outputs),
                 Context<B>::of(bindings_.device), bindings_.device},
        arenas_(arenas ? std::move(arenas) : std::make_shared<Arenas<B>>(function_.arena_bytes)) {
    for (const LiveBuffer<B>& buffer : bindings_.buffers) add_uses(buffer);
    uses_.insert(uses_.end(), bindings_.held.begin(), bindings_.held.end());
    ordering_ = Ordering<B>(uses_, bindings_.guards);
    write_locks_ = WriteLocks(locks_to_take());
    inputs_read_only_ = std::ranges::none_of(function_.signature.inputs, &Parameter::in_place);
  }

  [[nodiscard]] const Function& function() const noexcept { return function_; }
  [[nodiscard]] const Bindings<B>& bindings() const noexcept { return bindings_; }
  [[nodiscard]] const EngineSummary<B>& summary() const noexcept { return summary_; }
  /// What the function's sample gave when it was saved.
  [[nodiscard]] const std::optional<std::vector<Outcome>>& saved_outcomes() const noexcept {
    return saved_outcomes_;
  }
  [[nodiscard]] const std::shared_ptr<Arenas<B>>& arenas() const noexcept { return arenas_; }
  [[nodiscard]] Stream& current_stream() const noexcept {
    return *summary_.context.current_stream();
  }

  [[nodiscard]] Plan plan(std::uint64_t shape) const {
    return checked_plan(function_, bindings_.buffers.size(), shape);
  }

  /// Queues one call. The arguments are in the signature's order. Outputs with no storage are
  /// allocated; the others are the caller's.
  // NOLINTNEXTLINE(misc-no-recursion): once, to make the device current
  void call(Arguments arguments, std::span<View<B>> outputs, Stream& stream) {
    Process::require_not_forked();
    if (!B::is_current(bindings_.device)) [[unlikely]] {
      const typename B::OnDevice on(bindings_.device);
      return call(arguments, outputs, stream);
    }
    check_count(function_.signature, arguments.size());
    Call call{arguments, outputs, CallValues(arguments.size() + outputs.size())};
    const std::uint64_t shape = check_inputs(call);
    if (Scope<B>::current() != nullptr || B::is_capturing(stream.handle())) [[unlikely]]
      return call_nested(call, shape, stream);

    const auto [lock, lane] = lanes_.lock(stream);
    Instance<B>& instance = lane.instance(shape, [&] { return instantiate(shape); });
    const Address arena = arena_of(lane, stream);
    const auto order = [&, &revision = lane.revision()] { ordering_.order(stream, revision); };
    const auto launch = [&](const CallValues& now) { instance.launch(now, stream); };

    // Calls that share state are ordered on the device as they are ordered here.
    const std::scoped_lock writing(write_locks_);
    if (!is_plain(call)) [[unlikely]]
      return queue(call, shape, instance, arena, stream, order, launch);

    for (std::size_t i = 0; i < outputs.size(); ++i) {
      View<B>& output = outputs[i];
      output.shape = instance.output_shapes()[i];
      output.dtype = function_.signature.outputs[i].dtype;
      output.storage = summary_.context.allocator().allocate(output.bytes(), stream);
      output.data = output.storage->data();
      call.values[arguments.size() + i] = address_of(output.data);
    }
    for (const Argument<B>& argument : arguments) {
      if (argument.view != nullptr) argument.view->storage->order(stream, Access::read);
    }
    order();
    instance.launch(values_of(call, instance, arena, stream), stream);
  }

  /// Instantiates a shape for a stream, and keeps it for as long as the stream has its lane. The
  /// caller may have built the instance already.
  void prepare(std::uint64_t shape, Stream& stream, Instance<B>* built = nullptr) {
    const Signature& signature = function_.signature;
    const typename B::OnDevice on(bindings_.device);
    if (Scope<B>::in_capture() || B::is_capturing(stream.handle()))
      return;  // calls in a capture use no lane
    const auto [lock, lane] = lanes_.lock(stream);
    Instance<B>& instance = lane.instance(
        shape, [&] { return built != nullptr ? std::move(*built) : instantiate(shape); }, true);

    // CUDA validates a copy node's addresses when the graph is built, so every argument is pointed
    // at one real allocation. Nothing runs.
    const auto sizes = sizes_at(signature, shape);
    std::size_t bytes = 1;
    for (const Parameter& input : signature.inputs) {
      bytes = std::max(bytes, View<B>::bytes_in(input_shape(input, sizes), input.dtype));
    }
    for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
      bytes = std::max(bytes,
                       View<B>::bytes_in(instance.output_shapes()[i], signature.outputs[i].dtype));
    }
    const StorageRef<B> somewhere = summary_.context.allocator().allocate(bytes, stream);
    const std::size_t parameters = signature.inputs.size() + signature.outputs.size();
    CallValues values(parameters);
    for (std::size_t i = 0; i < parameters; ++i) values[i] = somewhere->range().base;
    values.set_rest(arena_of(lane, stream), {});
    instance.prepare(values, stream);
  }

  static void forbid_inside_compile() {
    if (Scope<B>::current() == nullptr) return;
    throw CaptureError(
        "clone, save, verify or set_weight was called inside a function that is being compiled, "
        "where no later call would repeat it; call it before or after compile");
  }

  /// Runs `work` while no call is being queued, so that each call sees all of it or none.
  template <class Work>
  void between_calls(Work work) {
    forbid_inside_compile();
    const auto paused = lanes_.pause();
    const std::scoped_lock writing(write_locks_);
    work();
  }

  /// The same for the calls of several engines, which may be listed more than once.
  template <class Work>
  static void between_calls(const Engines<B>& engines, Work work) {
    forbid_inside_compile();
    std::vector<WriteLock*> locks;
    for (const std::shared_ptr<Engine>& engine : engines) {
      for (WriteLock* lock : engine->locks_to_take()) locks.push_back(lock);
    }
    const auto paused = pause(engines);
    WriteLocks all(std::move(locks));
    const std::scoped_lock writing(all);
    work();
  }

  /// Copies `value` over a weight, between the calls of every engine that uses its memory.
  static void overwrite(const View<B>& weight, const View<B>& value, Stream& stream) {
    forbid_inside_compile();
    EngineList<B>::with_all([&](const auto& engines) {
      Engines<B> users;
      std::vector<Storage<B>*> aliases;  // each borrow of the memory has its own streams
      std::vector<WriteLock*> locks;
      for (const std::shared_ptr<Engine>& engine : engines) {
        const std::size_t known = aliases.size();
        for (const StorageUse<B>& use : engine->uses_) {
          if (!use.storage->range().overlaps(weight.range())) continue;
          aliases.push_back(use.storage.get());
          locks.push_back(&use.storage->write_lock());
        }
        if (aliases.size() != known) users.push_back(engine);
      }
      const auto paused = pause(users);
      WriteLocks all(std::move(locks));
      const std::scoped_lock writing(all);
      for (Storage<B>* alias : aliases) alias->order(stream, Access::write);
      weight.copy_from(value, stream);
    });
  }

  /// Orders `stream` after earlier work on what every call touches.
  void order(Stream& stream) const { ordering_.order(stream); }

 private:
  using Flow = typename Staging<B>::Flow;

  /// The caller's memory that a call writes to: a range, often empty, for each input and output.
  using Written = SmallVector<Range, 8>;

  struct Call {
    Arguments arguments;
    std::span<View<B>> outputs;
    CallValues values;
    Address address_bits = 0;  ///< The OR of the tensor arguments' addresses, to test alignment.

    [[nodiscard]] bool has_outputs() const { return !outputs.empty() && outputs[0].storage; }
  };

  /// These tell a `compile` that calls this executable all that it must know of the buffer.
  void add_uses(const LiveBuffer<B>& buffer) {
    // Stored pointers are reported as uint64, so that they are found again.
    Touch touch{buffer.range(), buffer.pointers.empty() ? buffer.view.dtype : DType::uint64,
                buffer.role == Role::weight ? Access::read_constant : Access::state_write,
                buffer.role == Role::scratch ? Origin::withheld : buffer.origin};
    uses_.push_back({buffer.view.storage, touch});
    if (buffer.role == Role::state) state_.add(buffer.range());
    touch.origin = Origin::withheld;
    for (const Range& part : buffer.withheld) {
      touch.range = part;
      uses_.push_back({buffer.view.storage, touch});
    }
  }

  /// The locks of every buffer that a call writes, and those of the guards.
  [[nodiscard]] std::vector<WriteLock*> locks_to_take() const {
    std::vector<WriteLock*> locks;
    for (const StorageUse<B>& use : uses_) {
      if (!only_reads(use.touch.access)) locks.push_back(&use.storage->write_lock());
    }
    for (const StorageUse<B>& guard : bindings_.guards)
      locks.push_back(&guard.storage->write_lock());
    return locks;
  }

  /// Engines are paused in the order of their addresses, so that two sets cannot deadlock.
  [[nodiscard]] static std::vector<typename Lanes<B>::Pause> pause(Engines<B> engines) {
    std::ranges::sort(engines);
    engines.erase(std::ranges::unique(engines).begin(), engines.end());
    std::vector<typename Lanes<B>::Pause> paused;
    paused.reserve(engines.size());
    for (const std::shared_ptr<Engine>& engine : engines) paused.push_back(engine->lanes_.pause());
    return paused;
  }

  [[gnu::always_inline]] Address arena_of(Lane<B>& lane, Stream& stream) const {
    return function_.arena_bytes == 0 ? 0 : lane.arena(*arenas_, stream);
  }

  /// Sets the inputs' values, and returns the number of their shape.
  [[gnu::always_inline]] std::uint64_t check_inputs(Call& call) const {
    const Signature& signature = function_.signature;
    ShapeMatcher matcher(signature);
    const Parameter* input = signature.inputs.data();
    std::uint64_t* value = &call.values[0];
    for (const Argument<B>& given : call.arguments) {
      if (!input->scalar) [[likely]] {
        check_tensor(signature, "argument", *input, given, input->in_place, bindings_.device);
        matcher.match(*input, given.view->shape);
        *value = address_of(given.view->data);
        call.address_bits |= *value;
      } else if (given.view == nullptr) {
        *value = scalar_bits(signature, *input, given.value);
      } else {
        check_scalar_tensor(signature, *input, given, bindings_.device);
      }
      ++input, ++value;
    }
    return matcher.number();
  }

  /// Whether the call can take the fast path: it writes none of the caller's memory, and every
  /// input is aligned and apart from the state.
  [[nodiscard]] bool is_plain(const Call& call) const {
    const auto in_state = [&](const Argument<B>& given) {
      return given.view != nullptr && state_.overlaps(given.view->range());
    };
    return inputs_read_only_ && call.address_bits % device_alignment == 0 && !call.has_outputs() &&
           (state_.empty() || std::ranges::none_of(call.arguments, in_state));
  }

  [[gnu::always_inline]] static const CallValues& values_of(Call& call, const Instance<B>& instance,
                                                            Address arena, Stream& stream) {
    call.values.set_rest(arena, instance.draws() != 0 ? draw(instance.draws(), stream) : Draw{});
    return call.values;
  }

  [[nodiscard, gnu::noinline]] Instance<B> instantiate(std::uint64_t shape) const {
    return {plan(shape), function_.signature.inputs.size(), bindings_};
  }

  /// The slow path, for a call that is not `is_plain` or is nested.
  template <class Order, class Launch>
  [[gnu::noinline]] void queue(Call& call, std::uint64_t shape, const Instance<B>& instance,
                               Address arena, Stream& stream, Order order, Launch launch) {
    const Signature& signature = function_.signature;
    const Written written = check_written(call, instance.output_shapes());
    check_aliases(call, shape);
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].storage) continue;
      call.outputs[i] =
          View<B>::allocate(instance.output_shapes()[i], signature.outputs[i].dtype, stream);
    }

    order();
    Staging<B> staging(stream, written.size());
    std::size_t slot = 0;
    for (; slot < call.arguments.size(); ++slot) {
      const View<B>* view = call.arguments[slot].view;
      if (view == nullptr) continue;
      const bool in_place = signature.inputs[slot].in_place;
      const auto overlaps = [&](const Range& range) { return range.overlaps(view->range()); };
      call.values[slot] = staging.place(*view, in_place ? Flow::both : Flow::in,
                                        !in_place && std::ranges::any_of(written, overlaps));
    }
    for (const View<B>& output : call.outputs)
      call.values[slot++] = staging.place(output, Flow::out);
    launch(values_of(call, instance, arena, stream));
    staging.copy_back();
  }

  /// Returns the caller's memory that the call writes. Throws `ArgumentError` if those ranges
  /// overlap each other or a buffer, or if an output has the wrong shape.
  [[nodiscard]] Written check_written(const Call& call, const std::vector<Shape>& shapes) const {
    const Signature& signature = function_.signature;
    Written written(call.arguments.size() + call.outputs.size());
    Range* next = written.begin();
    const auto add = [&](const View<B>& view, const Parameter& parameter) {
      const auto overlaps = [&](const Range& range) { return range.overlaps(view.range()); };
      if (std::ranges::any_of(written, overlaps) ||
          std::ranges::any_of(bindings_.buffers, overlaps, &LiveBuffer<B>::range)) {
        refuse_call(
            signature, "'", parameter.name,
            "' is written to, but overlaps an output, an in-place input, a weight or state");
      }
      *next++ = view.range();
    };
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      if (signature.inputs[i].in_place) add(*call.arguments[i].view, signature.inputs[i]);
    }
    for (std::size_t i = 0; i < call.outputs.size() && call.has_outputs(); ++i) {
      if (call.outputs[i].shape != shapes[i]) {
        refuse_call(signature, "output '", signature.outputs[i].name, "' has shape ",
                    call.outputs[i].shape, ", but these inputs give ", shapes[i]);
      }
      add(call.outputs[i], signature.outputs[i]);
    }
    return written;
  }

  /// Throws `ArgumentError` for an input in the state, unless the call reads there what the
  /// function would.
  void check_aliases(const Call& call, std::uint64_t shape) {
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      const View<B>* view = call.arguments[i].view;
      if (view == nullptr || !state_.overlaps(view->range())) continue;
      const ReadOrder order = aliases_.order(shape, i);
      const bool is_copied = address_of(view->data) % device_alignment != 0;
      if (is_copied ? order.reads_first : order.is_fixed) continue;
      refuse_call(function_.signature, "'", function_.signature.inputs[i].name,
                  "' overlaps the state, and the call might not read there what the function "
                  "would; pass a copy");
    }
  }

  /// To `compile`, a tensor that is used but that no node points to would have a hidden pointer. So
  /// a read-only input that the plan ignores only orders the stream.
  [[nodiscard]] std::vector<Argument<B>> without_ignored(Arguments arguments, const Plan& plan,
                                                         Stream& stream) const {
    std::vector<bool> pointed_to(arguments.size());
    for (const Relocation& each : plan.relocations) {
      if (each.source == Source::input) pointed_to[each.index] = true;
    }
    std::vector<Argument<B>> used(arguments.begin(), arguments.end());
    for (std::size_t i = 0; i < used.size(); ++i) {
      if (used[i].view != nullptr && !pointed_to[i] && !function_.signature.inputs[i].in_place)
        std::exchange(used[i].view, nullptr)->storage->use({.access = Access::read}, stream);
    }
    return used;
  }

  /// A call inside `compile` or a capture. It needs no lane and no write lock: in a capture nothing
  /// runs, and in an eager run `compile` holds a claim on the state.
  [[gnu::cold, gnu::noinline]] void call_nested(Call& call, std::uint64_t shape, Stream& stream) {
    const std::vector<Parameter>& inputs = function_.signature.inputs;
    Plan nested = plan(shape);
    nested.tuning.reset();  // an outer file must get the kernels as they were compiled
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].scalar && call.arguments[i].view && !read_scalar_from_memory(nested, i))
        refuse_tensor_for_scalar(function_.signature, inputs[i]);
    }
    const std::vector<Argument<B>> used = without_ignored(call.arguments, nested, stream);
    call.arguments = used;
    Instance<B> instance(std::move(nested), inputs.size(), bindings_);
    const bool captured = Scope<B>::in_capture() || B::is_capturing(stream.handle());
    const StorageRef<B> arena = allocate(instance.arena_bytes(), stream);
    const auto order = [&] {
      if (Scope<B>::current() == nullptr) return ordering_.order(stream);
      for (const StorageUse<B>& use : uses_) use.storage->use(use.touch, stream);
    };
    queue(call, shape, instance, arena->range().base, stream, order, [&](const CallValues& values) {
      if (!captured) return instance.launch(values, stream);
      std::move(instance).add_to_capture(
          values, stream.handle(), Scope<B>::in_capture() ? Capturer::reprise : Capturer::other);
    });
    if (!captured) return;
    if (Scope<B>::in_capture()) {  // `compile`'s scope keeps alive what the call uses
      for (const std::string& why : bindings_.unsavable_because)
        Scope<B>::current()->note_unsavable(why);
      return;
    }
    auto tensors = std::make_shared<std::vector<View<B>>>(call.outputs.begin(), call.outputs.end());
    for (const Argument<B>& argument : call.arguments) {
      if (argument.view != nullptr) tensors->push_back(*argument.view);
    }
    keep_in_capture<B>(stream.handle(), tensors);
    keep_in_capture<B>(stream.handle(), this->shared_from_this());
  }

  Function function_;
  Bindings<B> bindings_;
  Metadata metadata_;
  std::optional<std::vector<Outcome>> saved_outcomes_;
  EngineSummary<B> summary_;
  std::shared_ptr<Arenas<B>> arenas_;
  std::vector<StorageUse<B>> uses_;  // what every call touches
  bool inputs_read_only_ = false;    // inputs are only read
  RangeSet state_;
  Aliases<B> aliases_{function_, bindings_};
  Ordering<B> ordering_;
  WriteLocks write_locks_;
  Lanes<B> lanes_;  // last, so that instances are destroyed before the code that they run
};

}  // namespace reprise::inline REPRISE_ABI::detail
