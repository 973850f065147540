#pragma once

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/byte_source.hpp>

#include <cstddef>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <iostream>
#include <vector>

#include "convert.hpp"
#include "loaded.hpp"
#include "npy_header.hpp"
#include "standard_streams.hpp"
#include "state.hpp"
#include "table.hpp"

namespace reprise::command {

/// Calls the file once, writes each result to its path, and ends the process. `whole` has all the
/// functions whose state is read or written.
template <DeviceTag Tag>
[[noreturn]] void run_once(const SavedFile& file, const SavedFile& whole, const Inputs& inputs,
                           const NamedArrays& state,
                           const std::vector<std::filesystem::path>& paths,
                           const Options& options) {
  Loaded<Tag> loaded(file, inputs, options, &whole);
  set_state(loaded.bundle(), state);
  // Opened now, so that a bad folder wastes no run.
  std::deque<detail::AtomicFile> files(paths.begin(), paths.end());
  if (options.state_out) files.emplace_back(*options.state_out);
  loaded.call();
  current_stream<Tag>().synchronize();

  std::vector<Row> written;
  for (const auto& result : loaded.results()) {
    const Array array = for_numpy({result.dtype(), result.shape(), result.to_bytes()});
    const std::size_t i = written.size();
    files[i].append(npy_header(array));
    files[i].append(detail::as_text(array.bytes));
    written.push_back({paths[i].string(), detail::text(array.dtype, array.shape)});
  }
  if (options.state_out) write_state(loaded.bundle(), files.back(), *options.state_out);
  // Only once all are written, so that a full disk leaves no mix of new and earlier results.
  for (auto& each : files) each.commit();
  print_table(std::cout, written);
  finish_output();
  // The system frees modules, memory and the context at once; destructors would do it one by one.
  std::_Exit(0);
}

}  // namespace reprise::command
