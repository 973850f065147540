#pragma once

// Parses a file. If it is not one that this release reads, the error says what it is instead.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/base/text_window.hpp>
#include <reprise/detail/base/wrong_file.hpp>
#include <reprise/detail/format/features.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/lift.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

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
  /// Throws `FormatError` if `source` holds anything else, and says what.
  Document(const ByteSource& source, Ends ends) {
    check_start(source);
    Scan found = scan(source, ends);
    base64_ = std::move(found.base64);
    params_ = std::move(found.params);
    parse(found.json);
    check_format();
    check_version();
  }

  [[nodiscard]] JsonValue root() const { return JsonValue(json_); }

  /// Whether `requires` lists a feature.
  [[nodiscard]] bool lists(Feature feature) const noexcept {
    return listed_[static_cast<std::size_t>(feature)];
  }

  [[nodiscard]] VariantsIn variants_in() const noexcept {
    return lists(Feature::binary_variants) ? VariantsIn::blobs : VariantsIn::json;
  }

  /// The text of the parameters that `scan` replaced with the index in `value`.
  [[nodiscard]] std::string take_lifted(JsonValue value) { return take(params_, value); }

  /// The place of the base64 that `scan` replaced with the index in `value`.
  [[nodiscard]] Slice take_base64(JsonValue value) { return take(base64_, value); }

  /// Whether all the base64 has been taken. Any that has not will never be decoded or checked.
  [[nodiscard]] bool all_base64_taken() const noexcept {
    return std::ranges::none_of(base64_, [](const auto& each) { return each.has_value(); });
  }

 private:
  /// Each string can be taken only once, or a small file could demand unlimited memory.
  template <class Lifted>
  static Lifted take(std::vector<std::optional<Lifted>>& lifted, JsonValue value) {
    const auto index = value.integer<std::size_t>();
    if (index >= lifted.size() || !lifted[index]) value.refuse("is not a string");
    return *std::exchange(lifted[index], std::nullopt);
  }

  [[noreturn]] static void refuse_as(const std::string& what) {
    throw FormatError(text("it is ", what, ", not a reprise executable",
                           "; give a file that Executable::save wrote"));
  }

  static void check_start(const ByteSource& source) {
    TextWindow contents(source);
    const std::string_view mark = contents.from(0, 3);
    if (mark.starts_with("\xff\xfe") || mark.starts_with("\xfe\xff")) {
      throw FormatError("it is UTF-16 text; convert it to UTF-8");
    }
    const auto is_space = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
    std::uint64_t start = mark.starts_with("\xef\xbb\xbf") ? 3 : 0;
    const std::uint64_t end = std::min(source.size(), start + limits::head_bytes);
    while (start < end && is_space(contents[start])) ++start;
    if (start == end) refuse_as("empty");
    if (contents[start] == '{') return;
    if (const auto problem = stand_in_problem(source)) throw FormatError("it " + *problem);
    refuse_as("something other than a JSON object");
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
    for (std::size_t i = 0; i < feature_names.size(); ++i)
      listed_[i] = std::erase(features, feature_names[i]) != 0;
    if (!features.empty()) {
      features.resize(std::min<std::size_t>(features.size(), 8));  // enough for a message
      throw FormatError(text("it requires ", join(features, excerpt),
                             ", which this reprise lacks; load it with a newer reprise"));
    }
  }

  nlohmann::json json_;
  std::vector<std::optional<Slice>> base64_;
  std::vector<std::optional<std::string>> params_;
  std::array<bool, feature_names.size()> listed_{};
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
