#pragma once

#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Added to each region's memory, so that the address just past one is never inside another.
inline constexpr std::size_t region_gap = 1;

/// Host data that captures copy from, kept on the device. Equal data is kept once, so that two
/// captures of one function agree on its address.
template <Backend B>
class Constants {
 public:
  /// `stream` is never captured.
  explicit Constants(StreamState<B>& stream) : stream_(stream) {}

  const StorageRef<B>& of(std::span<const std::byte> data) {
    auto& storage =
        by_contents_[std::string(reinterpret_cast<const char*>(data.data()), data.size())];
    if (!storage) {
      const typename B::BesideCapture beside;
      auto made = Context<B>::of(stream_.device()).allocator().allocate(data.size(), stream_);
      B::upload(made->data(), data.data(), data.size(), stream_.handle());
      storage = std::move(made);
    }
    return storage;
  }

  [[nodiscard]] bool has(Address base) const {
    return std::ranges::any_of(by_contents_, [&](const auto& known) {
      return known.second && known.second->range().base == base;
    });
  }

 private:
  StreamState<B>& stream_;
  std::unordered_map<std::string, StorageRef<B>> by_contents_;
};

/// Watches one capture. Every allocation gets real memory of its own, to be told apart by address;
/// the arena is planned afterwards, from their lifetimes. Tensors order streams here as they do
/// outside, but in records of this scope's own: nothing runs, so their storage must not remember
/// it.
template <Backend B>
class CaptureScope final : Scope<B> {
 public:
  using Stream = StreamState<B>;

  struct Temporary {
    StorageRef<B> storage;
    Region region;
  };

  /// `origin` is being captured. Memory comes from the cache of `home`, which is not.
  CaptureScope(Stream& origin, Stream& home, Constants<B>& constants, Draw draw)
      : Scope<B>(true), origin_(origin), home_(home), constants_(constants), first_(draw) {}

  /// Makes a returned tensor output number `index`. One that is not a whole temporary of its own
  /// is copied to one.
  void make_output(View<B> view, std::uint32_t index) {
    auto temporary = find(view.held());
    if (temporary == temporaries_.end() || temporary->region.source != Source::scratch ||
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
  [[nodiscard]] std::vector<Held<B>> take_outside() { return std::move(outside_); }

  [[nodiscard]] const std::vector<std::string>& obstacles() const noexcept { return obstacles_; }

  /// Once the function's tensors have all been dropped.
  [[nodiscard]] std::vector<Temporary> take_temporaries() {
    for (const Temporary& temporary : temporaries_) {
      if (temporary.storage->references() == 1) continue;
      throw CaptureError(
          "the function keeps a tensor that it made, which no call could update; return it, or "
          "make it outside, declare it as state and write to it in place");
    }
    return std::move(temporaries_);
  }

 private:
  /// Past this, dead temporaries are reused, at the price of a less tight arena.
  static constexpr std::uint64_t roomy_bytes = std::uint64_t{256} << 20;

  auto find(const Storage<B>& storage) {
    const auto found = numbers_.find(&storage);
    return found == numbers_.end()
               ? temporaries_.end()
               : temporaries_.begin() + static_cast<std::ptrdiff_t>(found->second);
  }

  StorageRef<B> allocate(std::size_t bytes, Stream& stream) override {
    if (stream.device() != origin_.device()) {
      throw CaptureError(text("the function works on ", B::name, ':', stream.device(),
                              ", but is compiled for ", B::name, ':', origin_.device(),
                              "; an executable has one device"));
    }
    note_deaths();
    const Lifetime lifetime{++clock_, Lifetime::forever, stream.id()};
    auto temporary = total_bytes_ < roomy_bytes
                         ? temporaries_.end()
                         : std::ranges::find_if(
                               temporaries_,
                               [&](const Temporary& t) {
                                 return t.region.source == Source::scratch &&
                                        t.region.range.bytes == bytes &&
                                        t.region.lifetime.ends_before(lifetime);
                               });
    if (temporary == temporaries_.end()) {
      auto storage = Context<B>::of(home_.device()).allocator().allocate(bytes + region_gap, home_);
      const Region region{Source::scratch, 0, {storage->range().base, bytes}, lifetime};
      numbers_[storage.get()] = temporaries_.size();
      temporary = temporaries_.insert(temporary, {std::move(storage), region});
      total_bytes_ += bytes;
    }
    temporary->region.lifetime.died = Lifetime::forever;
    alive_.push_back(numbers_[temporary->storage.get()]);
    use(*temporary->storage, DType::uint8, stream, Access::write);
    return temporary->storage;
  }

  /// A temporary is dead when only this scope holds it.
  void note_deaths() {
    std::erase_if(alive_, [&](std::size_t number) {
      auto& [storage, region] = temporaries_[number];
      if (storage->references() != 1) return false;
      const Stream* last = users_[storage.get()].sole();
      region.lifetime.died = clock_ + 1;  // it was alive at the last allocation
      region.lifetime.died_on = last != nullptr ? last->id() : 0;
      return true;
    });
  }

  void use(Storage<B>& storage, DType dtype, Stream& stream, Access access) override {
    // Work on a stream that has not joined the capture would run at once, outside the graph.
    if (&stream != &origin_ && !B::is_capturing(stream.handle())) origin_.precede(stream);
    if (!numbers_.contains(&storage)) {
      auto known =
          std::ranges::find(outside_, &storage, [](const Held<B>& h) { return h.storage.get(); });
      if (known == outside_.end())
        known = outside_.insert(known, {StorageRef<B>::share(storage), access, dtype});
      known->access = std::max(known->access, access);
    }
    users_[&storage].add(stream, access);
  }

  void upload(void* target, std::span<const std::byte> source, DType dtype,
              Stream& stream) override {
    const StorageRef<B>& constant = constants_.of(source);
    use(*constant, dtype, stream, Access::lookup);
    copy_bytes(target, constant->data(), source.size(), stream);
  }

  void note_obstacle(const std::string& why) override { obstacles_.push_back(why); }

  Draw draw(std::uint64_t count) override {
    return {first_.seed, first_.offset + std::exchange(draws_, draws_ + count)};
  }

  Stream& origin_;
  Stream& home_;
  Constants<B>& constants_;
  Draw first_;
  std::uint64_t draws_ = 0;
  std::uint64_t clock_ = 0;
  std::uint64_t total_bytes_ = 0;
  std::vector<Temporary> temporaries_;
  std::unordered_map<const Storage<B>*, std::size_t> numbers_;  // in `temporaries_`
  std::vector<std::size_t> alive_;
  std::vector<Held<B>> outside_;
  std::vector<std::string> obstacles_;
  std::unordered_map<const Storage<B>*, Users<B>> users_;
};

}  // namespace reprise::detail
