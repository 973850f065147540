#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/proof/addresses.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

namespace reprise::detail {

/// What it would mean if a stored word turned out to be a live address.
enum class Reading : std::uint8_t {
  pointer,         ///< It is in 64-bit integers, or in untyped bytes and unlike ordinary numbers.
  two_numbers,     ///< It is in untyped bytes, and may as well be two ordinary numbers.
  declared_bytes,  ///< It is in a declared `uint8` tensor, whose author may have meant either.
};

/// A word in a buffer that may be an address.
struct StoredWord {
  std::uint32_t holder = 0;  ///< The buffer.
  std::uint64_t offset = 0;
  Address address = 0;
  Reading reading = Reading::pointer;
};

/// Whether live addresses in a buffer are taken for pointers: it has 64-bit integers, or bytes of
/// no declared type.
template <Backend B>
bool holds_pointers(const LiveBuffer<B>& buffer) {
  const DType dtype = buffer.view.dtype;
  return buffer.role != Role::scratch && (dtype == DType::int64 || dtype == DType::uint64 ||
                                          (dtype == DType::uint8 && buffer.name.empty()));
}

/// An executable's buffers by address, and the walk that finds all the memory that they lead to.
/// While it lives, only it may add buffers to the bindings.
template <Backend B>
class MemoryMap {
 public:
  /// Where an address leads.
  struct Target {
    std::optional<BufferOffset> place;        ///< None for pinned memory, and for no memory at all.
    std::optional<MemoryKind> host_memory{};  ///< Set if it is pinned or managed, and new here.
  };

  explicit MemoryMap(Bindings<B>& bindings) : bindings_(bindings), buffers_(bindings.buffers) {
    for (std::uint32_t i = 0; i < buffers_.size(); ++i) note(buffers_[i].range(), i);
  }

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(buffers_.size()); }

  std::uint32_t add(LiveBuffer<B> buffer) {
    note(buffer.range(), size());
    buffers_.push_back(std::move(buffer));
    return size() - 1;
  }

  /// Adds the parts of a view that no buffer covers, as untyped buffers.
  void add_rest(const View<B>& view, Role role) {
    for (const Range& gap : outside_buffers(view.range())) add({"", role, part(view.storage, gap)});
  }

  /// Adds a whole number of elements to the end of a buffer.
  void grow(std::uint32_t buffer, std::uint64_t bytes) {
    View<B>& view = buffers_[buffer].view;
    note({view.range().end(), bytes}, buffer);
    view.shape = {(view.bytes() + bytes) / size_of(view.dtype)};
  }

  /// Notes memory of known bounds and role, which becomes a buffer only if a pointer leads there.
  void add_area(View<B> view, Role role) {
    area_index_.add(view.range(), static_cast<std::uint32_t>(areas_.size()));
    described_.add(view.range());
    areas_.emplace_back(std::move(view), role);
  }

  [[nodiscard]] std::vector<std::uint32_t> overlapping(Range range) const {
    return index_.overlapping(range);
  }
  [[nodiscard]] bool overlaps_area(Range range) const {
    return !area_index_.overlapping(range).empty();
  }
  [[nodiscard]] std::vector<Range> outside_buffers(Range range) const {
    return in_buffers_.gaps_in(range);
  }
  /// The parts of `range` that are in no buffer and no area.
  [[nodiscard]] std::vector<Range> undescribed(Range range) const {
    return described_.gaps_in(range);
  }

  /// The place of an address in the first buffer that holds it.
  [[nodiscard]] std::optional<BufferOffset> find(Address address) const {
    const std::optional<std::uint32_t> buffer = index_.find(address);
    return buffer ? std::optional(place_in(*buffer, address)) : std::nullopt;
  }

  /// As `find`, but other memory at the address becomes a buffer, and an address just past a buffer
  /// counts as its end. A tensor of ours takes `tensor_role`; the memory of others is state.
  Target resolve(Address address, Role tensor_role = Role::state) {
    Target target{find(address)};
    if (target.place) return target;
    target.host_memory = discover(address, tensor_role);
    target.place = find(address);
    if (target.place) return target;
    if (const auto before = index_.find(address - 1)) target.place = place_in(*before, address);
    return target;
  }

