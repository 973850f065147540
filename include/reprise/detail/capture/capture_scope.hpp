#pragma once

#include <reprise/detail/capture/constants.hpp>
#include <reprise/detail/capture/event_rules.hpp>
#include <reprise/detail/capture/marked_memory.hpp>
#include <reprise/detail/capture/pinned_decoys.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Added to each region's memory, so that the address just past one is never inside another.
inline constexpr std::size_t region_gap = 1;

/// Watches one capture. Every allocation gets real memory of its own, to be told apart by address;
/// the arena is planned afterwards, from their lifetimes. Tensors order streams here as they do
/// outside, but in records of this scope's own: nothing runs, so their storage must not remember
/// it.
template <Backend B>
class CaptureScope final : Scope<B> {
 public:
  using Stream = StreamState<B>;

  struct Temporary {
    StorageRef<B> memory;
    Region region;
    Users<B> users{};
    const Storage<B>* handle = nullptr;  ///< What the function's tensors hold, while any does.
    bool typed = false;  ///< Since it was last allocated, it has been used as a tensor.
  };

  /// `origin` is being captured. Memory comes from `marked` if that is given, and else from the
  /// cache of `home`, which is not being captured. Either way it has this `parity`.
  CaptureScope(Stream& origin, Stream& home, Constants<B>& constants, PinnedDecoys<B>& decoys,
               MarkedMemory<B>* marked, std::size_t parity, Draw draw)
      : Scope<B>(true),
        origin_(origin),
        home_(home),
        constants_(constants),
        decoys_(decoys),
        marked_(marked),
        parity_(parity),
        first_(draw) {}

  /// Makes a returned tensor output number `index`. One that is not a whole temporary of its own
  /// is copied to one.
  void make_output(View<B> view, std::uint32_t index) {
    Temporary* temporary = find(view.held());
    if (temporary == nullptr || temporary->region.source != Source::arena ||
        temporary->region.range != view.range()) {
      View<B> whole = View<B>::allocate(view.shape, view.dtype, origin_);
      whole.copy_from(view, origin_);
      view = std::move(whole);
      temporary = find(*view.storage);
    }
    temporary->region.source = Source::output;
    temporary->region.index = index;
    view.use(origin_, Access::read);  // joins the stream that made it
  }

  [[nodiscard]] std::uint64_t draws() const noexcept { return draws_; }

  /// The tensors that were used and not made here.
  [[nodiscard]] std::vector<StorageUse<B>> take_outside() { return std::move(outside_); }

  [[nodiscard]] const std::vector<std::string>& unsavable_because() const noexcept {
    return unsavable_because_;
  }

  [[nodiscard]] const EventRules<B>& events() const noexcept { return events_; }

  /// Whether any tensor that the function made is still alive.
  [[nodiscard]] bool has_live_temporaries() {
    note_deaths();
    return !alive_.empty();
  }

  [[nodiscard]] const std::vector<Temporary>& temporaries() const noexcept { return temporaries_; }

 private:
  /// Past this many bytes, dead temporaries are reused, at the price of a less tight arena.
  static constexpr std::uint64_t reuse_from = std::uint64_t{256} << 20;

  /// The temporaries whose last tensor has been dropped, on any thread and at any time.
  struct Deaths {
    std::mutex mutex;
    std::vector<std::size_t> numbers;
  };

  /// Owns the memory behind a handle, and reports the handle's end.
  struct Lease {
    Lease(StorageRef<B> leased, std::shared_ptr<Deaths> report_to, std::size_t temporary)
        : memory(std::move(leased)), deaths(std::move(report_to)), number(temporary) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(deaths->mutex);
      deaths->numbers.push_back(number);
    }

