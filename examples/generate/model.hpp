#pragma once

// A language model as export.py saves it, and one conversation with it.

#include <reprise/reprise.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <iterator>
#include <numeric>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace generate {

namespace rp = reprise;

using Token = std::int64_t;
using Tokens = std::vector<Token>;

/// Reads token ids that are separated by spaces or commas, as in "1 2" or "[1, 2]".
inline Tokens parse_tokens(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == ',' || c == '[' || c == ']'; }, ' ');
  std::istringstream words(text + " ");  // so that only the end of the text can end the reading
  Tokens tokens(std::istream_iterator<Token>(words), {});
  if (!words.eof()) {
    throw std::invalid_argument("word " + std::to_string(tokens.size() + 1) +
                                " is no token id; turn text into ids with the model's tokenizer");
  }
  return tokens;
}

/// The likeliest token if `temperature` is 0. Otherwise it is the one that `fraction`, a random
/// number in [0, 1), picks from the distribution.
inline Token choose(std::span<const float> logits, double temperature, double fraction) {
  const auto best = std::ranges::max_element(logits);
  if (!std::isfinite(*best) || std::ranges::any_of(logits, [](float x) { return std::isnan(x); }))
    throw std::runtime_error("the logits are not finite; export the model with a wider --dtype");
  if (temperature == 0) return best - logits.begin();

  std::vector<double> totals(logits.size());
  std::transform_inclusive_scan(
      logits.begin(), logits.end(), totals.begin(), std::plus{},
      [&](double logit) { return std::exp((logit - *best) / temperature); });
  return std::ranges::upper_bound(totals, fraction * totals.back()) - totals.begin();
}

class Model {
 public:
  explicit Model(const std::filesystem::path& path)
      : bundle_(load(path)),
        context_(about("context").at(0)),
        vocabulary_(about("vocabulary").at(0)),
        end_tokens_(about("end_tokens")) {}

  /// Throws unless `count` tokens can follow this prompt. A kernel would find these mistakes only
  /// by faulting, which would end every conversation in the process.
  void check(const Tokens& prompt, std::int64_t count) const {
    std::ignore = bundle_["prefill"].output_shapes({rp::Shape{prompt.size()}});
    for (const Token token : prompt) {
      if (token >= 0 && token < vocabulary_) continue;
      throw std::invalid_argument("the model has no token " + std::to_string(token) +
                                  "; its ids are below " + std::to_string(vocabulary_));
    }
    // The last token is never fed back.
    if (const std::int64_t room = context_ - std::ssize(prompt) + 1; count > room) {
      throw std::invalid_argument("the cache has room for " + std::to_string(room) +
                                  " tokens after this prompt; lower --tokens, or export the model "
                                  "with a larger --context");
    }
  }

  [[nodiscard]] bool ends_text(Token token) const {
    return std::ranges::find(end_tokens_, token) != end_tokens_.end();
  }

  [[nodiscard]] const rp::Bundle<>& bundle() const noexcept { return bundle_; }

 private:
  /// Starting the driver takes longer than reading the file does, so the two overlap.
  static rp::Bundle<> load(const std::filesystem::path& path) {
    auto file = std::async(std::launch::async, [&] { return rp::SavedFile(path); });
    rp::init();
    return rp::Bundle<>::load(file.get());
  }

  [[nodiscard]] Tokens about(const std::string& key) const {
    const auto metadata = bundle_["decode"].metadata();
    if (!metadata.contains(key))
      throw std::invalid_argument("the file's metadata has no '" + key + "'; make it by export.py");
    return parse_tokens(metadata.at(key));
  }

  rp::Bundle<> bundle_;
  std::int64_t context_;
  std::int64_t vocabulary_;
  Tokens end_tokens_;
};

/// Has a cache of its own, and shares the model's weights and code. It works on the current stream,
/// so conversations on different streams overlap.
class Conversation {
 public:
  explicit Conversation(const Model& model) : Conversation(model.bundle().clone()) {}

  /// The logits of the token after a prompt. They last until the next call.
  std::span<const float> start(std::span<const Token> prompt) { return run(prefill_, prompt); }

  /// The logits of the token after this one.
  std::span<const float> follow(Token token) { return run(decode_, {&token, 1}); }

 private:
  explicit Conversation(const rp::Bundle<>& own)
      : prefill_(own["prefill"]),
        decode_(own["decode"]),
        logits_(static_cast<std::size_t>(decode_.signature().outputs.at(0).shape.at(0).max)) {}

  std::span<const float> run(const rp::Executable<>& function, std::span<const Token> ids) {
    const rp::Tensor<float> logits = function(rp::Tensor<Token>::from_host(ids, {ids.size()}));
    rp::copy(logits_, logits);
    return logits_.span();
  }

  rp::Executable<> prefill_;
  rp::Executable<> decode_;
  rp::PinnedBuffer<float> logits_;  // a copy to pageable memory would hold up other threads
};

}  // namespace generate
