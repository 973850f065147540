#pragma once

#include <reprise/detail/base/clear_stack.hpp>
#include <reprise/detail/base/on_failure.hpp>
#include <reprise/detail/capture/constants.hpp>
#include <reprise/detail/capture/event_rules.hpp>
#include <reprise/detail/capture/marked_memory.hpp>
#include <reprise/detail/capture/pinned_decoys.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/passes/rehearsal.hpp>
#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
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
               MarkedMemory<B>* marked, std::size_t parity, Draw draw,
               std::optional<Rehearsal> rehearsal)
      : Scope<B>(true),
        origin_(origin),
        home_(home),
        constants_(constants),
        decoys_(decoys),
        marked_(marked),
        parity_(parity),
        first_(draw),
        rehearsal_(rehearsal) {}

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

  /// A body may be what joins a stream, so a rehearsal that skips it must do that itself.
  void join_if_rehearsing() {
    for (const typename Stream::Ptr& stream : forked_) stream->precede(origin_);
  }

  [[nodiscard]] std::uint64_t draws() const noexcept { return draws_; }

  /// How many loops and branches of its own the function has at each depth.
  [[nodiscard]] const std::vector<std::uint32_t>& statements() const noexcept {
    return statements_;
  }

  [[nodiscard]] bool has_body_thrown() const noexcept { return has_body_thrown_; }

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

  /// The function itself, or one call of a body. Each reuses only its own temporaries, so that its
  /// addresses do not depend on how often inner bodies are called.
  struct Level {
    std::uint64_t bytes = 0;
    std::uint32_t made = 0;
    std::size_t alive = 0;
    /// Those that were dropped in an inner body, which may need them again in its next turn.
    std::vector<std::size_t> dropped{};
    /// The numbers of those that can be reused, by the stream that they died on and their size.
    std::multimap<std::pair<std::uint64_t, std::uint64_t>, std::size_t> dead{};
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

  [[nodiscard]] std::uint32_t depth() const {
    return static_cast<std::uint32_t>(levels_.size() - 1);
  }

  void note_deaths() {
    const std::scoped_lock lock(deaths_->mutex);
    for (const std::size_t number : std::exchange(deaths_->numbers, {})) {
      auto& [memory, region, users, handle, typed] = temporaries_[number];
      alive_.erase(std::exchange(handle, nullptr));
      region.only_data &= std::exchange(typed, false);
      if (region.lifetime.depth > depth()) continue;  // its body has thrown
      --levels_[region.lifetime.depth].alive;
      levels_[region.lifetime.depth].dropped.push_back(number);
    }
    for (const std::size_t number : std::exchange(levels_.back().dropped, {})) {
      auto& [memory, region, users, handle, typed] = temporaries_[number];
      region.lifetime.died = clock_ + 1;  // it was alive at the last allocation
      region.lifetime.died_on = users.sole() != nullptr ? users.sole()->id() : 0;
      if (region.source == Source::arena)
        levels_.back().dead.emplace(std::pair(region.lifetime.died_on, region.range.bytes), number);
    }
  }

  /// The number of a temporary of this size that is now alive on `stream`.
  std::size_t new_or_reused(std::size_t bytes, const Stream& stream) {
    ++clock_;
    Level& level = levels_.back();
    const auto dead = level.dead.find({stream.id(), bytes});
    if (level.bytes >= reuse_from && dead != level.dead.end()) {
      const std::size_t number = level.dead.extract(dead).mapped();
      temporaries_[number].region.lifetime.died = Lifetime::forever;
      return number;
    }
    // A rehearsal spaces temporaries otherwise, so a word that is linked to the wrong one differs.
    const std::size_t room = bytes + (rehearsal_ ? 1024 : 0) + region_gap;
    auto& allocator = Context<B>::of(home_.device()).allocator();
    auto memory = marked_ != nullptr ? marked_->take(room, parity_)
                                     : allocator.allocate_with_parity(room, home_, parity_);
    const Region region{.range = {memory->range().base, bytes},
                        .lifetime = {clock_, Lifetime::forever, stream.id(), 0, depth()},
                        .only_data = true,
                        .place_in_body = level.made++};
    temporaries_.push_back({std::move(memory), region});
    level.bytes += bytes;
    return temporaries_.size() - 1;
  }

  void require_own_device(const Stream& stream) const {
    if (stream.device() == origin_.device()) return;
    throw CaptureError(text("the function works on ", B::name, ':', stream.device(),
                            ", but is compiled for ", B::name, ':', origin_.device(),
                            "; an executable has one device"));
  }

  StorageRef<B> allocate(std::size_t bytes, Stream& stream) override {
    require_own_device(stream);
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
    ++levels_.back().alive;
    use(*handle, {.access = Access::write}, stream);
    return handle;
  }

  void use(Storage<B>& storage, const Touch& touch, Stream& stream) override {
    // Work on a stream that has not joined the capture would run at once, outside the graph.
    if (&stream != &origin_ && !B::is_capturing(stream.handle())) origin_.precede(stream);
    if (rehearsal_ && &stream != &origin_) intern(forked_, stream.shared_from_this());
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

  void call_body(const std::function<void()>& body) {
    note_deaths();
    levels_.emplace_back();
    const auto leave = [&] {
      note_deaths();
      const bool is_outlived = levels_.back().alive != 0;
      levels_.pop_back();
      return is_outlived;
    };
    clear_stack();
    on_failure([&] { body(); }, leave);
    if (!leave()) return;
    throw CaptureError(
        "a tensor that was made in a body of while_loop or if_else outlives it; make the tensor "
        "before, and write to it in the body, as in copy(x, x + y) in place of x = x + y");
  }

  /// The bodies are captured in line, between markers.
  void capture(const Statement<B>& statement) override {
    if (depth() == limits::bodies) throw CaptureError(nested_too_deeply());
    Stream& stream = statement.flag.current_stream();
    require_own_device(stream);
    const View<B> counter =
        statement.max_turns ? View<B>::allocate({}, DType::uint32, stream) : View<B>();
    const auto mark = [&](Control kind) {
      const ControlOp op{kind, kind == Control::loop ? statement.max_turns.value_or(0) : 0};
      if (op.param_bytes() >= 8) statement.flag.use(stream, Access::read);
      if (op.param_bytes() == 16) counter.use(stream, Access::write);
      Node marker{op, two_words(address_of(statement.flag.data), address_of(counter.data))};
      marker.params.resize(op.param_bytes());
      B::Graphs::add_marker(stream.handle(), marker);
    };
    statements_.resize(std::max<std::size_t>(statements_.size(), depth() + 1));
    const std::uint32_t count = statements_[depth()]++;
    const bool is_rehearsed = rehearsal_ && rehearsal_->depth == depth() &&
                              (count & rehearsal_->mask) == rehearsal_->value;
    const std::uint32_t bound = statement.max_turns ? std::max(*statement.max_turns, 2U) : 1;
    const std::uint32_t turns = is_rehearsed ? std::min(rehearsal_->turns, bound) : 1;
    const auto capture_bodies = [&] {
      if (turns == 0) mark(Control::skipped);
      for (std::uint32_t turn = 0; turn < turns; ++turn) {
        if (turn != 0) mark(Control::again);
        call_body(statement.body);
      }
      if (!statement.otherwise) return;
      mark(Control::otherwise);
      if (is_rehearsed && turns != 0) return mark(Control::skipped);
      call_body(statement.otherwise);
    };

    mark(statement.max_turns ? Control::loop : Control::branch);
    on_failure(capture_bodies, [&] { has_body_thrown_ = true; });
    mark(statement.max_turns ? Control::repeat : Control::join);
  }

  Draw draw(std::uint64_t count) override {
    if (depth() != 0) {
      throw CaptureError(
          "a body of while_loop or if_else draws random numbers, but a call must know how many it "
          "takes before it runs; draw them before the body, and index them by a count of its "
          "turns");
    }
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
  std::optional<Rehearsal> rehearsal_;
  std::vector<typename Stream::Ptr> forked_;  // in a rehearsal
  std::uint64_t draws_ = 0;
  std::uint64_t clock_ = 0;
  std::vector<std::uint32_t> statements_;
  bool has_body_thrown_ = false;
  std::vector<Level> levels_ = std::vector<Level>(1);  // the innermost last

  std::vector<Temporary> temporaries_;
  std::unordered_map<const Storage<B>*, std::size_t> alive_;  // their numbers, by handle
  std::shared_ptr<Deaths> deaths_ = std::make_shared<Deaths>();

  std::vector<StorageUse<B>> outside_;
  std::unordered_map<const Storage<B>*, Outside> by_storage_;
  std::vector<std::string> unsavable_because_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
