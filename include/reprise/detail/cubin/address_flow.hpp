#pragma once

// Where a kernel gets its addresses. It follows each address in global memory back through the
// registers, and through shared and local memory, to the parameters or the loads that it came from.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cubin/definitions.hpp>
#include <reprise/detail/cubin/kernel_body.hpp>
#include <reprise/detail/cubin/operands.hpp>
#include <reprise/detail/cubin/parameter_reads.hpp>
#include <reprise/detail/cubin/register_values.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

struct AddressFlow {
  /// For each 8 bytes of the parameters, whether some address is made of them.
  std::vector<bool> used{};
  /// Likewise for the addresses that it may write to.
  std::vector<bool> written{};
  /// The offsets in the parameters of the 4 bytes that come out whole as an address's upper half.
  std::set<std::uint32_t> high_words{};
  bool indexes = false;  ///< An atomic's result, or a copy to shared memory, goes into an address.
  bool polls = false;    ///< It has atomics or volatile loads on global memory.
};

namespace sass {

class AddressSearch {
 public:
  AddressSearch(const KernelBody& body, const ControlFlow& flow)
      : flow_(flow),
        code_(body.code),
        parameters_(body.parameters),
        values_(body.code),
        searches_(roles, DefinitionSearch(flow)) {
    found_.used.resize((parameters_.bytes + 7) / 8);
    found_.written = found_.used;
  }

  std::optional<AddressFlow> run() && {
    for (std::size_t index = 0; index < code_.size(); ++index) start_at(index);
    while (bounded_ && !open_.empty()) {
      const Question question = open_.back();
      open_.pop_back();
      const auto [use, wanted, role] = question;
      for (const Site site : searches_[role].find(use, wanted))
        follow(site, wanted.number - flow_.operands(site.index).result.first.number, role);
    }
    return bounded_ ? std::optional(std::move(found_)) : std::nullopt;
  }

 private:
  /// What a value is to some address.
  enum Role : std::uint8_t {
    part,              ///< It goes into the address.
    part_of_written,   ///< It goes into an address that is written to.
    high_word,         ///< It comes out whole in the upper half, as a pointer's does.
    high_word_of_map,  ///< Likewise for the address of a tensor map.
    roles
  };
  struct Question {
    Site use;
    Register wanted;
    Role role;
  };

  static constexpr std::int64_t tensor_map_bytes = 128;

  void ask(Site use, Registers registers, unsigned word, Role role) {
    if (word < registers.count)
      open_.push_back({use, {registers.first.number + word, registers.first.uniform}, role});
  }

  void start_at(std::size_t index) {
    const Operands& operands = flow_.operands(index);
    const bool writes = (operands.stores & global) != 0;
    found_.polls |= operands.polls;
    const auto start_with = [&](Registers term, Role upper_half) {
      ask({index}, term, 1, upper_half);
      for (unsigned word = 0; word < term.count; ++word) {
        ask({index}, term, word, part);
        if (writes) ask({index}, term, word, part_of_written);
      }
    };
    for (const Registers term : operands.address) start_with(term, high_word);
    if (operands.tensor_map && !find_tensor_map(index, *operands.tensor_map, writes))
      start_with({*operands.tensor_map, 2}, high_word_of_map);
    if (code_[index].operation() == call_abs) bounded_ &= calls_by_name(index);
  }

  /// Follows one word of an instruction's result back to what it is made of.
  void follow(Site site, unsigned word, Role role) {
    if (!followed_.emplace(site.index, site.guard, word, role).second) return;
    const Operands& operands = flow_.operands(site.index);
    // A loaded index may be the distance to another tensor. The result of an atomic is a count.
    bounded_ &= (operands.loads & global) == 0 || operands.stores != no_space;
    if (operands.loads != no_space) return follow_load(operands.loads, role);
    // A shuffle takes its value from another thread, of whose guards nothing is known.
    if (!operands.pure) site.guard = always;
    for (const auto& [registers, whole] : operands.inputs) {
      for (unsigned each = 0; each < registers.count; ++each) {
        if (role < high_word || (whole && each == word)) ask(site, registers, each, role);
      }
    }
    const std::optional<ConstantRead> read = code_[site.index].constant_read();
    if (read && role < high_word) follow_constant(site.index, *read, word, role == part_of_written);
    if (read && role == high_word && read->bank == driver_bank && !read->index &&
        read->bytes >= 4) {
      const auto at = static_cast<std::uint64_t>(read->offset) + std::uint64_t{4} * word;
      if (parameters_.contains(at))
        found_.high_words.insert(static_cast<std::uint32_t>(at - parameters_.base));
    }
    // A tensor map in global memory is a stored pointer.
    if (read && role == high_word_of_map) bounded_ &= window_loaded_at(site.index).has_value();
  }

  /// All of a block's shared memory counts as one variable, and so does a thread's local memory.
  // NOLINTNEXTLINE(misc-no-recursion): once for each space
  void follow_load(Space from, Role role) {
    const unsigned spaces = from & ~followed_spaces_[role];
    followed_spaces_[role] |= from;
    if ((spaces & global) != 0) {
      found_.indexes = true;
      bounded_ &= role < high_word;
    }
    if ((spaces & (shared | local)) == 0) return;
    for (std::size_t index = 0; index < code_.size(); ++index) {
      const Operands& store = flow_.operands(index);
      if ((store.stores & spaces & (shared | local)) == 0) continue;
      if (store.loads == global) follow_load(global, role);
      for (const Operands::Input& input : store.inputs) {
        for (unsigned word = 0; word < input.registers.count; ++word)
          ask({index}, input.registers, word, role);
      }
    }
  }

