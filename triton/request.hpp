#pragma once

#include <reprise/copy.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api.hpp"
#include "array.hpp"

namespace reprise::triton {

/// What an exception is to Triton.
inline ServerError* error_from(const std::exception& error) {
  const bool is_misuse = dynamic_cast<const ArgumentError*>(&error) != nullptr;
  return TRITONSERVER_ErrorNew(is_misuse ? ErrorCode::invalid_argument : ErrorCode::internal,
                               error.what());
}

/// One of Triton's requests, in reprise's types. Its data may lie on the host or on any GPU.
class Request {
 public:
  explicit Request(RequestHandle* handle) : handle_(handle) {}

  [[nodiscard]] RequestHandle* handle() const noexcept { return handle_; }
  [[nodiscard]] bool has_flag(std::uint32_t flag) const {
    return (get(TRITONBACKEND_RequestFlags, handle_) & flag) != 0;
  }

  /// The number 1 and the string "1" are different sequences.
  [[nodiscard]] std::string sequence() const {
    std::uint64_t number = 0;
    if (succeeded(TRITONBACKEND_RequestCorrelationId(handle_, &number)))
      return std::to_string(number);
    return '\'' + std::string(get(TRITONBACKEND_RequestCorrelationIdString, handle_)) + '\'';
  }

  [[nodiscard]] std::optional<std::string> parameter(std::string_view name) const {
    for (std::uint32_t i = 0; i < get(TRITONBACKEND_RequestParameterCount, handle_); ++i) {
      const char* key = nullptr;
      ParameterType type{};
      const void* value = nullptr;
      check(TRITONBACKEND_RequestParameter(handle_, i, &key, &type, &value));
      if (key == name && type == ParameterType::string) return static_cast<const char*>(value);
    }
    return std::nullopt;
  }

  /// Triton takes a request that names no output to want all that the configuration lists.
  [[nodiscard]] std::uint32_t wanted_outputs() const {
    return get(TRITONBACKEND_RequestOutputCount, handle_);
  }

  [[nodiscard]] bool wants(std::string_view output) const {
    for (std::uint32_t i = 0; i < wanted_outputs(); ++i) {
      const char* name = nullptr;
      check(TRITONBACKEND_RequestOutputName(handle_, i, &name));
      if (name == output) return true;
    }
    return false;
  }

  [[nodiscard]] bool has_input(const std::string& name) const {
    InputHandle* input = nullptr;
    return succeeded(TRITONBACKEND_RequestInput(handle_, name.c_str(), &input));
  }

  /// The bytes are as the client sent them, and need not fill the shape.
  [[nodiscard]] Array input(const std::string& name, DType dtype) const {
    InputHandle* input = nullptr;
    if (!succeeded(TRITONBACKEND_RequestInput(handle_, name.c_str(), &input)))
      refuse("the input '", name, "' is missing");
    DataType type{};
    const std::int64_t* sizes = nullptr;
    std::uint32_t rank = 0;
    std::uint32_t buffers = 0;
    check(TRITONBACKEND_InputProperties(input, nullptr, &type, &sizes, &rank, nullptr, &buffers));
    if (type != TRITONSERVER_StringToDataType(triton_name(dtype)))
      refuse("the input '", name, "' is ", TRITONSERVER_DataTypeString(type), ", but must be ",
             triton_name(dtype));

    Array array{dtype, Shape(std::span(sizes, rank))};
    for (std::uint32_t i = 0; i < buffers; ++i) append_buffer(input, i, array.bytes);
    if (dtype == DType::boolean) {
      for (std::byte& value : array.bytes) value = std::min(value, std::byte{1});
    }
    return array;
  }

  void add_output(const std::string& name, DType dtype, const Shape& shape,
                  std::span<const std::byte> bytes) {
    std::vector<std::int64_t> sizes(shape.begin(), shape.end());
    if (sizes.empty()) sizes.push_back(1);
    OutputHandle* output = nullptr;
    check(TRITONBACKEND_ResponseOutput(response(), &output, name.c_str(),
                                       TRITONSERVER_StringToDataType(triton_name(dtype)),
                                       sizes.data(), static_cast<std::uint32_t>(sizes.size())));
    void* place = nullptr;
    Memory memory = Memory::cpu;
    std::int64_t device = 0;
    check(TRITONBACKEND_OutputBuffer(output, &place, bytes.size(), &memory, &device));
    if (bytes.empty()) return;
    if (memory != Memory::gpu)
      return static_cast<void>(std::memcpy(place, bytes.data(), bytes.size()));
    const auto target =
        Tensor<std::uint8_t>::borrow(static_cast<std::uint8_t*>(place), {bytes.size()});
    copy(target, std::span(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()));
    current_stream(target.device()).synchronize();
  }

  /// Sends the outputs, or else the error. Call it once.
  void respond(const OwnedError& error) {
    check(TRITONBACKEND_ResponseSend(response(), final_response, error.get()));
  }

 private:
  ResponseHandle* response() {
    if (response_ == nullptr) check(TRITONBACKEND_ResponseNew(&response_, handle_));
    return response_;
  }

  static void append_buffer(InputHandle* input, std::uint32_t index,
                            std::vector<std::byte>& bytes) {
    const void* data = nullptr;
    std::uint64_t size = 0;
    Memory memory = Memory::cpu;
    std::int64_t device = 0;
    check(TRITONBACKEND_InputBuffer(input, index, &data, &size, &memory, &device));
    std::vector<std::uint8_t> downloaded;
    if (memory == Memory::gpu && size != 0) {
      downloaded =
          Tensor<const std::uint8_t>::borrow(static_cast<const std::uint8_t*>(data), {size})
              .to_vector();
      data = downloaded.data();
    }
    const auto* first = static_cast<const std::byte*>(data);
    bytes.insert(bytes.end(), first, first + size);
  }

  RequestHandle* handle_;
  ResponseHandle* response_ = nullptr;
};

}  // namespace reprise::triton
