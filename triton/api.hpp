#pragma once

// The few functions of Triton's back end interface, version 1.19, that reprise calls. The server
// defines them. Each that returns an error returns null on success.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>

namespace reprise::triton {

struct ServerError;
struct Message;
struct Server;
struct ModelHandle;
struct InstanceHandle;
struct RequestHandle;
struct InputHandle;
struct ResponseHandle;
struct OutputHandle;

// NOLINTBEGIN(performance-enum-size, readability-identifier-naming): they are Triton's
enum class ErrorCode : int { internal = 1, invalid_argument = 3 };
enum class Memory : int { cpu = 0, gpu = 2 };
enum class InstanceKind : int { automatic, cpu, gpu };
enum class LogLevel : int { warning = 1, error = 2 };
enum class ParameterType : int { string = 0 };
enum class DataType : int {};

inline constexpr std::uint32_t sequence_start = 1, sequence_end = 2;
inline constexpr std::uint32_t final_response = 1, release_all = 1;
inline constexpr std::uint32_t config_version = 1;

extern "C" {
ServerError* TRITONSERVER_ErrorNew(ErrorCode, const char* message);
const char* TRITONSERVER_ErrorMessage(ServerError*);
void TRITONSERVER_ErrorDelete(ServerError*);
ServerError* TRITONSERVER_LogMessage(LogLevel, const char* file, int line, const char* message);
ServerError* TRITONSERVER_MessageNewFromSerializedJson(Message**, const char* json,
                                                       std::size_t bytes);
ServerError* TRITONSERVER_MessageSerializeToJson(Message*, const char** json, std::size_t* bytes);
ServerError* TRITONSERVER_MessageDelete(Message*);
const char* TRITONSERVER_DataTypeString(DataType);
DataType TRITONSERVER_StringToDataType(const char*);
ServerError* TRITONSERVER_ServerStop(Server*);

ServerError* TRITONBACKEND_ModelRepository(ModelHandle*, int* kind, const char** folder);
ServerError* TRITONBACKEND_ModelName(ModelHandle*, const char**);
ServerError* TRITONBACKEND_ModelVersion(ModelHandle*, std::uint64_t*);
ServerError* TRITONBACKEND_ModelConfig(ModelHandle*, std::uint32_t version, Message**);
ServerError* TRITONBACKEND_ModelAutoCompleteConfig(ModelHandle*, bool*);
ServerError* TRITONBACKEND_ModelSetConfig(ModelHandle*, std::uint32_t version, Message*);
ServerError* TRITONBACKEND_ModelServer(ModelHandle*, Server**);
ServerError* TRITONBACKEND_ModelState(ModelHandle*, void**);
ServerError* TRITONBACKEND_ModelSetState(ModelHandle*, void*);

ServerError* TRITONBACKEND_ModelInstanceModel(InstanceHandle*, ModelHandle**);
ServerError* TRITONBACKEND_ModelInstanceKind(InstanceHandle*, InstanceKind*);
ServerError* TRITONBACKEND_ModelInstanceDeviceId(InstanceHandle*, std::int32_t*);
ServerError* TRITONBACKEND_ModelInstanceState(InstanceHandle*, void**);
ServerError* TRITONBACKEND_ModelInstanceSetState(InstanceHandle*, void*);
/// The times are those of the start, the computation's start and end, and the end.
ServerError* TRITONBACKEND_ModelInstanceReportStatistics(InstanceHandle*, RequestHandle*,
                                                         bool success, std::uint64_t, std::uint64_t,
                                                         std::uint64_t, std::uint64_t);
ServerError* TRITONBACKEND_ModelInstanceReportBatchStatistics(InstanceHandle*, std::uint64_t rows,
                                                              std::uint64_t, std::uint64_t,
                                                              std::uint64_t, std::uint64_t);

ServerError* TRITONBACKEND_RequestFlags(RequestHandle*, std::uint32_t*);
ServerError* TRITONBACKEND_RequestCorrelationId(RequestHandle*, std::uint64_t*);
ServerError* TRITONBACKEND_RequestCorrelationIdString(RequestHandle*, const char**);
ServerError* TRITONBACKEND_RequestParameterCount(RequestHandle*, std::uint32_t*);
ServerError* TRITONBACKEND_RequestParameter(RequestHandle*, std::uint32_t index, const char** key,
                                            ParameterType*, const void** value);
ServerError* TRITONBACKEND_RequestInput(RequestHandle*, const char* name, InputHandle**);
ServerError* TRITONBACKEND_RequestOutputCount(RequestHandle*, std::uint32_t*);
ServerError* TRITONBACKEND_RequestOutputName(RequestHandle*, std::uint32_t index, const char**);
ServerError* TRITONBACKEND_RequestRelease(RequestHandle*, std::uint32_t flags);
ServerError* TRITONBACKEND_InputProperties(InputHandle*, const char** name, DataType*,
                                           const std::int64_t** sizes, std::uint32_t* rank,
                                           std::uint64_t* bytes, std::uint32_t* buffers);
ServerError* TRITONBACKEND_InputBuffer(InputHandle*, std::uint32_t index, const void** data,
                                       std::uint64_t* bytes, Memory*, std::int64_t* device);

ServerError* TRITONBACKEND_ResponseNew(ResponseHandle**, RequestHandle*);
ServerError* TRITONBACKEND_ResponseOutput(ResponseHandle*, OutputHandle**, const char* name,
                                          DataType, const std::int64_t* sizes, std::uint32_t rank);
ServerError* TRITONBACKEND_OutputBuffer(OutputHandle*, void** data, std::uint64_t bytes, Memory*,
                                        std::int64_t* device);
ServerError* TRITONBACKEND_ResponseSend(ResponseHandle*, std::uint32_t flags, ServerError*);
}
// NOLINTEND(performance-enum-size, readability-identifier-naming)

struct DeleteError {
  void operator()(ServerError* error) const { TRITONSERVER_ErrorDelete(error); }
};
using OwnedError = std::unique_ptr<ServerError, DeleteError>;

/// Takes a call's result, and throws if it failed.
inline void check(ServerError* result) {
  if (const OwnedError error{result})
    throw std::runtime_error(TRITONSERVER_ErrorMessage(error.get()));
}

/// The same, but it only returns whether the call succeeded.
inline bool succeeded(ServerError* result) { return OwnedError{result} == nullptr; }

/// Calls one of the functions that store one value.
template <class Handle, class Value>
Value get(ServerError* (*function)(Handle*, Value*), Handle* handle) {
  Value value{};
  check(function(handle, &value));
  return value;
}

}  // namespace reprise::triton
