#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/arg.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/proof/sample.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/outputs.hpp>
#include <reprise/signature.hpp>
#include <reprise/stream.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise {

/// A host value for a scalar input: `bool`, `std::int64_t`, `std::uint64_t` or `double`.
using Scalar = detail::HostValue;

/// How `Executable::save` writes a file.
struct SaveOptions {
  /// Puts the weights in a `.safetensors` file beside the JSON one, which needs no decoding.
  bool safetensors = false;
  /// Runs the executable once on its sample, and keeps that and the result for `verify`. Turn it
  /// off if the sample is private, or the state allows no further call.
  bool sample = true;
  /// Promises that no kernel reads a texture or surface object. Without this, `save` refuses while
  /// one exists, since its handle looks like any integer.
  bool uses_no_textures = false;
};

/// Where `Executable::load` puts a file.
template <DeviceTag Tag = gpu<>>
struct LoadOptions {
  /// A device or an ordinal; the tag's own or the current one by default.
  std::optional<Device<Tag>> device{};
};

namespace detail {

template <Backend B>
struct Caller {
  std::shared_ptr<Engine<B>> engine;
  typename StreamState<B>::Ptr stream{};  ///< Null for the current one.
};

/// Specialised by file.hpp, which is slow to compile under nvcc.
template <class B>
struct Files {
  static_assert(sizeof(B) == 0, "reprise: save and load need #include <reprise/file.hpp>");
};

}  // namespace detail

/// Captured device work that is called like a function. `compile`, `adopt` or `load` makes one.
///
/// Calls are thread-safe, and those on different streams overlap unless they share state or
/// adopted scratch. Copies share weights and state, but each has its own assigned stream.
/// Destroying one never waits.
template <DeviceTag Tag = gpu<>>
class Executable {
  using B = detail::BackendOf<Tag>;
  using Engine = detail::Engine<B>;
  using Argument = detail::Argument<B>;

 public:
  /// `gpu<N>` converts to `gpu<>`. The way back is explicit, and checked.
  template <detail::MayMatch<Tag> From>
  explicit(!detail::Widens<From, Tag>) Executable(const Executable<From>& other)
      : inside_(detail::Inside::of(other)) {
    detail::ordinal_for<Tag>(inside_.engine->bindings().device);
  }

  // There is no move, so there is no executable without a program.
  Executable(const Executable&) = default;
  Executable& operator=(const Executable&) = default;

  /// Reads a file that `save` wrote, which may be changed or deleted once this returns. A file
  /// holds native code: load only one that you would run. Throws `FormatError`,
  /// `IncompatibleDevice`, `OutOfMemory`, or `Error` for a path that cannot be read.
  [[nodiscard]] static Executable load(const std::filesystem::path& path,
                                       const LoadOptions<Tag>& options = {}) {
    return {detail::Inside::Key{}, detail::Files<B>::template load<Tag>(path, options)};
  }

  /// The same from a file's bytes.
  [[nodiscard]] static Executable load(std::span<const std::byte> bytes,
                                       const LoadOptions<Tag>& options = {}) {
    return {detail::Inside::Key{}, detail::Files<B>::template load<Tag>(bytes, options)};
  }

  /// Writes a JSON file, with weights and state as they stand, and makes missing folders. An
  /// earlier file stays whole if this fails. On a GPU, one that was not loaded needs a `Recorder`.
  /// Throws `CaptureError` for what cannot be saved faithfully, `FormatError` past a limit of the
  /// format, and `Error` if it cannot write.
  void save(const std::filesystem::path& path, const SaveOptions& options = {}) const {
    detail::Files<B>::save(*inside_.engine, path, options);
  }

  /// Repeats the call that `save` recorded, and throws `CaptureError` unless the result is the
  /// same. It means most in a fresh process, before calls change state or weights are replaced. An
  /// executable that was not loaded has no record, and must agree with itself at two addresses.
  /// It waits for the result, and changes neither state nor the generator. Throws `ArgumentError`
  /// if the file had no sample.
  void verify() const { detail::verify(*inside_.engine); }

  /// Queues the work on `stream()`, and returns fresh tensors. Arguments are used where they lie,
  /// unless one is not aligned to 256 bytes, overlaps one that is written, or has a
  /// `copied_because` in the signature. A wrong one throws `ArgumentError` before any launch.
  template <CallArgument... Arguments>
  Outputs<Tag> operator()(const Arguments&... arguments) const {
    constexpr std::size_t count = sizeof...(Arguments);
    std::array<Argument, count> given{detail::to_argument<Tag>(arguments)...};
    if constexpr ((detail::is_named<Arguments> || ...)) {
      std::array<std::size_t, count> order{};
      detail::match_names(signature(), std::array{detail::name_in(arguments)...}, order);
      std::ranges::transform(order, given.begin(),
                             [written = given](std::size_t i) { return written[i]; });
    }
    auto outputs = detail::Inside::make<Outputs<Tag>>(inside_.engine->output_names());
    inside_.engine->call(given, detail::Inside::of(outputs), stream_state());
    return outputs;
  }

