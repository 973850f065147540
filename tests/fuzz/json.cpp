// Reads a document, and does all with it that `load`, `inspect` and `output_shapes` do. Nothing is
// launched.

#include <reprise/detail/device/backend_of.hpp>
#include <reprise/detail/package/bind.hpp>
#include <reprise/file.hpp>
#include <reprise/launch.hpp>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <sstream>

#include "buffers.hpp"
#include "dot.hpp"
#include "inspect_json.hpp"
#include "inspect_text.hpp"
#include "mutator.hpp"

namespace {

using namespace reprise;
using namespace reprise::detail;

std::uint64_t last_shape(const Function& function) { return shape_count(function.signature) - 1; }

void inspect(const OpenFile& file) {
  std::ostringstream out;
  command::print_overview(out, *file.package, command::summarise(file));
  command::overview_json(*file.package, command::summarise(file));
  for (const SavedFunction& function : file.functions) {
    const OpenFile one{{file.reader, file.package}, {&function, 1}};
    // First, as `output_shapes` reads an outline whether or not the shape's graph is valid.
    const Plan outline = checked_outline(function, last_shape(function));
    const Plan plan =
        checked_plan(function, view_count(*file.package, function), last_shape(function));
    if (outline.outputs != plan.outputs || outline.draws != plan.draws) std::abort();
    const auto summary = command::summarise(one, plan);
    const auto sizes = sizes_at(function.signature, last_shape(function));
    command::print_text(out, one, summary, sizes);
    command::print_dot(out, one, plan);
    command::inspection_json(one, summary, sizes);
  }
}

void load(const OpenFile& file) try {
  Context<CpuBackend>::of(0).allocator().set_limit(std::size_t{16} << 20);
  for (const auto& engine : bind<CpuBackend>(*file.reader, file.functions, 0))
    engine->prepare(last_shape(engine->function()), engine->current_stream());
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
  const OpenFile file = open_file(std::as_bytes(std::span(data, size)));
  for (const OpenTarget& target : file.targets) {
    fuzz::read_buffers(*target.reader);
    inspect(file.only(target));
    load(file.only(target));
  }
  return 0;
} catch (const FormatError&) {
  return 0;
}
// NOLINTEND(readability-identifier-naming)