  void follow_constant(std::size_t index, const ConstantRead& read, unsigned word, bool writes) {
    if (code_[index].picks_its_bank()) bounded_ = false;
    if (read.bank != driver_bank) return;
    const Value offset = values_.offset_of(read, index);
    if (reaches_whole_bank(offset)) return mark(0, bank_bytes, writes);
    const std::int64_t skip = read.load ? 4 * word : 0;
    mark(offset.low + skip,
         offset.high + (read.load ? skip + std::min<std::int64_t>(read.bytes, 4) : read.bytes),
         writes);
  }

  /// Marks the words of the parameters that lie in a part of their bank.
  void mark(std::int64_t first, std::int64_t end, bool writes) {
    const auto base = static_cast<std::int64_t>(parameters_.base);
    for (std::int64_t at = std::max<std::int64_t>(first - base, 0) / 8;
         at < std::ssize(found_.used) && base + 8 * at < end; ++at) {
      found_.used[static_cast<std::size_t>(at)] = true;
      if (writes) found_.written[static_cast<std::size_t>(at)] = true;
    }
  }

  /// Marks the tensor maps that an address may lead to. False unless each is at a plain offset.
  bool find_tensor_map(std::size_t use, Register address, bool writes) {
    constexpr std::size_t most_steps = 64;
    std::vector<std::tuple<std::size_t, Register, std::int64_t>> open{{use, address, 0}};
    std::set<std::pair<std::size_t, std::int64_t>> seen;
    for (std::size_t step = 0; step < open.size(); ++step) {
      const auto [at, wanted, added] = open[step];
      const std::vector<Site> found = DefinitionSearch(flow_).find({at}, wanted);
      if (step == most_steps || found.empty()) return false;
      for (const auto [index, guard] : found) {
        if (flow_.operands(index).result.first.number != wanted.number) return false;
        if (const std::optional<std::int64_t> window = window_loaded_at(index)) {
          mark(*window + added, *window + added + tensor_map_bytes, writes);
        } else if (const auto copy = copied_at(index)) {
          if (seen.emplace(index, added).second)
            open.emplace_back(index, copy->first, added + copy->second);
        } else {
          return false;
        }
      }
    }
    return true;
  }

  /// The offset in the driver's bank whose generic address an instruction loads, if it does.
  [[nodiscard]] std::optional<std::int64_t> window_loaded_at(std::size_t index) const {
    const std::optional<ConstantRead> read = code_[index].constant_read();
    if (!read || !read->load || read->index || read->bank != driver_bank) return std::nullopt;
    if (read->offset == bank_window) return 0;
    if (read->offset == parameter_window) return parameters_.base;
    return std::nullopt;
  }

  /// The register that an instruction copies, and the number that it adds, if it does no more.
  [[nodiscard]] std::optional<std::pair<Register, std::int64_t>> copied_at(
      std::size_t index) const {
    const Instruction in = code_[index];
    std::vector<Operands::Input> inputs = flow_.operands(index).inputs;
    std::erase_if(inputs, [](const Operands::Input& each) { return each.registers.count == 0; });
    if (inputs.size() != 1 || in.constant_read()) return std::nullopt;
    const Register source = inputs.front().registers.first;
    const unsigned op = in.operation();
    const bool has_number = in.slot() == Instruction::Slot::immediate;
    const bool is_plain_sum = in.bits(72) == 0 && in.bits(74, 2) == 0;  // no carry in, none negated
    if (op == mov || op == r2ur) return std::pair(source, 0);
    if (op == imad && !has_number && in.bits(24, 8) == 0xff && in.bits(74, 2) == 0 &&
        in.bits(63) == 0 && inputs.front().whole)
      return std::pair(source, 0);
    if ((op == iadd3 || op == uiadd3_64 || op == viadd) && has_number && is_plain_sum)
      return std::pair(source, in.signed_bits(32, 32));
    return std::nullopt;
  }

  /// Whether a call takes its target from the table of addresses, and not from a pointer.
  [[nodiscard]] bool calls_by_name(std::size_t call) const {
    if (!code_[call].is_indirect()) return code_.relocated.contains(call * Instruction::bytes);
    const auto found = DefinitionSearch(flow_).find({call}, {code_[call].bits(24, 8), false});
    return !found.empty() && std::ranges::all_of(found, [&](Site site) {
      const std::optional<ConstantRead> read = code_[site.index].constant_read();
      return read && read->bank == address_bank;
    });
  }

  const ControlFlow& flow_;
  const Code& code_;
  Range parameters_;
  RegisterValues values_;
  std::vector<DefinitionSearch> searches_;  // by role
  std::array<unsigned, roles> followed_spaces_{};
  std::set<std::tuple<std::size_t, Guard, unsigned, Role>> followed_;
  std::vector<Question> open_;
  AddressFlow found_;
  bool bounded_ = true;
};

}  // namespace sass

/// Nothing if the kernel may touch memory that its parameters do not lead to, as it may if it
/// makes an address of what it has loaded, or if its code is not understood.
inline std::optional<AddressFlow> address_flow(const KernelBody& body) {
  const std::optional<sass::ControlFlow> flow = sass::ControlFlow::of(body.code);
  return flow ? sass::AddressSearch(body, *flow).run() : std::nullopt;
}

}  // namespace reprise::inline REPRISE_ABI::detail
