#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/cuda/decision.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/kernels.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/graph_order.hpp>

#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Reads a CUDA graph into plain data. Child graphs are spliced in, so their nodes can be patched.
class GraphReader {
 public:
  static Capture read(CUgraph graph, std::shared_ptr<void> owner) {
    GraphReader reader;
    reader.read_graph(graph);
    if (reader.frees_ != reader.capture_.allocations.size()) {
      throw CaptureError(
          "the graph has cudaMallocAsync or cudaFreeAsync without the other; free what it "
          "allocates, and put results in a Tensor");
    }
    put_in_order(reader.capture_.graph);
    reader.capture_.owner = std::move(owner);
    return std::move(reader.capture_);
  }

 private:
  /// The roots and the leaves of a subgraph.
  struct Ends {
    std::vector<std::uint32_t> first;
    std::vector<std::uint32_t> last;
  };

  // NOLINTNEXTLINE(misc-no-recursion): as deep as child graphs nest
  Ends read_graph(CUgraph graph) {
    std::size_t count = 0;
    REPRISE_DETAIL_DRIVER_CALL(cuGraphGetNodes, graph, nullptr, &count);
    if (count == 0) return add({});
    std::vector<CUgraphNode> handles(count);
    REPRISE_DETAIL_DRIVER_CALL(cuGraphGetNodes, graph, handles.data(), &count);

    struct Piece {
      Ends ends;
      bool is_first = true;
      bool is_last = true;
    };
    std::unordered_map<CUgraphNode, Piece> pieces;
    for (CUgraphNode handle : handles) pieces[handle].ends = read_node(handle);

    REPRISE_DETAIL_DRIVER_CALL(cuGraphGetEdges, graph, nullptr, nullptr, nullptr, &count);
    std::vector<CUgraphNode> from(count);
    std::vector<CUgraphNode> to(count);
    std::vector<CUgraphEdgeData> data(count);
    if (count != 0) {
      REPRISE_DETAIL_DRIVER_CALL(cuGraphGetEdges, graph, from.data(), to.data(), data.data(),
                                 &count);
    }
    for (std::size_t i = 0; i < count; ++i) {
      Piece& before = pieces.at(from[i]);
      Piece& after = pieces.at(to[i]);
      // A programmatic edge lets its target start early, so its source still counts as a leaf.
      if (data[i].type == 0 && data[i].from_port == 0) before.is_last = false;
      after.is_first = false;
      for (const std::uint32_t a : before.ends.last) {
        for (const std::uint32_t b : after.ends.first) {
          capture_.graph.edges.push_back({a, b, data[i].from_port, data[i].to_port, data[i].type});
        }
      }
    }

    Ends ends;
    for (CUgraphNode handle : handles) {
      const auto& [own, is_first, is_last] = pieces.at(handle);
      if (is_first) ends.first.insert(ends.first.end(), own.first.begin(), own.first.end());
      if (is_last) ends.last.insert(ends.last.end(), own.last.begin(), own.last.end());
    }
    return ends;
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  Ends read_node(CUgraphNode handle) {
    CUgraphNodeType type{};
    REPRISE_DETAIL_DRIVER_CALL(cuGraphNodeGetType, handle, &type);
    switch (type) {
      case CU_GRAPH_NODE_TYPE_KERNEL:
        return add(read_kernel(handle));
      case CU_GRAPH_NODE_TYPE_MEMCPY:
        return add(read_copy(handle));
      case CU_GRAPH_NODE_TYPE_MEMSET:
        return add(read_fill(handle));
      case CU_GRAPH_NODE_TYPE_EMPTY:
        return add({});
      case CU_GRAPH_NODE_TYPE_GRAPH: {
        CUgraph child = nullptr;
        REPRISE_DETAIL_DRIVER_CALL(cuGraphChildGraphNodeGetGraph, handle, &child);
        return read_graph(child);
      }
      case CU_GRAPH_NODE_TYPE_HOST: {
        CUDA_HOST_NODE_PARAMS host{};
        REPRISE_DETAIL_DRIVER_CALL(cuGraphHostNodeGetParams, handle, &host);
        return add({HostOp{}, two_words(bits_as<Address>(host.fn), address_of(host.userData))});
      }
      case CU_GRAPH_NODE_TYPE_MEM_ALLOC: {
        CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
        REPRISE_DETAIL_DRIVER_CALL(cuGraphMemAllocNodeGetParams, handle, &allocation);
        capture_.allocations.push_back({allocation.dptr, allocation.bytesize});
        return add({});
      }
      case CU_GRAPH_NODE_TYPE_MEM_FREE:
        ++frees_;
        return add({});
      case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        throw CaptureError(capture_mistake::conditional);
      default:
        throw CaptureError(text("the graph has ", describe(type),
                                ", which cannot be replayed at other addresses; do that work "
                                "outside the capture"));
    }
  }

  static std::string describe(CUgraphNodeType type) {
    switch (type) {
      case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        return "an external event node";
      case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
      case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
        return "an external semaphore node";
      case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return "a stream memory operation node";
      default:
        return text("a graph node of type ", static_cast<int>(type));
    }
  }

  Ends add(Node node) {
    const auto number = static_cast<std::uint32_t>(capture_.graph.nodes.size());
    capture_.graph.nodes.push_back(std::move(node));
    return {{number}, {number}};
  }

  Node read_kernel(CUgraphNode handle) {
    CUDA_KERNEL_NODE_PARAMS launch{};
    REPRISE_DETAIL_DRIVER_CALL(cuGraphKernelNodeGetParams, handle, &launch);
    if (launch.func == nullptr)
      REPRISE_DETAIL_DRIVER_CALL(cuKernelGetFunction, &launch.func, launch.kern);
    const char* name = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuFuncGetName, &name, launch.func);
    if (std::string_view(name) == Decision::kernel_name)
      return Decision::marker_in(flat_parameters(launch));
    return {KernelOp{intern(capture_.kernels, launch.func),
                     {launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                     {launch.blockDimX, launch.blockDimY, launch.blockDimZ},
                     launch.sharedMemBytes,
                     read_attributes(handle)},
            flat_parameters(launch)};
  }

  /// Packs a node's parameters into one buffer. They come one by one in `kernelParams` or, from
  /// cuBLAS, already packed in `extra`.
  static Bytes flat_parameters(const CUDA_KERNEL_NODE_PARAMS& launch) {
    Bytes flat;
    if (launch.kernelParams != nullptr) {
      void** value = launch.kernelParams;
      for (const Range& parameter : parameter_layout(launch.func)) {
        flat.resize(std::max<std::size_t>(flat.size(), parameter.end()));
        std::memcpy(flat.data() + parameter.base, *value++, parameter.bytes);
      }
      return flat;
    }
    const std::byte* data = nullptr;
    std::size_t bytes = 0;
    for (void** key = launch.extra; key != nullptr && *key != CU_LAUNCH_PARAM_END; key += 2) {
      if (*key == CU_LAUNCH_PARAM_BUFFER_POINTER) data = static_cast<const std::byte*>(key[1]);
      if (*key == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = *static_cast<const std::size_t*>(key[1]);
    }
    if (data != nullptr) flat.assign(data, data + bytes);
    return flat;
  }

  static Node read_copy(CUgraphNode handle) {
    CUDA_MEMCPY3D c{};  // NOLINT(bugprone-invalid-enum-default-initialization): set next
    REPRISE_DETAIL_DRIVER_CALL(cuGraphMemcpyNodeGetParams, handle, &c);
    if (c.srcMemoryType == CU_MEMORYTYPE_ARRAY || c.dstMemoryType == CU_MEMORYTYPE_ARRAY) {
      throw CaptureError("the graph copies to or from a CUDA array; use linear memory");
    }
    const Address source =
        (c.srcMemoryType == CU_MEMORYTYPE_HOST ? address_of(c.srcHost) : c.srcDevice) +
        (c.srcZ * c.srcHeight + c.srcY) * c.srcPitch + c.srcXInBytes;
    const Address target =
        (c.dstMemoryType == CU_MEMORYTYPE_HOST ? address_of(c.dstHost) : c.dstDevice) +
        (c.dstZ * c.dstHeight + c.dstY) * c.dstPitch + c.dstXInBytes;
    CopyOp op{c.WidthInBytes, c.Height, c.Depth};
    if (c.Height > 1 || c.Depth > 1) {
      op.target_pitch = c.dstPitch;
      op.source_pitch = c.srcPitch;
    }
    if (c.Depth > 1) {
      op.target_rows = c.dstHeight;
      op.source_rows = c.srcHeight;
    }
    return {op, two_words(target, source)};
  }

  static Node read_fill(CUgraphNode handle) {
    CUDA_MEMSET_NODE_PARAMS f{};
    REPRISE_DETAIL_DRIVER_CALL(cuGraphMemsetNodeGetParams, handle, &f);
    return {FillOp{f.elementSize, f.width, f.height, f.height > 1 ? f.pitch : 0},
            two_words(f.dst, f.value)};
  }

  Capture capture_;
  std::size_t frees_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
