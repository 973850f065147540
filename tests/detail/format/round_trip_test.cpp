#include <reprise/detail/passes/packer.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <random>
#include <string>
#include <utility>

#include "detail/format/files.hpp"

using namespace format_test;

namespace {

/// Makes valid programs. The standard fixes the engine's numbers, but not its distributions'.
class Inventor {
 public:
  explicit Inventor(std::uint64_t seed) : random_(seed) {}

  Contents contents() {
    Contents made = full_sample();
    SavedFunction& function = made.function();
    made.function().metadata = {{name(), name()}, {name(), name()}};
    function.sample.reset();
    function.outcomes.clear();
    for (auto left = below(5); left != 0; --left) add_buffer(made);
    function.variants.edit().clear();
    Packer packer;
    const std::uint64_t structures = random_();
    for (std::uint64_t shape = 0; shape < shape_count(function.signature); ++shape) {
      // Shapes whose structures have one seed share a variant.
      Plan plan = Inventor(structures + below(2)).structure(made.package);
      for (Relocation& relocation : plan.relocations) relocation.addend = number();
      plan.outputs = {Shape{sizes_at(function.signature, shape)[0], below(10)}};
      plan.arena_bytes = random_() >> (8 + below(56));
      plan.draws = static_cast<std::uint64_t>(number());
      packer.add(std::move(plan));
    }
    std::move(packer).finish(function);
    if (below(4) != 0) made.package.context = context(made.buffers.size());
    return made;
  }

 private:
  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(random_() % limit); }

  /// Of any magnitude and sign.
  std::int64_t number() {
    const std::uint32_t shift = below(64);
    return static_cast<std::int64_t>(random_()) >> shift;
  }

  /// Of the pieces that could mislead a scanner.
  std::string name() {
    constexpr std::array pieces{"\"", "\\", "base64", "params", ":",        ",",       "[",
                                "}",  "\n", "\x01",   "/",      "\xc3\xa9", "\\u0041", "00000000"};
    std::string result;
    for (auto left = below(6); left != 0; --left) result += pieces[below(pieces.size())];
    return result;
  }

  void add_buffer(Contents& made) {
    const std::uint32_t count = below(4) == 0 ? below(8000) : below(20);
    const auto dtype = static_cast<DType>(below(dtype_names.size()));
    made.add_weight(name() + std::to_string(made.buffers.size()), dtype, {count});
    Buffer& buffer = made.package.buffers.back();
    buffer.role = static_cast<Role>(below(role_names.size()));
    buffer.address = random_() >> 1;
    Bytes& bytes = made.buffers.back();
    std::fill_n(bytes.begin(), below(2) == 0 ? bytes.size() : below(bytes.size() + 1), std::byte{});
    if (bytes.size() < 8) return;
    buffer.pointers = {{below(bytes.size() - 7), below(made.buffers.size()), number()}};
  }

  SavedContext context(std::size_t buffers) {
    const auto limit = [&] { return below(2) == 0 ? 0 : static_cast<std::uint64_t>(number()); };
    SavedContext made{below(200), {limit(), limit()}};
    for (std::uint32_t i = 0; i < buffers; ++i) {
      const std::uint32_t origin = below(3);
      if (origin != 0) (origin == 1 ? made.library_buffers : made.undeclared_buffers).push_back(i);
    }
    return made;
  }

  Node node() {
    switch (below(4)) {
      case 0:
        return {KernelOp{below(2), {1 + below(99), 1, 1}, {1, 1 + below(99), 1}, below(99)},
                pattern(below(40))};
      case 1:
        return {CopyOp{below(9), 1 + below(3), 1 + below(3), 9, 10, 3, 4}, pattern(16)};
      case 2:
        return {FillOp{1U << below(3), below(9), 1 + below(3), 32}, pattern(16)};
      default:
        return {EmptyOp{}};
    }
  }

  Plan structure(const Package& package) {
    Plan plan;
    const std::uint32_t nodes = below(6);
    for (std::uint32_t i = 0; i < nodes; ++i) {
      Bytes& params = plan.graph.nodes.emplace_back(node()).params;
      for (std::uint32_t at = below(9); at + 8 <= params.size(); at += 8 + below(9)) {
        const auto source = static_cast<Source>(below(source_names.size()));
        std::uint32_t index = source == Source::scalar_high ? 1 : 0;
        if (source == Source::buffer) index = below(package.buffers.size());
        plan.relocations.push_back({i, at, source, index});
        write_at(params, at, std::uint64_t{0});
      }
      for (std::uint32_t to = i + 1 + below(3); to < nodes; to += 1 + below(3)) {
        plan.graph.edges.push_back({i, to, static_cast<std::uint8_t>(below(2))});
      }
    }
    return plan;
  }

  std::mt19937_64 random_;
};

}  // namespace

TEST_CASE("any valid program comes back from its file, however that is reformatted", "[format]") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    const Contents contents = Inventor(seed).contents();
    const Folder folder;
    contents.write(folder.file, {.safetensors = seed % 2 == 0});
    REQUIRE(contents_of(FileReader(folder.file)) == contents);
    const fs::path reformatted = folder.path / "reformatted.json";
    std::ofstream(reformatted) << Json::parse(text_of(folder.file)).dump(-1, ' ', true);
    REQUIRE(contents_of(FileReader(reformatted)) == contents);
  }
}
