#pragma once

#include <nlohmann/json.hpp>

#include <ostream>

namespace reprise::command {

/// The type that the file reader uses too, so that it is compiled once.
using Json = nlohmann::json;

/// Prints ASCII only, since JSON leaves unescaped some control characters that a terminal obeys.
inline void print_json(std::ostream& out, const Json& json) {
  out << json.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
}

}  // namespace reprise::command
