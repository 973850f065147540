// Reads a file of named arrays and converts them. Reads a .npy file, writes it, and reads that.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>

#include "named_arrays.hpp"
#include "npy.hpp"
#include "npy_header.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace reprise::command;
  using reprise::detail::ByteSource;
  try {
    const ByteSource file(std::as_bytes(std::span(data, size)));
    for (const auto& [name, each] :
         read_named_arrays(file, [](const std::string&) { return true; }))
      converted(each, reprise::DType::float16, Rounding::allowed);
    return 0;
  } catch (const reprise::ArgumentError&) {
    return 0;  // a value is out of range
  } catch (const reprise::FormatError&) {
    // It may be a .npy file.
  }
  Array array;
  try {
    array = read_npy(ByteSource(std::as_bytes(std::span(data, size))));
  } catch (const reprise::FormatError&) {
    return 0;
  }
  std::string file = npy_header(array);
  for (const std::byte byte : array.bytes) file += std::to_integer<char>(byte);
  const Array again = read_npy(ByteSource(std::as_bytes(std::span(file))));
  if (again.dtype != array.dtype || again.shape != array.shape || again.bytes != array.bytes) {
    std::abort();
  }
  return 0;
}
