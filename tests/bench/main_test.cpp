#include <reprise/bench/device.hpp>
#include <reprise/bench/main.hpp>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "support/devices.hpp"

namespace {

namespace bench = reprise::bench;
using namespace std::chrono_literals;
using bench::State;
using Json = nlohmann::json;

/// A benchmark program whose time passes only in its benchmarks.
struct Program : bench::detail::Clock {
  Program() {
    registry.add("raw", [this](State& state) { loop(state, 20us); });
    const auto ours = [this](State& state) {
      loop(state, 30us);
      state.set_bytes_processed(state.iterations() * 60'000);
      state.set_items_processed(state.iterations() * 3);
      state.counters["nodes"] = 4;
    };
    registry.add("ours", ours)->baseline("raw");
    registry.add("gpu", [](State& state) { state.skip("no GPU"); });
  }

  ~Program() override {
    std::error_code ignored;
    std::filesystem::remove(file, ignored);
  }

  std::chrono::nanoseconds wall() const override { return now; }
  std::chrono::nanoseconds cpu() const override { return now / 2; }

  void loop(State& state, std::chrono::nanoseconds cost) {
    for (auto _ : state) {
      now += cost;
    }
  }

  /// Returns the exit status, and leaves what was printed in `out` and `err`.
  int run(const std::vector<std::string>& flags = {}) {
    std::vector<const char*> command_line{"program"};
    for (const std::string& flag : flags) {
      command_line.push_back(flag.c_str());
    }
    out.str("");
    err.str("");
    return bench::detail::run_program(registry, command_line, *this, out, err);
  }

  std::string read_file() const {
    std::ostringstream text;
    text << std::ifstream{file}.rdbuf();
    return text.str();
  }

  bench::Registry registry;
  std::chrono::nanoseconds now{};
  std::ostringstream out;
  std::ostringstream err;
  std::string file =
      std::filesystem::temp_directory_path() / ("reprise-bench-" + std::to_string(::getpid()));
};

/// A hot device, on which a cold iteration takes 10 us.
struct HotDevice final : bench::detail::DeviceTimer {
  void start(bench::detail::Stopwatch& host) override { host.start(); }

  void stop(bench::detail::Stopwatch& host) override {
    host.stop();
    time += 10us;
  }

  bench::detail::DeviceReading finish() override {
    return {.device = "gpu:0 (Imaginary 9000)", .time = time, .throttling = "heat"};
  }

