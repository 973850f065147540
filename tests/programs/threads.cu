// Order between threads, which only very many calls can show. This file is built for per-thread
// default streams. Usage: threads cpu|gpu CHECK [COUNT]

#include <reprise/compile.hpp>
#include <reprise/event.hpp>
#include <reprise/file.hpp>
#include <reprise/ops.hpp>
#include <reprise/recorder.hpp>

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "checks.hpp"

namespace {

using namespace rp::test;
using Seconds = std::chrono::duration<double>;

/// Adds 1 slowly, so that of two kernels which overlap only one counts.
struct CountSlowly {
  std::int32_t* count;
  std::int64_t nanoseconds;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const {
    const std::int32_t before = *static_cast<volatile std::int32_t*>(count);
#ifdef __CUDA_ARCH__
    for (std::int64_t slept = 0; slept < nanoseconds; slept += 1000) __nanosleep(1000);
#else
    std::this_thread::yield();
#endif
    *count = before + 1;
  }
};

/// Threads that repeat some work until this is destroyed.
class Background {
 public:
  Background(int threads, const std::function<void()>& work) {
    while (std::ssize(threads_) < threads) {
      threads_.push_back(std::async(std::launch::async, [this, work] {
        while (!done_) work();
      }));
    }
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { done_ = true; }

  /// Throws what any of them threw.
  void finish() {
    done_ = true;
    for (auto& thread : threads_) thread.get();
  }

 private:
  std::atomic<bool> done_ = false;
  std::vector<std::future<void>> threads_;
};

template <class Tag>
struct Checks {
  using Floats = rp::Tensor<float, Tag>;
  using Counter = rp::Tensor<std::int32_t, Tag>;

  std::int32_t count;
  Floats x = rp::ones<float, Tag>(rp::Shape(2));
  rp::Executable<Tag> twice = rp::compile<Tag>([](const Floats& in) { return in + in; },
                                               rp::InputInfo<float>("x", rp::Shape(2)));

