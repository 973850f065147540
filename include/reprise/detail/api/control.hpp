#pragma once

#include <reprise/detail/base/clear_stack.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

inline std::uint32_t checked_turns(std::int64_t max_turns) {
  constexpr std::int64_t most = std::numeric_limits<std::uint32_t>::max();
  if (max_turns < 0 || max_turns > most)
    throw ArgumentError(text("while_loop got max_turns ", max_turns, ", but takes 0 to ", most));
  return static_cast<std::uint32_t>(max_turns);
}

template <Backend B>
void run_on_host(const Statement<B>& statement) {
  StreamState<B>& stream = statement.flag.current_stream();
  if (B::is_capturing(stream.handle())) {
    throw CaptureError(
        "while_loop or if_else was called in a capture that reprise did not start; compile the "
        "function, and call its executable in the capture");
  }
  const auto holds = [&] {
    std::byte value{};
    statement.flag.download(&value, stream);
    return value != std::byte{0};
  };
  if (statement.max_turns) {
    for (std::uint32_t turn = 0; turn < *statement.max_turns && holds(); ++turn) statement.body();
  } else if (holds()) {
    statement.body();
  } else if (statement.otherwise) {
    statement.otherwise();
  }
}

/// The statement's flag is the caller's own tensor, which a body may assign to.
template <Backend B>
[[gnu::noinline]] void run_statement(const Statement<B>& given) {
  const View<B> flag = given.flag;
  static_cast<void>(flag.held());
  if (flag.shape.rank() != 0)
    throw ArgumentError(text("the flag of while_loop or if_else is ", flag.type(),
                             ", but must have rank 0; reshape it to {}"));
  const auto body = [&] {
    given.body();
    if (!given.max_turns || given.flag.data == flag.data) return;
    throw ArgumentError(
        "the body of while_loop assigns another tensor to the flag; write to the flag, as in "
        "copy(flag, value)");
  };
  const Statement<B> statement{flag, given.max_turns, body, given.otherwise};
  Scope<B>::in_capture() ? Scope<B>::current()->capture(statement) : run_on_host(statement);
}

/// What a body leaves on the stack must not end up in later kernels' padding, or they would seem to
/// depend on it.
template <Backend B>
void decide(const Statement<B>& statement) {
  run_statement(statement);
  if (Scope<B>::in_capture()) clear_stack();
}

}  // namespace reprise::inline REPRISE_ABI::detail
