// Files with several targets.

#include <reprise/merge.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "detail/format/files.hpp"
#include "support/bundles.hpp"

namespace merge_test {

using namespace rp::test;
using format_test::Contents;
using format_test::Folder;
using format_test::text_of;
using rp::detail::Target;
using Path = std::filesystem::path;

/// Writes a copy of a file that claims another device.
inline Path retargeted(const Path& source, const Target& target, const std::string& name,
                       const rp::detail::Bytes& cubin = format_test::least_cubin()) {
  Contents contents = format_test::contents_of(rp::detail::FileReader(source));
  contents.package.target = target.architecture;
  contents.package.context.value().multiprocessors = target.multiprocessors;
  contents.package.code.modules = {{std::make_shared<const rp::detail::Bytes>(cubin)}};
  for (auto& kernel : contents.package.code.kernels) kernel = {0, "_Z8namesakePi"};
  contents.write(source.parent_path() / name);
  return source.parent_path() / name;
}

template <class Tag>
Path save_times(const Values& weight, const Path& path, const rp::SaveOptions& options = {}) {
  const auto all = floats<Tag>(weight);
  unary<Tag>([&](const Floats<Tag>& x) { return x * all.slice(0, 2); },
             {.weights = {{"gain", all}}, .metadata = {{"on", rp::Device<Tag>().architecture()}}})
      .save(path, options);
  return path;
}

inline Values many_weights() {
  Values weight(1 << 20);
  for (std::size_t i = 0; i < weight.size(); ++i) weight[i] = static_cast<float>(2 + i);
  return weight;
}

inline std::uintmax_t bytes_of(const Path& path) {
  const Path weights = rp::SavedFile(path).weights_path();
  return file_size(path) + (weights.empty() ? 0 : file_size(weights));
}

REPRISE_TEST_BOTH("a merged file is right on each device, and has its weights once", "[merge]") {
  require_saving<TestType>();
  const bool safetensors = GENERATE(false, true);
  const Folder folder;
  const Path cpu =
      save_times<rp::cpu>(many_weights(), folder.path / "cpu.json", {.safetensors = safetensors});
  const Path other = rp::GpuTag<TestType>
                         ? save_times<TestType>(many_weights(), folder.path / "gpu.json")
                         : retargeted(cpu, {"sm_90", 132}, "gpu.json");
  rp::merge({retargeted(other, {"sm_52", 16}, "old.json"), other, cpu}, folder.file);
  CHECK(10 * bytes_of(folder.file) < 11 * std::max(bytes_of(cpu), bytes_of(other)));
  CHECK(rp::SavedFile(folder.file).targets().size() == 3);

  const auto check = [&]<class Tag>(const rp::Executable<Tag>& loaded) {
    CHECK(values(loaded(floats<Tag>({1, 10}))) == Values{2, 30});
    CHECK(values(loaded.weights().at("gain")) == many_weights());
    CHECK(loaded.metadata().at("on") == rp::Device<Tag>().architecture());
  };
  check(rp::Executable<rp::cpu>::load(folder.file));
  check(rp::Executable<TestType>::load(folder.file));
  check(rp::Executable<TestType>::load(rp::SavedFile(folder.file)));
}

TEST_CASE("bundles merge, and a merged file merges again, even over itself", "[merge]") {
  const Folder folder;
  make_tally<rp::cpu>().save(folder.file);
  const Path a = retargeted(folder.file, {"sm_80", 108}, "a.json");
  const Path b = retargeted(folder.file, {"sm_80", 56}, "b.json");
  rp::merge({a, folder.file}, folder.file);
  rp::merge({b, folder.file}, folder.file);
  CHECK(rp::SavedFile(folder.file).targets().size() == 3);
  const auto tally = rp::Bundle<rp::cpu>::load(folder.file);
  tally["feed"](floats<rp::cpu>({1, 1}));
  CHECK(total_of(tally) == Values{12, 23});

  rp::merge({a, b}, folder.file);
  CHECK_ERROR(rp::Bundle<rp::cpu>::load(folder.file), rp::IncompatibleDevice,
              "sm_80 with 108 multiprocessors, sm_80 with 56 multiprocessors");
}

TEST_CASE("files of different models are refused by name, and nothing is written", "[merge]") {
  const Folder folder;
  const Path own = save_times<rp::cpu>({2, 3}, folder.path / "own.json");
  const Path saved = folder.path / "saved_other.json";
  const auto merge_other = [&] {
    rp::merge({own, retargeted(saved, {"sm_90", 132}, "other.json")}, folder.file);
  };
  save_times<rp::cpu>({2, 4}, saved);
  CHECK_ERROR(merge_other(), rp::ArgumentError, "the weight 'gain' has other values");
  save_times<rp::cpu>({2, 3, 4}, saved);
  CHECK_ERROR(merge_other(), rp::ArgumentError, "'gain' is float32[2] in one, and float32[3]");
  rp::compile<rp::cpu>([](const auto& x) { return x + 1; }, rp::InputInfo<float>{"x", {3}})
      .save(saved);
  CHECK_ERROR(merge_other(), rp::ArgumentError, "the signatures of 'main'");
  make_tally<rp::cpu>().save(saved);
  CHECK_ERROR(merge_other(), rp::ArgumentError, "only one of them is a bundle");
  CHECK_ERROR(rp::merge({own, own}, folder.file), rp::ArgumentError, "both are for cpu");
  CHECK_THROWS_AS(rp::merge({}, folder.file), rp::ArgumentError);
  CHECK_FALSE(exists(folder.file));
}

TEST_CASE("loading decodes nothing of the other targets", "[merge]") {
  const Folder folder;
  const Path own = save_times<rp::cpu>({2, 3}, folder.path / "own.json");
  rp::merge({retargeted(own, {"sm_90", 132}, "other.json"), own}, folder.file);
  format_test::Json document = format_test::Json::parse(text_of(folder.file));
  document["targets"][0]["variants"] = "damaged";
  std::ofstream(folder.file) << document;
  CHECK(values(rp::Executable<rp::cpu>::load(folder.file)(floats<rp::cpu>({1, 1}))) ==
        Values{2, 3});
  CHECK_THROWS_AS(rp::SavedFile(folder.file), rp::FormatError);
}

#if REPRISE_WITH_CUDA
TEST_CASE("a device gets the cubin of its architecture, for the most that it has room for",
          "[merge]") {
  const auto cubin_for = [](const std::string& architecture) {
    const std::string image = text_of(REPRISE_TEST_CUBINS "namesake_" + architecture + ".cubin");
    return rp::detail::Bytes(format_test::raw(image).begin(), format_test::raw(image).end());
  };
  const Folder folder;
  const Path source = save_times<rp::cpu>({2, 3}, folder.path / "source.json");
  std::vector<Path> files;
  for (const Target& target :
       std::vector<Target>{{"sm_90", 132}, {"sm_80", 108}, {"sm_100", 148}, {"sm_90", 114}}) {
    files.push_back(retargeted(source, target, std::to_string(files.size()) + ".json",
                               cubin_for(target.architecture)));
  }
  rp::merge(files, folder.file);

  const auto chosen = [&](const Target& device, bool allow_fewer = false) {
    const auto readers = rp::detail::FileReader::open(folder.file, [&](auto targets) {
      return rp::detail::best_target(targets, "gpu:0", device, allow_fewer);
    });
    const rp::detail::Package& package = readers.at(0).package();
    const bool has_its_cubin = *package.code.modules.at(0).image == cubin_for(device.architecture);
    return has_its_cubin ? rp::detail::target_of(package).multiprocessors : 0;
  };
  CHECK(chosen({"sm_80", 108}) == 108);
  CHECK(chosen({"sm_100", 160}) == 148);
  CHECK(chosen({"sm_90", 132}) == 132);
  CHECK(chosen({"sm_90", 131}) == 114);
  CHECK(chosen({"sm_90", 60}, true) == 114);
  CHECK_ERROR(chosen({"sm_90", 60}), rp::IncompatibleDevice,
              "114 multiprocessors, but gpu:0 has 60");
  CHECK_ERROR(chosen({"sm_86", 84}), rp::IncompatibleDevice, "sm_100 with 148 multiprocessors");
}
#endif

}  // namespace merge_test
