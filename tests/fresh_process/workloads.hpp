#pragma once

// What the saving and the loading program share. Each workload has one driver, which runs the
// eager function in the first and the loaded executable in the second.

#include <reprise/launch.hpp>
#include <reprise/reprise.hpp>

#include <cmath>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "support/environment.hpp"

namespace rp = reprise;

namespace fresh {

using Bytes = std::vector<std::byte>;

/// The full size on a GPU; on `cpu`, one that a plain loop gets through.
template <class Tag>
constexpr std::int64_t sized(std::int64_t gpu, std::int64_t cpu) {
  return rp::GpuTag<Tag> ? gpu : cpu;
}

template <class T, class Tag>
rp::Tensor<T, Tag> seeded(const rp::Shape& shape, unsigned seed, float bound = 1) {
  std::minstd_rand engine(seed);
  std::uniform_real_distribution<float> distribution(-bound, bound);
  std::vector<T> values(static_cast<std::size_t>(shape.count()));
  for (T& value : values) value = distribution(engine);
  return rp::Tensor<T, Tag>::from_host(values, shape);
}

template <class T, class Tag>
void append(Bytes& all, const rp::Tensor<T, Tag>& tensor) {
  const Bytes bytes = rp::AnyTensor<Tag>(tensor).to_bytes();
  all.insert(all.end(), bytes.begin(), bytes.end());
}

/// Writes a file, and the results that the loading program must get from it.
template <class ExecutableOrBundle>
void save_with(const std::filesystem::path& folder, const ExecutableOrBundle& saved,
               const Bytes& expected, const rp::SaveOptions& options = {}) {
  saved.save(folder / "executable.json", options);
  std::ofstream(folder / "expected", std::ios::binary)
      .write(reinterpret_cast<const char*>(expected.data()),
             static_cast<std::streamsize>(expected.size()));
  std::cout << folder.filename().string() << ": "
            << std::filesystem::file_size(folder / "executable.json") << " bytes\n";
}

/// Any function from floats to floats, on three inputs at three addresses.
template <class Tag, class Function>
Bytes drive_unary(const Function& function, const rp::Shape& shape) {
  Bytes results;
  std::vector<rp::Tensor<float, Tag>> kept;
  for (const unsigned seed : {1U, 2U, 3U}) {
    kept.push_back(seeded<float, Tag>(shape, seed));
    kept.push_back(function(kept.back()));
    append(results, kept.back());
  }
  return results;
}

template <class Tag>
struct Product {
  using Matrix = rp::Tensor<rp::bfloat16, Tag>;
  static constexpr std::int64_t rows = sized<Tag>(2048, 16);
  static constexpr std::int64_t width = sized<Tag>(4096, 32);

  /// Twice, the second time while the first tensors still hold their addresses.
  template <class Multiply>
  static Bytes drive(const Multiply& multiply) {
    Bytes results;
    std::vector<Matrix> kept;
    for (const unsigned seed : {1U, 3U}) {
      const Matrix a = seeded<rp::bfloat16, Tag>({rows, width}, seed);
      const Matrix b = seeded<rp::bfloat16, Tag>({width, width}, seed + 1);
      const Matrix product = multiply(a, b);
      append(results, product);
      kept.insert(kept.end(), {a, b, product});
    }
    return results;
  }
};

template <class Tag>
inline constexpr std::int64_t longest_sum = sized<Tag>(1'000'000, 3000);

template <class T, class Tag>
struct Mlp {
  static constexpr std::int64_t max_batch = sized<Tag>(256, 16);
  static constexpr std::int64_t width = sized<Tag>(512, 16);

  template <class Forward>
  static Bytes drive(const Forward& forward) {
    Bytes results;
    for (std::int64_t batch = 1; batch <= max_batch; ++batch) {
      const rp::Tensor<T, Tag> output =
          forward(seeded<T, Tag>({batch, width}, static_cast<unsigned>(batch)));
      append(results, output);
    }
    return results;
  }
};

/// One layer of attention over a key-value cache, then sampling.
namespace decoder {

inline constexpr std::int64_t vocabulary = 64;
inline constexpr std::int64_t width = 32;
inline constexpr std::int32_t steps = 200;

struct LoadRow {
  float* out;
  const float* matrix;
  const std::int32_t* row;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = matrix[*row * width + i]; }
};

struct StoreRow {
  float* matrix;
  const std::int32_t* row;
  const float* in;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { matrix[*row * width + i] = in[i]; }
};

struct Attend {
  float* out;
  const float* scores;
  const float* values;
  const std::int32_t* position;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    float sum = 0;
    float total = 0;
    for (std::int64_t t = 0; t <= *position; ++t) {
      const float weight = expf(scores[t] / 8);
      sum += weight * values[t * width + i];
      total += weight;
    }
    out[i] = sum / total;
  }
};

struct Sample {
  std::int32_t* token;
  const float* logits;
  const float* chance;

  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const {
    float left = 0;
    for (int v = 0; v < vocabulary; ++v) left += expf(logits[v]);
    left *= *chance;
    for (*token = 0; *token < vocabulary - 1; ++*token) {
      left -= expf(logits[*token]);
      if (left < 0) break;
    }
  }
};

REPRISE_REGISTER_KERNEL("decoder.load_row", LoadRow);
REPRISE_REGISTER_KERNEL("decoder.store_row", StoreRow);
REPRISE_REGISTER_KERNEL("decoder.attend", Attend);
REPRISE_REGISTER_KERNEL("decoder.sample", Sample);

/// `step(token, position, temperature, keys)` gives the next token. The values are its own state.
template <class Tag, class Step>
Bytes drive(const Step& step) {
  rp::manual_seed<Tag>(2024);
  const auto keys = rp::zeros<float, Tag>({steps, width});
  auto token = rp::zeros<std::int32_t, Tag>({1});
  Bytes tokens;
  for (std::int32_t position = 0; position < steps; ++position) {
    token = step(token, position, position < steps / 2 ? 1.5F : 0.75F, keys);
    append(tokens, token);
  }
  return tokens;
}

}  // namespace decoder

/// A recurrent model: `prefill` sums up any number of rows into the state, and `decode` steps it.
template <class Tag>
struct Recurrent {
  static constexpr std::int64_t longest = sized<Tag>(128, 8);
  static constexpr std::int64_t width = sized<Tag>(512, 16);

  /// One conversation, which starts from a state of zeros.
  template <class Prefill, class Decode>
  static Bytes converse(const Prefill& prefill, const Decode& decode, std::int64_t length) {
    Bytes results;
    prefill(seeded<float, Tag>({length, width}, static_cast<unsigned>(length)));
    rp::Tensor<float, Tag> x = seeded<float, Tag>({1, width}, 7);
    for (int step = 0; step < 16; ++step) {
      x = decode(x);
      append(results, x);
    }
    return results;
  }

  static std::vector<std::int64_t> lengths() { return {1, 2, longest - 1, longest}; }
};

/// Runs `Program<Tag>{folder}.run(workload)` for the arguments TAG WORKLOAD FOLDER.
template <template <class> class Program>
int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: " << argv[0] << " cpu|gpu WORKLOAD FOLDER\n";
    return 2;
  }
  if (std::string(argv[1]) == "cpu") {
    Program<rp::cpu>{argv[3]}.run(argv[2]);
  } else if (rp::is_available()) {
    Program<rp::gpu<>>{argv[3]}.run(argv[2]);
  } else {
    std::cerr << "no GPU\n";
    return rp::test::environment_sets("REPRISE_REQUIRE_GPU") ? 1 : 77;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace fresh