  /// Has the next walk search a buffer, unless an earlier one did.
  void reach(std::uint32_t buffer) {
    if (reached_.insert(buffer).second) unsearched_.push_back(buffer);
  }

  /// Calls `follow(word)` for each `StoredWord` in the buffers that have been reached, in the order
  /// of their offsets. It may reach more. `read(view)` gives the bytes of a part of a buffer.
  template <class Read, class Follow>
  void walk(Read read, Follow follow) {
    for (; !unsearched_.empty(); unsearched_.pop_front()) {
      const std::uint32_t holder = unsearched_.front();
      const LiveBuffer<B> buffer = buffers_[holder];  // a copy, since `follow` may add buffers
      const bool untyped = buffer.view.dtype == DType::uint8 && buffer.role != Role::scratch;
      if (!holds_pointers(buffer) && !untyped) continue;
      for (const Range& piece : pieces_of(buffer.range())) {
        for (const StoredWord& word :
             words_in(holder, buffer, piece, read(part(buffer.view.storage, piece))))
          follow(word);
      }
    }
  }

 private:
  void note(Range range, std::uint32_t buffer) {
    index_.add(range, buffer);
    in_buffers_.add(range);
    described_.add(range);
  }

  [[nodiscard]] BufferOffset place_in(std::uint32_t buffer, Address address) const {
    return {buffer, static_cast<std::int64_t>(address - buffers_[buffer].range().base)};
  }

  /// Adds the memory at an address that no buffer holds. Returns its kind if no file can hold it.
  std::optional<MemoryKind> discover(Address address, Role tensor_role) {
    if (const auto area = area_index_.find(address)) {
      add_rest(areas_[*area].first, areas_[*area].second);
      return std::nullopt;
    }
    const StorageRef<B> storage = storage_at<B>(bindings_.device, address);
    if (!storage) return std::nullopt;
    const MemoryKind kind = storage->kind();
    if (kind == MemoryKind::pinned) return kind;

    const bool ours = storage->keeps_alive();
    // CUDA does not say whether each variable of a module is an allocation of its own.
    const Range variable = ours ? Range{} : B::Graphs::variable_at(bindings_.kernels, address);
    for (const Range& gap : undescribed(variable.bytes != 0 ? variable : storage->range()))
      add({"", ours ? tensor_role : Role::state, part(storage, gap)});
    return kind == MemoryKind::device ? std::nullopt : std::optional(kind);
  }

  static std::vector<StoredWord> words_in(std::uint32_t holder, const LiveBuffer<B>& buffer,
                                          Range piece, const Bytes& contents) {
    const bool typed = buffer.view.dtype != DType::uint8;
    const bool declared_bytes = !holds_pointers(buffer);
    const std::uint64_t first = piece.base - buffer.range().base;
    std::vector<StoredWord> words;

    // A known pointer is one whatever it looks like now.
    for (auto offset = std::ranges::lower_bound(buffer.pointers, first);
         offset != buffer.pointers.end() && *offset + 8 <= first + piece.bytes; ++offset) {
      words.push_back({holder, *offset, read_at(contents, *offset - first)});
    }
    for_each_address(contents, piece.base, buffer.view.dtype, [&](std::size_t at, Address word) {
      if (std::ranges::binary_search(buffer.pointers, first + at)) return;
      // Declared bytes, such as a map of labels, read as low addresses too often to doubt them all.
      if (declared_bytes && word < low_addresses && word % device_alignment != 0) return;
      const bool numbers = !typed && reads_as_two_numbers(word);
      words.push_back({holder, first + at, word,
                       declared_bytes ? Reading::declared_bytes
                       : numbers      ? Reading::two_numbers
                                      : Reading::pointer});
    });
    std::ranges::sort(words, {}, &StoredWord::offset);
    return words;
  }

  Bindings<B>& bindings_;
  std::vector<LiveBuffer<B>>& buffers_;
  RangeIndex index_;  // of `buffers_`
  std::vector<std::pair<View<B>, Role>> areas_;
  RangeIndex area_index_;
  RangeSet in_buffers_;
  RangeSet described_;  // by a buffer or an area
  std::unordered_set<std::uint32_t> reached_;
  std::deque<std::uint32_t> unsearched_;
};

}  // namespace reprise::detail
