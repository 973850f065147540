// Reads a document, and does all with it that `load` and `inspect` do. Nothing is launched.

#include <reprise/detail/device/backend_of.hpp>
#include <reprise/detail/package/bind.hpp>
#include <reprise/file.hpp>
#include <reprise/launch.hpp>

#include <cstddef>
#include <cstdint>
#include <sstream>

#include "buffers.hpp"
#include "dot.hpp"
#include "inspect_json.hpp"
#include "inspect_text.hpp"
#include "mutator.hpp"

namespace {

using namespace reprise;
using namespace reprise::detail;

void inspect(const FileReader& file, std::uint64_t shape) {
  const Package& package = file.package();
  const Function& function = package.only_function();
  const Plan plan = unpack(function, shape);
  const auto summary = command::summarise(package, plan);
  const auto sizes = sizes_at(function.signature, shape);
  std::ostringstream out;
  command::print_text(out, package, summary, sizes);
  command::print_dot(out, package, plan);
  command::inspection_json(package, summary, sizes);
}

void load(const FileReader& file, std::uint64_t shape) try {
  Context<CpuBackend>::of(0).allocator().set_limit(std::size_t{16} << 20);
  const auto engine = bind<CpuBackend>(file, 0);
  engine->prepare(shape, engine->current_stream());
} catch (const IncompatibleDevice&) {
  // Another architecture, or a kernel that is not built in.
} catch (const OutOfMemory&) {
  // Past the limit above.
}

/// The seeds' own kernel, which is never run.
struct Gather {
  float* out;
  const float* const* table;
  void operator()(std::int64_t /*i*/) const {}
};
REPRISE_REGISTER_KERNEL("fixture.gather", Gather);

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  return fuzz::mutate(data, size, room, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const FileReader file(std::as_bytes(std::span(data, size)));
  const std::uint64_t last = shape_count(file.package().only_function().signature) - 1;
  fuzz::read_buffers(file);
  inspect(file, last);
  load(file, last);
  return 0;
} catch (const FormatError&) {
  return 0;
}
// NOLINTEND(readability-identifier-naming)
