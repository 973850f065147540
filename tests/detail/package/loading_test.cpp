#include <reprise/detail/package/load.hpp>
#include <reprise/detail/package/uploader.hpp>
#include <reprise/detail/runtime/engine.hpp>

#include <atomic>
#include <cstdint>
#include <fstream>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "detail/format/files.hpp"
#include "support/executables.hpp"

using namespace format_test;

namespace {

/// Only holds buffers, and copies 8 bytes of the first to its output.
template <DeviceTag Tag>
Contents holder() {
  Contents contents;
  Function& function = contents.function();
  contents.package.target = BackendOf<Tag>::architecture(Device<Tag>().index());
  function.signature.outputs = {{"y", DType::uint8, {{8, 8}}}};
  Plan& plan = function.variants.edit().emplace_back().first;
  plan.graph.nodes = {{CopyOp{8}, two_words(0, 0)}};
  plan.relocations = {{0, 0, Source::output, 0}, {0, 8, Source::buffer, 0}};
  plan.outputs = {Shape{8}};
  function.variant_of.runs = function.place_of.runs = {{}};
  return contents;
}

/// Adds a weight after the last, and returns its bytes.
Bytes& append_weight(Contents& contents, std::size_t bytes) {
  std::vector<Buffer>& buffers = contents.package.buffers;
  const Address address =
      buffers.empty() ? 0x10000 : buffers.back().address + buffers.back().bytes();
  buffers.push_back({text('w', buffers.size()), Role::weight, DType::uint8, {bytes}, address});
  // Copying a prime number of bytes is quick without optimisation, and no two chunks are alike.
  const Bytes period = pattern(257);
  Bytes& added = contents.buffers.emplace_back(bytes);
  for (std::size_t at = 0; at < bytes; at += period.size()) {
    std::copy_n(period.data(), std::min(period.size(), bytes - at), added.data() + at);
  }
  return added;
}

template <DeviceTag Tag>
Bytes download(const View<BackendOf<Tag>>& view) {
  Bytes bytes(view.bytes());
  view.download(bytes.data(), view.current_stream());
  return bytes;
}

template <DeviceTag Tag>
const View<BackendOf<Tag>>& buffer_of(const Executable<Tag>& executable, std::size_t index) {
  return Inside::of(executable).engine->bindings().buffers[index].view;
}

}  // namespace

REPRISE_TEST_BOTH("buffers of every size survive loading and saving, both ways", "[format]") {
  test::require_saving<TestType>();
  const bool safetensors = GENERATE(false, true);
  Contents contents = holder<TestType>();
  Bytes& large = append_weight(contents, 9'000'001);  // enough for threads and pinned memory
  std::fill_n(large.data() + 100'000, 300'000, std::byte{});
  for (std::size_t bytes = 0; bytes < 40; ++bytes) append_weight(contents, bytes * bytes);
  const Folder folder;
  contents.write(folder.file, {safetensors});

  const auto loaded = Executable<TestType>::load(folder.file);
  for (std::size_t i = 0; i < contents.buffers.size(); ++i) {
    REQUIRE(crc32c(download<TestType>(buffer_of(loaded, i))) == crc32c(contents.buffers[i]));
  }
  const auto result = as<std::uint8_t>(loaded());
  CHECK(download<TestType>(Inside::of(result)) == pattern(8));
  loaded.save(folder.path / "again.json", {.safetensors = safetensors});
  CHECK(crc32c(raw(text_of(folder.path / "again.json"))) == crc32c(raw(text_of(folder.file))));

  const fs::path damaged = safetensors
                               ? folder.path / Json::parse(text_of(folder.file))["weights"]["file"]
                               : folder.file;
  std::fstream(damaged, std::ios::in | std::ios::out).seekp(5'000'000).write("AAAAAAAA", 8);
  CHECK_ERROR(Executable<TestType>::load(folder.file), FormatError,
              safetensors ? "was changed between" : "blobs[0].chunks[");
}

REPRISE_TEST_BOTH("a file for another architecture says where it can run", "[format]") {
  test::require_device<TestType>();
  Contents contents = holder<TestType>();
  append_weight(contents, 8);
  const std::string here = contents.package.target;
  const std::string& there = contents.package.target = here == "sm_80" ? "sm_90" : "sm_80";
  const Folder folder;
  contents.write(folder.file);
  CHECK_ERROR(Executable<TestType>::load(folder.file), IncompatibleDevice,
              text("saved for ", there, ", but ", Device<TestType>(), " is ", here, "; load it on ",
                   there));
}

#if REPRISE_WITH_CUDA
TEST_CASE("a sound cubin for another GPU is an error that says what to do", "[format]") {
  Contents contents = holder<cpu>();
  append_weight(contents, 8);
  const std::string cubin = text_of(REPRISE_TEST_CUBINS "namesake_sm_75.cubin");
  contents.package.code.modules = {
      {std::make_shared<const Bytes>(raw(cubin).begin(), raw(cubin).end())}};
  contents.package.code.kernels = {{0, "_Z8namesakePi"}};
  contents.package.target = "sm_75";
  REQUIRE(cubin_has_kernel(raw(cubin), contents.package.code.kernels[0].name));
  REQUIRE(load(contents.document()) == contents);

  test::require_device();
  if (get_device_capability().major == 7) REPRISE_SKIP("the cubin is for this GPU");
  contents.package.target = GpuBackend::architecture(Device<>().index());
  const Folder folder;
  contents.write(folder.file);
  CHECK_ERROR(Executable<gpu<>>::load(folder.file), IncompatibleDevice,
              "save the executable again");
}
#endif

