// Times saving and loading, and watches the host memory that they take. That needs a process of its
// own. Usage: reprise_load_times [gpu|cpu] [FOLDER], which keeps the files in FOLDER.

#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/base/threads.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/file.hpp>
#include <reprise/merge.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#if REPRISE_WITH_CUDA
#include "raw_load.hpp"
#endif

namespace {

namespace fs = std::filesystem;
namespace rp = reprise;
using namespace reprise::detail;
using namespace std::chrono_literals;

constexpr std::size_t largest_weight = std::size_t{32} << 20;

struct Model {
  const char* name;
  std::vector<std::size_t> weights;  ///< In bytes.
  int loads;
  std::uint32_t nodes = 1;  ///< In a chain.

  [[nodiscard]] std::size_t bytes() const { return std::reduce(weights.begin(), weights.end()); }
};

/// The sizes of ResNet-18's weights in fp16: convolutions, each with five small vectors.
Model small_model() {
  Model model{"small", {1'024'000, 2000}, 21};
  const auto add = [&](std::size_t channels, std::size_t each) {
    model.weights.push_back(2 * channels * each);
    model.weights.insert(model.weights.end(), 5, 2 * channels);
  };
  add(64, 3 * 49);
  for (std::size_t channels = 64; channels <= 512; channels *= 2) {
    for (int i = 0; i < 3; ++i) add(channels, 9 * channels);
    add(channels, 9 * std::max<std::size_t>(channels / 2, 64));
    if (channels > 64) add(channels, channels / 2);
  }
  return model;
}

/// Holds random weights, and returns the start of the first. It is put together from plain data,
/// which is quicker than `compile` for 100,000 nodes.
template <class Tag>
rp::Executable<Tag> make_executable(const Model& model) {
  using B = BackendOf<Tag>;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs must be alike
  std::vector<float> pool(largest_weight / 4 + model.weights.size());
  for (float& value : pool) value = static_cast<float>(random()) * 0x1p-32F - 0.5F;

  Function function;
  Bindings<B> bindings{rp::Device<Tag>().index()};
  for (const std::size_t bytes : model.weights) {
    const std::size_t index = bindings.buffers.size();
    const auto values = std::span(pool).subspan(index, bytes / 4);
    const auto weight = rp::Tensor<float, Tag>::from_host(values, {values.size()});
    bindings.buffers.push_back({text('w', index), Role::weight, Inside::of(weight)});
  }
  function.signature.outputs = {{"y", rp::DType::float32, {{4, 4}}}};
  Plan& plan = function.variants.edit().emplace_back().first;
  plan.graph.nodes.assign(model.nodes, {CopyOp{16}, two_words(0, 0)});
  for (std::uint32_t node = 0; node < model.nodes; ++node) {
    plan.relocations.push_back({node, 0, node == 0 ? Source::output : Source::arena, 0});
    plan.relocations.push_back({node, 8, Source::buffer, 0});
    if (node != 0) plan.graph.edges.push_back({node - 1, node});
  }
  function.arena_bytes = plan.arena_bytes = model.nodes > 1 ? 16 : 0;
  plan.outputs = {rp::Shape{4}};
  function.sample.emplace();  // so that each load replays it, as it does by default
  function.variant_of.runs = function.place_of.runs = {{}};
  rp::current_stream<Tag>().synchronize();
  return Inside::make<rp::Executable<Tag>>(
      std::make_shared<Engine<B>>(std::move(function), std::move(bindings), Metadata{}));
}

template <class Tag>
std::uint32_t checksum_of_weights(const rp::Executable<Tag>& executable) {
  std::uint32_t crc = 0;
  Bytes bytes(largest_weight);
  for (const auto& buffer : Inside::of(executable).engine->bindings().buffers) {
    const auto& view = buffer.view;
    view.download(bytes.data(), view.current_stream());
    crc = crc32c(std::span(bytes).first(view.bytes()), crc);
  }
  return crc;
}

/// Resident memory, pinned or not, outside mappings of the files in `folder`.
double resident_megabytes(const fs::path& folder) {
  std::ifstream maps("/proc/self/smaps");
  std::map<std::string, double> by_start;  // a mapping that grows meanwhile is listed again
  std::string start;                       // empty for one that does not count
  for (std::string line; std::getline(maps, line);) {
    if (const std::size_t dash = line.find('-'); dash < line.find(':'))
      start = line.substr(0, line.find(folder.string()) == std::string::npos ? dash : 0);
    if (!start.empty() && line.starts_with("Rss:")) by_start[start] = std::stod(line.substr(4));
  }
  double total = 0;
  for (const auto& [address, kibibytes] : by_start) total += kibibytes * 1024e-6;
  return total;
}

/// The most that `work` adds to `resident_megabytes`, sampled every `period`.
template <class Work>
double peak_megabytes(const fs::path& folder, std::chrono::milliseconds period, Work work) {
  ::malloc_trim(0);  // or the work could grow unseen into what was freed
  const double before = resident_megabytes(folder);
  std::future<void> done = std::async(std::launch::async, work);
  double peak = before;
  do {
    peak = std::max(peak, resident_megabytes(folder));
  } while (done.wait_for(period) != std::future_status::ready);
  done.get();
  return peak - before;
}

template <class Work>
double milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

/// Prints the median time of `load`, which returns what it made, and the memory that it takes.
template <class Tag, class Load>
void print_cost(const Model& model, const fs::path& folder, Load load) {
  decltype(load()) loaded;
  const auto work = [&] { loaded = load(); };
  const auto unload = [&] {
    loaded.reset();
    rp::current_stream<Tag>().synchronize();
    Context<BackendOf<Tag>>::of(rp::Device<Tag>().index()).allocator().collect();
  };
  const double megabytes = static_cast<double>(model.bytes()) * 1e-6;
  // A cpu executable's weights are themselves in host memory.
  const double peak = peak_megabytes(folder, 2ms, work) - (rp::GpuTag<Tag> ? 0 : megabytes);
  std::vector<double> times;
  for (int i = 0; i < model.loads; ++i) {
    unload();
    times.push_back(milliseconds(work));
  }
  unload();
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  std::printf(" %8.2f %8.2f %8.0f", median, megabytes / median, std::max(peak, 0.0));
}

template <class Tag>
void measure(const Model& model, const fs::path& folder) {
  const rp::Executable<Tag> original = make_executable<Tag>(model);
  const std::uint32_t checksum = checksum_of_weights(original);

  for (const bool safetensors : {false, true}) {
    if (safetensors && model.nodes > 1) break;
    const char* const kind = safetensors ? "safetensors" : "json";
    const fs::path path = folder / text(model.name, '-', kind, ".json");
    double save_ms = 0;
    const double save_peak = peak_megabytes(folder, 20ms, [&] {
      save_ms = milliseconds([&] { original.save(path, {.safetensors = safetensors}); });
    });
    std::printf("%7zu %7zu %7u  %-11s %8.0f %8.0f", model.bytes() / 1'000'000, model.weights.size(),
                model.nodes, kind, save_ms, save_peak);

    const auto load = [&] {
      auto loaded = std::make_unique<rp::Executable<Tag>>(rp::Executable<Tag>::load(path));
      static_cast<void>(rp::as<float>((*loaded)()).to_vector());
      return loaded;
    };
    print_cost<Tag>(model, folder, load);
#if REPRISE_WITH_CUDA
    if (rp::GpuTag<Tag> && !safetensors) {
      // Any bytes take as long to copy, so the file's text stands in for the weights.
      print_cost<Tag>(model, folder, [&] {
        return std::make_unique<benchmarks::RawLoad>(path, model.bytes(), model.nodes);
      });
    }
#endif
    std::puts("");
    std::fflush(stdout);
    if (checksum_of_weights(*load()) != checksum) throw std::runtime_error("the weights changed");
  }
}

/// Compares a file that has both tags' targets with the file of one. The two loads take turns.
template <class Tag>
void measure_merged(const Model& model, const fs::path& own, const fs::path& merged) {
  std::array<std::vector<double>, 2> times;
  std::set<std::uint32_t> checksums;
  for (std::size_t turn = 0; turn < 2 * static_cast<std::size_t>(model.loads); ++turn) {
    std::optional<rp::Executable<Tag>> loaded;
    times.at(turn % 2).push_back(milliseconds([&] {
      loaded = rp::Executable<Tag>::load(turn % 2 == 0 ? own : merged);
      static_cast<void>(rp::as<float>((*loaded)()).to_vector());
    }));
    checksums.insert(checksum_of_weights(*loaded));
  }
  if (checksums.size() != 1) throw std::runtime_error("the merged file has other weights");
  for (std::vector<double>& each : times) std::ranges::sort(each);
  const std::size_t middle = times[0].size() / 2;
  std::printf("Merged, on %s: %.4f times the size, and %.2f ms against %.2f, or %.3f times\n",
              rp::Device<Tag>().architecture().c_str(),
              static_cast<double>(file_size(merged)) / static_cast<double>(file_size(own)),
              times[1][middle], times[0][middle], times[1][middle] / times[0][middle]);
}

void measure_merging(const Model& model, const fs::path& folder) {
  make_executable<rp::cpu>(model).save(folder / "cpu.json");
  make_executable<rp::gpu<>>(model).save(folder / "gpu.json");
  rp::merge({folder / "cpu.json", folder / "gpu.json"}, folder / "both.json");
  measure_merged<rp::gpu<>>(model, folder / "gpu.json", folder / "both.json");
  measure_merged<rp::cpu>(model, folder / "cpu.json", folder / "both.json");
}

template <class Tag>
void measure_all(const fs::path& folder) {
  std::printf("%s, %zu processors. A load includes its first result.\n",
              rp::get_device_name<Tag>().c_str(), usable_processors());
  std::printf(
      "     MB buffers   nodes  weights in   save ms  save MB  load ms     GB/s  load MB%s\n",
      rp::GpuTag<Tag> ? "   raw ms     GB/s   raw MB" : "");
  measure<Tag>(small_model(), folder);
  const std::size_t count = rp::GpuTag<Tag> ? 60 : 15;
  measure<Tag>({"large", std::vector(count, largest_weight), 5}, folder);
  for (const std::uint32_t nodes : {1000U, 2000U, 5000U, 10'000U, 100'000U})
    measure<Tag>({"chain", {16}, nodes < 100'000 ? 5 : 1, nodes}, folder);
  if (rp::GpuTag<Tag>) measure_merging(small_model(), folder);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string tag = argc > 1 ? argv[1] : "gpu";
  if (argc > 3 || (tag != "gpu" && tag != "cpu")) {
    throw std::runtime_error("usage: reprise_load_times [gpu|cpu] [FOLDER]");
  }
  struct Folder {
    fs::path path;
    bool keep;
    ~Folder() {
      std::error_code ignored;
      if (!keep) fs::remove_all(path, ignored);
    }
  };
  const fs::path temporary = fs::temp_directory_path() / text("reprise_load_times-", ::getpid());
  const Folder folder{fs::weakly_canonical(fs::absolute(argc > 2 ? argv[2] : temporary)), argc > 2};
  tag == "gpu" ? measure_all<rp::gpu<>>(folder.path) : measure_all<rp::cpu>(folder.path);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
