#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// The integer that is all of `digits`, if there is one.
template <std::integral Integer>
std::optional<Integer> parse_integer(std::string_view digits, int base) {
  Integer value{};
  const auto [stop, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc{} || stop != digits.data() + digits.size()) return std::nullopt;
  return value;
}

/// A string from a file, quoted and cut to a length that suits a message.
inline std::string excerpt(const std::string& string) {
  return nlohmann::json(string.size() > 60 ? string.substr(0, 60) + "..." : string)
      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// A place in a parsed document. Asked for what is not there, it throws a `FormatError` that says
/// where, such as "targets[0].kernels[2].name".
class JsonValue {
 public:
  explicit JsonValue(const nlohmann::json& document) : document_(&document), value_(&document) {}

  [[noreturn]] void refuse(const std::string& problem) const {
    const std::string path = path_from(*document_).value_or("");
    throw FormatError(text(path.empty() ? "the document" : path.substr(1), ' ', problem));
  }

  [[noreturn]] void expected(const std::string& what) const {
    std::string found = text("an ", value_->type_name());
    if (value_->is_primitive()) {
      found = value_->is_string() ? excerpt(value_->get_ref<const std::string&>()) : value_->dump();
    }
    refuse(text("is ", found, ", not ", what));
  }

  [[nodiscard]] bool is_object() const { return value_->is_object(); }

  [[nodiscard]] std::optional<JsonValue> find(const char* key) const {
    if (!is_object()) expected("an object");
    const auto found = value_->find(key);
    return found == value_->end() ? std::nullopt : std::optional(child(*found));
  }

  [[nodiscard]] JsonValue operator[](const char* key) const {
    const std::optional<JsonValue> found = find(key);
    if (!found) refuse(text("has no \"", key, '"'));
    return *found;
  }

  [[nodiscard]] std::vector<JsonValue> items() const {
    if (!value_->is_array()) expected("an array");
    std::vector<JsonValue> result;
    result.reserve(value_->size());
    for (const nlohmann::json& item : *value_) result.push_back(child(item));
    return result;
  }

  /// `decode(item)` for each item.
  template <class Decode>
  [[nodiscard]] auto list(Decode decode) const {
    std::vector<std::invoke_result_t<Decode, JsonValue>> result;
    const std::vector<JsonValue> all = items();
    result.reserve(all.size());
    for (const JsonValue& item : all) result.push_back(decode(item));
    return result;
  }

  [[nodiscard]] const std::string& string() const {
    if (!value_->is_string()) expected("a string");
    return value_->get_ref<const std::string&>();
  }

  [[nodiscard]] std::map<std::string, std::string> strings_by_key() const {
    if (!is_object()) expected("an object");
    std::map<std::string, std::string> result;
    for (auto it = value_->begin(); it != value_->end(); ++it) {
      result.emplace(it.key(), child(*it).string());
    }
    return result;
  }

  /// The position of this string among `names`.
  [[nodiscard]] std::size_t one_of(std::span<const std::string_view> names) const {
    const auto found = std::find(names.begin(), names.end(), string());
    if (found == names.end()) {
      expected("one of " + join(names, [](std::string_view name) { return name; }));
    }
    return static_cast<std::size_t>(found - names.begin());
  }

  [[nodiscard]] bool boolean() const {
    if (!value_->is_boolean()) expected("true or false");
    return value_->get<bool>();
  }

  template <std::integral Integer>
  [[nodiscard]] Integer integer() const {
    const auto narrow = [](auto wide) {
      return std::in_range<Integer>(wide) ? std::optional(static_cast<Integer>(wide))
                                          : std::nullopt;
    };
    std::optional<Integer> result;
    if (value_->is_string()) {
      result = parse_integer<Integer>(string(), 10);
    } else if (value_->is_number_unsigned()) {
      result = narrow(value_->get<std::uint64_t>());
    } else if (value_->is_number_integer()) {
      result = narrow(value_->get<std::int64_t>());
    } else if (value_->is_number_float()) {  // tools print 1000000 as 1e+06 or 1000000.0
      const auto real = value_->get<double>();
      if (std::abs(real) <= static_cast<double>(max_exact_integer) && std::trunc(real) == real) {
        result = narrow(static_cast<std::int64_t>(real));
      }
    }
    if (!result) {
      using Limits = std::numeric_limits<Integer>;
      expected(text("an integer from ", +Limits::min(), " to ", +Limits::max()));
    }
    return *result;
  }

  template <std::integral Integer>
  void read(const char* key, Integer& field) const {
    field = (*this)[key].template integer<Integer>();
  }

  [[nodiscard]] double real() const {
    const char* const end = string().data() + string().size();
    double result = 0;
    const auto [stop, error] = std::from_chars(string().data(), end, result);
    if (error != std::errc{} || stop != end) expected("a decimal number");
    return result;
  }

  template <std::unsigned_integral Integer>
  [[nodiscard]] Integer hexadecimal() const {
    const std::optional<Integer> result = parse_integer<Integer>(string(), 16);
    if (!result || string().size() != 2 * sizeof(Integer)) {
      expected(text(2 * sizeof(Integer), " hexadecimal digits"));
    }
    return *result;
  }

 private:
  [[nodiscard]] JsonValue child(const nlohmann::json& value) const {
    JsonValue result = *this;
    result.value_ = &value;
    return result;
  }

  /// The path from `ancestor` to this value. It is searched for only on failure, so that successful
  /// reads need not track it. `scan` has checked the depth, but a file that was being rewritten may
  /// have given the parser other text.
  // NOLINTNEXTLINE(misc-no-recursion): `depth` is bounded.
  [[nodiscard]] std::optional<std::string> path_from(const nlohmann::json& ancestor,
                                                     std::size_t depth = 0) const {
    if (&ancestor == value_) return "";
    if (!ancestor.is_structured() || depth == limits::nesting) return std::nullopt;
    std::size_t index = 0;
    for (auto it = ancestor.begin(); it != ancestor.end(); ++it, ++index) {
      if (const std::optional<std::string> rest = path_from(*it, depth + 1)) {
        return ancestor.is_object() ? text('.', it.key(), *rest) : text('[', index, ']', *rest);
      }
    }
    return std::nullopt;
  }

  const nlohmann::json* document_;
  const nlohmann::json* value_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
