#pragma once

// Checks for programs too small, or too particular about their start and end, for Catch2.

#include <reprise/device.hpp>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "support/environment.hpp"

namespace rp = reprise;

#define EXPECT(...) ::reprise::test::expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)

namespace reprise::test {

inline void expect(bool holds, std::string_view what, int line) {
  if (!holds) throw std::logic_error(detail::text("line ", line, ": expected ", what));
}

/// The message of the `Kind` that `work` throws.
template <class Kind, class Work>
std::string refusal(Work work) {
  try {
    static_cast<void>(work());
  } catch (const Kind& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline bool contains(std::string_view whole, std::string_view part) {
  return whole.find(part) != std::string_view::npos;
}

/// Runs `check`, and returns the program's exit status.
template <class Check>
int status_of(Check check) {
  try {
    check();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}

/// The same for `check(Tag{})`, with the tag that `name` names. With no GPU, it is 77 for a skip.
template <class Check>
int status_on(std::string_view name, Check check) {
  if (name == "cpu") return status_of([&] { check(cpu{}); });
  if (name == "gpu" && !is_available() && !environment_sets("REPRISE_REQUIRE_GPU")) {
    std::cout << "skipped: no GPU\n";
    return 77;
  }
  return status_of([&] {
    EXPECT(name == "gpu" && is_available());
    check(gpu<>{});
  });
}

}  // namespace reprise::test
