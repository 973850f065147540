#pragma once

// Validates buffers, their origins, and a sample with its recorded outcomes.

#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/require.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/program/variants.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::validation {

inline void check_variable(const VariablePlace& place, std::uint64_t bytes, std::size_t index,
                           const Code& code) {
  require(is_name(place.name), "the variable of buffer ", index, " has no name");
  require(place.module < code.modules.size(), "variable '", place.name, "' is in module ",
          place.module, " of ", code.modules.size());
  require(place.offset + bytes >= place.offset, "buffer ", index,
          " runs past the last offset of variable '", place.name, "'");
}

inline void check_pointers(const std::vector<Buffer>& buffers, std::size_t index) {
  const std::uint64_t bytes = buffers[index].bytes();
  std::uint64_t previous_end = 0;
  for (const StoredPointer& pointer : buffers[index].pointers) {
    const auto that = [&](bool holds, const char* problem) {
      require(holds, "the pointer at offset ", pointer.offset, " of buffer ", index, ' ', problem);
    };
    that(bytes >= 8 && pointer.offset <= bytes - 8, "lies outside it");
    that(pointer.offset >= previous_end, "is out of order or overlaps another");
    that(pointer.buffer < buffers.size(), "leads to a buffer that does not exist");
    previous_end = pointer.offset + 8;
  }
}

inline void check_buffers(const std::vector<Buffer>& buffers, const Code& code) {
  // Loading rounds addresses up to whole pages, which must not wrap.
  constexpr Address last_address = ~Address{0} << 32;
  std::uint64_t total = 0;
  std::set<std::pair<Role, std::string_view>> names;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    check_dtype(buffer.dtype, buffer.name);
    require(buffer.role <= Role::scratch, "buffer ", i, " has no role");
    require(buffer.address <= last_address - buffer.bytes(), "buffer ", i,
            " runs past the last address");
    total += buffer.bytes();
    require(total <= limits::buffer_bytes, "the buffers have more than ", limits::buffer_bytes,
            " bytes, which is the limit");
    require(buffer.name.empty() || names.emplace(buffer.role, buffer.name).second,
            "two buffers are named '", buffer.name, "'");
    if (buffer.variable) check_variable(*buffer.variable, buffer.bytes(), i, code);
    check_pointers(buffers, i);
  }
}

/// `package` must have a context.
inline void check_context(const Package& package) {
  const SavedContext& context = *package.context;
  std::vector<bool> listed(package.buffers.size());
  for (const auto* list : {&context.library_buffers, &context.undeclared_buffers}) {
    for (const std::uint32_t buffer : *list) {
      require(buffer < listed.size(), "the context names buffer ", buffer, " of ", listed.size());
      require(!listed[buffer], "the context names buffer ", buffer, " twice");
      listed[buffer] = true;
    }
  }
  const auto has_sample = [](const Function& function) { return function.sample.has_value(); };
  require(!context.given_sample || std::ranges::any_of(package.functions, has_sample),
          "the context says that the sample was given, but there is none");
}

/// The size of each tensor that has an outcome when `plan` runs as shape number `shape`.
inline std::vector<std::uint64_t> outcome_sizes(const Package& package,
                                                const SavedFunction& function, const Plan& plan,
                                                std::uint64_t shape) {
  const Signature& signature = function.signature;
  std::vector<std::uint64_t> bytes;
  const auto add = [&](const Shape& extents, DType dtype) {
    bytes.push_back(static_cast<std::uint64_t>(extents.count()) * size_of(dtype));
  };
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    add(plan.outputs[i], signature.outputs[i].dtype);
  }
  const std::vector<std::int64_t> sizes = sizes_at(signature, shape);
  for (const Parameter& input : signature.inputs) {
    if (input.in_place) add(input_shape(input, sizes), input.dtype);
  }
  for (const BufferView& view : views_of(package, function)) {
    if (has_outcome(view, !pointers_in(package, view).empty())) add(view.shape, view.dtype);
  }
  return bytes;
}

/// `function` must have a sample, and be valid otherwise.
inline void check_sample(const Package& package, const SavedFunction& function) {
  const Sample& sample = *function.sample;
  const std::uint64_t shapes = shape_count(function.signature);
  require(sample.shape < shapes, "the sample has shape ", sample.shape, " of ", shapes);
  require(sample.inputs.size() == function.signature.inputs.size(), "the sample has ",
          sample.inputs.size(), " inputs, and the signature has ",
          function.signature.inputs.size());
  const double tolerance = sample.tolerance.value_or(0);
  require(std::isfinite(tolerance) && tolerance >= 0, "the sample has a tolerance of ", tolerance);

  const std::vector<std::uint64_t> sizes =
      outcome_sizes(package, function, unpack(function, sample.shape), sample.shape);
  require(function.outcomes.size() == sizes.size(), "the sample has ", function.outcomes.size(),
          " outcomes, not ", sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::size_t kept = function.outcomes[i].contents.size();
    if (kept == 0) continue;
    require(sample.tolerance.has_value(), "outcome ", i, " has contents, but no tolerance");
    require(kept == sizes[i], "outcome ", i, " has ", kept, " bytes, not ", sizes[i]);
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail::validation
