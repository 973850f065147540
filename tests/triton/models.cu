// Saves the models that serving_test.py serves. Usage: served_models cpu|gpu FOLDER

#include <reprise/ops.hpp>
#include <reprise/recorder.hpp>
#include <reprise/reprise.hpp>

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>
#include <tuple>

#include "programs/checks.hpp"

namespace rp = reprise;

namespace {

/// Reads wherever the index says.
struct Unchecked {
  float* out;
  const float* table;
  const std::int64_t* index;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const { *out = table[*index]; }
};

template <class Tag>
void save_all(const std::filesystem::path& folder) {
  using Floats = rp::Tensor<float, Tag>;
  const auto save = [&](const std::string& name, const auto& model,
                        const rp::SaveOptions& options = {}) {
    model.save(folder / (name + ".reprise") / "1/model.json", options);
  };
  const rp::Dim batch = rp::Dim::of("batch", {1, 2, 4, 8, 16});
  const rp::InputInfo<float> rows{"x", {batch, 4}};
  const rp::InputInfo<float> pair{"x", {2}};

  const auto gain = rp::full<float, Tag>({}, 3);
  rp::CompileOptions<Tag> options;
  options.weights = {{"gain", gain}};
  options.output_names = {"y", "twice"};
  options.metadata = {{"independent_rows", "true"}, {"range.ids", "0 99"}};
  const auto by_row = [&](const Floats& x, const rp::Tensor<std::int32_t, Tag>& ids,
                          const Floats& shift) { return std::tuple(x * gain + shift, ids * 2); };
  save("rows", rp::compile<Tag>(by_row, options, rows, rp::InputInfo<std::int32_t>{"ids", {batch}},
                                rp::ScalarInfo<float>{"shift"}));

  const auto plus_first = [](const Floats& x) {
    return x + x.reshape({x.size()}).slice(0, 1).reshape({});
  };
  save("mixing", rp::compile<Tag>(plus_first, rows));

  // A row of the result has a shape that the signature does not give. That of `ragged` depends on
  // the number of rows, and that of `trimmed` does not.
  rp::CompileOptions<Tag> promising;
  promising.metadata = {{"independent_rows", "true"}};
  const rp::InputInfo<float> lines{"x", {batch, rp::Dim("length", 2, 2, 3)}};
  const auto ragged = [](const Floats& x) {
    const bool is_odd_one = x.shape() == rp::Shape{4, 3};
    return rp::ones<float, Tag>({x.shape()[0], is_odd_one ? 2 : 1});
  };
  const auto trimmed = [](const Floats& x) {
    return rp::ones<float, Tag>({x.shape()[0], x.shape()[1] - 1});
  };
  save("ragged", rp::compile<Tag>(ragged, promising, lines));
  save("trimmed", rp::compile<Tag>(trimmed, promising, lines));
  const auto twice = [](const Floats& x) { return x * 2; };
  save("vector", rp::compile<Tag>(twice, promising, rp::InputInfo<float>{"x", {batch}}));
  save("square", rp::compile<Tag>(twice, promising, rp::InputInfo<float>{"x", {batch, batch}}));

  const auto total = rp::zeros<float, Tag>({2});
  const auto add = [&](const Floats& x) { return (total += x) + 0; };
  rp::CompileOptions<Tag> declared;
  declared.state = {{"total", total}};
  save("tally", rp::compile<Tag>(add, declared, pair));
  rp::SaveOptions whole;
  whole.undeclared_memory = true;
  save("undeclared", rp::compile<Tag>(add, pair), whole);

  const auto doubling = rp::compile<Tag>(twice, pair);
  const auto bumping = rp::compile<Tag>([](const Floats& x) { x += 1; }, pair.in_place());
  save("pair", rp::Bundle<Tag>{{"double", doubling}, {"bump", bumping}});
  const auto other = rp::compile<Tag>(twice, rp::InputInfo<float>{"other", {2}});
  save("unlike", rp::Bundle<Tag>{{"double", doubling}, {"other", other}});

  rp::CompileOptions<Tag> clashing;
  clashing.output_names = {"x_out"};
  rp::compile<Tag>([](const Floats& x) { return (x += 1) * 2; }, clashing, pair.in_place())
      .save(folder.string() + "_refused/clash.reprise/1/model.json");

  if constexpr (rp::GpuTag<Tag>) {
    const auto pick = [](const Floats& x, const rp::Tensor<std::int64_t, Tag>& index) {
      auto out = rp::empty<float, Tag>({1});
      rp::for_each_index<Tag>(1, Unchecked{out.data(), x.data(), index.data()});
      return out;
    };
    save("unchecked", rp::compile<Tag>(pick, pair, rp::InputInfo<std::int64_t>{"index", {1}}));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " cpu|gpu FOLDER\n";
    return 2;
  }
  const rp::Recorder recorder;
  return rp::test::status_on(argv[1], [&]<class Tag>(Tag /*tag*/) { save_all<Tag>(argv[2]); });
}