  bench::Seconds time{};
};

void add_hot_case(Program& program) {
  const auto function = [&program](State& state) {
    bench::detail::set_timer(state, [](const auto&) { return std::make_unique<HotDevice>(); });
    program.loop(state, 30us);
    state.set_items_processed(state.iterations());
  };
  program.registry.add("hot", function)->modes({bench::Mode::cold});
}

}  // namespace

TEST_CASE_METHOD(Program, "The table shows times, ratios, rates and skips", "[bench]") {
  CHECK(run() == 0);
  CHECK(err.str().empty());
  CHECK_THAT(out.str(), ContainsSubstring("p99 is over sample means"));
  CHECK_THAT(out.str(),
             ContainsSubstring("Benchmark    Median       p99     Noise   Samples     Ratio\n"
                               "-----------------------------------------------------------\n"
                               "raw        20.00 us  20.00 us      0.0%       134         -\n"
                               "ours       30.00 us  30.00 us      0.0%       134    1.500x of raw"
                               "  2.000 GB/s  100.0 kitems/s  nodes=4\n"
                               "gpu        skipped: no GPU\n"));
}

TEST_CASE_METHOD(Program, "The table marks a result that had too few samples", "[bench]") {
  CHECK(run({"--benchmark_filter=raw", "--benchmark_min_time=0"}) == 0);
  CHECK_THAT(out.str(), ContainsSubstring(" 3         -  (unsettled)\n"));
}

TEST_CASE("A time is printed with four digits in the unit that suits it", "[bench]") {
  CHECK(bench::detail::format_time(0.25ns) == "0.250 ns");
  CHECK(bench::detail::format_time(99.999ns) == "100.0 ns");
  CHECK(bench::detail::format_time(999.99ns) == "1.000 us");
  CHECK(bench::detail::format_time(12.344ms) == "12.34 ms");
  CHECK(bench::detail::format_time(1h) == "3600.0 s");
}

TEST_CASE_METHOD(Program, "JSON has Google Benchmark's keys, and no time for a skip", "[bench]") {
  CHECK(run({"--benchmark_format=json", "--benchmark_repetitions=2"}) == 0);
  const Json document = Json::parse(out.str());
  REQUIRE(document.at("benchmarks").size() == 4);

  const Json& ours = document["benchmarks"][3];
  CHECK(ours.at("name") == "ours");
  CHECK(ours.at("run_type") == "iteration");
  CHECK(ours.at("repetition_index") == 1);
  CHECK(ours.at("time_unit") == "ns");
  CHECK(ours.at("real_time").get<double>() == Approx(30'000));
  CHECK(ours.at("cpu_time").get<double>() == Approx(15'000));
  CHECK(ours.at("baseline") == "raw");
  CHECK(ours.at("ratio").get<double>() == Approx(1.5));
  CHECK(ours.at("bytes_per_second").get<double>() == Approx(2e9));
  CHECK(ours.at("counters").at("nodes") == 4);
  CHECK(document.at("skipped").at(0) ==
        Json{{"name", "gpu"}, {"repetition_index", 0}, {"reason", "no GPU"}});
}

TEST_CASE_METHOD(Program, "Reports give device time first, then host time and warnings",
                 "[bench]") {
  add_hot_case(*this);
  CHECK(run({"--benchmark_filter=hot", "--benchmark_out=" + file}) == 0);
  CHECK_THAT(out.str(),
             ContainsSubstring("hot/cold   10.00 us  10.00 us      0.0%        67         -"
                               "  on the device; host 30.00 us  100.0 kitems/s\n"
                               "  warning: the device was throttled in 67 of 67 samples: heat\n"));
  const Json hot = Json::parse(read_file()).at("benchmarks").at(0);
  CHECK(hot.at("real_time").get<double>() == Approx(10'000));
  CHECK(hot.at("host_time").get<double>() == Approx(30'000));
  CHECK(hot.at("device") == "gpu:0 (Imaginary 9000)");
  CHECK(hot.at("mode") == "cold");
  CHECK(hot.at("gated") == true);
  CHECK(hot.at("warnings").size() == 1);
}

TEST_CASE_METHOD(Program, "Google Benchmark's compare.py reads two runs' JSON", "[bench]") {
  const std::string script = "/usr/share/benchmark/compare.py";
  if (!std::filesystem::exists(script)) {
    if (rp::test::environment_sets("REPRISE_REQUIRE_COMPARE")) FAIL("there is no " + script);
    REPRISE_SKIP("no compare.py; install libbenchmark-tools and python3-scipy");
  }
  std::chrono::nanoseconds cost = 100us;
  registry.add("changes", [&](State& state) { loop(state, cost); });
  add_hot_case(*this);
  const auto save = [&](const std::string& path) {
    CHECK(run({"--benchmark_repetitions=9", "--benchmark_min_time=0", "--benchmark_out=" + path}) ==
          0);
    return " '" + path + '\'';
  };
  std::string command = "/usr/bin/python3 " + script + " --no-color benchmarks";
  command += save(file + ".before");
  cost = 150us;
  command += save(file + ".after") + " >'" + file + "' 2>&1";

  // NOLINTNEXTLINE(bugprone-command-processor): the script is what is under test
  const int status = std::system(command.c_str());
  std::filesystem::remove(file + ".before");
  std::filesystem::remove(file + ".after");
  const std::string table = read_file();
  CAPTURE(table);
  CHECK(status == 0);
  CHECK(std::regex_search(table, std::regex{R"(changes +\+0\.5000 +\+0\.5000 +100000 +150000)"}));
  CHECK(std::regex_search(table, std::regex{R"(hot/cold +[+-]0\.0000 .* 10000 +10000)"}));
  CHECK_THAT(table, ContainsSubstring("U Test, Repetitions: 9 vs 9"));
}

TEST_CASE_METHOD(Program, "A subcommand takes the flags, and keeps its own options", "[bench]") {
  CLI::App app;
  CLI::App& command = *app.add_subcommand("time");
  bench::Flags flags;
  bench::add_flags(command, flags);
  std::string name;
  command.add_option("--name", name);
  CHECK_THROWS_AS(app.parse("time --name a --name b"), CLI::ArgumentMismatch);

  app.parse("time --name a --benchmark_filter=x --benchmark_filter=raw --benchmark_format=csv");
  CHECK(flags.format == bench::Format::csv);
  CHECK(bench::detail::list_or_run(registry, flags, *this, out, err) == 0);
  CHECK_THAT(out.str(), ContainsSubstring("\n\"raw\",0,ok"));
  flags.run.filter = "gpu";  // skipped, so it needs no clock of the test's
  CHECK(bench::run_command(registry, flags, out, err) == 0);
  CHECK_THAT(out.str(), ContainsSubstring("\n\"gpu\",0,skipped"));
  flags.run.filter = "nothing";
  CHECK_THROWS_AS(bench::run_command(registry, flags, out, err), rp::ArgumentError);
}

TEST_CASE("CSV has a column for each counter, and text stays text", "[bench]") {
  bench::Measurement measured;
  measured.median = 1s;
  measured.p99 = 2s;
  measured.cpu = 0.5s;
  measured.noise = 0.25;
  measured.settled = true;
  measured.samples = 10;
  measured.iterations = 20;
  measured.ratio = 1.5;
  measured.items_per_second = 7;
  measured.counters["nodes"] = 4;
  measured.on_device = {"gpu:0", bench::Mode::cold, 3s};
  measured.warnings = {"hot", "slow"};
  const std::vector<bench::Result> results{{"f<a, b>", "raw", 0, measured},
                                           {"=1+1", {}, 1, bench::Failed{"bad \"x\""}},
                                           {"gpu", {}, 0, bench::Skipped{"no GPU"}}};
  std::ostringstream out;
  bench::write_csv(out, results);
  CHECK(out.str() ==
        "name,repetition_index,status,reason,samples,iterations,real_time,cpu_time,p99_time,"
        R"(time_unit,noise,baseline,ratio,bytes_per_second,items_per_second,)"
        R"(device,host_time,warnings,"nodes"
"f<a, b>",0,ok,,10,20,1e+09,5e+08,2e+09,ns,0.25,"raw",1.5,,7,"gpu:0",3e+09,"hot; slow",4
"'=1+1",1,failed,"bad ""x""",,,,,,,,,,,,,,,
"gpu",0,skipped,"no GPU",,,,,,,,,,,,,,,
)");
}

TEST_CASE_METHOD(Program, "The output file has a format of its own, JSON by default", "[bench]") {
  CHECK(run({"--benchmark_out=" + file}) == 0);
  CHECK_THAT(out.str(), ContainsSubstring("1.500x of raw"));
  CHECK(Json::parse(read_file()).at("benchmarks").size() == 2);

  CHECK(run({"--benchmark_out=" + file, "--benchmark_out_format=csv"}) == 0);
  CHECK(read_file().starts_with("name,"));
}

TEST_CASE_METHOD(Program, "Reports carry the date, the CPU and what was added", "[bench]") {
  bench::add_context("test_gpu", "replaced");
  bench::add_context("test_gpu", "Imaginary 9000");
  CHECK(run({"--benchmark_out=" + file}) == 0);
  CHECK_THAT(out.str(), ContainsSubstring("\ntest_gpu: Imaginary 9000\n"));
  CHECK_THAT(out.str(), !ContainsSubstring("replaced"));

  const Json context = Json::parse(read_file()).at("context");
  CHECK(context.at("test_gpu") == "Imaginary 9000");
  CHECK_THAT(context.at("date").get<std::string>(),
             Catch::Matchers::Matches(R"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)"));
  CHECK(context.contains("cpu"));
  CHECK(context.value("gpu", "") == (rp::is_available() ? rp::get_device_name() : ""));
  CHECK(context.contains("cuda_driver") == rp::is_available());
}

TEST_CASE("The CPU's name is read where the kernel gives one", "[bench]") {
  std::istringstream named{"model\t\t: 143\nmodel name\t: Some CPU @ 2GHz\n"};
  std::istringstream unnamed{"processor\t: 0\n"};
  CHECK(bench::detail::cpu_model(named) == "Some CPU @ 2GHz");
  CHECK(bench::detail::cpu_model(unnamed) == "unknown");
}

TEST_CASE_METHOD(Program, "Listing and help run nothing", "[bench]") {
  CHECK(run({"--benchmark_list_tests"}) == 0);
  CHECK(out.str() == "raw\nours\ngpu\n");
  CHECK(run({"--benchmark_list_tests=true", "--benchmark_filter=x", "--benchmark_filter=-gpu"}) ==
        0);
  CHECK(out.str() == "raw\nours\n");
  CHECK(run({"--help"}) == 0);
  CHECK_THAT(out.str(), ContainsSubstring("--benchmark_min_time"));
  CHECK(now == 0s);
}

TEST_CASE("Each sampling flag sets its option, with or without a unit", "[bench]") {
  CLI::App app;
  bench::Flags flags;
  bench::add_flags(app, flags);
  app.parse(
      "--benchmark_min_time=2s --benchmark_max_time 3 --benchmark_min_warmup_time=0.5 "
      "--benchmark_sample_time=0.25s --benchmark_max_uncertainty=2% --benchmark_gate_timeout=4");
  CHECK(flags.run.gate_timeout == 4s);
  CHECK(flags.run.min_time == 2s);
  CHECK(flags.run.max_time == bench::Seconds{3});
  CHECK(flags.run.warm_up_time == 500ms);
  CHECK(flags.run.sample_time == 250ms);
  CHECK(flags.run.max_uncertainty == Approx(0.02));
}

TEST_CASE_METHOD(Program, "A count of iterations replaces the least time", "[bench]") {
  const auto iterations = [&](const std::string& flag) {
    CHECK(run({flag, "--benchmark_format=json", "--benchmark_repetitions=2"}) == 0);
    std::vector<int> counts;
    const Json report = Json::parse(out.str());
    for (const Json& entry : report["benchmarks"]) counts.push_back(entry["iterations"]);
    return counts;
  };
  CHECK(iterations("--benchmark_dry_run") == std::vector{1, 1});
  CHECK(now < 1ms);
  CHECK(iterations("--benchmark_min_time=100x") == std::vector{100, 100, 100, 100});
}

TEST_CASE_METHOD(Program, "Flags set a report's unit, colour and context", "[bench]") {
  CHECK(run({"--benchmark_time_unit=ms", "--benchmark_color=yes", "--benchmark_context=a=1,b=x=y",
             "--benchmark_out=" + file}) == 0);
  CHECK_THAT(out.str(), ContainsSubstring("\x1b[32mraw") && ContainsSubstring("0.020 ms"));
  const Json report = Json::parse(read_file());
  CHECK(report["context"]["a"] == "1");
  CHECK(report["context"]["b"] == "x=y");
  CHECK(report["benchmarks"][0]["time_unit"] == "ms");
  CHECK(report["benchmarks"][0]["real_time"].get<double>() == Approx(0.02));

  CHECK(run({"--benchmark_time_unit=us", "--benchmark_format=csv"}) == 0);
  CHECK_THAT(out.str(), ContainsSubstring(",us,"));
  CHECK(run({"--benchmark_color=auto"}) == 0);
  CHECK_THAT(out.str(), !ContainsSubstring("\x1b"));
}

TEST_CASE_METHOD(Program, "Aggregates can stand for the repetitions", "[bench]") {
  int calls = 0;  // each repetition has a rehearsal, two samples to warm up, and one that counts
  registry.add("growing", [&](State& state) { loop(state, 10us * (1 + calls++ / 4)); });
  const bool in_file = GENERATE(false, true);
  CHECK(run({in_file ? "--benchmark_report_aggregates_only=true"
                     : "--benchmark_display_aggregates_only",
             "--benchmark_filter=growing", "--benchmark_repetitions=3", "--benchmark_min_time=1x",
             "--benchmark_min_warmup_time=0", "--benchmark_out=" + file}) == 0);
  CHECK_THAT(out.str(), ContainsSubstring("growing_mean    20.00 us") &&
                            ContainsSubstring("50.00 %") && !ContainsSubstring("growing "));
  const Json rows = Json::parse(read_file())["benchmarks"];
  REQUIRE(rows.size() == (in_file ? 4 : 3));
  if (!in_file) return;
  CHECK(rows[2]["name"] == "growing_stddev");
  CHECK(rows[2]["run_name"] == "growing");
  CHECK(rows[2]["run_type"] == "aggregate");
  CHECK(rows[2]["real_time"].get<double>() == Approx(10'000));
  CHECK(rows[3]["real_time"].get<double>() == Approx(0.5));
}

TEST_CASE_METHOD(Program, "A bad command line exits with 2 and names the fault", "[bench]") {
  const std::string flag =
      GENERATE("--benchmark_filter=(", "--benchmark_filter=nothing", "--benchmark_repetitions=0",
               "--benchmark_min_time=-1", "--benchmark_min_time=nan", "--benchmark_min_time=5ms",
               "--benchmark_min_time=0x", "--benchmark_min_time=1.5x", "--benchmark_time_unit=days",
               "--benchmark_color=red", "--benchmark_context=alone", "--benchmark_format=xml",
               "--benchmark_out_format=xml", "--benchmark_unknown=1");
  CAPTURE(flag);
  CHECK(run({flag}) == 2);
  CHECK_THAT(err.str(), ContainsSubstring(flag.substr(flag.find('=') + 1)));
  CHECK(out.str().empty());
  CHECK(now == 0s);
}

TEST_CASE_METHOD(Program, "A failure exits with 1 and spoils no report", "[bench]") {
  registry.add("broken", [](State&) { throw std::runtime_error{"a\n\x1b[2J\xff"}; });
  CHECK(run({"--benchmark_out=" + file}) == 1);
  CHECK(err.str() == "error: 1 of 4 benchmark runs failed\n");
  CHECK_THAT(out.str(), ContainsSubstring("broken     FAILED: a  [2J"));

  const Json document = Json::parse(read_file());
  CHECK(document.at("benchmarks").size() == 2);
  CHECK(document.at("failed").at(0).at("name") == "broken");
}

TEST_CASE_METHOD(Program, "An unknown baseline exits with 1", "[bench]") {
  registry.add("orphan", [](State&) {})->baseline("missing");
  CHECK(run() == 1);
  CHECK_THAT(err.str(), ContainsSubstring("unknown baseline, 'missing'"));
}

TEST_CASE_METHOD(Program, "Earlier results stay until the new ones are whole", "[bench]") {
  const std::string format = GENERATE("json", "csv", "console");
  std::ofstream{file} << "earlier";
  std::string during;
  registry.add("reader", [&](State& state) {
    during = read_file();
    loop(state, 1ms);
  });
  CHECK(run({"--benchmark_out=" + file, "--benchmark_out_format=" + format}) == 0);
  CHECK(during == "earlier");
  CHECK_THAT(read_file(), ContainsSubstring("reader") && !ContainsSubstring("earlier"));
}

TEST_CASE_METHOD(Program, "Results may go to a device or a pipe", "[bench]") {
  CHECK(run({"--benchmark_out=/dev/null"}) == 0);
  CHECK(run({"--benchmark_out=/dev/full"}) == 1);
  CHECK_THAT(err.str(), ContainsSubstring("could not write the results to '/dev/full'"));
  CHECK_THAT(out.str(), ContainsSubstring("1.500x of raw"));
}

TEST_CASE_METHOD(Program, "Results that cannot be written exit with 1", "[bench]") {
  SECTION("a bad path is found before the run") {
    const std::string path = file + GENERATE("/no/folder.json", "/../x.json", "/");
    CHECK(run({"--benchmark_out=" + path}) == 1);
    CHECK_THAT(err.str(), ContainsSubstring("cannot open '" + path));
    CHECK_FALSE(std::filesystem::exists(file));
    CHECK(now == 0s);
  }
  SECTION("a write that fails is found after it") {
    out.setstate(std::ios::badbit);
    CHECK(run() == 1);
    CHECK_THAT(err.str(), ContainsSubstring("could not write the results to standard output"));
  }
}