    StorageRef<B> memory;
    std::shared_ptr<Deaths> deaths;
    std::size_t number;
  };

  struct Outside {
    std::optional<std::size_t> last_use{};  ///< Its place in `outside_`.
    Users<B> users{};
  };

  /// Null for storage from outside.
  Temporary* find(const Storage<B>& storage) {
    note_deaths();  // other storage may now lie where a dead handle did
    const auto found = alive_.find(&storage);
    return found == alive_.end() ? nullptr : &temporaries_[found->second];
  }

  void note_deaths() {
    const std::scoped_lock lock(deaths_->mutex);
    for (const std::size_t number : deaths_->numbers) {
      auto& [memory, region, users, handle, typed] = temporaries_[number];
      alive_.erase(std::exchange(handle, nullptr));
      region.only_data &= std::exchange(typed, false);
      region.lifetime.died = clock_ + 1;  // it was alive at the last allocation
      region.lifetime.died_on = users.sole() != nullptr ? users.sole()->id() : 0;
      if (region.source == Source::arena)
        dead_.emplace(std::pair(region.lifetime.died_on, region.range.bytes), number);
    }
    deaths_->numbers.clear();
  }

  /// The number of a temporary of this size that is now alive on `stream`.
  std::size_t new_or_reused(std::size_t bytes, const Stream& stream) {
    ++clock_;
    const auto dead = dead_.find({stream.id(), bytes});
    if (total_bytes_ >= reuse_from && dead != dead_.end()) {
      const std::size_t number = dead_.extract(dead).mapped();
      temporaries_[number].region.lifetime.died = Lifetime::forever;
      return number;
    }
    auto& allocator = Context<B>::of(home_.device()).allocator();
    auto memory = marked_ != nullptr
                      ? marked_->take(bytes + region_gap, parity_)
                      : allocator.allocate_with_parity(bytes + region_gap, home_, parity_);
    const Region region{.range = {memory->range().base, bytes},
                        .lifetime = {clock_, Lifetime::forever, stream.id()},
                        .only_data = true};
    temporaries_.push_back({std::move(memory), region});
    total_bytes_ += bytes;
    return temporaries_.size() - 1;
  }

  StorageRef<B> allocate(std::size_t bytes, Stream& stream) override {
    if (stream.device() != origin_.device()) {
      throw CaptureError(text("the function works on ", B::name, ':', stream.device(),
                              ", but is compiled for ", B::name, ':', origin_.device(),
                              "; an executable has one device"));
    }
    note_deaths();
    const std::size_t number = new_or_reused(bytes, stream);
    Temporary& temporary = temporaries_[number];
    StorageRef<B> handle = Context<B>::of(home_.device())
                               .allocator()
                               .wrap(temporary.region.range, MemoryKind::device,
                                     std::make_shared<Lease>(temporary.memory, deaths_, number));
    note_deaths();  // another thread may just have dropped a handle that lay at this address
    temporary.handle = handle.get();
    alive_[handle.get()] = number;
    use(*handle, {.access = Access::write}, stream);
    return handle;
  }

  void use(Storage<B>& storage, const Touch& touch, Stream& stream) override {
    // Work on a stream that has not joined the capture would run at once, outside the graph.
    if (&stream != &origin_ && !B::is_capturing(stream.handle())) origin_.precede(stream);
    if (Temporary* temporary = find(storage)) {
      if (touch.range.bytes != 0) {
        temporary->typed = true;
        temporary->region.only_data &= !may_be_table(touch.dtype);
      }
      return temporary->users.add(stream, touch.access);
    }

    Outside& outside = by_storage_[&storage];
    const auto same = [&](const Touch& known) {
      return known.range == touch.range && known.access == touch.access &&
             known.origin == touch.origin;
    };
    if (!outside.last_use || !same(outside_[*outside.last_use].touch)) {
      outside.last_use = outside_.size();
      outside_.push_back({StorageRef<B>::share(storage), touch});
    }
    outside.users.add(stream, touch.access);
  }

  void note_record(const std::shared_ptr<EventState<B>>& event) override {
    events_.note_record(event);
  }
  void note_wait(const std::shared_ptr<EventState<B>>& event) override { events_.note_wait(event); }
  [[nodiscard]] bool captures(const Stream& stream) const override { return &stream == &origin_; }

  void upload(void* target, std::span<const std::byte> source, DType dtype,
              Stream& stream) override {
    const StorageRef<B>& constant = constants_.of(source);
    use(*constant, {constant->range(), dtype, Access::read_constant}, stream);
    copy_bytes(target, constant->data(), source.size(), stream);
  }

  std::byte* host_pointer(const View<B>& pinned) override { return decoys_.pointer_for(pinned); }

  void note_unsavable(const std::string& why) override { unsavable_because_.push_back(why); }

  Draw draw(std::uint64_t count) override {
    return {first_.seed, first_.offset + std::exchange(draws_, draws_ + count)};
  }

  Stream& origin_;
  Stream& home_;
  Constants<B>& constants_;
  PinnedDecoys<B>& decoys_;
  MarkedMemory<B>* marked_;
  std::size_t parity_;
  EventRules<B> events_;
  Draw first_;
  std::uint64_t draws_ = 0;
  std::uint64_t clock_ = 0;
  std::uint64_t total_bytes_ = 0;

  std::vector<Temporary> temporaries_;
  std::unordered_map<const Storage<B>*, std::size_t> alive_;  // their numbers, by handle
  /// The numbers of those that can be reused, by the stream that they died on and their size.
  std::multimap<std::pair<std::uint64_t, std::uint64_t>, std::size_t> dead_;
  std::shared_ptr<Deaths> deaths_ = std::make_shared<Deaths>();

  std::vector<StorageUse<B>> outside_;
  std::unordered_map<const Storage<B>*, Outside> by_storage_;
  std::vector<std::string> unsavable_because_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
