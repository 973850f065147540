#pragma once

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/text.hpp>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// What to say of a file that only stands for the one that was meant, such as "is compressed with
/// gzip; unpack it first". Nothing for any other file.
inline std::optional<std::string> stand_in_problem(const ByteSource& file) {
  using namespace std::string_view_literals;
  const std::string start = file.read_text(0, 24);
  if (start.starts_with("version https://git-lfs"))
    return "is a Git LFS pointer, not the file itself; run 'git lfs pull'";
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> formats{
      {{"\x1f\x8b\x08", "gzip"},
       {"\x28\xb5\x2f\xfd", "zstd"},
       {"\3757zXZ\0"sv, "xz"},
       {"BZh91AY", "bzip2"},
       {"\x04\x22\x4d\x18", "lz4"},
       {"PK\3\4", "zip"}}};
  for (const auto& [mark, name] : formats) {
    if (start.starts_with(mark)) return text("is compressed with ", name, "; unpack it first");
  }
  return std::nullopt;
}

}  // namespace reprise::inline REPRISE_ABI::detail
