#pragma once

// How a file is to be served, by its signatures and metadata and by Triton's configuration.

#include <reprise/file.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "array.hpp"
#include "batch_axis.hpp"
#include "function.hpp"

namespace reprise::triton {

using Json = nlohmann::json;

enum class Isolation : std::uint8_t {
  none,         ///< Calls leave nothing behind.
  by_request,   ///< Each request gets a clone.
  by_sequence,  ///< Each sequence gets a clone.
};

class Service {
 public:
  static constexpr std::int64_t usual_sequences = 16;  ///< For each instance.

  /// Fills in what `config` leaves out, if it `may_complete`. Throws `ArgumentError` if the file
  /// cannot be served rightly in that way.
  Service(const SavedFile& whole, Json& config, bool may_complete) : file(whole) {
    for (const auto& [key, value] : config["parameters"].items())
      parameters_[key] = value.at("string_value");
    if (parameters_.contains("entry")) file = file[parameters_.at("entry")];
    for (const std::string& name : file.functions()) functions.emplace(name, describe(name));
    require_known_settings();
    if (config.value("/response_cache/enable"_json_pointer, false))
      refuse(
          "Triton's response cache ignores a request's shapes and parameters, and so can give "
          "another request's answer; remove response_cache from config.pbtxt");
    choose_isolation(config, may_complete);
    choose_batching(config, may_complete);
    if (may_complete) complete_tensors(config);
    listed_outputs = config["output"].size();
  }

  SavedFile file;
  std::map<std::string, Function> functions;
  Isolation isolation = Isolation::none;
  std::size_t max_sequences = 1;
  std::optional<Dim> batch;        ///< The sizes of the first axis, if Triton counts it as a batch.
  bool independent_rows = false;   ///< Requests may be joined, split and padded along that axis.
  std::size_t listed_outputs = 0;  ///< In the configuration, for all the functions.
  std::vector<std::string> warnings;  ///< What makes it slower than its author would expect.

 private:
  /// A parameter of the configuration, or else the function's metadata of that name.
  [[nodiscard]] std::optional<std::string> setting(const std::string& function,
                                                   const std::string& key) const {
    if (parameters_.contains(key)) return parameters_.at(key);
    std::set<std::optional<std::string>> values;
    for (const SavedFile& target : file[function].targets()) {
      const auto& metadata = target.metadata();
      values.insert(metadata.contains(key) ? std::optional(metadata.at(key)) : std::nullopt);
    }
    if (values.size() != 1)
      refuse("the file's targets disagree on '", key, "'; set that parameter in config.pbtxt");
    return *values.begin();
  }

  /// A misspelt range would leave an index unguarded.
  void require_known_settings() const {
    std::set<std::string> known{"independent_rows", "entry"};
    for (const auto& [name, function] : functions) {
      for (const Parameter& input : function.signature.inputs) known.insert("range." + input.name);
    }
    for (const auto& [key, value] : parameters_) {
      if (!known.contains(key) && !key.starts_with("TRITON_"))
        refuse("config.pbtxt has the parameter '", key, "', but those of this model are ",
               Json(known).dump());
    }
    for (const auto& [name, function] : functions) {
      const SavedFile one = file[name];
      for (const auto& [key, value] : one.metadata()) {
        if (key.starts_with("range.") && !known.contains(key))
          refuse("the file's metadata has '", key, "', which names no input");
      }
    }
  }

  [[nodiscard]] Function describe(const std::string& name) const {
    Function function{file[name].signature(), file[name].signature().outputs};
    for (const Parameter& input : function.signature.inputs) {
      if (input.in_place) {
        const std::string after = input.name + "_out";
        if (std::ranges::count(function.results, after, &Parameter::name) != 0)
          refuse("'", after, "' is both an output and the in-place input's result; rename one");
        function.results.emplace_back(input).name = after;
      }
      const std::optional<std::string> range = setting(name, "range." + input.name);
      if (!range) continue;
      Bounds& bounds = function.bounds[input.name];
      std::istringstream words(*range);
      if (!(words >> bounds.first >> bounds.second) || !(words >> std::ws).eof() ||
          bounds.first > bounds.second)
        refuse("range.", input.name, " is '", *range,
               "', but must be the lowest and the highest value, both within int64, as in '0 99'");
      if (input.dtype >= DType::float16)
        refuse("range.", input.name, " needs an integer input, but that one is ", input.dtype);
    }
    return function;
  }

  void choose_isolation(Json& config, bool may_complete) {
    const std::vector<SavedFile> targets = file.targets();
    if (std::ranges::any_of(targets, &SavedFile::has_unnamed_state))
      isolation = Isolation::by_request;
    const bool has_state =
        std::ranges::any_of(targets, [](const SavedFile& each) { return !each.state().empty(); });
    if (has_state && !config.contains("sequence_batching")) {
      if (!may_complete || config.contains("dynamic_batching"))
        refuse(
            "the file has state, so config.pbtxt needs sequence_batching, and cannot have "
            "dynamic_batching");
      config["sequence_batching"] = {{"max_sequence_idle_microseconds", 60'000'000},
                                     {"oldest", {{"max_candidate_sequences", usual_sequences}}}};
    }
    if (!config.contains("sequence_batching")) {
      if (isolation == Isolation::by_request)
        warnings.emplace_back(
            "the file has state with no name, so each request runs on a new copy of it, which "
            "is slow; declare its tensors as weights, state or scratch");
      return;
    }
    isolation = Isolation::by_sequence;
    max_sequences = config["sequence_batching"].value(
        "/oldest/max_candidate_sequences"_json_pointer, std::size_t{1});
    if (max_sequences == 0)
      refuse("sequence_batching has room for no sequence; set max_candidate_sequences in oldest");
  }

