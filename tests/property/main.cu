// Each random function is either refused, or equals its eager form once another process has loaded
// it, and its file holds no marked memory.
//
// Usage: random_functions save|optimize|load cpu|gpu FOLDER [SEED]
// `optimize` is `save` with that option of `compile`.

#include <reprise/detail/program/precedence.hpp>
#include <reprise/recorder.hpp>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "function.hpp"
#include "programs/checks.hpp"
#include "support/optimizing.hpp"

namespace property {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t function_count = 500;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

std::atomic<std::uint32_t> current_seed{0};

/// A pointer that was missed may well crash the process. A handler may not use streams.
void name_seed_and_die(int signal) {
  auto message = std::to_array("seed 0000000000 crashed\n");
  std::size_t at = 14;
  for (std::uint32_t left = current_seed; left != 0; left /= 10)
    message[at--] = static_cast<char>('0' + left % 10);
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size() - 1);
  _exit(128 + signal);
}

/// Runs `work` on every seed, or on the only one, and names each for which it throws.
template <class Work>
int count_failures(std::optional<std::uint32_t> only, Work work) {
  int failures = 0;
  for (std::uint32_t i = 0; i < (only ? 1 : function_count); ++i) {
    const std::uint32_t seed = current_seed = only.value_or(i);
    try {
      work(seed);
    } catch (const rp::CudaError& error) {
      // After a kernel's fault, every later seed would fail too.
      throw std::runtime_error("seed " + std::to_string(seed) + " FAILED: " + error.what());
    } catch (const std::exception& error) {
      std::cerr << "seed " << seed << " FAILED: " << error.what() << '\n';
      ++failures;
    }
  }
  return failures;
}

fs::path file_of(const fs::path& folder, std::uint32_t seed) {
  return folder / (std::to_string(seed) + ".json");
}

/// Otherwise a change of the format could leave the search blind, and every file would pass.
template <class Tag>
void require_that_markers_are_found(const fs::path& path) {
  rp::CompileOptions<Tag> options;
  options.weights.emplace_back("marked", rp::full<std::uint32_t, Tag>(rp::Shape(1), marker));
  rp::compile<Tag>([] {}, options).save(path);
  require(holds_marker(path), "the search misses a marker that was saved on purpose");
}

/// Whether over a third of the nodes of a file's first shape lie off its critical path. None of the
/// functions forks that widely by itself.
bool is_wide(const fs::path& path) {
  const rp::detail::OpenFile file = rp::detail::open_file(path);
  const rp::detail::Graph& graph = file.function().variants->front().first.graph;
  return 3 * std::size_t{rp::detail::critical_path(graph)} < 2 * graph.nodes.size();
}

/// A function that is refused leaves no file.
template <class Tag>
void save_all(const fs::path& folder, std::optional<std::uint32_t> only, bool optimize) {
  require_that_markers_are_found<Tag>(folder / "marked.json");
  std::uint32_t wide = 0;
  const int failures = count_failures(only, [&](std::uint32_t seed) {
    const auto refused = [&](const rp::Error& error) {
      std::cout << "seed " << seed << " is refused: " << error.what() << '\n';
    };
    fs::remove(file_of(folder, seed));
    RandomFunction<Tag> function(seed);
    rp::CompileOptions<Tag> options = function.options();
    options.optimize = options.writes_no_variables = optimize;
    try {
      // Timing would leave most of these small graphs as they are.
      const auto executable = optimize && seed % 16 != 0
                                  ? rp::test::compile_untimed(function, options, function.inputs())
                                  : rp::compile<Tag>(function, options, function.inputs());
      executable.save(file_of(folder, seed));
      wide += is_wide(file_of(folder, seed)) ? 1U : 0U;
    } catch (const rp::CaptureError& error) {
      // The rules alone should keep these functions right.
      if (std::string_view(error.what()).find("optimize") != std::string_view::npos) throw;
      refused(error);
    } catch (const rp::ArgumentError& error) {
      refused(error);
    }
  });
  std::cout << wide << " graphs are wide\n";
  require(failures == 0, std::to_string(failures) + " functions failed");
  require(!optimize || only || wide >= function_count / 10, "optimize made few graphs wide");
}

/// One call's arguments, as the executable takes them and as the eager function does.
template <class Tag>
struct Arguments {
  Arguments(const Recipe& recipe, std::int64_t n, std::int64_t m, std::uint32_t seed) {
    Dice dice(seed);
    for (const std::int64_t rows : {n, m}) {
      const std::int64_t before = dice.one_in(4) ? 1 : 0;  // most such slices are not aligned
      tensors.emplace_back(random_rows<Tag>(dice, rows, recipe.width, before, before));
    }
    if (recipe.has_integers) {
      std::vector<std::int32_t> values(static_cast<std::size_t>(n));
      for (std::int32_t& value : values) value = static_cast<std::int32_t>(dice.below(4));
      tensors.emplace_back(rp::Tensor<std::int32_t, Tag>::from_host(values, rp::Shape(n)));
    }
    all_as_tensors = tensors;
    if (recipe.has_scalars) {
      const float gain = static_cast<float>(dice.below(33) - 16) / 8;
      const std::int64_t shift = dice.below(1000) * 0x1'0000'0001;  // both of its halves count
      scalars.emplace_back(double{gain});
      scalars.emplace_back(shift);
      all_as_tensors.emplace_back(rp::full<float, Tag>(rp::Shape(), gain));
      all_as_tensors.emplace_back(rp::full<std::int64_t, Tag>(rp::Shape(), shift));
    }
  }