  /// Hands a kernel back and forth between two streams while four threads call on one of them.
  /// Returns how many of the kernels overlapped.
  template <class Wait>
  std::int32_t hand_over(Wait wait) const {
    const std::array<rp::Stream<Tag>, 2> streams;
    const Counter counter = rp::zeros<std::int32_t, Tag>(rp::Shape(1));
    const CountSlowly kernel{counter.data(), 10'000};
    rp::synchronize<Tag>();
    Background callers(4, [&] {
      for (int i = 0; i < 4; ++i) twice.on(streams[0])(x);
      streams[0].record_event().synchronize();
    });
    const rp::Event<Tag> handed;
    for (std::size_t i = 0; std::cmp_less(i, count); ++i) {
      const rp::StreamGuard guard(streams[i % 2]);
      wait(streams[i % 2], handed);
      rp::for_each_index<Tag>(1, kernel);
      handed.record();
      if (i % 16 == 0) handed.synchronize();
    }
    callers.finish();
    rp::synchronize<Tag>();
    const std::int32_t overlaps = count - counter.to_vector()[0];
    std::cout << overlaps << " overlaps in " << count << " hand-overs\n";
    return overlaps;
  }

  /// Four threads share `count` calls of an executable that counts in its state. Two are on the
  /// default stream. Returns the time that they took.
  Seconds count_calls() const {
    const Counter counter = rp::zeros<std::int32_t, Tag>(rp::Shape(1));
    rp::CompileOptions<Tag> options;
    options.state.emplace_back("count", counter);
    const auto tick = rp::compile<Tag>(
        [&] { rp::for_each_index<Tag>(1, CountSlowly{counter.data(), 10'000}); }, options);
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::future<void>> callers;
    for (const bool own : {false, false, true, true}) {
      callers.push_back(std::async(std::launch::async, [&, own] {
        const rp::Stream<Tag> stream = own ? rp::Stream<Tag>() : rp::default_stream<Tag>();
        const auto on_stream = tick.on(stream);
        for (std::int32_t i = 0; i < count / 4; ++i) {
          on_stream();
          // Callers must take turns, since only a change of stream has a wait to lose.
          if (i % 16 == 15) stream.record_event().synchronize();
        }
      }));
    }
    for (auto& caller : callers) caller.get();
    const std::int32_t counted = counter.to_vector()[0];
    const Seconds taken = std::chrono::steady_clock::now() - start;
    std::cout << counted << " of " << count << " calls counted, in " << taken.count() << " s\n";
    EXPECT(counted == count);
    return taken;
  }

  void count_beside_loaders() const {
    const auto path = std::filesystem::temp_directory_path() /
                      rp::detail::text("reprise-threads-", getpid(), ".json");
    twice.save(path);
    const rp::SavedFile file(path);
    std::filesystem::remove(path);
    Background loaders(8, [&] {
      const auto loaded = rp::Executable<Tag>::load(file);
      for (int i = 0; i < 50; ++i) loaded(x);
    });
    // Loaders launch too seldom to meet many waits.
    Background callers(4, [&] {
      for (int i = 0; i < 4; ++i) twice(x);
      rp::default_stream<Tag>().record_event().synchronize();
    });
    count_calls();
    loaders.finish();
    callers.finish();
  }

  void count_beside_readers() const {
    // Callers that starve take hundreds of times as long. The margin is for a busy machine.
    const Seconds limit = 30 * count_calls() + Seconds(5);
    const auto end = std::chrono::steady_clock::now() + limit;
    Background readers(8, [&] {
      EXPECT(x.to_vector()[0] == 1);
      const bool callers_starve = rp::GpuTag<Tag> && std::chrono::steady_clock::now() > end;
      EXPECT(!callers_starve);
    });
    count_calls();
    readers.finish();
  }

  void run(const std::string& check) const {
    using Event = rp::Event<Tag>;
    if (check == "hand_over") {
      EXPECT(hand_over([](const auto& stream, const Event& event) { stream.wait_event(event); }) ==
             0);
    } else if (check == "hand_over_unguarded") {  // shows the driver's fault, and requires nothing
      hand_over([](const auto& stream, const Event& event) {
        rp::detail::BackendOf<Tag>::wait(stream.native_handle(), event.native_handle());
      });
    } else if (check == "count") {
      count_beside_loaders();
    } else {
      EXPECT(check == "readers");
      count_beside_readers();
    }
  }
};

#if REPRISE_WITH_CUDA
void stream_0_is_one_stream_on_all_threads() {
  const auto value = rp::zeros<std::int32_t>({1});
  EXPECT(value.to_vector()[0] == 0);  // a first read pins memory, which may wait for the device
  // The writer's thread and borrow must outlast the read, since the end of either orders its work.
  const rp::StreamGuard writing(rp::Stream<>::borrow(cudaStream_t{}));
  rp::for_each_index(1, CountSlowly{value.data(), 100'000'000});
  const auto read = [&] {
    const rp::StreamGuard reading(rp::Stream<>::borrow(cudaStream_t{}));
    return value.to_vector()[0];
  };
  EXPECT(std::async(std::launch::async, read).get() == 1);
}

/// CUPTI may detach only from an idle GPU.
void the_last_recorder_waits_for_the_gpu(std::optional<rp::Recorder>& recorder) {
  const bool recording = recorder->is_recording();
  const rp::Stream stream;
  stream.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(300)); });
  recorder.reset();
  EXPECT(!recording || stream.query());
  EXPECT(rp::ones<float>({1}).to_vector()[0] == 1);
}
#endif

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::optional<rp::Recorder> recorder(std::in_place);
  return status_on(words.at(0), [&]<class Tag>(Tag /*tag*/) {
#if REPRISE_WITH_CUDA
    if (words.at(1) == "stream_0") return stream_0_is_one_stream_on_all_threads();
    if (words.at(1) == "last_recorder") return the_last_recorder_waits_for_the_gpu(recorder);
#endif
    Checks<Tag>{std::stoi(words.at(2))}.run(words.at(1));
  });
}
