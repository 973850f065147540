#include <reprise/detail/program/limits.hpp>

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "detail/format/files.hpp"
#include "support/devices.hpp"

using namespace format_test;

TEST_CASE("a list past its limit is refused before it is parsed", "[format]") {
  const auto limited = [](const std::string& before, const char* key, std::uint64_t limit) {
    // No parser would take these items, and the document never ends.
    const std::string full = text(before, '"', key, "\": [", std::string(limit - 1, ','));
    if (limit < limits::nodes) CHECK_ERROR(scan(full, Ends::searched), FormatError, "cut short");
    CHECK_ERROR(scan(full + ',', Ends::searched), FormatError, text("than ", limit, ' ', key));
  };
  const std::string signature = R"({"signature": {)";
  const std::string target = R"({"targets": [{)";
  limited(signature, "dims", limits::dims);
  limited(signature, "inputs", limits::parameters);
  limited(signature, "outputs", limits::parameters);
  limited(target, "modules", limits::modules);
  limited(target, "kernels", limits::kernels);
  limited(target, "buffers", limits::buffers);
  limited(target, "variants", limits::variants);
  limited(target + R"("variants": [{)", "nodes", limits::nodes);
  const std::string member = target + R"("functions": [{)";
  limited("{", "functions", limits::functions);
  limited(R"({"functions": [{"signature": {)", "dims", limits::dims);
  limited(target, "functions", limits::functions);
  limited(member, "kernels", limits::kernels);
  limited(member, "views", limits::buffers);
  limited(member, "variants", limits::variants);
  limited(member + R"("variants": [{)", "nodes", limits::nodes);
  check_refused(signature + R"("\u0064ims": [)" + std::string(limits::dims, ','), "1024 dims");
}

TEST_CASE("no more of a document is read than may be its head", "[format]") {
  constexpr std::size_t mapped = limits::head_bytes;
  void* const zeros = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(zeros != MAP_FAILED);
  static_cast<char*>(zeros)[0] = '"';
  const auto claiming = [&](std::size_t bytes) {
    return scan({static_cast<const char*>(zeros), bytes}, Ends::searched);
  };
  CHECK_ERROR(claiming(limits::file_bytes + 1), FormatError, "more than 2199023255552 bytes,");
  CHECK_ERROR(claiming(limits::file_bytes), FormatError, "bytes of JSON besides its base64");
  ::munmap(zeros, mapped);
}

TEST_CASE("saving refuses what loading would, and keeps the earlier file", "[format]") {
  const Folder folder;
  Contents sample = small_sample();
  Signature& signature = sample.function().signature;
  const auto add_dim = [&] {
    const std::size_t i = signature.dims.size();
    signature.dims.emplace_back(text('n', i), 1, 1, 1);
    signature.inputs.push_back({text('x', i), DType::uint8, {{1, 1, i}}});
  };
  while (signature.dims.size() < limits::dims) add_dim();
  sample.write(folder.file);
  add_dim();
  CHECK_THROWS_MATCHES(sample.write(folder.file), FormatError,
                       naming(folder.file, "it has more than 1024 dims"));
  CHECK(FileReader(folder.file).package().only_function().signature.dims.size() == limits::dims);
}

TEST_CASE("the writer measures blobs as the reader does", "[format]") {
  const Folder folder;
  const auto write = [&](std::uint64_t items_before) {
    AtomicFile file(folder.file);
    BlobWriter blobs(file, {.items = items_before}, 30);
    blobs.add(pattern(100));
    blobs.add_buffer(least_zero_run, [](auto, auto out) { std::ranges::fill(out, std::byte{}); });
    std::move(blobs).finish();
    file.commit();
  };
  write(0);
  const std::uint64_t items = scan(text_of(folder.file), Ends::searched).extent.items;
  CHECK_NOTHROW(write(limits::json_items - items));
  CHECK_ERROR(write(limits::json_items - items + 1), FormatError, "JSON values");
}
