// Builds a nearest-neighbour classifier from a cuBLAS product, two kernels and a CUB reduction, and
// saves it with the known digits as its weights.

#include <reprise/blas.hpp>
#include <reprise/recorder.hpp>
#include <reprise/reprise.hpp>

#include <cub/device/device_segmented_reduce.cuh>

#include <cstdint>
#include <numeric>

#include "digits.hpp"

namespace rp = reprise;
using digits::known_count;
using Floats = rp::Tensor<const float>;
using Ints = rp::Tensor<const std::int32_t>;

namespace {

/// Packs the distance to a known digit, its position and its label into one integer, so that the
/// least is the nearest, and the first of equals. The query's own length is left out of the
/// distance, being the same for all. Pixels are small integers, so floats hold every sum exactly.
__global__ void rank(const float* products, const float* squares, const std::int32_t* labels,
                     std::int32_t* ranks) {
  const unsigned row = blockIdx.x * known_count;
  for (int k = static_cast<int>(threadIdx.x); k < known_count; k += static_cast<int>(blockDim.x)) {
    const auto distance = static_cast<std::int32_t>(squares[k] - 2 * products[row + k]);
    ranks[row + k] = distance * (1 << 15) + k * 16 + labels[k];
  }
}

__global__ void keep_label(std::int32_t* ranks) { ranks[threadIdx.x] &= 15; }

/// The least element of each row. `starts` has where each row begins.
rp::Tensor<std::int32_t> row_minima(const Ints& rows, const Ints& starts) {
  auto minima = rp::empty<std::int32_t>({rows.shape()[0]});
  std::size_t bytes = 0;
  const auto reduce = [&](void* work) {
    const cudaError_t status = cub::DeviceSegmentedReduce::Min(
        work, bytes, rows.data(), minima.data(), minima.size(), starts.data(), starts.data() + 1,
        rp::current_stream().native_handle());
    if (status != cudaSuccess) throw rp::CudaError(cudaGetErrorString(status), status);
  };
  reduce(nullptr);
  reduce(rp::empty<std::uint8_t>({bytes}).data());
  return minima;
}

void save(const digits::Data& data, const char* path) {
  std::vector<float> lengths;
  for (auto image = data.known.pixels.begin(); image != data.known.pixels.end();
       image += digits::pixels) {
    lengths.push_back(std::inner_product(image, image + digits::pixels, image, 0.0F));
  }
  std::vector<std::int32_t> offsets;
  for (int row = 0; row <= digits::max_batch; ++row) offsets.push_back(row * known_count);

  const auto known = Floats::from_host(data.known.pixels, {known_count, digits::pixels});
  const auto squares = Floats::from_host(lengths, {known_count});
  const auto labels = Ints::from_host(data.known.labels, {known_count});
  const auto starts = Ints::from_host(offsets, {offsets.size()});

  const auto classify = [&](const Floats& images) {
    const auto batch = static_cast<unsigned>(images.shape()[0]);
    const auto ranks = rp::empty<std::int32_t>({batch, known_count});
    rp::launch(rank, {batch, 256}, rp::linear(images, known), squares, labels, ranks);
    auto nearest = row_minima(ranks, starts);
    rp::launch(keep_label, {1, batch}, nearest);
    return nearest;
  };

  const rp::Dim batch{"batch", 1, digits::max_batch, digits::max_batch};
  const auto classifier =
      rp::compile(classify,
                  {.weights = {{"known", known}, {"squares", squares}, {"labels", labels}},
                   .output_names = {"digit"},
                   .optimize = true},
                  rp::InputInfo<float>{"images", {batch, digits::pixels}}.sample(known));
  classifier.save(path);
  std::cout << "Saved " << classifier << " to " << path << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const rp::Recorder recorder;
  return digits::main(argc, argv, save);
}
