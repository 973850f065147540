// Generates tokens from a language model that export.py saved. This program is built by the host
// compiler, and links neither PyTorch nor any of CUDA's libraries.

#include <reprise/ops.hpp>
#include <reprise/reprise.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "model.hpp"

namespace generate {
namespace {

struct Options {
  std::filesystem::path model;
  std::int64_t tokens = 64;
  double temperature = 0;
  std::uint64_t seed = 0;
  std::size_t threads = 4;
  bool ignore_end = false;
  std::filesystem::path logits;
};

struct Job {
  Tokens prompt;
  std::vector<double> fractions;  ///< A random number for each token.
  Tokens answer{};
  std::vector<float> logits{};
};

std::vector<Job> read_jobs(std::istream& lines, const Model& model, const Options& options) {
  std::vector<Job> jobs;
  for (std::string line; std::getline(lines, line);) {
    try {
      const Tokens prompt = parse_tokens(line);
      if (prompt.empty()) throw std::invalid_argument("it has no token ids");
      model.check(prompt, options.tokens);
      // The generator gives the same numbers on every device, and on `cpu` it needs no nvcc. They
      // are drawn here, so that they do not depend on the order in which threads run.
      rp::manual_seed<rp::cpu>(options.seed + jobs.size());
      jobs.push_back({prompt, rp::uniform<double, rp::cpu>({options.tokens}).to_vector()});
    } catch (const std::exception& error) {
      throw std::invalid_argument("line " + std::to_string(jobs.size() + 1) + ": " + error.what());
    }
  }
  return jobs;
}

void answer(Job& job, const Model& model, const Options& options) {
  Conversation conversation(model);
  for (const double fraction : job.fractions) {
    const std::span<const float> logits = job.answer.empty()
                                              ? conversation.start(job.prompt)
                                              : conversation.follow(job.answer.back());
    if (!options.logits.empty()) job.logits.insert(job.logits.end(), logits.begin(), logits.end());
    job.answer.push_back(choose(logits, options.temperature, fraction));
    if (!options.ignore_end && model.ends_text(job.answer.back())) break;
  }
}

void answer_all(std::vector<Job>& jobs, const Model& model, const Options& options) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const rp::StreamGuard on(rp::Stream<>{});
    for (std::size_t i = next++; i < jobs.size(); i = next++) answer(jobs[i], model, options);
  };
  std::vector<std::future<void>> threads(std::min(options.threads, jobs.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
}

void write_logits(const std::vector<Job>& jobs, const std::filesystem::path& path) {
  std::ofstream file(path, std::ios::binary);
  for (const Job& job : jobs) {
    const auto bytes = std::as_bytes(std::span(job.logits));
    file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
}

void run(const Options& options) {
  const Model model(options.model);
  std::vector<Job> jobs = read_jobs(std::cin, model, options);

  const auto start = std::chrono::steady_clock::now();
  answer_all(jobs, model, options);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  std::size_t count = 0;
  for (const Job& job : jobs) {
    const char* separator = "";
    for (const Token token : job.answer) std::cout << std::exchange(separator, " ") << token;
    std::cout << '\n';
    count += job.answer.size();
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write the tokens");
  if (!options.logits.empty()) write_logits(jobs, options.logits);
  std::cerr << count << " tokens in " << time.count() << " s\n";
}

}  // namespace
}  // namespace generate

int main(int argc, char** argv) try {
  generate::Options options;
  CLI::App app("Reads a prompt of token ids from each line, and prints the ids that follow it.");
  app.option_defaults()->always_capture_default();
  app.add_option("model", options.model, "The file that export.py wrote")->required();
  app.add_option("--tokens", options.tokens, "The most tokens for each prompt")
      ->check(CLI::Range(1, 1 << 30));
  app.add_option("--temperature", options.temperature, "0 takes the likeliest token; more samples")
      ->check(CLI::Range(0.0, 100.0));
  app.add_option("--seed", options.seed, "The first line's seed; each later line's is one more");
  app.add_option("--threads", options.threads, "How many conversations run at once")
      ->check(CLI::Range(1, 1024));
  app.add_flag("--ignore-end", options.ignore_end, "Go on after a token that ends the text");
  app.add_option("--logits", options.logits, "A file for each token's logits, as raw float32");
  CLI11_PARSE(app, argc, argv);
  if (std::isnan(options.temperature)) throw std::invalid_argument("--temperature is no number");
  generate::run(options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
