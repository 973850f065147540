// How a process starts, forks and ends. Usage: process_checks CHECK [cpu|gpu]

#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/memory.hpp>
#include <reprise/random.hpp>

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <future>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "checks.hpp"

namespace {

using namespace rp::test;
using namespace std::chrono_literals;

/// One of everything, with work still queued.
template <class Tag>
struct Everything {
  using Floats = rp::Tensor<float, Tag>;

  static Floats duplicate(const Floats& in) {
    auto out = rp::zeros<float, Tag>(in.shape());
    rp::copy(out, in);
    return out;
  }

  Everything() {
    EXPECT(result.to_vector() == std::vector<float>{1, 1});
    result = executable.on(stream)(tensor);
    rp::copy(pinned, result, stream);
    stream.enqueue([held = tensor] {});
    event.record(stream);
  }

  rp::Stream<Tag> stream;
  rp::Event<Tag> event;
  rp::PinnedBuffer<float, Tag> pinned{2};
  Floats tensor = rp::ones<float, Tag>({2});
  rp::Executable<Tag> executable = rp::compile<Tag>(duplicate, rp::InputInfo<float>{"in", {2}});
  Floats result = executable(tensor);
};

constexpr const char* early_tag = "REPRISE_TEST_GLOBALS";

/// The first is made before `main`. The second is filled in later, so it is destroyed after all
/// that CUDA and the library set up on first use.
template <class Tag>
struct Globals {
  explicit Globals(std::string_view tag) {
    if (environment(early_tag) == tag) early.emplace();
  }

  std::optional<Everything<Tag>> early;
  std::optional<Everything<Tag>> late;
};
Globals<rp::cpu> cpu_globals("cpu");
Globals<rp::gpu<>> gpu_globals("gpu");

auto& globals(rp::cpu /*tag*/) { return cpu_globals; }
auto& globals(rp::gpu<> /*tag*/) { return gpu_globals; }

void expect_success(pid_t child) {
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child);
  expect(status == 0, rp::detail::text("a child to succeed, but its status is ", status), __LINE__);
}

