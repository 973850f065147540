#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <set>
#include <stdexcept>

#include "workloads.hpp"

namespace fresh {
namespace {

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("failed: " + what);
}

/// Under compute-sanitizer, calls are slow and the process grows with the tool's records.
bool instrumented() { return rp::test::environment_sets("REPRISE_TEST_NO_RECORDER"); }

/// The bytes that the process holds on the host and on the GPU.
struct Footprint {
  double host = 0;
  double device = 0;

  static Footprint now() {
    Footprint footprint;
    std::ifstream("/proc/self/statm") >> footprint.host >> footprint.host;
    footprint.host *= static_cast<double>(sysconf(_SC_PAGESIZE));
#if REPRISE_WITH_CUDA
    std::size_t available = 0;
    std::size_t total = 0;
    require(cudaMemGetInfo(&available, &total) == cudaSuccess, "cudaMemGetInfo");
    footprint.device = static_cast<double>(total - available);
#endif
    return footprint;
  }

  void require_no_growth() const {
    const Footprint after = now();
    std::cout << "host " << host / 1e6 << " -> " << after.host / 1e6 << " MB, GPU " << device / 1e6
              << " -> " << after.device / 1e6 << " MB\n";
    require(after.host < 1.01 * host && after.device < 1.01 * device, "memory grows by under 1%");
  }
};

template <class Tag>
struct Loader {
  using Floats = rp::Tensor<float, Tag>;
  using Ints = rp::Tensor<std::int32_t, Tag>;

  std::filesystem::path folder;
  rp::Bundle<Tag> bundle = rp::Bundle<Tag>::load(folder / "executable.json");
  rp::Executable<Tag> executable = bundle[bundle.names().front()];

  void run(const std::string& workload) const {
    bundle.verify();
    if (workload == "unary") return unary();
    if (workload == "product") return product();
    if (workload == "add") return add();
    if (workload == "mlp_float32") return compare(Mlp<float, Tag>::drive(executable));
    if (workload == "mlp_bfloat16") return compare(Mlp<rp::bfloat16, Tag>::drive(executable));
    if (workload == "decoder") return decode();
    if (workload == "threads") return threads();
    if (workload == "bundle") return conversations();
    throw std::invalid_argument("no workload named " + workload);
  }

  void compare(const Bytes& actual) const {
    Bytes expected(std::filesystem::file_size(folder / "expected"));
    std::ifstream(folder / "expected", std::ios::binary)
        .read(reinterpret_cast<char*>(expected.data()),
              static_cast<std::streamsize>(expected.size()));
    require(!expected.empty() && actual == expected, "the results are the eager function's");
    std::cout << actual.size() << " bytes of results are bit-equal to the eager function's\n";
  }

  void unary() const {
    std::vector<std::int64_t> sizes;
    for (const rp::Axis& axis : executable.signature().inputs.at(0).shape)
      sizes.push_back(axis.max);
    compare(drive_unary<Tag>([&](const Floats& x) -> Floats { return executable(x); },
                             rp::Shape(sizes)));
  }

  void product() const {
    using Matrix = typename Product<Tag>::Matrix;
    for (const rp::Parameter& input : executable.signature().inputs) {
      require(input.copied_because.empty(), "the signature lists no copied argument");
    }
    compare(Product<Tag>::drive([&](const Matrix& a, const Matrix& b) {
      const std::size_t before = rp::memory_allocated<Tag>();
      rp::reset_max_memory_allocated<Tag>();
      Matrix product = executable(a, b);
      require(
          rp::max_memory_allocated<Tag>() - before == static_cast<std::size_t>(2 * product.size()),
          "a call allocates its output, and no room for a copy");
      return product;
    }));
  }