  /// Queues the work with the caller's own outputs. An input that overlaps one is copied first.
  /// `scalars` has a value for each scalar input, in order; `inputs` has the others.
  void run(std::span<const AnyTensor<Tag>> inputs, std::span<const AnyTensor<Tag>> outputs,
           std::span<const Scalar> scalars = {}) const {
    const Signature& declared = signature();
    detail::SmallVector<Argument, 8> given(inputs.size() + scalars.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool wants_scalar = i < declared.inputs.size() && declared.inputs[i].scalar;
      if (inputs.empty() || (wants_scalar && !scalars.empty())) {
        given[i].value = scalars.front();
        scalars = scalars.subspan(1);
      } else {
        given[i] = detail::to_argument<Tag>(inputs.front());
        inputs = inputs.subspan(1);
      }
    }
    if (outputs.size() != declared.outputs.size()) {
      detail::refuse_call(declared, "got ", detail::counted(outputs.size(), "output"), " for ",
                          declared.outputs.size());
    }
    detail::SmallVector<detail::View<B>, 2> targets(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Argument target = detail::to_argument<Tag>(outputs[i]);
      detail::check_tensor(declared, "output", declared.outputs[i], target, true,
                           inside_.engine->bindings().device);
      targets[i] = *target.view;
    }
    inside_.engine->call(given, targets, stream_state());
  }

  /// The outputs' shapes for tensor inputs of these shapes.
  [[nodiscard]] std::vector<Shape> output_shapes(const std::vector<Shape>& inputs) const {
    return inside_.engine->plan(detail::check_shapes(signature(), inputs)).outputs;
  }

  /// Makes the graph for tensor inputs of these shapes now, for `stream()`, and keeps it. Otherwise
  /// a shape's first call on a stream does that, and only the last 64 shapes are kept.
  void prepare(const std::vector<Shape>& inputs) const {
    inside_.engine->prepare(detail::check_shapes(signature(), inputs), stream_state());
  }

  /// The assigned stream, else the calling thread's current one on the executable's device.
  [[nodiscard]] Stream<Tag> stream() const {
    return inside_.stream ? detail::Inside::make<Stream<Tag>>(inside_.stream)
                          : current_stream<Tag>(device());
  }

  /// Assigns the stream for this copy's calls, which must be on its device.
  template <DeviceTag Other>
  void set_stream(const Stream<Other>& stream) {
    detail::require_may_match<Tag, Other>();
    if (detail::Inside::of(stream)->device() != inside_.engine->bindings().device) {
      throw ArgumentError(detail::text("an executable on ", device(), " cannot run on ", stream));
    }
    inside_.stream = detail::Inside::of(stream);
  }

  /// Goes back to the current stream.
  void set_stream(std::nullopt_t /*none*/) noexcept { inside_.stream = nullptr; }

  /// A copy with `stream` assigned: `exe.on(stream)(a, b)`.
  template <DeviceTag Other>
  [[nodiscard]] Executable on(const Stream<Other>& stream) const {
    Executable copy(detail::Inside::Key{}, inside_.engine);
    copy.set_stream(stream);
    return copy;
  }

  [[nodiscard]] Device<Tag> device() const { return inside_.engine->bindings().device; }
  [[nodiscard]] const Signature& signature() const noexcept {
    return inside_.engine->program().signature;
  }
  /// The metadata that `compile` or `adopt` was given.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const noexcept {
    return inside_.engine->program().metadata;
  }

  /// The named weights, read-only.
  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> weights() const {
    return named(detail::Role::weight);
  }

  /// The named state: the very tensors that calls write to.
  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> state() const {
    return named(detail::Role::state);
  }

  /// Copies `value`, of the same type and shape, over a weight. Calls queued earlier see the old
  /// values and later ones the new. A compiled executable's weight is the tensor that it was given.
  /// Meanwhile, threads may call this executable and its copies, but no other with that weight.
  void set_weight(const std::string& name, const AnyTensor<Tag>& value) const {
    const auto all = weights();
    const auto found = all.find(name);
    if (found == all.end()) {
      throw ArgumentError(detail::text("there is no weight named '", name, "'; the names are [",
                                       detail::join(all, [](const auto& w) { return w.first; }),
                                       ']'));
    }
    const auto& target = detail::Inside::of(found->second);
    const auto& source = detail::Inside::of(value);
    if (source.dtype != target.dtype || source.shape != target.shape) {
      throw ArgumentError(detail::text("weight '", name, "' is ", target.type(), ", but was given ",
                                       source.type()));
    }
    inside_.engine->between_calls([&] { target.copy_from(source, stream_state()); },
                                  target.storage.get());
  }

  /// Prints "Executable(a: float32[n], b: float32[n]) -> float32[n]".
  friend std::ostream& operator<<(std::ostream& out, const Executable& executable) {
    return out << "Executable" << executable.signature();
  }

 private:
  friend detail::Inside;

  Executable(detail::Inside::Key /*key*/, std::shared_ptr<Engine> engine)
      : inside_{std::move(engine)} {}

  [[nodiscard]] detail::StreamState<B>& stream_state() const noexcept {
    // Other threads may be calling on the assigned stream, which a capture must not take over.
    const bool assigned = inside_.stream && detail::Scope<B>::current() == nullptr;
    return assigned ? *inside_.stream : inside_.engine->current_stream();
  }

  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> named(detail::Role role) const {
    std::map<std::string, AnyTensor<Tag>> tensors;
    const auto& buffers = inside_.engine->program().buffers;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].role != role || buffers[i].name.empty()) continue;
      tensors.emplace(buffers[i].name,
                      detail::Inside::make<AnyTensor<Tag>>(inside_.engine->bindings().buffers[i],
                                                           role == detail::Role::weight));
    }
    return tensors;
  }

  detail::Caller<B> inside_;
};

}  // namespace reprise
