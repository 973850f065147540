// The functions that Triton looks for in libtriton_reprise.so. docs/serving.md is its manual.

#include <cstdint>
#include <exception>
#include <future>
#include <memory>
#include <mutex>
#include <utility>

#include "api.hpp"
#include "instance.hpp"
#include "model.hpp"

namespace reprise::triton {
namespace {

template <class Work>
ServerError* reporting(Work work) try {
  work();
  return nullptr;
} catch (const std::exception& error) {
  return error_from(error);
}

std::future<void>& stopping() {
  static std::future<void> done;
  return done;
}

/// A fault spoils the GPU for every model in the process, and only a new process can use it again.
/// Stopping waits for the instance that asks for it, so another thread does that.
void stop_server(InstanceHandle* instance) {
  static std::once_flag once;
  std::call_once(once, [&] {
    Server* server =
        get(TRITONBACKEND_ModelServer, get(TRITONBACKEND_ModelInstanceModel, instance));
    stopping() =
        std::async(std::launch::async, [server] { succeeded(TRITONSERVER_ServerStop(server)); });
    check(TRITONSERVER_LogMessage(
        LogLevel::error, __FILE__, __LINE__,
        "a kernel has had a fault, so the server stops serving; restart it"));
  });
}

Model* model_of(ModelHandle* handle) {
  return static_cast<Model*>(get(TRITONBACKEND_ModelState, handle));
}

Instance* instance_of(InstanceHandle* handle) {
  return static_cast<Instance*>(get(TRITONBACKEND_ModelInstanceState, handle));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): Triton's names
extern "C" {

ServerError* TRITONBACKEND_Finalize(void* /*backend*/) {
  if (stopping().valid()) stopping().wait();
  return nullptr;
}

ServerError* TRITONBACKEND_ModelInitialize(ModelHandle* handle) {
  return reporting([&] { check(TRITONBACKEND_ModelSetState(handle, new Model(handle))); });
}

ServerError* TRITONBACKEND_ModelFinalize(ModelHandle* handle) {
  return reporting([&] { delete model_of(handle); });
}

ServerError* TRITONBACKEND_ModelInstanceInitialize(InstanceHandle* handle) {
  return reporting([&] {
    Model& model = *model_of(get(TRITONBACKEND_ModelInstanceModel, handle));
    auto runner = model.runner_for(get(TRITONBACKEND_ModelInstanceKind, handle),
                                   get(TRITONBACKEND_ModelInstanceDeviceId, handle));
    check(TRITONBACKEND_ModelInstanceSetState(
        handle, new Instance(handle, model.service(), std::move(runner))));
  });
}

ServerError* TRITONBACKEND_ModelInstanceFinalize(InstanceHandle* handle) {
  return reporting([&] { delete instance_of(handle); });
}

/// An error would hand the requests back to Triton, and they have been released.
ServerError* TRITONBACKEND_ModelInstanceExecute(InstanceHandle* handle, RequestHandle** requests,
                                                std::uint32_t count) {
  succeeded(reporting([&] {
    if (!instance_of(handle)->execute({requests, count})) stop_server(handle);
  }));
  return nullptr;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace reprise::triton
