// A C interface to `Recorder`, `adopt` and `save`, for reprise_torch.py. It knows nothing of
// PyTorch: a CUDA graph and device addresses mean the same to every runtime in the process.

#include <reprise/adopt.hpp>
#include <reprise/file.hpp>
#include <reprise/recorder.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>

namespace rp = reprise;

/// Dense, row-major device memory, and what the graph uses it for. `_Described` mirrors this.
struct Described {
  enum class Role : int { input, output, weight, scratch };

  Role role;
  const char* name;
  void* data;
  const char* dtype;  ///< Such as "float16".
  const std::int64_t* shape;
  std::size_t rank;
};

namespace {

rp::DType dtype_named(std::string_view name) {
  for (int i = 0; i <= static_cast<int>(rp::DType::complex128); ++i) {
    if (rp::name_of(static_cast<rp::DType>(i)) == name) return static_cast<rp::DType>(i);
  }
  throw rp::ArgumentError("reprise has no element type '" + std::string(name) + "'");
}

rp::Executable<> adopt(cudaGraph_t graph, std::span<const Described> memory) {
  rp::NamedTensors<> inputs;
  rp::NamedTensors<> outputs;
  rp::AdoptOptions<> options;
  for (const auto& [role, name, data, dtype, shape, rank] : memory) {
    const auto tensor =
        rp::AnyTensor<>::borrow(data, dtype_named(dtype), rp::Shape(std::span(shape, rank)));
    switch (role) {
      case Described::Role::input:
        inputs.emplace_back(name, tensor);
        break;
      case Described::Role::output:
        outputs.emplace_back(name, tensor);
        break;
      case Described::Role::weight:
        options.weights.emplace_back(name, tensor);
        break;
      case Described::Role::scratch:
        options.scratch.push_back(tensor);
        break;
    }
  }
  return rp::adopt(graph, inputs, outputs, options);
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

// Each function returns null, or an error's message, which lasts until the thread calls it again.
#pragma GCC visibility push(default)
extern "C" {

/// Records from now until the process ends.
const char* reprise_record() {
  return error_of([] {
    // Never destroyed: that would finalise CUPTI under PyTorch's threads.
    [[maybe_unused]] static const auto* const recorder = new rp::Recorder;
  });
}

/// Makes an executable, which borrows the memory until `reprise_free`.
const char* reprise_adopt(cudaGraph_t graph, const Described* memory, std::size_t count,
                          void** executable) {
  return error_of([&] { *executable = new rp::Executable<>(adopt(graph, {memory, count})); });
}

const char* reprise_save(const void* executable, const char* path, bool safetensors, bool sample,
                         bool uses_no_textures, bool given_sample, bool undeclared_memory) {
  return error_of([&] {
    static_cast<const rp::Executable<>*>(executable)
        ->save(path, {.safetensors = safetensors,
                      .sample = sample,
                      .uses_no_textures = uses_no_textures,
                      .given_sample = given_sample,
                      .undeclared_memory = undeclared_memory});
  });
}

const char* reprise_free(void* executable) {
  return error_of([&] {
    delete static_cast<rp::Executable<>*>(executable);
    rp::synchronize();  // PyTorch cannot see our streams, and is about to reuse the memory
  });
}

}  // extern "C"
#pragma GCC visibility pop
