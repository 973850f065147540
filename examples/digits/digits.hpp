#pragma once

// What the two programs share: the data, and how they start.

#include <reprise/device.hpp>

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace digits {

inline constexpr int pixels = 64;
inline constexpr int known_count = 1285;
inline constexpr int max_batch = 512;

struct CubinRegistry {
  std::vector<float> pixels;
  std::vector<std::int32_t> labels;
};

struct Data {
  CubinRegistry known;
  CubinRegistry held_out;
};

/// Each line has 64 pixels from 0 to 16, then the digit. The first `known_count` lines are known.
inline Data read(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  Data data;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    CubinRegistry& images = number <= known_count ? data.known : data.held_out;
    std::istringstream fields(line);
    for (int i = 0; i <= pixels; ++i) {
      int value = 0;
      const bool parsed =
          (fields >> value) && (i < pixels ? fields.get() == ',' : (fields >> std::ws).eof());
      if (!parsed || value < 0 || value > (i < pixels ? 16 : 9)) {
        throw std::runtime_error(path + ", line " + std::to_string(number) +
                                 ": expected 64 pixels from 0 to 16 and a digit, between commas");
      }
      if (i < pixels) {
        images.pixels.push_back(static_cast<float>(value));
      } else {
        images.labels.push_back(value);
      }
    }
  }
  if (data.held_out.labels.empty()) {
    throw std::runtime_error(path + " needs more than " + std::to_string(known_count) + " lines");
  }
  return data;
}

/// Calls `run(data, executable's path)`. With no GPU it exits 77, which CTest reports as skipped.
template <class Run>
int main(int argc, char** argv, Run run) try {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " digits.csv EXECUTABLE.json\n";
    return 2;
  }
  if (!reprise::is_available()) {
    std::cerr << "this example needs a GPU\n";
    const char* required = std::getenv("REPRISE_REQUIRE_GPU");  // NOLINT(concurrency-mt-unsafe)
    return required != nullptr && std::string(required) == "1" ? 1 : 77;
  }
  run(read(argv[1]), argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace digits
