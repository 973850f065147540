#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/arg.hpp>
#include <reprise/detail/api/arguments.hpp>
#include <reprise/detail/api/executable.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/device/profiled.hpp>
#include <reprise/detail/proof/entry.hpp>
#include <reprise/detail/runtime/entry.hpp>
#include <reprise/load_options.hpp>
#include <reprise/outputs.hpp>
#include <reprise/save_options.hpp>
#include <reprise/scalar.hpp>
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
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI {

class SavedFile;

/// Captured device work that is called like a function. `compile`, `adopt` or `load` makes one.
///
/// Calls are thread-safe, and those on different streams overlap unless they share state or
/// adopted scratch. Copies share weights and state, but each has its own assigned stream.
/// Destroying one never waits.
template <DeviceTag Tag = gpu<>>
class Executable {
  using B = detail::BackendOf<Tag>;
  using Entry = detail::RuntimeEntry<B>;
  using Argument = detail::Argument<B>;

 public:
  /// `gpu<N>` converts to `gpu<>`. The reverse is explicit, and throws `ArgumentError` for another
  /// device.
  template <detail::MayMatch<Tag> From>
  explicit(!detail::Widens<From, Tag>) Executable(const Executable<From>& other)
      : inside_(detail::Inside::of(other)) {
    detail::ordinal_for<Tag>(inside_.summary->device);
  }

  // A move makes a copy, so an executable is never empty.
  Executable(const Executable&) = default;
  Executable& operator=(const Executable&) = default;

  /// Reads a file that `save` wrote, which may be changed or deleted once this returns. A file
  /// holds native code: load only one that you would run. Throws `FormatError`,
  /// `IncompatibleDevice`, `OutOfMemory`, or `Error` for a path that cannot be read. A file of
  /// several functions needs `Bundle::load`.
  [[nodiscard]] static Executable load(const std::filesystem::path& path,
                                       const LoadOptions<Tag>& options = {}) {
    return {detail::Inside::Key{}, detail::Files<B>::load(path, options)};
  }

  /// The same from a file's bytes.
  [[nodiscard]] static Executable load(std::span<const std::byte> bytes,
                                       const LoadOptions<Tag>& options = {}) {
    return {detail::Inside::Key{}, detail::Files<B>::load(bytes, options)};
  }

  /// The same from a file that is open already, or from one function of it: `load(file[name])`.
  [[nodiscard]] static Executable load(const SavedFile& file,
                                       const LoadOptions<Tag>& options = {}) {
    return {detail::Inside::Key{}, detail::Files<B>::load(file, options)};
  }

  /// Writes a JSON file with the current weights and state, and creates missing folders. An earlier
  /// file stays intact if this fails. On a GPU it needs a `Recorder`, unless the executable was
  /// itself loaded. Throws `CaptureError` for what cannot be saved faithfully, `FormatError` past a
  /// limit of the format, and `Error` if it cannot write.
  void save(const std::filesystem::path& path, const SaveOptions& options = {}) const {
    detail::Files<B>::save(*inside_.engine, path, options);
  }

  /// Returns an executable with a copy of the state as the calls so far leave it, and the same
  /// weights, code and assigned stream. Calls of the two overlap on different streams. It waits for
  /// those calls. On a GPU it needs a `Recorder`, unless the executable was loaded. Throws
  /// `CaptureError` if a call may write to something that cannot be copied.
  [[nodiscard]] Executable clone() const {
    Executable copy(detail::Inside::Key{}, detail::Files<B>::clone(inside_.engine));
    copy.inside_.stream = inside_.stream;
    return copy;
  }

  /// Repeats the call that `save` recorded, and throws `CaptureError` unless the result is the
  /// same. Run it in a fresh process, before calls change the state or weights are replaced. An
  /// executable that was not loaded has no recorded result, so two runs at different addresses are
  /// compared instead. It waits for the result, and changes neither state nor the random generator.
  /// Throws `ArgumentError` if the file had no sample.
  void verify() const { detail::ProofEntry<B>::verify(*inside_.engine); }

  /// Queues the work on `stream()`, and returns newly allocated tensors. An argument is copied only
  /// if it is not aligned to 256 bytes, overlaps one that is written, or has a `copied_because` in
  /// the signature. A wrong argument throws `ArgumentError` before any launch. So does an input in
  /// the state, if the call might not read there what the function would.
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
    return call_with(given);
  }

  /// The same for arguments whose number and types are known only at run time. `scalars` has a
  /// value for each scalar input, in order; `inputs` has the others.
  Outputs<Tag> call(std::span<const AnyTensor<Tag>> inputs,
                    std::span<const Scalar> scalars = {}) const {
    return call_with(detail::to_arguments(signature(), inputs, scalars));
  }

  /// The same as `call`, but it writes to the caller's outputs. An input that overlaps one is
  /// copied first.
  void run(std::span<const AnyTensor<Tag>> inputs, std::span<const AnyTensor<Tag>> outputs,
           std::span<const Scalar> scalars = {}) const {
    const detail::Profiled range("call");
    Entry::run(*inside_.engine, detail::to_arguments(signature(), inputs, scalars),
               detail::to_arguments(signature(), outputs, {}), inside_.calling_stream());
  }

  /// The outputs' shapes for tensor inputs of these shapes. Throws `ArgumentError` for shapes that
  /// the signature does not allow.
  [[nodiscard]] std::vector<Shape> output_shapes(const std::vector<Shape>& inputs) const {
    return Entry::output_shapes(*inside_.engine, inputs);
  }

  /// Builds the graph for tensor inputs of these shapes now, for `stream()`, and keeps it.
  /// Otherwise a shape's first call on a stream builds it, and only the last 64 shapes are kept.
  /// Throws `ArgumentError` for shapes that the signature does not allow.
  void prepare(const std::vector<Shape>& inputs) const {
    Entry::prepare(*inside_.engine, inputs, inside_.calling_stream());
  }

  /// The assigned stream, else the calling thread's current one on the executable's device.
  [[nodiscard]] Stream<Tag> stream() const {
    return inside_.stream ? detail::Inside::make<Stream<Tag>>(inside_.stream)
                          : current_stream<Tag>(device());
  }

  /// Assigns the stream for this copy's calls. Throws `ArgumentError` if it is on another device.
  template <DeviceTag Other>
  void set_stream(const Stream<Other>& stream) {
    detail::require_may_match<Tag, Other>();
    if (detail::Inside::of(stream)->device() != inside_.summary->device) {
      throw ArgumentError(detail::text("an executable on ", device(), " cannot run on ", stream));
    }
    inside_.stream = detail::Inside::of(stream);
  }

  /// Clears the assigned stream, so that calls use the current one again.
  void set_stream(std::nullopt_t /*none*/) noexcept { inside_.stream = nullptr; }

  /// Returns a copy with `stream` assigned: `exe.on(stream)(a, b)`.
  template <DeviceTag Other>
  [[nodiscard]] Executable on(const Stream<Other>& stream) const {
    Executable copy = *this;
    copy.set_stream(stream);
    return copy;
  }

  [[nodiscard]] Device<Tag> device() const { return inside_.summary->device; }
  /// The names, types and shapes of the inputs and outputs.
  [[nodiscard]] const Signature& signature() const noexcept { return inside_.summary->signature; }
  /// The metadata that `compile` or `adopt` was given.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const noexcept {
    return inside_.summary->metadata;
  }

  /// The named weights, read-only.
  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> weights() const {
    return named(detail::Role::weight);
  }

  /// The named state. These are the tensors that calls write to, not copies.
  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> state() const {
    return named(detail::Role::state);
  }

  /// Copies `value` over a weight. Calls queued earlier see the old values and later ones the new.
  /// A compiled executable shares its weights with the tensors that it was given, so those change
  /// too, and so do other executables that have them. Each call sees all of the change or none.
  /// Throws `ArgumentError` for an unknown name, or another type or shape, and
  /// `CaptureError` while a `compile` or `adopt` uses the weight.
  void set_weight(const std::string& name, const AnyTensor<Tag>& value) const {
    Entry::set_weight(*inside_.engine, name, detail::Inside::of(value), inside_.calling_stream());
  }

  /// Prints "Executable(a: float32[n], b: float32[n]) -> float32[n]".
  friend std::ostream& operator<<(std::ostream& out, const Executable& executable) {
    return out << "Executable" << executable.signature();
  }

 private:
  friend detail::Inside;

  Executable(detail::Inside::Key /*key*/, std::shared_ptr<detail::Engine<B>> engine)
      : inside_(std::move(engine)) {}

  [[nodiscard]] Outputs<Tag> call_with(std::span<const Argument> arguments) const {
    const detail::Profiled range("call");
    auto outputs = detail::Inside::make<Outputs<Tag>>(inside_.summary->output_names);
    Entry::call(*inside_.engine, arguments, detail::Inside::of(outputs), inside_.calling_stream());
    return outputs;
  }

  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> named(detail::Role role) const {
    std::map<std::string, AnyTensor<Tag>> tensors;
    for (const auto& [name, view] : Entry::named_buffers(*inside_.engine, role))
      tensors.emplace(name,
                      detail::Inside::make<AnyTensor<Tag>>(view, role == detail::Role::weight));
    return tensors;
  }

  detail::Caller<B> inside_;
};

}  // namespace reprise::inline REPRISE_ABI

#if !REPRISE_COMPILED
#include <reprise/detail/proof/entry_definitions.hpp>
#include <reprise/detail/runtime/entry_definitions.hpp>
#endif
