#pragma once

#include <reprise/detail/base/process.hpp>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <variant>

namespace reprise::inline REPRISE_ABI::detail::host {

/// Runs tasks in order on a thread of its own, which starts with the first task.
template <class = void>
class Worker : public std::enable_shared_from_this<Worker<>> {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// `task` must not throw.
  void push(std::function<void()> task) { add(std::move(task)); }

  /// A future for the time at which the tasks pushed so far end. Once it is ready, `idle` no longer
  /// counts those tasks.
  [[nodiscard]] std::future<Time> mark() {
    Mark mark;
    auto reached = mark.get_future();
    add(std::move(mark));
    return reached;
  }

  [[nodiscard]] bool idle() {
    const auto lock = locked();
    return finished_ == pushed_;
  }

  /// Whether it is closed, and has nothing left to run.
  [[nodiscard]] bool ended() {
    const auto lock = locked();
    return closed_ && finished_ == pushed_;
  }

  /// Waits for the tasks pushed so far, and none that come later.
  void drain() {
    auto lock = locked();
    changed_.wait(lock, [&, last = pushed_] { return finished_ >= last; });
  }

  /// Lets the thread end once its tasks have run.
  void close() noexcept {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  using Mark = std::promise<Time>;
  using Task = std::variant<std::function<void()>, Mark>;

  void add(Task task) {
    const auto lock = locked();
    if (pushed_ == 0) std::thread([self = this->shared_from_this()] { self->work(); }).detach();
    tasks_.push_back(std::move(task));
    ++pushed_;
    changed_.notify_all();
  }

  std::unique_lock<std::mutex> locked() {
    Process::require_not_forked();
    return std::unique_lock(mutex_);
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return closed_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      if (Mark* mark = std::get_if<Mark>(&task)) {
        mark->set_value(Time::clock::now());  // under the lock, to be atomic with `finished_`
      } else {
        lock.unlock();
        std::exchange(std::get<0>(task), nullptr)();
        lock.lock();
      }
      ++finished_;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  std::uint64_t pushed_ = 0;
  std::uint64_t finished_ = 0;
  bool closed_ = false;
};

}  // namespace reprise::inline REPRISE_ABI::detail::host
