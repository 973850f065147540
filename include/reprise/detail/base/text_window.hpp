#pragma once

#include <reprise/detail/base/byte_source.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail {

/// Reads a source's text through a small buffer that follows the reader. Bytes in memory are not
/// copied. Positions must lie within the source, which must outlive this.
class TextWindow {
 public:
  /// The most that `from` can be asked for.
  static constexpr std::size_t least_bytes = 512;

  explicit TextWindow(const ByteSource& source) : source_(&source) {
    if (const auto bytes = source.in_memory()) held_ = as_text(*bytes);
  }
  TextWindow(const TextWindow&) = delete;
  TextWindow& operator=(const TextWindow&) = delete;

  [[nodiscard]] std::uint64_t size() const noexcept { return source_->size(); }

  [[nodiscard]] char operator[](std::uint64_t at) {
    if (at - start_ >= held_.size()) move_to(at);
    return held_[at - start_];
  }

  /// At least `count` characters from `at` on, unless the source ends first. The view is valid
  /// until the window is next used.
  [[nodiscard]] std::string_view from(std::uint64_t at, std::size_t count = 1) {
    if (!holds(at, std::min<std::uint64_t>(at + count, size()))) move_to(at);
    return held_.substr(at - start_);
  }

  /// Appends the characters from `begin` up to `end` to `out`. The window stays where it is.
  void append_to(std::string& out, std::uint64_t begin, std::uint64_t end) const {
    if (holds(begin, end)) {
      out += held_.substr(begin - start_, end - begin);
      return;
    }
    out.resize(out.size() + (end - begin));
    source_->read(begin, std::as_writable_bytes(std::span(out).last(end - begin)));
  }

 private:
  static constexpr std::size_t most_bytes = std::size_t{64} << 10;

  [[nodiscard]] bool holds(std::uint64_t begin, std::uint64_t end) const noexcept {
    return begin >= start_ && end <= start_ + held_.size();
  }

  void move_to(std::uint64_t at) {
    // A reader that has skipped ahead will probably skip again, so little is read for it. One that
    // reads on gets more each time.
    const bool skipped = at > start_ + held_.size();
    const std::size_t wanted =
        skipped ? least_bytes : std::clamp(2 * held_.size(), least_bytes, most_bytes);
    held_ = {};
    buffer_.resize(std::min<std::uint64_t>(wanted, size() - at));
    source_->read(at, std::as_writable_bytes(std::span(buffer_)));
    start_ = at;
    held_ = buffer_;
  }

  const ByteSource* source_;
  std::string buffer_;
  std::string_view held_;
  std::uint64_t start_ = 0;  // the position of `held_` in the source
};

}  // namespace reprise::inline REPRISE_ABI::detail
