#pragma once

// Joins the targets of several files into one file.

#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/format/buffer_reader.hpp>
#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/format/writer.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/program/targets.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

class Merger {
 public:
  /// Throws `ArgumentError` unless the target is another form of the same model as those before it.
  void add(FileReader file) {
    Member& member = members_.emplace_back(std::move(file));
    if (members_.size() > limits::targets)
      throw ArgumentError(text("cannot merge more than ", limits::targets, " targets"));
    for (Member& earlier : members_) {
      if (&earlier == &member) break;
      const auto refuse = [&](const auto&... problem) {
        throw ArgumentError(text("cannot merge ", earlier.file.name(), " and ", member.file.name(),
                                 ": ", problem...));
      };
      if (const Target target = target_of(member.package); target == target_of(earlier.package))
        refuse("both are for ", target.label(), "; leave one out");
      match_functions(earlier.package, member.package, refuse);
      for (std::size_t i = 0; i < member.package.functions.size(); ++i)
        match_tensors(earlier, member, i, refuse);
    }
  }

  /// The result has a weights file if any of the members has.
  void write(const std::filesystem::path& path) {
    std::vector<const Package*> packages;
    WriteOptions options;
    for (Member& member : members_) {
      packages.push_back(&member.package);
      options.safetensors |= !member.file.weights_path().empty();
      store_buffers(member);
    }
    stored_.read = [this](std::size_t place, std::uint64_t offset, std::span<std::byte> out) {
      sources_[place].member->reader.read(sources_[place].buffer, offset, out);
    };
    write_targets(path, packages, stored_, options);
  }

 private:
  struct Member {
    explicit Member(FileReader opened) : file(std::move(opened)) {}
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;

    FileReader file;
    Package package = file.package();  ///< With its functions in the first member's order.
    BufferReader reader{file};
  };

  struct Part {
    Member* member;
    std::size_t buffer;
    Range range;

    /// They must be of one size.
    [[nodiscard]] bool equals(const Part& other) const {
      Bytes theirs;
      return member->reader.all_of(buffer, range, [&](const Bytes& ours, std::uint64_t at) {
        theirs.resize(ours.size());
        other.member->reader.read(other.buffer, other.range.base + at, theirs);
        return ours == theirs;
      });
    }

    [[nodiscard]] std::uint32_t checksum() const {
      std::uint32_t crc = 0;
      member->reader.all_of(buffer, range, [&](const Bytes& piece, std::uint64_t /*at*/) {
        crc = crc32c(piece, crc);
        return true;
      });
      return crc;
    }
  };

  /// Which arguments a call copies depends on the target.
  static Signature shared_part(Signature signature) {
    for (auto* parameters : {&signature.inputs, &signature.outputs}) {
      for (Parameter& parameter : *parameters) parameter.copied_because.clear();
    }
    return signature;
  }

  static std::string spelled_out(const Signature& signature) {
    return text(
        signature, " as ", join(signature.outputs, [](const Parameter& each) { return each.name; }),
        signature.dims.empty() ? "" : ", with ",
        join(signature.dims, [](const Dim& dim) { return text(dim, " (opt ", dim.opt(), ')'); }));
  }

  template <class Refuse>
  static void match_functions(const Package& first, Package& second, Refuse refuse) {
    if (first.bundle != second.bundle) refuse("only one of them is a bundle");
    const std::vector<std::string> names = names_in(first, first.functions);
    const std::vector<std::string> others = names_in(second, second.functions);
    if (!std::ranges::is_permutation(names, others))
      refuse("their functions are [", join(names, std::identity{}), "] and [",
             join(others, std::identity{}), ']');
    std::ranges::sort(second.functions, {},
                      [&](const Function& each) { return std::ranges::find(names, each.name); });
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Signature& a = first.functions[i].signature;
      const Signature& b = second.functions[i].signature;
      if (shared_part(a) != shared_part(b))
        refuse("the signatures of '", names[i], "' are ", spelled_out(a), ", and ", spelled_out(b));
    }
  }

  /// A function's weights or state, by what messages call them. Those with no name are counted
  /// among the others of their type. What a library or a module holds may well differ between
  /// targets.
  static std::map<std::string, BufferView> tensors_of(const Package& package,
                                                      std::size_t function) {
    std::map<std::string, std::vector<BufferView>> by_type;
    std::map<std::string, BufferView> tensors;
    for (const BufferView& view : views_of(package, package.functions[function])) {
      if (view.role == Role::scratch) continue;
      if (!view.name.empty()) {
        tensors.emplace(text(name_in_file(view.role), " '", view.name, '\''), view);
      } else if (view.origin == Origin::declared && !package.buffers[view.buffer].variable) {
        by_type[text(view.dtype, view.shape)].push_back(view);
      }
    }
    for (const auto& [type, views] : by_type) {
      for (std::size_t i = 0; i < views.size(); ++i)
        tensors.emplace(text("unnamed tensor ", i + 1, " of ", views.size(), " of type ", type),
                        views[i]);
    }
    return tensors;
  }

  template <class Refuse>
  static void match_tensors(Member& first, Member& second, std::size_t function, Refuse refuse) {
    const std::map<std::string, BufferView> others = tensors_of(second.package, function);
    for (const auto& [label, a] : tensors_of(first.package, function)) {
      const auto other = others.find(label);
      if (other == others.end()) continue;
      const BufferView& b = other->second;
      if (a.dtype != b.dtype || a.shape != b.shape)
        refuse("the ", label, " is ", a.dtype, a.shape, " in one, and ", b.dtype, b.shape,
               " in the other");
      if (!Part{&first, a.buffer, {a.offset, a.bytes()}}.equals(
              {&second, b.buffer, {b.offset, b.bytes()}}))
        refuse("the ", label, " has other values in each; save both from the same values");
    }
  }

  /// Gives each buffer the place of an equal one from an earlier member, or else a new place.
  void store_buffers(Member& member) {
    std::vector<std::size_t>& places = stored_.places.emplace_back();
    auto untaken = by_contents_;
    for (const Buffer& buffer : member.package.buffers) {
      const Part whole{&member, places.size(), {0, buffer.bytes()}};
      const Key key{buffer.role, buffer.bytes(), whole.checksum()};
      const auto alike = untaken.find(key);
      if (alike != untaken.end() && whole.equals(sources_[alike->second])) {
        places.push_back(untaken.extract(alike).mapped());
        continue;
      }
      by_contents_.emplace(key, places.emplace_back(sources_.size()));
      sources_.push_back(whole);
      stored_.buffers.push_back(buffer);
    }
  }

  using Key = std::tuple<Role, std::uint64_t, std::uint32_t>;  // with the size and the checksum

  std::deque<Member> members_;
  StoredBuffers stored_;
  std::vector<Part> sources_;  // by place
  std::multimap<Key, std::size_t> by_contents_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