  void add() const {
    constexpr std::int64_t longest = longest_sum<Tag>;
    const Floats a = seeded<float, Tag>({longest}, 1);
    const Floats b = seeded<float, Tag>({longest}, 2);
    std::vector<float> sums = a.to_vector();
    std::ranges::transform(sums, b.to_vector(), sums.begin(), std::plus{});

    std::minstd_rand engine(3);  // NOLINT(*-random-generator-seed): repeatable
    std::vector<std::int64_t> sizes{1, longest};
    while (sizes.size() < 1002)
      sizes.push_back(std::uniform_int_distribution<std::int64_t>(1, longest)(engine));
    for (const std::int64_t n : sizes) {
      // The element after the output shows a kernel that runs past it.
      const Floats room = rp::full<float, Tag>({n + 1}, 7);
      const std::vector<rp::AnyTensor<Tag>> in{a.slice(0, n), b.slice(0, n)};
      const std::vector<rp::AnyTensor<Tag>> out{room.slice(0, n)};
      executable.run(in, out);
      const std::vector<float> got = room.to_vector();
      require(got.back() == 7 && std::equal(got.begin(), got.end() - 1, sums.begin()),
              "the sum at n = " + std::to_string(n));
    }
    std::cout << "right at " << sizes.size() << " sizes\n";
    if (rp::GpuTag<Tag> && !instrumented()) {
      const auto walk = [&](std::int64_t first, std::int64_t last) {
        for (std::int64_t n = first; n <= last; ++n) executable(a.slice(0, n), b.slice(0, n));
        rp::synchronize<Tag>();
      };
      walk(1, 10'000);
      const auto settled = Footprint::now();
      walk(10'001, 100'000);
      settled.require_no_growth();
    }
  }

  void decode() const {
    const Bytes tokens = decoder::drive<Tag>(executable);
    require(std::set(tokens.begin(), tokens.end()).size() > 16, "the tokens vary");
    compare(tokens);
  }

  /// Each has a clone, a thread and a stream.
  void conversations() const {
    std::vector<std::future<Bytes>> threads;
    for (const std::int64_t length : Recurrent<Tag>::lengths()) {
      threads.push_back(std::async(std::launch::async, [&, length] {
        const rp::Stream<Tag> stream;
        const rp::StreamGuard guard(stream);
        const rp::Bundle<Tag> own = bundle.clone();
        return Recurrent<Tag>::converse(own["prefill"], own["decode"], length);
      }));
    }
    Bytes all;
    for (auto& thread : threads) {
      const Bytes results = thread.get();
      all.insert(all.end(), results.begin(), results.end());
    }
    compare(all);
    bundle.verify();  // so the original's state is as it was
  }

  /// Each call adds its thread's step to the last result, so one wrong answer spoils the total.
  void threads() const {
    const std::vector<rp::Stream<Tag>> streams(8);
    const auto round = [&](std::int32_t calls) {
      std::vector<std::future<void>> threads;
      threads.reserve(streams.size());
      for (const auto& stream : streams) {
        threads.push_back(std::async(std::launch::async,
                                     [&, step = static_cast<std::int32_t>(threads.size() + 1)] {
                                       const rp::StreamGuard guard(stream);
                                       const Ints steps = rp::full<std::int32_t, Tag>({64}, step);
                                       Ints total = rp::zeros<std::int32_t, Tag>({64});
                                       for (std::int32_t i = 0; i < calls; ++i)
                                         total = executable(total, steps);
                                       require(total.to_vector() == std::vector(64, step * calls),
                                               "each thread gets its total");
                                     }));
      }
      for (auto& thread : threads) thread.get();
    };
    const bool in_full = rp::GpuTag<Tag> && !instrumented();
    const std::int32_t calls = in_full ? 125'000 : 500;
    round(calls / 10);
    const std::size_t reserved = rp::memory_reserved<Tag>();
    const Footprint settled = in_full ? Footprint::now() : Footprint{};
    round(calls);
    std::cout << 8 * calls << " calls from 8 threads were right\n";
    require(rp::memory_reserved<Tag>() == reserved, "the allocator does not grow");
    if (in_full) settled.require_no_growth();
  }
};

}  // namespace
}  // namespace fresh

int main(int argc, char** argv) { return fresh::main<fresh::Loader>(argc, argv); }
