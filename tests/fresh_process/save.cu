#include <reprise/blas.hpp>
#include <reprise/recorder.hpp>

#include <chrono>
#include <optional>
#include <stdexcept>

#include "workloads.hpp"

namespace fresh {
namespace {

#if REPRISE_WITH_CUDA
void CUPTIAPI ignore_callback(void* /*user*/, CUpti_CallbackDomain /*domain*/,
                              CUpti_CallbackId /*id*/, const void* /*data*/) {}
#endif

template <class Tag>
struct Saver {
  using Floats = rp::Tensor<float, Tag>;
  using Ints = rp::Tensor<std::int32_t, Tag>;

  std::filesystem::path folder;

  void run(const std::string& workload) const {
    if (workload == "product") return product();
    if (workload == "add") return add();
    if (workload == "mlp_float32") return mlp<float>();
    if (workload == "mlp_bfloat16") return mlp<rp::bfloat16>();
    if (workload == "decoder") return decode();
    if (workload == "threads") return scale();
    if (workload == "bundle") return bundle();
    if (workload == "unrecorded") return unrecorded();
    throw std::invalid_argument("no workload named " + workload);
  }

  void save(const rp::Executable<Tag>& executable, const Bytes& expected = {}) const {
    save_with(folder, executable, expected);
  }

  void product() const {
    using P = Product<Tag>;
    const auto multiply = [](const auto& a, const auto& b) { return rp::matmul(a, b); };
    save(rp::compile<Tag>(multiply, rp::InputInfo<rp::bfloat16>{"a", {P::rows, P::width}},
                          rp::InputInfo<rp::bfloat16>{"b", {P::width, P::width}}),
         P::drive(multiply));
  }

  void add() const {
    const rp::Dim n{"n", 1, 1000, longest_sum<Tag>};
    const auto start = std::chrono::steady_clock::now();
    const auto sum =
        rp::compile<Tag>([](const Floats& a, const Floats& b) { return a + b; },
                         rp::InputInfo<float>{"a", {n}}, rp::InputInfo<float>{"b", {n}});
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    std::cout << "compiled " << n << " in " << took.count() << " s\n";
    save(sum);
    if (std::filesystem::file_size(folder / "executable.json") > 1'000'000) {
      throw std::runtime_error("the shapes were not packed: the file is over 1 MB");
    }
  }

  template <class T>
  void mlp() const {
    using M = Mlp<T, Tag>;
    std::vector<std::pair<rp::Tensor<T, Tag>, rp::Tensor<T, Tag>>> layers;
    std::int64_t in = M::width;
    for (const std::int64_t out : {2 * M::width, 2 * M::width, M::width, std::int64_t{10}}) {
      const auto seed = static_cast<unsigned>(1000 + 2 * layers.size());
      layers.emplace_back(seeded<T, Tag>({out, in}, seed, 0.1F), seeded<T, Tag>({out}, seed + 1));
      in = out;
    }
    const auto forward = [&](rp::Tensor<T, Tag> x) {
      for (const auto& layer : layers) {
        x = rp::linear(x, layer.first, layer.second);
        if (&layer != &layers.back()) x = rp::relu(x);
      }
      return x;
    };
    const rp::Dim batch{"batch", 1, 8, M::max_batch};
    save(rp::compile<Tag>(forward, rp::InputInfo<T>{"x", {batch, M::width}}), M::drive(forward));
  }

  void decode() const {
    using namespace decoder;
    const Floats embedding = seeded<float, Tag>({vocabulary, width}, 1);
    const Floats to_query = seeded<float, Tag>({width, width}, 2, 0.5F);
    const Floats to_key = seeded<float, Tag>({width, width}, 3, 0.5F);
    const Floats to_value = seeded<float, Tag>({width, width}, 4, 0.5F);
    const Floats to_logits = seeded<float, Tag>({vocabulary, width}, 5, 0.5F);
    const Floats values = rp::zeros<float, Tag>({steps, width});

    const auto step = [&](const Ints& token, const Ints& position, const Floats& temperature,
                          const Floats& keys) {
      const Floats x = rp::empty<float, Tag>({1, width});
      rp::for_each_index<Tag>(width, LoadRow{x.data(), embedding.data(), token.data()});
      const auto remember = [&](const Floats& cache, const Floats& row) {
        rp::for_each_index<Tag>(width, StoreRow{cache.data(), position.data(), row.data()});
      };
      remember(keys, rp::linear(x, to_key));
      remember(values, rp::linear(x, to_value));
      const Floats scores = rp::linear(rp::linear(x, to_query), keys);
      const Floats attended = rp::empty<float, Tag>({1, width});
      rp::for_each_index<Tag>(
          width, Attend{attended.data(), scores.data(), values.data(), position.data()});
      const Floats logits = rp::linear(attended + x, to_logits) / temperature;
      Ints next = rp::empty<std::int32_t, Tag>({1});
      rp::for_each_index<Tag>(
          1, Sample{next.data(), logits.data(), rp::uniform<float, Tag>({}).data()});
      return next;
    };
    const auto compiled = rp::compile<Tag>(step, {.state = {{"values", values}}},
                                           rp::InputInfo<std::int32_t>{"token", {1}},
                                           rp::ScalarInfo<std::int32_t>{"position"}.sample(3),
                                           rp::ScalarInfo<float>{"temperature"}.sample(1),
                                           rp::InputInfo<float>{"keys", {steps, width}}.in_place());

    const Bytes tokens = drive<Tag>(
        [&](const Ints& token, std::int32_t position, float temperature, const Floats& keys) {
          return step(token, rp::full<std::int32_t, Tag>({}, position),
                      rp::full<float, Tag>({}, temperature), keys);
        });
    rp::copy(values, rp::zeros<float, Tag>(values.shape()));  // so the file holds no answers
    save_with(folder, compiled, tokens, {.given_sample = true});
  }

