// Labels the held-out digits with the saved classifier, and checks it against a plain loop. This
// program is built by the host compiler, and links neither cuBLAS nor CUPTI.

#include <reprise/reprise.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "digits.hpp"

namespace rp = reprise;

namespace {

std::int32_t nearest_label(const digits::CubinRegistry& known, const float* image) {
  float least = std::numeric_limits<float>::infinity();
  std::int32_t label = 0;
  for (std::size_t k = 0; k < known.labels.size(); ++k) {
    float distance = 0;
    for (std::size_t p = 0; p < digits::pixels; ++p) {
      const float difference = image[p] - known.pixels[k * digits::pixels + p];
      distance += difference * difference;
    }
    if (distance < least) {
      least = distance;
      label = known.labels[k];
    }
  }
  return label;
}

void classify(const digits::Data& data, const char* path) {
  const auto classifier = rp::Executable<>::load(path);
  const std::size_t count = std::min<std::size_t>(data.held_out.labels.size(), digits::max_batch);
  const auto pixels = std::span(data.held_out.pixels).first(count * digits::pixels);
  const auto images = rp::Tensor<float>::from_host(pixels, {count, digits::pixels});

  std::vector<std::int32_t> expected(count);
  std::size_t right = 0;
  for (std::size_t i = 0; i < count; ++i) {
    expected[i] = nearest_label(data.known, &pixels[i * digits::pixels]);
    right += expected[i] == data.held_out.labels[i] ? 1 : 0;
  }

  for (std::int64_t batch = 1; batch <= images.shape()[0]; ++batch) {
    const rp::Tensor<std::int32_t> labels = classifier(images.slice(0, batch));
    if (!std::ranges::equal(labels.to_vector(),
                            std::span(expected.begin(), expected.begin() + batch))) {
      throw std::runtime_error("the labels differ from the loop's at batch " +
                               std::to_string(batch));
    }
  }
  std::cout << classifier << "\nlabels " << count
            << " held-out digits as a CPU loop does, at every "
            << "batch size; " << right << " of the labels are the digit that was written\n";
}

}  // namespace

int main(int argc, char** argv) { return digits::main(argc, argv, classify); }