TEST_CASE("a GPU with fewer multiprocessors is refused unless an option allows it", "[format]") {
  rp::detail::Package package{"sm_90"};
  const auto fit = [&](std::uint32_t multiprocessors, bool allow_fewer) {
    best_target(std::array{target_of(package)}, "gpu:0", {"sm_90", multiprocessors}, allow_fewer);
  };
  CHECK_NOTHROW(fit(78, false));  // a file that does not record the number
  package.context = rp::detail::SavedContext{132};
  CHECK_ERROR(fit(78, false), rp::IncompatibleDevice, "132 multiprocessors, but gpu:0 has 78");
  CHECK_NOTHROW(fit(78, true));
  CHECK_NOTHROW(fit(132, false));
  CHECK_NOTHROW(fit(144, false));
}

REPRISE_TEST_BOTH("stored pointers lead to the loaded buffers", "[format]") {
  test::require_device<TestType>();
  Contents contents = holder<TestType>();
  append_weight(contents, 40);
  append_weight(contents, 8);
  contents.package.buffers[0].pointers = {{0, 1, 4}, {8, 0}, {32, 1, -8}};
  // A work area over both is saved as zeros, which must not hide them.
  contents.package.buffers.push_back({"", Role::scratch, DType::uint8, {32 << 20}, 0x10000});
  contents.buffers.emplace_back(32 << 20);
  const Folder folder;
  contents.write(folder.file);
  CHECK(fs::file_size(folder.file) < 3000);

  const auto loaded = Executable<TestType>::load(folder.file);
  const Address second = address_of(buffer_of(loaded, 1).data);
  Bytes expected = pattern(40);
  write_at(expected, 0, second + 4);
  write_at(expected, 8, address_of(buffer_of(loaded, 0).data));
  write_at(expected, 32, second - 8);
  CHECK(download<TestType>(buffer_of(loaded, 0)) == expected);
  CHECK(download<TestType>(buffer_of(loaded, 2).slice(48, 112)) == Bytes(64));
}

REPRISE_TEST_BOTH("loading leaves another thread's capture alone", "[format]") {
  test::require_device<TestType>();
  using B = BackendOf<TestType>;
  Contents contents = holder<TestType>();
  append_weight(contents, 9'000'000);
  const Folder folder;
  contents.write(folder.file, {.safetensors = true});

  const Stream<TestType> stream;
  const auto handle = Inside::of(stream)->handle();
  B::Graphs::begin_capture(handle);
  auto loading =
      std::async(std::launch::async, [&] { return Executable<TestType>::load(folder.file); });
  loading.wait();
  CHECK_NOTHROW(B::Graphs::end_capture(handle));
  CHECK(download<TestType>(buffer_of(loading.get(), 0).slice(0, 8)) == pattern(8));
}

REPRISE_TEST_BOTH("an upload makes each piece once, and throws what any thread did", "[format]") {
  test::require_device<TestType>();
  using B = BackendOf<TestType>;
  constexpr std::size_t count = 250;
  const auto tensor = empty<std::uint8_t, TestType>({count * 100});
  const View<B>& target = Inside::of(tensor);
  std::vector<UploadPiece> pieces;
  Bytes expected;
  for (std::size_t i = 0; i < count; ++i) {
    pieces.push_back({target.data + 100 * i, 100});
    expected.insert(expected.end(), 100, static_cast<std::byte>(i));
  }
  std::atomic<std::size_t> made{0};
  std::size_t bad = count;
  const auto make = [&](std::size_t piece, std::span<std::byte> out) {
    std::ranges::fill(out, static_cast<std::byte>(piece == bad ? ~piece : piece));
    if (piece == bad) throw std::domain_error("damaged");
    ++made;
  };
  const UploadTuning tuning{.max_threads = 5,
                            .bytes_per_thread = 1,
                            .slot_bytes = 300,
                            .spare_slots = GENERATE(0U, 2U),
                            .pinned_from = GENERATE(0U, ~0U)};
  current_stream<TestType>().synchronize();
  const typename B::OnDevice on(target.device());
  const auto send = [&](const std::function<void()>& meanwhile) {
    Uploader<B>(target.device(), tuning).send(pieces, make, meanwhile);
  };
  send({});
  CHECK(made == count);
  CHECK(download<TestType>(target) == expected);
  CHECK_THROWS_AS(send([] { throw std::range_error("meanwhile"); }), std::range_error);
  bad = 77;
  CHECK_THROWS_AS(send({}), std::domain_error);
  CHECK(download<TestType>(target) == expected);  // no byte of the damaged piece was sent
}

TEST_CASE("threads and staging memory grow with an upload, within bounds", "[format]") {
  const auto plan = [](std::size_t count, std::size_t bytes) {
    return UploadPlan(std::vector<UploadPiece>(count, {nullptr, bytes}), {.max_threads = 12});
  };
  CHECK(plan(0, 0).slots == 0);
  const UploadPlan tiny = plan(100, 256);
  CHECK((tiny.threads == 1 && tiny.batches() == 1 && tiny.slot_bytes == 25600 && !tiny.pinned));
  const UploadPlan huge = plan(10000, max_chunk_bytes);
  CHECK((huge.threads == 12 && huge.pinned && huge.slots * huge.slot_bytes < 64 << 20));
}
