#pragma once

// What hand-written code does in place of a load. It parses nothing and checks nothing.

#include <reprise/bench/detail/cuda/plain_graph.hpp>
#include <reprise/detail/base/descriptor.hpp>
#include <reprise/detail/cuda/check.hpp>
#include <reprise/error.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>

namespace benchmarks {

/// Uploads the first `bytes` of a file, builds a chain of `nodes` copies, and gets its result.
class RawLoad {
 public:
  RawLoad(const std::filesystem::path& path, std::size_t bytes, std::uint32_t nodes) {
    using reprise::detail::cuda::check;
    cudaStream_t stream = reprise::current_stream().native_handle();
    std::array<std::byte, 16> result{};

    memory_ = reprise::empty<std::uint8_t>({bytes + result.size()});
    std::uint8_t* const memory = memory_.data();
    std::uint8_t* const output = memory + bytes;
    const std::shared_ptr<void> file = map(path, bytes);
    check(cudaMemcpyAsync(memory, file.get(), bytes, cudaMemcpyDefault, stream), "upload");

    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0), "create");
    graph_.reset(graph);
    cudaGraphNode_t last = nullptr;
    for (std::uint32_t i = 0; i < nodes; ++i) {
      cudaGraphNode_t before = last;
      check(cudaGraphAddMemcpyNode1D(&last, graph, &before, i == 0 ? 0 : 1, output, memory,
                                     result.size(), cudaMemcpyDeviceToDevice),
            "add a node");
    }
    cudaGraphExec_t exec = nullptr;
    check(cudaGraphInstantiate(&exec, graph), "instantiate");
    exec_.reset(exec);

    check(cudaGraphLaunch(exec, stream), "launch");
    check(cudaMemcpyAsync(result.data(), output, result.size(), cudaMemcpyDefault, stream), "read");
    check(cudaStreamSynchronize(stream), "wait");
  }

 private:
  static std::shared_ptr<void> map(const std::filesystem::path& path, std::size_t bytes) {
    const reprise::detail::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    void* const base = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (base == MAP_FAILED) throw reprise::Error("cannot map " + path.string());
    return {base, [bytes](void* address) { ::munmap(address, bytes); }};
  }

  reprise::Tensor<std::uint8_t> memory_;  ///< From the cache that a load uses too.
  reprise::detail::cuda::UniqueGraph graph_;
  reprise::detail::cuda::UniqueGraphExec exec_;
};

}  // namespace benchmarks
