#pragma once

#include <reprise/detail/base/tag_rules.hpp>
#include <reprise/detail/device/context_of.hpp>
#include <reprise/device_properties.hpp>
#include <reprise/error.hpp>
#include <reprise/tags.hpp>

#include <cstddef>
#include <ostream>
#include <string>
#include <type_traits>

namespace reprise::inline REPRISE_ABI {

/// Identifies a device that exists. Making a `Device` does not initialise the device.
template <DeviceTag Tag = gpu<>>
class Device {
  using B = detail::BackendOf<Tag>;
  using Context = detail::Context<B>;

 public:
  /// Names the tag's device if it has one, as `gpu<0>` does, else the calling thread's current
  /// device.
  Device()
      : index_(Tag::ordinal == any_ordinal ? B::current_device() : Context::checked(Tag::ordinal)) {
  }

  /// Names a device by its ordinal. Throws `ArgumentError`, with the device count, if there is no
  /// such device, and `CudaError` if there is no driver or no GPU at all.
  Device(int ordinal) : index_(Context::checked(detail::ordinal_for<Tag>(ordinal))) {}

  /// `gpu<N>` converts to `gpu<>`. The reverse is explicit, and throws `ArgumentError` for another
  /// device.
  template <DeviceTag From>
    requires detail::MayMatch<From, Tag>
  explicit(!detail::Widens<From, Tag>) Device(Device<From> other)
      : index_(detail::ordinal_for<Tag>(other.index())) {}

  /// The device's ordinal, counted from 0.
  [[nodiscard]] int index() const noexcept { return index_; }
  /// The product name, such as "NVIDIA H100", or "CPU".
  [[nodiscard]] std::string name() const { return properties().name; }
  /// The compute capability.
  [[nodiscard]] Capability capability() const { return properties().capability; }
  /// The architecture that a file must have been saved for to load here, such as "sm_90" or "cpu".
  [[nodiscard]] std::string architecture() const { return B::architecture(index_); }
  /// The device's fixed properties. The reference stays valid for the life of the process.
  [[nodiscard]] const DeviceProperties& properties() const { return Context::properties(index_); }

  /// Waits for every stream of the device, after any capture that `compile` has in progress. It
  /// then rethrows any exception that a host callback reported to the default stream.
  void synchronize() const {
    Context& context = Context::of(index_);
    detail::StreamRegistry<B>::synchronize_device(index_);
    context.allocator().collect();
    context.default_stream()->rethrow_failure();
  }

  template <detail::SameKind<Tag> Other>
  bool operator==(Device<Other> other) const noexcept {
    return index_ == other.index();
  }

  /// Prints "gpu:0" or "cpu:0".
  friend std::ostream& operator<<(std::ostream& out, Device device) {
    return out << B::name << ':' << device.index_;
  }

 private:
  int index_;
};

/// A parameter that takes a device, an ordinal, or nothing for the current device.
template <DeviceTag Tag>
using DeviceOrOrdinal = std::type_identity_t<Device<Tag>>;

/// The number of devices of the tag's kind: 0 with no driver. Never throws.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] int device_count() noexcept {
  return detail::ContextOf<Tag>::device_count();
}

/// Whether the tag names any device. Never throws.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] bool is_available() noexcept {
  return device_count<Tag>() > (Tag::ordinal == any_ordinal ? 0 : Tag::ordinal);
}

/// Starts a device now. Otherwise its first stream, event or tensor does.
template <DeviceTag Tag = gpu<>>
void init(DeviceOrOrdinal<Tag> device = {}) {
  detail::ContextOf<Tag>::of(device.index());
}

/// Whether reprise has started this device.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] bool is_initialized(DeviceOrOrdinal<Tag> device) noexcept {
  return detail::ContextOf<Tag>::existing(device.index()) != nullptr;
}

/// Whether reprise has started any device that the tag names. Does not touch the driver.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] bool is_initialized() noexcept {
  using Context = detail::ContextOf<Tag>;
  for (int i = 0; i < Context::max_devices; ++i) {
    if ((Tag::ordinal == any_ordinal || Tag::ordinal == i) && Context::existing(i)) return true;
  }
  return false;
}

/// The calling thread's current device. For GPUs it is the CUDA runtime's, whoever set it.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] Device<Tag> current_device() {
  return Device<Tag>(detail::BackendOf<Tag>::current_device());
}

/// Sets the calling thread's current device, for the CUDA runtime too.
template <DeviceTag Tag = gpu<>>
void set_device(DeviceOrOrdinal<Tag> device = {}) {
  detail::BackendOf<Tag>::set_device(device.index());
}

/// Waits for every stream of the device, as `Device::synchronize` does.
template <DeviceTag Tag = gpu<>>
void synchronize(DeviceOrOrdinal<Tag> device = {}) {
  device.synchronize();
}

/// Returns `device.name()`.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] std::string get_device_name(DeviceOrOrdinal<Tag> device = {}) {
  return device.name();
}

/// Returns `device.capability()`.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] Capability get_device_capability(DeviceOrOrdinal<Tag> device = {}) {
  return device.capability();
}

/// Returns a copy of `device.properties()`.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] DeviceProperties get_device_properties(DeviceOrOrdinal<Tag> device = {}) {
  return device.properties();
}

/// The newest CUDA version that the driver supports; 0.0 with no driver, and for `cpu`.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] Version driver_version() {
  return detail::BackendOf<Tag>::driver_version();
}

/// The CUDA version that the program was built with; 0.0 without CUDA, and for `cpu`.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] Version runtime_version() {
  return detail::BackendOf<Tag>::runtime_version();
}

/// Makes a device current until the end of the scope, then restores the one before.
template <DeviceTag Tag = gpu<>>
class [[nodiscard]] DeviceGuard {
 public:
  explicit DeviceGuard(Device<Tag> device) : on_(device.index()) {}

 private:
  typename detail::BackendOf<Tag>::OnDevice on_;
};

DeviceGuard(int) -> DeviceGuard<>;

}  // namespace reprise::inline REPRISE_ABI

template <reprise::DeviceTag Tag>
struct std::hash<reprise::Device<Tag>> {  // NOLINT(bugprone-std-namespace-modification): our type
  std::size_t operator()(reprise::Device<Tag> device) const noexcept {
    return std::hash<int>{}(device.index());
  }
};