  /// Whether the file's author or the configuration says that rows are independent.
  [[nodiscard]] bool is_promised(const Json& config) const {
    const std::optional<std::string> promise =
        setting(functions.begin()->first, "independent_rows");
    const std::set<std::optional<std::string>> yes{"true", "True", "1"};
    const std::set<std::optional<std::string>> no{"false", "False", "0"};
    if (promise && !yes.contains(promise) && !no.contains(promise))
      refuse("independent_rows is '", *promise, "', but must be true or false");
    if (no.contains(promise) && config.contains("dynamic_batching"))
      refuse(
          "independent_rows is false, so one client's data could change another's answer; remove "
          "dynamic_batching");
    return yes.contains(promise) || config.contains("dynamic_batching");
  }

  [[nodiscard]] std::optional<std::string> why_no_batch(Json& config, bool may_complete,
                                                        bool promised) const {
    if (functions.size() > 1)
      return sentence("the file has ", functions.size(),
                      " functions; choose one with the parameter 'entry'");
    if (isolation == Isolation::by_sequence) return "the model is served to sequences";
    if (auto cause = why_no_common_axis(functions.begin()->second)) return cause;
    if (config["max_batch_size"] == 0) {
      if (!may_complete) return "max_batch_size is 0, and the server may not complete it";
      // Their dims include the first axis, which those of a batch leave out.
      if (!config["input"].empty() || !config["output"].empty())
        return "the configuration lists tensors, and sets no max_batch_size";
    }
    if (!promised) return std::nullopt;
    for (const SavedFile& target : file[functions.begin()->first].targets()) {
      if (auto cause = why_rows_differ(target)) return cause;
    }
    return std::nullopt;
  }

  void choose_batching(Json& config, bool may_complete) {
    const bool promised = is_promised(config);
    const bool is_asked_for = config["max_batch_size"] != 0 ||
                              config.contains("dynamic_batching") ||
                              (promised && parameters_.contains("independent_rows"));
    if (!promised && !is_asked_for) return;
    if (const auto cause = why_no_batch(config, may_complete, promised)) {
      if (is_asked_for) refuse("config.pbtxt asks for batches, but ", *cause);
      warnings.push_back("the file promises independent rows, but batching is off: " + *cause);
      return;
    }
    batch = batch_sizes(functions.begin()->second.signature);
    independent_rows = promised;
    if (!promised || !may_complete) return;
    if (config["max_batch_size"] == 0)
      config["max_batch_size"] = std::min<std::int64_t>(batch->max(), INT32_MAX);
    config.emplace("dynamic_batching", Json::object());
  }

  /// Triton has no tensors of rank 0, so those and scalars have the shape [1]. A batch's axis is
  /// left out.
  [[nodiscard]] Json describe_tensor(const Parameter& tensor) const {
    Json dims = Json::array();
    for (const Axis& axis : tensor.shape)
      dims.push_back(axis.min == axis.max && axis.min != 0 ? axis.min : -1);
    if (batch && !dims.empty()) dims.erase(0);
    Json entry{{"name", tensor.name},
               {"data_type", std::string("TYPE_") + triton_name(tensor.dtype)},
               {"dims", dims}};
    if (!dims.empty()) return entry;
    entry["dims"].push_back(1);
    if (batch && !tensor.scalar) entry["reshape"]["shape"] = Json::array();
    return entry;
  }

  /// Several functions share one list, in which a name must have one type and rank.
  void add_tensor(std::map<std::string, Json>& all, const Parameter& tensor) const {
    const Json entry = describe_tensor(tensor);
    Json& known = all.try_emplace(tensor.name, entry).first->second;
    if (known["data_type"] != entry["data_type"] || known["dims"].size() != entry["dims"].size())
      refuse("the file's functions give '", tensor.name,
             "' different types or ranks; choose one with the parameter 'entry' in config.pbtxt");
    for (std::size_t axis = 0; axis < entry["dims"].size(); ++axis) {
      if (known["dims"][axis] != entry["dims"][axis]) known["dims"][axis] = -1;
    }
  }

  void complete_tensors(Json& config) const {
    std::map<std::string, Json> inputs;
    std::map<std::string, Json> outputs;
    for (const auto& [name, function] : functions) {
      for (const Parameter& input : function.signature.inputs) add_tensor(inputs, input);
      for (const Parameter& result : function.results) add_tensor(outputs, result);
    }
    for (auto& [name, input] : inputs) input["optional"] = functions.size() > 1;
    for (auto [listed, needed] :
         {std::pair{&config["input"], &inputs}, std::pair{&config["output"], &outputs}}) {
      for (const Json& given : *listed) {
        if (needed->erase(given.at("name")) == 0)
          refuse("config.pbtxt lists ", given.at("name").dump(), ", which the file lacks");
      }
      for (const auto& [name, entry] : *needed) listed->push_back(entry);
    }
  }

  std::map<std::string, std::string> parameters_;
};

}  // namespace reprise::triton
