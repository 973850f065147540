#include <reprise/detail/base/light_mutex.hpp>

#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <thread>

#include "support/catch.hpp"

TEST_CASE("a holder that blocks, and locks again at once, lets a waiter in", "[base]") {
  constexpr int most_turns = 2000;
  reprise::detail::LightMutex mutex;
  std::atomic<int> turns = 0;
  std::atomic<bool> done = false;
  auto holder = std::async(std::launch::async, [&] {
    while (!done && turns < most_turns) {
      const std::scoped_lock lock(mutex);
      ++turns;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  for (int i = 0; i < 20; ++i) {
    for (const int before = turns; turns == before && before < most_turns;)
      std::this_thread::yield();
    const std::scoped_lock lock(mutex);
  }
  done = true;
  holder.get();
  CHECK(turns < most_turns);
}
