#pragma once

// All that a file describes for one architecture, as plain data. `extract` makes a package of a
// live executable and `bind` does the reverse; `write_file` and `FileReader` take it to and from
// bytes. The buffers' contents may be gigabytes, so they are streamed beside it.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/function.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

using Metadata = std::map<std::string, std::string>;

/// What a sample's run left in one tensor.
struct Outcome {
  std::uint32_t crc32c = 0;
  Bytes contents{};  ///< Kept only if there is a tolerance, which needs the values themselves.
  bool operator==(const Outcome&) const = default;
};

struct SavedFunction : Function {
  /// What the sample, if there is one, left in the outputs, the in-place inputs, and each buffer
  /// that `has_outcome`.
  std::vector<Outcome> outcomes{};
  Metadata metadata{};

  // Only a bundle's functions have these. Read them through bundle.hpp.
  std::vector<std::uint32_t> kernels{};
  std::vector<BufferView> views{};
  bool given_sample = false;

  bool operator==(const SavedFunction&) const = default;
};

/// What a package takes from the process that saved it, and where its contents came from.
struct SavedContext {
  std::uint32_t multiprocessors = 0;  ///< 0 on `cpu`.
  DeviceLimits limits{};
  std::vector<std::uint32_t> library_buffers{};     ///< Those whose origin is a library.
  std::vector<std::uint32_t> undeclared_buffers{};  ///< Those that were saved on request.
  bool given_sample = false;                        ///< The sample holds the caller's own values.

  bool operator==(const SavedContext&) const = default;
};

struct Package {
  std::string target;  ///< "cpu", or an architecture such as "sm_90".
  Code code{};
  std::vector<Buffer> buffers{};
  std::vector<SavedFunction> functions{};  ///< They share the code and the buffers.
  std::optional<SavedContext> context{};   ///< A file of release 0.1 has none.
  /// Its functions are named and have views of its buffers, and its context gives no origins.
  bool bundle = false;

  /// The function of a package that is not a bundle.
  [[nodiscard]] const SavedFunction& only_function() const { return functions.front(); }
  [[nodiscard]] SavedFunction& only_function() { return functions.front(); }

  bool operator==(const Package&) const = default;
};

}  // namespace reprise::inline REPRISE_ABI::detail
