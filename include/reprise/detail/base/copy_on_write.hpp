#pragma once

#include <reprise/detail/base/config.hpp>

#include <memory>

namespace reprise::inline REPRISE_ABI::detail {

/// A value that its copies share until one of them is edited.
template <class T>
class CopyOnWrite {  // NOLINT(*-special-member-functions): a move copies, so none is ever empty
 public:
  CopyOnWrite() = default;
  CopyOnWrite(const CopyOnWrite&) = default;
  CopyOnWrite& operator=(const CopyOnWrite&) = default;

  const T& operator*() const noexcept { return *value_; }
  const T* operator->() const noexcept { return value_.get(); }

  /// The result may be used only until this is next copied.
  T& edit() {
    if (value_.use_count() > 1) value_ = std::make_shared<T>(*value_);
    return *value_;
  }

  bool operator==(const CopyOnWrite& other) const { return **this == *other; }

 private:
  std::shared_ptr<T> value_ = std::make_shared<T>();
};

}  // namespace reprise::inline REPRISE_ABI::detail
