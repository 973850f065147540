#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/detail/api/bundle.hpp>
#include <reprise/detail/api/files.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/executable.hpp>
#include <reprise/load_options.hpp>
#include <reprise/save_options.hpp>
#include <reprise/saved_file.hpp>
#include <reprise/stream.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// Named executables that share weights, state and code, in one file and once loaded.
///
///     Bundle<>{{"prefill", prefill}, {"decode", decode}}.save("model.json");
///     const auto model = Bundle<>::load("model.json");
///     model["decode"](token, position);
///
/// Calls that share state run in order, whatever their functions, streams and threads. Copies of a
/// bundle share the state, and a `clone` has its own.
template <DeviceTag Tag = gpu<>>
class Bundle {
  using B = detail::BackendOf<Tag>;

 public:
  /// A function with its name: 1 to 128 ASCII letters, digits, `_`, `.` or `-`.
  using Entry = std::pair<std::string, Executable<Tag>>;

  /// Copies no memory: the functions share whatever they were compiled to share. Throws
  /// `ArgumentError` for a name that is invalid or repeated, for no functions or more than 1,024,
  /// and for functions on different devices.
  explicit Bundle(const std::vector<Entry>& functions) {
    for (const auto& [name, executable] : functions) {
      inside_.members.names.push_back(name);
      inside_.members.engines.push_back(detail::Inside::of(executable).engine);
      inside_.streams.push_back(detail::Inside::of(executable).stream);
    }
    inside_.join();
  }

  Bundle(std::initializer_list<Entry> functions) : Bundle(std::vector<Entry>(functions)) {}

  // A move makes a copy, so a bundle is never empty.
  Bundle(const Bundle&) = default;
  Bundle& operator=(const Bundle&) = default;

  /// Reads a file as `Executable::load` does, and throws the same. One that `Executable::save`
  /// wrote gives a bundle of one function, "main".
  [[nodiscard]] static Bundle load(const std::filesystem::path& path,
                                   const LoadOptions<Tag>& options = {}) {
    return Bundle(detail::Inside::Key{}, detail::Files<B>::load_bundle(path, options));
  }

  /// The same from a file's bytes.
  [[nodiscard]] static Bundle load(std::span<const std::byte> bytes,
                                   const LoadOptions<Tag>& options = {}) {
    return Bundle(detail::Inside::Key{}, detail::Files<B>::load_bundle(bytes, options));
  }

  /// The same from a file that is open already.
  [[nodiscard]] static Bundle load(const SavedFile& file, const LoadOptions<Tag>& options = {}) {
    return Bundle(detail::Inside::Key{}, detail::Files<B>::load_bundle(file, options));
  }

  /// Writes one file, which holds once all that the functions share. It needs and throws the same
  /// as `Executable::save`.
  void save(const std::filesystem::path& path, const SaveOptions& options = {}) const {
    detail::Files<B>::save(inside_.members, path, options);
  }

  /// Returns a bundle with a copy of the state, which its functions share among themselves. It is
  /// otherwise as `Executable::clone`.
  [[nodiscard]] Bundle clone() const {
    Bundle copy = *this;
    copy.inside_.members.engines = detail::Files<B>::clone(inside_.members);
    return copy;
  }

  /// Does `Executable::verify` for each function.
  void verify() const {
    inside_.members.for_each([&](std::size_t i) { at(i).verify(); });
  }

  /// The function of this name, which may outlive the bundle. Throws `ArgumentError` if there is
  /// none.
  [[nodiscard]] Executable<Tag> operator[](std::string_view name) const {
    return at(detail::find_function(inside_.members.names, name));
  }

  /// The functions' names, in the order in which they were given.
  [[nodiscard]] std::vector<std::string> names() const { return inside_.members.names; }

  [[nodiscard]] bool contains(std::string_view name) const noexcept {
    return std::ranges::count(inside_.members.names, name) != 0;
  }

  /// Returns a copy with `stream` assigned to every function. Throws `ArgumentError` if it is on
  /// another device.
  template <DeviceTag Other>
  [[nodiscard]] Bundle on(const Stream<Other>& stream) const {
    const Executable<Tag> assigned = at(0).on(stream);
    Bundle copy = *this;
    std::ranges::fill(copy.inside_.streams, detail::Inside::of(assigned).stream);
    return copy;
  }

  [[nodiscard]] Device<Tag> device() const { return inside_.device_of(0); }

  /// The named weights of all the functions, read-only. A name that they give to different tensors
  /// is listed for each of them, as "function/name".
  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> weights() const {
    return named(detail::Role::weight);
  }

  /// The named state, listed in the same way. These are the tensors that calls write to.
  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> state() const {
    return named(detail::Role::state);
  }

 private:
  Bundle(detail::Inside::Key /*key*/, detail::Members<B> members) {
    inside_.streams.resize(members.names.size());
    inside_.members = std::move(members);
  }

  [[nodiscard]] Executable<Tag> at(std::size_t function) const {
    auto executable = detail::Inside::make<Executable<Tag>>(inside_.members.engines[function]);
    detail::Inside::of(executable).stream = inside_.streams[function];
    return executable;
  }

  [[nodiscard]] std::map<std::string, AnyTensor<Tag>> named(detail::Role role) const {
    std::map<std::string, AnyTensor<Tag>> tensors;
    for (const auto& [name, view] : inside_.named_buffers(role))
      tensors.emplace(name,
                      detail::Inside::make<AnyTensor<Tag>>(view, role == detail::Role::weight));
    return tensors;
  }

  detail::Callers<B> inside_;
};

}  // namespace reprise::inline REPRISE_ABI
