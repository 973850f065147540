#pragma once

// Numbers the blobs of a file's targets, which may share those of their buffers.

#include <reprise/detail/format/binary_variants.hpp>
#include <reprise/detail/format/features.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/package.hpp>

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

class BlobOrder {
 public:
  /// Some bytes, or the contents of the buffer with this place among those that are stored.
  using Contents = std::variant<const Bytes*, std::size_t>;

  /// `places` has the place of each buffer of each package, among `stored`.
  BlobOrder(Packages packages, std::span<const std::vector<std::size_t>> places,
            std::size_t stored) {
    const bool binary = place_for_variants(packages) == VariantsIn::blobs;
    std::vector<std::optional<std::size_t>> blob_of(stored);
    for (std::size_t target = 0; target < packages.size(); ++target) {
      std::vector<std::size_t>& used = used_.emplace_back();
      const auto add = [&](const Bytes& bytes) { used.push_back(number(&bytes)); };
      for (const Module& module : packages[target]->code.modules) add(*module.image);
      for (const std::size_t place : places[target]) {
        std::optional<std::size_t>& blob = blob_of[place];
        if (!blob) blob = number(place);
        used.push_back(*blob);
      }
      for (const SavedFunction& function : packages[target]->functions) {
        if (binary) add(variants_.emplace_back(BinaryEncoder::encode(*function.variants)));
        for_each_sample_blob(function, add);
      }
    }
  }
  BlobOrder(const BlobOrder&) = delete;
  BlobOrder& operator=(const BlobOrder&) = delete;

  [[nodiscard]] const std::vector<Contents>& contents() const noexcept { return contents_; }

  /// For each target, the numbers of its blobs, in `checksum`'s order.
  [[nodiscard]] const std::vector<std::vector<std::size_t>>& used() const noexcept { return used_; }

 private:
  std::size_t number(Contents contents) {
    contents_.push_back(contents);
    return contents_.size() - 1;
  }

  std::deque<Bytes> variants_;
  std::vector<Contents> contents_;
  std::vector<std::vector<std::size_t>> used_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
