// Runs the cases under a recorder, and ends with the line "N passed, N failed, N skipped".
// Exits with 1 if anything failed, and with 77 if every case was skipped.

#include <reprise/recorder.hpp>

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <utility>

// Catch2 2 compiles its runner into the one file that asks for it.
#if !__has_include(<catch2/catch_test_macros.hpp>)
#define CATCH_CONFIG_RUNNER
#define CATCH_CONFIG_DEFAULT_REPORTER "console-without-totals"
#endif

#include "support/catch.hpp"
#include "support/environment.hpp"

#if REPRISE_CATCH_VERSION == 3
#include <catch2/catch_session.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#endif

namespace {

struct Tally {
  std::uint64_t passed = 0;
  std::uint64_t failed = 0;
  std::uint64_t skipped = 0;
};

// Stays empty when Catch2 only lists cases or prints its help.
std::optional<Tally> tally;

#if REPRISE_CATCH_VERSION == 3

struct Counter : Catch::EventListenerBase {
  using EventListenerBase::EventListenerBase;

  void testRunEnded(const Catch::TestRunStats& stats) override {
    const Catch::Counts& cases = stats.totals.testCases;
    tally = Tally{cases.passed + cases.failedButOk, cases.failed, cases.skipped};
  }
};

#else

// Set while the running case is one that skipped.
std::optional<std::string> skip_reason;

struct Counter : Catch::TestEventListenerBase {
  using TestEventListenerBase::TestEventListenerBase;

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    const auto reason = std::exchange(skip_reason, std::nullopt);
    if (stats.totals.testCases.failed > 0) {
      ++counts_.failed;
    } else if (reason) {
      ++counts_.skipped;
      std::cout << "SKIPPED: " << stats.testInfo.name << " (" << *reason << ")\n";
    } else {
      ++counts_.passed;
    }
  }

  void testRunEnded(const Catch::TestRunStats& /*stats*/) override { tally = counts_; }

 private:
  Tally counts_;
};

// Catch2 2 knows nothing of skipping, so its own totals would call a skipped case passed.
struct ConsoleWithoutTotals : Catch::ConsoleReporter {
  using ConsoleReporter::ConsoleReporter;

  void testRunEnded(const Catch::TestRunStats& /*stats*/) override {}
};

CATCH_REGISTER_REPORTER("console-without-totals", ConsoleWithoutTotals)

#endif

CATCH_REGISTER_LISTENER(Counter)

}  // namespace

#if REPRISE_CATCH_VERSION == 2
void reprise::test::skip(const std::string& reason) {
  skip_reason = reason;
  // The runner takes this for a failure that was already reported, and moves on in silence.
  throw Catch::TestFailureException{};
}
#endif

int main(int argc, char** argv) {
  std::optional<reprise::Recorder> recorder;
  // CUPTI takes one subscriber, so a run under compute-sanitizer or Nsight must do without.
  if (!reprise::test::environment_sets("REPRISE_TEST_NO_RECORDER")) recorder.emplace();

  const int status = Catch::Session().run(argc, argv);
  if (!tally) return status;

  const auto [passed, failed, skipped] = *tally;
  // Flushed now, as a sanitizer may end the process before the streams are.
  std::cout << passed << " passed, " << failed << " failed, " << skipped << " skipped\n"
            << std::flush;
  if (failed > 0) return EXIT_FAILURE;
  if (passed > 0) return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  // With nothing skipped either, the filter matched no case, which is surely a mistake.
  return skipped > 0 ? 77 : EXIT_FAILURE;
}
