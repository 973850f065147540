#pragma once

#include <reprise/file.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "api.hpp"
#include "runner.hpp"
#include "service.hpp"

namespace reprise::triton {

/// One version of a model. Its instances on one device share one load of the file.
class Model {
 public:
  explicit Model(ModelHandle* handle) : Model(handle, read_config(handle)) {}

  [[nodiscard]] const Service& service() const noexcept { return service_; }

  /// Triton makes GPU instances wherever it sees a GPU, so those also run a file that is only for
  /// the `cpu`.
  std::unique_ptr<Runner> runner_for(InstanceKind kind, int ordinal) {
    const auto is_for_gpu = [](const SavedFile& target) { return target.architecture() != "cpu"; };
    const std::vector<SavedFile> targets = service_.file.targets();
    const bool on_gpu = kind == InstanceKind::gpu && std::ranges::any_of(targets, is_for_gpu);
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<Runner>& shared = loaded_[on_gpu ? ordinal : -1];
    if (!shared) shared = on_gpu ? load<gpu<>>(ordinal) : load<cpu>(0);
    return shared->on_new_stream();
  }

 private:
  using OwnedMessage = std::unique_ptr<Message, decltype(&TRITONSERVER_MessageDelete)>;

  Model(ModelHandle* handle, Json config)
      : service_(SavedFile(find_file(handle, config)), config,
                 get(TRITONBACKEND_ModelAutoCompleteConfig, handle)) {
    for (const std::string& warning : service_.warnings) {
      const std::string line = sentence(get(TRITONBACKEND_ModelName, handle), ": ", warning);
      check(TRITONSERVER_LogMessage(LogLevel::warning, __FILE__, __LINE__, line.c_str()));
    }
    if (!get(TRITONBACKEND_ModelAutoCompleteConfig, handle)) return;
    const std::string text = config.dump();
    Message* message = nullptr;
    check(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
    const OwnedMessage owner(message, TRITONSERVER_MessageDelete);
    check(TRITONBACKEND_ModelSetConfig(handle, config_version, message));
  }

  static Json read_config(ModelHandle* handle) {
    Message* message = nullptr;
    check(TRITONBACKEND_ModelConfig(handle, config_version, &message));
    const OwnedMessage owner(message, TRITONSERVER_MessageDelete);
    const char* text = nullptr;
    std::size_t bytes = 0;
    check(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
    return Json::parse(text, text + bytes);
  }

  /// The file that the configuration names, or else the version's one JSON file.
  static std::filesystem::path find_file(ModelHandle* handle, const Json& config) {
    int kind = 0;
    const char* root = nullptr;
    check(TRITONBACKEND_ModelRepository(handle, &kind, &root));
    const auto folder =
        std::filesystem::path(root) / std::to_string(get(TRITONBACKEND_ModelVersion, handle));
    const std::string named = config.value("default_model_filename", "");
    // Triton makes up the second name, where the model's own name gives the back end.
    if (!named.empty() && (named != "model.reprise" || exists(folder / named)))
      return folder / named;
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().extension() == ".json" && !entry.path().filename().string().starts_with('.'))
        found.push_back(entry.path());
    }
    if (found.empty()) refuse(folder, " has no .json file");
    if (found.size() > 1)
      refuse(folder,
             " has several .json files; leave one, or set both backend and default_model_filename");
    return found.front();
  }

  template <DeviceTag Tag>
  [[nodiscard]] std::unique_ptr<Runner> load(int ordinal) const {
    return std::make_unique<RunnerOn<Tag>>(Bundle<Tag>::load(service_.file, {.device = ordinal}));
  }

  Service service_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<Runner>> loaded_;  // by GPU; -1 is the cpu
};

}  // namespace reprise::triton