/// This program again, with one socket for its standard input, output and error.
class Child {
 public:
  Child(const char* check, const char* tag) {
    std::array<int, 2> ends{};
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int file : {0, 1, 2}) posix_spawn_file_actions_adddup2(&actions, ends[1], file);
    const std::string self = std::filesystem::read_symlink("/proc/self/exe");
    const std::array<const char*, 4> arguments{self.c_str(), check, tag, nullptr};
    const int error = posix_spawn(&id_, self.c_str(), &actions, nullptr,
                                  const_cast<char* const*>(arguments.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    socket_ = ends[0];
    EXPECT(error == 0);
  }

  [[nodiscard]] int socket() const { return socket_; }

  void expect_silent_success() const {
    std::string output;
    for (char next = 0; read(socket_, &next, 1) == 1;) output += next;
    close(socket_);
    expect(output.empty(), "silence, but a child said: " + output, __LINE__);
    expect_success(id_);
  }

 private:
  pid_t id_ = 0;
  int socket_ = -1;
};

void including_headers_starts_nothing() {
  namespace fs = std::filesystem;
  EXPECT(!rp::is_initialized() && !rp::is_initialized<rp::cpu>());
  EXPECT(std::distance(fs::directory_iterator("/proc/self/task"), {}) == 1);
  for (const auto& file : fs::directory_iterator("/proc/self/fd")) {
    EXPECT(!contains(fs::read_symlink(file).string(), "/dev/nvidia"));
  }

  // Nor do questions and seeds.
  EXPECT(rp::memory_allocated<rp::cpu>() == 0 && !rp::get_device_name<rp::cpu>().empty());
  rp::manual_seed_all<rp::cpu>(1);
  rp::set_rng_state<rp::cpu>(rp::get_rng_state<rp::cpu>());
  EXPECT(rp::initial_seed<rp::cpu>() == 1 && !rp::is_current_stream_capturing<rp::cpu>());
  rp::empty_cache<rp::cpu>();
  EXPECT(!rp::is_initialized<rp::cpu>());
  rp::init<rp::cpu>();
  EXPECT(rp::is_initialized<rp::cpu>() && !rp::is_initialized());
}

void every_gpu_call_says_that_the_driver_is_missing() {
  EXPECT(rp::device_count() == 0 && !rp::is_available());
  const auto says_why = [](auto call) {
    const std::string message = refusal<rp::CudaError>(call);
    std::cout << message << '\n';
    // The last is what a machine with a driver says once its GPUs are hidden.
    return contains(message, "driver is missing") || contains(message, "no driver") ||
           contains(message, "driver sees no GPU");
  };
  float anything = 0;
  EXPECT(says_why([] { rp::init(); }));
  EXPECT(says_why([] { rp::set_device(0); }));
  EXPECT(says_why([] { rp::manual_seed(1); }));
  EXPECT(says_why([] { return rp::Device<rp::gpu<0>>(); }));
  EXPECT(says_why([] { return rp::get_device_name(); }));
  EXPECT(says_why([] { return rp::memory_allocated(); }));
  EXPECT(says_why([] { return rp::Stream(); }));
  EXPECT(says_why([] { return rp::Stream<>::borrow(nullptr); }));
  EXPECT(says_why([] { return rp::Event(); }));
  EXPECT(says_why([] { return rp::ones<float>({1}); }));
  EXPECT(says_why([] { return rp::PinnedBuffer<float>(1); }));
  EXPECT(says_why([&] { return rp::Tensor<float>::borrow(&anything, {}); }));
  EXPECT(says_why([] { rp::synchronize(); }));
  EXPECT(says_why([] { return rp::current_stream(); }));
  EXPECT(says_why([] {
    return rp::compile(Everything<rp::gpu<>>::duplicate, rp::InputInfo<float>{"in", {2}});
  }));
  EXPECT(!rp::is_initialized());
  EXPECT(rp::ones<int, rp::cpu>({}).to_vector() == std::vector{1});
}

void fifty_runs_with_globals_exit_in_silence(const char* tag) {
  // compute-sanitizer takes seconds over each.
  const bool instrumented = environment_sets("REPRISE_TEST_NO_RECORDER");
  const std::size_t at_once = instrumented ? 1 : 10;
  for (int batch = 0; batch < (instrumented ? 2 : 5); ++batch) {
    setenv(early_tag, batch % 2 == 0 ? "" : tag, 1);
    std::vector<Child> children;
    children.reserve(at_once);
    while (children.size() < at_once) children.emplace_back("leave_globals", tag);
    for (const Child& child : children) child.expect_silent_success();
  }
}

template <class Tag>
void leave_globals(Tag tag) {
  rp::set_current_stream(globals(tag).late.emplace().stream);
}

template <class Tag>
void a_forked_child_gets_an_error_that_names_fork(Tag /*tag*/) {
  std::optional<Everything<Tag>> made(std::in_place);
  rp::synchronize<Tag>();
  const pid_t child = fork();
  if (child == 0) {
    // Not `exit`: a leak checker would miss what the parent's other threads held.
    _exit(status_of([&] {
      const auto names_fork = [](auto call) { return contains(refusal<rp::Error>(call), "fork"); };
      EXPECT(names_fork([] { return rp::Stream<Tag>(); }));
      EXPECT(names_fork([] { return rp::ones<float, Tag>({1}); }));
      EXPECT(names_fork([] { rp::synchronize<Tag>(); }));
      EXPECT(names_fork([&] { return made->tensor.to_vector(); }));
      EXPECT(names_fork([&] { return made->executable(made->tensor); }));
      EXPECT(names_fork([&] { return made->stream.query(); }));
      EXPECT(names_fork([&] { made->stream.synchronize(); }));
      EXPECT(names_fork([&] { made->event.record(made->stream); }));
      EXPECT(names_fork([&] { return made->pinned.span(); }));
      made.reset();
    }));
  }
  expect_success(child);
  EXPECT(made->result.to_vector() == std::vector<float>{1, 1});
}

/// Runs `check` in a child that is made by `fork` alone.
template <class Check>
void expect_of_forked_child(Check check) {
  const pid_t child = fork();
  if (child == 0) _exit(status_of(check));
  expect_success(child);
}

template <class Tag>
void a_child_forked_after_counting_is_told_the_true_cause(Tag /*tag*/) {
  const auto use = [] { return rp::ones<float, Tag>({1}); };
  EXPECT(rp::device_count<Tag>() > 0 && !rp::is_initialized<Tag>());
  expect_of_forked_child([&] {
    if constexpr (rp::GpuTag<Tag>) {
      // The second attempt shows that the first has not changed the cause.
      for (int attempt = 0; attempt < 2; ++attempt)
        EXPECT(contains(refusal<rp::Error>(use), "fork after the GPUs were counted"));
    } else {
      EXPECT(use().to_vector() == std::vector<float>{1});  // counting these starts nothing
    }
  });

  rp::init<Tag>();
  EXPECT(rp::device_count<Tag>() > 0);
  expect_of_forked_child(
      [&] { EXPECT(contains(refusal<rp::Error>(use), "fork after a device was initialised")); });
}

using SharedEvent = rp::Event<rp::gpu<>, rp::EventFlags::interprocess>;

void a_second_process_waits_on_an_event() {
  const rp::Stream stream;
  const SharedEvent event;
  const rp::IpcEventHandle handle = event.ipc_handle();
  const Child child("wait_on_event", "gpu");
  const auto tell = [&](const auto& what) {
    send(child.socket(), &what, sizeof what, MSG_NOSIGNAL);
  };
  // A failing child's message is left to be read.
  const auto hear = [&](char sign) {
    char heard = 0;
    if (recv(child.socket(), &heard, 1, MSG_PEEK) == 1 && heard == sign) {
      recv(child.socket(), &heard, 1, 0);
    }
  };
  tell(handle);
  hear('>');  // it has opened the event
  {
    std::promise<void> gate;
    stream.enqueue([opened = gate.get_future().share()] { opened.wait_for(30s); });
    event.record(stream);
    tell('R');
    hear('>');                           // it is about to wait
    std::this_thread::sleep_for(200ms);  // time for a wait that is not real to return
    tell('O');
  }
  child.expect_silent_success();
}

void wait_on_event() {
  rp::IpcEventHandle handle;
  char heard = 0;
  EXPECT(recv(0, &handle, sizeof handle, MSG_WAITALL) == ssize_t{sizeof handle});
  const auto event = SharedEvent::from_ipc_handle(handle);
  const rp::Stream stream;
  EXPECT(write(1, ">", 1) == 1);
  EXPECT(recv(0, &heard, 1, 0) == 1 && heard == 'R');
  EXPECT(!event.query());
  EXPECT(write(1, ">", 1) == 1);
  stream.wait_event(event);
  stream.record_event().synchronize();
  const bool parent_had_let_go = recv(0, &heard, 1, MSG_DONTWAIT) == 1 && heard == 'O';
  EXPECT(parent_had_let_go);
  event.synchronize();
  EXPECT(event.query());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view check = argc > 1 ? argv[1] : "";
  const char* tag = argc > 2 ? argv[2] : "gpu";
  if (check == "starts_nothing") return status_of(including_headers_starts_nothing);
  if (check == "no_driver") return status_of(every_gpu_call_says_that_the_driver_is_missing);
  return status_on(tag, [&](auto device) {
    if (check == "exits") return fifty_runs_with_globals_exit_in_silence(tag);
    if (check == "leave_globals") return leave_globals(device);
    if (check == "fork") return a_forked_child_gets_an_error_that_names_fork(device);
    if (check == "fork_after_counting")
      return a_child_forked_after_counting_is_told_the_true_cause(device);
    if (check == "interprocess_event") return a_second_process_waits_on_an_event();
    EXPECT(check == "wait_on_event");
    wait_on_event();
  });
}
