#pragma once

// Parses a file. If it is not one that this release reads, the error says what it is instead.

#include <reprise/detail/base/mapped_file.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/lift.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::detail::file_format {

/// Runs a step whose every `FormatError` means damage, and adds that to the message.
template <class Step>
auto reporting_damage(Step step) {
  try {
    return step();
  } catch (const FormatError& error) {
    throw FormatError(text("it is damaged: ", error.what(), "; copy or save it again"));
  }
}

/// The parsed JSON of a saved executable whose version and required features this release knows.
class Document {
 public:
  /// Throws `FormatError` if `contents` are anything else, and says what. They must outlive this.
  Document(std::string_view contents, Ends ends) {
    check_start(contents);
    lifted_ = scan(contents, ends).strings;
    parse(lift_strings(contents, lifted_));
    check_format();
    check_version();
  }

  [[nodiscard]] JsonValue root() const { return JsonValue(json_); }

  [[nodiscard]] bool has_weights_file() const noexcept { return has_weights_file_; }

  /// The original string that `lift_strings` replaced with the index in `value`. Each can be taken
  /// only once, or a small file could demand unlimited memory.
  [[nodiscard]] std::string_view take_lifted(JsonValue value) {
    const auto index = value.integer<std::size_t>();
    if (index >= lifted_.size() || lifted_[index].data() == nullptr)
      value.refuse("is not a string");
    ++taken_;
    return std::exchange(lifted_[index], {});
  }

  /// Whether every lifted string has been taken. One that has not will never be decoded or checked.
  [[nodiscard]] bool all_lifted_taken() const noexcept { return taken_ == lifted_.size(); }

 private:
  [[noreturn]] static void refuse_as(const std::string& what) {
    throw FormatError(text("it is ", what, ", not a reprise executable",
                           "; give a file that Executable::save wrote"));
  }

  static void check_start(std::string_view contents) {
    if (contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff")) {
      throw FormatError("it is UTF-16 text; convert it to UTF-8");
    }
    if (contents.starts_with("\xef\xbb\xbf")) contents.remove_prefix(3);
    const std::size_t start = contents.substr(0, limits::head_bytes).find_first_not_of(" \t\r\n");
    if (start == std::string_view::npos) refuse_as("empty");
    if (is_lfs_pointer(contents)) {
      throw FormatError("it is a Git LFS pointer, not the file itself; run 'git lfs pull'");
    }
    if (contents[start] != '{') refuse_as("something other than a JSON object");
  }

  void parse(std::string_view json) {
    try {
      json_ = nlohmann::json::parse(json.data(), json.data() + json.size());
    } catch (const nlohmann::json::parse_error& error) {
      // nlohmann_json's message quotes the token, which may be huge or binary.
      const std::string_view before = json.substr(0, error.byte - 1);
      throw FormatError(text("it is damaged: its JSON has an error on line ",
                             std::count(before.begin(), before.end(), '\n') + 1,
                             "; copy or save it again"));
    } catch (const nlohmann::json::exception&) {
      refuse_as("JSON with a number out of range");
    }
  }

  void check_format() const {
    const auto format = json_.find("format");
    if (format == json_.end() || !format->is_string()) refuse_as("JSON with no \"format\"");
    const auto& name = format->get_ref<const std::string&>();
    if (name != format_name) refuse_as("JSON of format " + excerpt(name));
  }

  void check_version() {
    const std::uint64_t version = reporting_damage([&] {
      const auto number = root()["version"].integer<std::uint64_t>();
      if (number == 0) root()["version"].refuse("is 0");
      return number;
    });
    if (version > format_version) {
      throw FormatError(text("it has format version ", version, ", and this reprise reads version ",
                             format_version, "; load it with a newer reprise"));
    }
    std::vector<std::string> features = reporting_damage(
        [&] { return root()["requires"].list([](JsonValue name) { return name.string(); }); });
    has_weights_file_ = std::erase(features, weights_feature) != 0;
    std::erase(features, limits_feature);
    if (!features.empty()) {
      features.resize(std::min<std::size_t>(features.size(), 8));  // enough for a message
      throw FormatError(text("it requires ", join(features, excerpt),
                             ", which this reprise lacks; load it with a newer reprise"));
    }
  }

  nlohmann::json json_;
  std::vector<std::string_view> lifted_;
  std::size_t taken_ = 0;
  bool has_weights_file_ = false;
};

}  // namespace reprise::detail::file_format
