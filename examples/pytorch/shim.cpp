// A C interface to `Recorder`, `compile` and `save`, for reprise_torch. It knows nothing of
// PyTorch: streams and device addresses mean the same to every runtime in the process.

#include <reprise/recorder.hpp>
#include <reprise/reprise.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "blocks.hpp"
#include "described.hpp"
#include "replay.hpp"

namespace shim {

/// A Python function, which takes its arguments as JSON. It returns false if it has raised.
using Callback = bool (*)(const char* arguments);

namespace {

using Tensors = std::vector<rp::AnyTensor<>>;

/// What the function that is running has returned.
Tensors& returned() {
  thread_local Tensors tensors;
  return tensors;
}

/// Old addresses on the stack end up in the padding of kernels' parameters.
template <std::size_t Kibibytes>
[[gnu::noinline]] void clear_stack() {
  std::array<std::byte, Kibibytes << 10> below;  // NOLINT(*-member-init): set next
  explicit_bzero(below.data(), below.size());
}

void call_python(Callback callback, const Json& arguments) {
  const std::string text = arguments.dump();
  clear_stack<512>();  // Python and PyTorch go much deeper than `compile` clears
  if (callback(text.c_str())) return;
  returned().clear();
  throw std::runtime_error("the Python function raised an exception");
}

Tensors run_python(Callback run, std::size_t function, std::span<const rp::AnyTensor<>> inputs) {
  Json described = Json::array();
  for (const rp::AnyTensor<>& input : inputs) {
    const rp::Shape& shape = input.shape();
    const auto bytes = input.reshape({shape.count()}).view(rp::DType::uint8).as<std::uint8_t>();
    described.push_back({{"address", reinterpret_cast<std::uintptr_t>(bytes.data())},
                         {"dtype", rp::name_of(input.dtype())},
                         {"shape", std::vector(shape.begin(), shape.end())},
                         {"size", bytes.size()}});
  }
  const auto stream = reinterpret_cast<std::uintptr_t>(rp::current_stream().native_handle());
  call_python(run, {{"stream", stream}, {"function", function}, {"inputs", described}});
  return std::exchange(returned(), {});
}

std::vector<rp::AnyInputInfo> inputs_in(const Json& function) {
  std::vector<rp::AnyInputInfo> inputs;
  for (const Json& input : function.at("inputs")) {
    std::vector<rp::Extent> shape;
    for (const Json& axis : input.at("axes"))
      shape.push_back(axis.is_object() ? rp::Extent(dim_in(axis)) : axis.get<std::int64_t>());
    const rp::AnyTensor<> example = borrow(input.at("example"));
    const auto info = rp::AnyInputInfo(input.at("name"), example.dtype(), shape).sample(example);
    inputs.push_back(input.at("in_place") ? info.in_place() : info);
  }
  return inputs;
}

rp::NamedTensors<> named_in(const Json& pairs) {
  rp::NamedTensors<> tensors;
  for (const Json& pair : pairs) tensors.emplace_back(pair.at(0), borrow(pair.at(1)));
  return tensors;
}

rp::SaveOptions save_options_in(const Json& options) {
  return {.safetensors = options.at("safetensors"),
          .sample = options.at("sample"),
          .uses_no_textures = options.at("uses_no_textures"),
          .given_sample = options.at("given_sample"),
          .undeclared_memory = options.at("undeclared_memory")};
}

void export_functions(const Json& request, const char* path, Callback run, Callback progress) {
  const rp::DeviceGuard on(rp::Device<>{request.at("device").get<int>()});
  rp::CompileOptions<> options{.weights = named_in(request.at("weights")),
                               .state = named_in(request.at("state")),
                               .warm_up = true,  // cuDNN and cuFFT make a plan for each shape
                               .metadata = request.at("metadata"),
                               .optimize = request.at("optimize"),
                               .early_launch = request.at("early_launch")};
  if (!request.at("tolerance").is_null()) options.tolerance = request.at("tolerance").get<double>();

  std::vector<std::pair<std::string, rp::Executable<>>> functions;
  for (const Json& function : request.at("functions")) {
    const std::size_t number = functions.size();
    options.output_names = function.at("outputs");
    const auto reporter = [&](bool tuning) {
      return [&, tuning](std::uint64_t done, std::uint64_t total) {
        call_python(progress,
                    {{"function", number}, {"done", done}, {"total", total}, {"tuning", tuning}});
      };
    };
    options.progress = reporter(false);
    options.tuning_progress = reporter(true);
    const auto python = [&](std::span<const rp::AnyTensor<>> inputs) {
      return run_python(run, number, inputs);
    };
    functions.emplace_back(function.at("name"), rp::compile(python, options, inputs_in(function)));
  }

  const rp::SaveOptions save_options = save_options_in(request.at("options"));
  if (const auto& [name, only] = functions.at(0); name.empty())
    return only.save(path, save_options);
  rp::Bundle<>(functions).save(path, save_options);
}

template <class Step>
const char* error_of(Step step) noexcept {
  thread_local std::string message;
  try {
    step();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// These three are PyTorch's allocator.

void* reprise_allocate(std::size_t bytes, int device, cudaStream_t stream) {
  void* const block = Blocks::all().allocate(bytes, device, stream);
  clear_stack<32>();  // the allocator and the driver have looked at other memory's addresses
  return block;
}

void reprise_release(void* block, std::size_t /*bytes*/, int /*device*/, cudaStream_t /*stream*/) {
  Blocks::all().release(block);
}

void reprise_record_stream(void* block, cudaStream_t stream) { Blocks::all().share(block, stream); }

// The others return null, or an error's message, which lasts until the thread calls them again.

/// Records from now until the process ends.
const char* reprise_record() {
  return error_of([] {
    // Never destroyed: that would finalise CUPTI under PyTorch's threads.
    [[maybe_unused]] static const auto* const recorder = new rp::Recorder;
  });
}

/// Compiles the functions that `request` describes, and saves them. `run` runs one, and must give
/// its outputs to `reprise_return` while they are still alive.
const char* reprise_export(const char* request, const char* path, Callback run, Callback progress) {
  return error_of([&] { export_functions(Json::parse(request), path, run, progress); });
}

const char* reprise_return(const char* outputs) {
  return error_of([&] {
    for (const Json& each : Json::parse(outputs))
      returned().push_back(
          Blocks::all().tensor_at(address_in(each), dtype_in(each), shape_in(each)));
  });
}

const char* reprise_replay(const char* path, const char* folder) {
  return error_of([&] { Replay(folder).run(path); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace shim