  std::vector<rp::AnyTensor<Tag>> tensors;
  std::vector<rp::Scalar> scalars;
  std::vector<rp::AnyTensor<Tag>> all_as_tensors;
};

template <class Tag>
void compare_call(RandomFunction<Tag>& function, const rp::Executable<Tag>& loaded,
                  const Arguments<Tag>& for_function, const Arguments<Tag>& for_loaded,
                  const std::string& where) {
  const auto require_equal = [&](const rp::AnyTensor<Tag>& got, const rp::AnyTensor<Tag>& expected,
                                 const std::string& what) {
    require(got.shape() == expected.shape() && got.to_bytes() == expected.to_bytes(),
            what + " differs from the eager function's" + where);
  };
  const auto expected = function(for_function.all_as_tensors);
  const rp::Outputs<Tag> got = loaded.call(for_loaded.tensors, for_loaded.scalars);
  require(got.size() == expected.size(), "the number of outputs differs" + where);
  for (std::size_t i = 0; i < expected.size(); ++i)
    require_equal(got[i], expected[i], "output " + std::to_string(i));
  for (std::size_t i = 0; i < for_loaded.tensors.size(); ++i)
    require_equal(for_loaded.tensors[i], for_function.tensors[i], "input " + std::to_string(i));
  const auto state = loaded.state();
  for (const auto& named : function.options().state)
    require_equal(state.at(named.first), named.second, named.first);
}

/// Goes through all the shapes several times, so that each is also called after the others.
template <class Tag>
void compare_calls(RandomFunction<Tag>& function, const rp::Executable<Tag>& loaded,
                   std::uint32_t seed) {
  const Recipe& recipe = function.recipe();
  const std::uint64_t shapes = recipe.n.count() * recipe.m.count();
  std::vector<Arguments<Tag>> earlier;  // they stay, so that each call has new addresses
  for (std::uint32_t call = 0; call < std::max<std::uint64_t>(2 * shapes, 4); ++call) {
    const std::int64_t n = recipe.n.size_at(call % recipe.n.count());
    const std::int64_t m = recipe.m.size_at(call / recipe.n.count() % recipe.m.count());
    const Arguments<Tag> for_function(recipe, n, m, 1000 * seed + call);
    earlier.emplace_back(recipe, n, m, 1000 * seed + call);
    compare_call(function, loaded, for_function, earlier.back(),
                 " in call " + std::to_string(call) + ", at n = " + std::to_string(n) +
                     " and m = " + std::to_string(m));
  }
}

template <class Tag>
void load_all(const fs::path& folder, std::optional<std::uint32_t> only) {
  std::uint32_t accepted = 0;
  std::map<std::string_view, int> counts;
  const int failures = count_failures(only, [&](std::uint32_t seed) {
    const fs::path path = file_of(folder, seed);
    if (!fs::exists(path)) return;
    ++accepted;
    RandomFunction<Tag> function(seed);
    const auto loaded = rp::Executable<Tag>::load(path);
    loaded.verify();
    compare_calls(function, loaded, seed);
    for (const std::string_view feature : function.features()) ++counts[feature];
    require(!holds_marker(path), "the file holds marked bytes");
  });

  std::cout << accepted << " of " << (only ? 1 : function_count) << " functions were accepted\n";
  for (const std::string_view feature : all_features)
    std::cout << "  " << feature << ": " << counts[feature] << '\n';
  require(failures == 0, std::to_string(failures) + " functions failed");
  if (only) return;
  require(10 * accepted >= 9 * function_count, "fewer than 90% were accepted");
  for (const std::string_view feature : all_features)
    require(counts[feature] > 0, "no accepted function has the feature: " + std::string(feature));
}

}  // namespace
}  // namespace property

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if ((argc != 4 && argc != 5) || (mode != "save" && mode != "optimize" && mode != "load")) {
    std::cerr << "usage: " << argv[0] << " save|optimize|load cpu|gpu FOLDER [SEED]\n";
    return 2;
  }
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT})
    std::signal(signal, property::name_seed_and_die);
  std::optional<rp::Recorder> recorder;
  if (mode != "load") recorder.emplace();
  return rp::test::status_on(argv[2], [&]<class Tag>(Tag /*tag*/) {
    std::optional<std::uint32_t> only;
    if (argc == 5) only = static_cast<std::uint32_t>(std::stoul(argv[4]));
    if (mode != "load") return property::save_all<Tag>(argv[3], only, mode == "optimize");
    property::load_all<Tag>(argv[3], only);
  });
}
