#pragma once

// Turns a closed pipe or a closed standard stream into an ordinary write error.

#include <reprise/error.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

namespace reprise::command {

/// Call this before any file is opened.
inline void guard_standard_streams() {
  // The next file opened would get a closed stream's descriptor, and receive what is printed.
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(number, F_GETFD) < 0) static_cast<void>(::open("/dev/null", O_RDONLY));
  }
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

inline void finish_output() {
  if (!std::cout.flush()) throw Error("cannot write to standard output: it is closed or full");
}

}  // namespace reprise::command
