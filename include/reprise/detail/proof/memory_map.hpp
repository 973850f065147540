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

namespace reprise::inline REPRISE_ABI::detail {

/// What it would mean if a stored word turned out to be a live address.
enum class Reading : std::uint8_t {
  pointer,         ///< It is in `uint64`, or in untyped bytes and unlike ordinary numbers.
  two_numbers,     ///< It is in untyped bytes, and may as well be two ordinary numbers.
  declared_bytes,  ///< It is in a declared `uint8` tensor, whose author may have meant either.
  integer,         ///< It is in `int64`, which holds offsets and pointers alike.
  other_type,      ///< It is in a small tensor of another type, which may hold a struct.
};

/// A word in a buffer that may be an address.
struct StoredWord {
  std::uint32_t holder = 0;  ///< The buffer.
  std::uint64_t offset = 0;
  Address address = 0;
  Reading reading = Reading::pointer;
};

/// A larger tensor of numbers is no struct, and would take long to search.
inline constexpr std::size_t largest_struct = std::size_t{256} << 10;

/// How the words of a buffer read, or nothing if it is not searched. `int8` is the way to declare
/// data, and floats of 8 or 4 bits are data too.
template <Backend B>
std::optional<Reading> reading_of(const LiveBuffer<B>& buffer) {
  const DType dtype = buffer.view.dtype;
  if (buffer.role == Role::scratch) return std::nullopt;
  if (dtype == DType::uint64) return Reading::pointer;
  if (dtype == DType::int64) return Reading::integer;
  if (dtype == DType::uint8)
    return buffer.name.empty() ? Reading::pointer : Reading::declared_bytes;
  if (dtype == DType::int8 || is_storage_only(dtype) || buffer.view.bytes() > largest_struct)
    return std::nullopt;
  return Reading::other_type;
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
  /// counts as its end. What is found is state, since a kernel may write wherever it has a pointer.
  Target resolve(Address address) {
    Target target{find(address)};
    if (target.place) return target;
    target.host_memory = discover(address);
    target.place = find(address);
    if (target.place) return target;
    if (const auto before = index_.find(address - 1)) target.place = place_in(*before, address);
    return target;
  }

  /// Whether a word of a type that is not meant for pointers is too much like one to pass for data:
  /// it is the start of something, or a 64-bit integer far above any offset. The memory of other
  /// executables does not count, since no kernel of this one is meant to reach it.
  [[nodiscard]] bool resembles_pointer(const StoredWord& word) const {
    const bool high = word.reading == Reading::integer && word.address >= low_addresses;
    if (const auto place = find(word.address))
      return word.reading == Reading::integer || place->offset == 0;
    if (!high && word.address % device_alignment != 0) return false;
    if (Context<B>::of(bindings_.device).allocator().is_mapped(word.address)) return false;
    const StorageRef<B> storage = storage_at<B>(bindings_.device, word.address);
    return storage && (high || storage->range().base == word.address);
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
      const std::optional<Reading> reading = reading_of(buffer);
      if (!reading) continue;
      for (const Range& piece : pieces_of(buffer.range())) {
        for (const StoredWord& word :
             words_in(holder, buffer, *reading, piece, read(part(buffer.view.storage, piece)))) {
          const auto hides = [&](const Range& range) {
            return range.contains(buffer.range().base + word.offset);
          };
          if (std::ranges::none_of(buffer.withheld, hides)) follow(word);
        }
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
  std::optional<MemoryKind> discover(Address address) {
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
    const bool library = !ours && B::Graphs::is_from_library(storage->range().base);
    const bool is_variable = variable.bytes != 0;
    const Origin origin = library       ? Origin::library
                          : is_variable ? Origin::declared
                                        : Origin::undeclared;
    for (const Range& gap : undescribed(is_variable ? variable : storage->range()))
      add({.name = "",
           .role = Role::state,
           .view = part(storage, gap),
           .origin = origin,
           .shared = origin == Origin::undeclared});
    return kind == MemoryKind::device ? std::nullopt : std::optional(kind);
  }

  static std::vector<StoredWord> words_in(std::uint32_t holder, const LiveBuffer<B>& buffer,
                                          Reading reading, Range piece, const Bytes& contents) {
    const bool untyped = reading == Reading::pointer && buffer.view.dtype == DType::uint8;
    const bool declared_bytes = reading == Reading::declared_bytes;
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
      words.push_back({holder, first + at, word,
                       untyped && reads_as_two_numbers(word) ? Reading::two_numbers : reading});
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

}  // namespace reprise::inline REPRISE_ABI::detail
