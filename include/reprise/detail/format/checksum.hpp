#pragma once

// The checksum of a target. It is taken over values, not text, so that a file may be reformatted.
// docs/format.md gives the order, which never changes.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/program.hpp>

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

namespace reprise::detail::file_format {

class Digest {
 public:
  template <class... Values>
  void add(const Values&... values) {
    (put(values), ...);
  }
  [[nodiscard]] std::uint32_t value() const { return crc_; }

 private:
  template <std::integral Integer>
  void put(Integer number) {
    crc_ = crc32c(bytes_of(static_cast<std::uint64_t>(number)), crc_);
  }
  void put(double number) { put(bits_as<std::uint64_t>(number)); }
  void put(const Bytes& bytes) { put_bytes(bytes); }
  void put(std::string_view string) { put_bytes(std::as_bytes(std::span(string))); }
  void put_bytes(std::span<const std::byte> bytes) {
    put(bytes.size());
    crc_ = crc32c(bytes, crc_);
  }

  template <class Items>
  void put_list(const Items& items) {
    put(items.end() - items.begin());
    for (const auto& item : items) put(item);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put_list(items);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  void put(const std::array<std::uint32_t, 3>& sizes) { put_list(sizes); }
  void put(const Shape& shape) { put_list(shape); }

  void put(const Dim& d) { add(d.name(), d.min(), d.opt(), d.max(), d.step(), d.listed()); }
  void put(const Axis& a) { add(a.min, a.max, a.dim); }
  void put(const Parameter& p) {
    add(p.name, name_of(p.dtype), p.shape, p.scalar, p.in_place, p.copied_because);
  }
  void put(const Buffer& b) {
    add(b.name, name_in_file(b.role), name_of(b.dtype), b.shape, b.address, b.variable, b.pointers);
  }
  void put(const VariablePlace& v) { add(v.module, v.name, v.offset); }
  void put(const StoredPointer& p) { add(p.offset, p.buffer, p.addend); }
  void put(const Outcome& o) { add(o.crc32c); }
  void put(const Sample& s) { add(s.shape, s.inputs.size(), s.tolerance, s.outcomes); }
  void put(const Attribute& a) { add(a.name, a.values); }
  void put(const Kernel& k) { add(k.name, k.module, k.attributes); }
  void put(const Node& node) {
    add(name_in_file(node), node.params);
    if (const auto* k = std::get_if<KernelOp>(&node.op)) {
      add(k->kernel, k->grid, k->block, k->shared_bytes, k->attributes);
    } else if (const auto* c = std::get_if<CopyOp>(&node.op)) {
      add(c->width, c->height, c->depth, c->target_pitch, c->source_pitch, c->target_rows,
          c->source_rows);
    } else if (const auto* f = std::get_if<FillOp>(&node.op)) {
      add(f->element_bytes, f->width, f->height, f->pitch);
    }
  }
  void put(const Edge& e) { add(e.from, e.to, e.from_port, e.to_port, e.type); }
  void put(const Relocation& r) {
    add(r.node, r.offset, name_in_file(r.source), r.index, r.addend);
  }
  void put(const Run& r) { add(r.start, r.first, r.step, r.period); }
  void put(const VaryingField& v) { add(v.field, v.values.runs); }
  void put(const Variant& variant) {
    const Plan& plan = variant.first;
    add(plan.outputs, plan.scratch_bytes, plan.draws, plan.graph.nodes, plan.relocations,
        plan.graph.edges, variant.varying);
  }
  void put(const Chunk& c) { add(c.bytes, c.crc32c ? std::int64_t{*c.crc32c} : -1); }
  void put(const Blob& b) { add(b.chunks); }

  std::uint32_t crc_ = 0;
};

/// `blobs` stand for the contents: the modules, the buffers, and then the sample's inputs and
/// outcomes. Covering their checksums catches blobs that are sound but in the wrong place.
inline std::uint32_t checksum(const Program& program, const Code& code,
                              const std::vector<Blob>& blobs) {
  Digest digest;
  digest.add(program.metadata.size());
  for (const auto& [key, value] : program.metadata) digest.add(key, value);
  digest.add(program.signature.dims, program.signature.inputs, program.signature.outputs);
  digest.add(program.target, code.modules.size(), code.kernels, program.buffers,
             program.scratch_bytes);
  digest.add(program.variants, program.variant_of.runs, program.place_of.runs, program.sample,
             blobs);
  return digest.value();
}

}  // namespace reprise::detail::file_format