  void bundle() const {
    using R = Recurrent<Tag>;
    const Floats weight = seeded<float, Tag>({R::width, R::width}, 1, 0.05F);
    const Floats ones = rp::ones<float, Tag>({1, R::longest});
    const Floats state = rp::zeros<float, Tag>({1, R::width});
    const auto prefill = [&](const Floats& rows) {
      const std::int64_t length = rows.shape()[0];
      const Floats each = ones.reshape({R::longest}).slice(0, length).reshape({1, length});
      state += rp::matmul(each, rp::relu(rp::linear(rows, weight)));
    };
    const auto decode = [&](const Floats& x) {
      state += rp::linear(x, weight);
      return rp::linear(state, weight) * 0.25F;
    };
    const rp::CompileOptions<Tag> options{.weights = {{"weight", weight}},
                                          .state = {{"state", state}}};
    const rp::Dim length{"length", 1, 2, R::longest};
    const rp::Bundle<Tag> model{
        {"prefill",
         rp::compile<Tag>(prefill, options, rp::InputInfo<float>{"rows", {length, R::width}})},
        {"decode", rp::compile<Tag>(decode, options, rp::InputInfo<float>{"x", {1, R::width}})}};

    Bytes expected;
    for (const std::int64_t each : R::lengths()) {
      const Bytes results = R::converse(prefill, decode, each);
      expected.insert(expected.end(), results.begin(), results.end());
      rp::copy(state, rp::zeros<float, Tag>(state.shape()));
    }
    save_with(folder, model, expected, {.safetensors = true});
  }

  /// Only `save` fails without the code, and each time it says what to change.
  void unrecorded() const {
    const auto twice =
        rp::compile<Tag>([](const Floats& x) { return x + x; }, rp::InputInfo<float>{"x", {1}});
    const auto require_advice = [&](const std::string& advice) {
      if (rp::as<float>(twice(rp::ones<float, Tag>({1}))).to_vector()[0] != 2) {
        throw std::runtime_error("the call gave a wrong answer");
      }
      try {
        twice.save(folder / "executable.json");
      } catch (const rp::CaptureError& error) {
        if (std::string(error.what()).find(advice) != std::string::npos) return;
        throw;
      }
      throw std::runtime_error("save did not fail");
    };
    require_advice("no reprise::Recorder saw its code");
#if REPRISE_WITH_CUDA
    CUpti_SubscriberHandle profiler = nullptr;
    cuptiSubscribe(&profiler, ignore_callback, nullptr);
    {
      const rp::Recorder second;
      require_advice("save without a profiler");
    }
    cuptiUnsubscribe(profiler);
#endif
    {
      const rp::Recorder late;
      require_advice("loaded before the reprise::Recorder was made");
    }
    require_advice("has been destroyed");
  }

  /// Has a weight and a temporary, which is what streams could wrongly share.
  void scale() const {
    const Ints ones = rp::ones<std::int32_t, Tag>({64});
    save(rp::compile<Tag>([&](const Ints& x, const Ints& step) { return x + step * ones; },
                          rp::InputInfo<std::int32_t>{"x", {64}},
                          rp::InputInfo<std::int32_t>{"step", {64}}));
  }
};

}  // namespace
}  // namespace fresh

int main(int argc, char** argv) {
  std::optional<rp::Recorder> recorder;
  if (argc < 3 || std::string(argv[2]) != "unrecorded") recorder.emplace();
  return fresh::main<fresh::Saver>(argc, argv);
}
