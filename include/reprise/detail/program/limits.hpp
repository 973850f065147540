#pragma once

// The most that a file may hold. Saving and loading enforce the same limits; an executable that is
// only compiled has no such limits. A later release may raise one, but never lower it.

#include <reprise/detail/base/config.hpp>

#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail::limits {

inline constexpr std::uint64_t file_bytes = std::uint64_t{2} << 40;
/// The size of a document without its base64, which is never copied or parsed.
inline constexpr std::uint64_t head_bytes = std::uint64_t{1} << 30;
/// The number of commas and opening brackets. The parser's memory use grows with it.
inline constexpr std::uint64_t json_items = std::uint64_t{1} << 25;
/// The depth of the JSON, so that a recursive walk cannot overflow the stack.
inline constexpr std::uint64_t nesting = 64;

/// The number of functions in a bundle, saved or not.
inline constexpr std::uint64_t functions = 1024;
inline constexpr std::uint64_t targets = 64;
inline constexpr std::uint64_t dims = 1024;
/// The number of inputs, and separately of outputs.
inline constexpr std::uint64_t parameters = 16384;
inline constexpr std::uint64_t modules = 65536;
inline constexpr std::uint64_t kernels = 1 << 20;
inline constexpr std::uint64_t buffers = 1 << 20;
inline constexpr std::uint64_t variants = 65536;
/// The number of nodes in one variant.
inline constexpr std::uint64_t nodes = 1 << 20;

/// How deeply the bodies of loops and branches nest, saved or not.
inline constexpr std::uint32_t bodies = 8;

/// The length of a function's name.
inline constexpr std::uint64_t function_name_bytes = 128;
/// The number of stored pointers in one function's views. Views may overlap, and loading lists the
/// pointers of each.
inline constexpr std::uint64_t viewed_pointers = 1 << 25;
/// The length of a dimension's name, which a printed signature repeats for each axis.
inline constexpr std::uint64_t dim_name_bytes = 1024;
/// The size of all buffers together. Runs of zeros cost a file nothing, but loading must write
/// them.
inline constexpr std::uint64_t buffer_bytes = std::uint64_t{1} << 40;
/// The number of stretches of consecutive shapes that share a variant. A short series can describe
/// many, and validation checks each.
inline constexpr std::uint64_t stretches = 1 << 24;

}  // namespace reprise::inline REPRISE_ABI::detail::limits
