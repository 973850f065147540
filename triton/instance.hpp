#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "batch.hpp"
#include "request.hpp"
#include "runner.hpp"
#include "service.hpp"

namespace reprise::triton {

/// Answers the requests that Triton gives to one instance of a model, on one thread at a time.
class Instance {
 public:
  Instance(InstanceHandle* handle, const Service& service, std::unique_ptr<Runner> runner)
      : handle_(handle), service_(service), runner_(std::move(runner)) {}

  /// Answers and releases each request. Returns false once the device has had a fault.
  bool execute(std::span<RequestHandle* const> requests) {
    started_ = now();
    std::vector<std::vector<Job>> groups;
    for (RequestHandle* handle : requests) {
      Job job{Request(handle)};
      if (const OwnedError error = attempt([&] { admit(job); })) {
        finish(job, error, started_, started_);
        continue;
      }
      const auto group = std::ranges::find_if(groups, [&](const std::vector<Job>& each) {
        return service_.independent_rows && each.front().arguments.can_join(job.arguments);
      });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(std::move(job));
    }
    for (std::vector<Job>& group : groups) answer(group);
    return !broken_;
  }

 private:
  struct Job {
    Request request;
    std::string function{};
    Arguments arguments{};
    std::shared_ptr<const Runner> sequence{};
  };

  static std::uint64_t now() {
    const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
    return static_cast<std::uint64_t>(time.count());
  }

  template <class Work>
  OwnedError attempt(Work work) try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    broken_ =
        broken_ || (dynamic_cast<const ArgumentError*>(&error) == nullptr && runner_->is_broken());
    return OwnedError(error_from(error));
  }

  /// Triton ends a sequence that is idle or cancelled, and does not say so. But it starts one only
  /// when it has room, so a full list holds one that has ended: most likely the longest idle.
  std::shared_ptr<const Runner> sequence_of(const Request& request) {
    const std::string id = request.sequence();
    if (id == "0") return runner_->clone();  // a warm-up, which belongs to no sequence
    const auto known = std::ranges::find(sequences_, id, &Sequence::first);
    std::shared_ptr<const Runner> runner;
    if (known != sequences_.end()) {
      runner = known->second;
      sequences_.erase(known);
    }
    if (request.has_flag(sequence_start)) {
      runner.reset();
      if (sequences_.size() >= service_.max_sequences) sequences_.pop_front();
      runner = runner_->clone();
    }
    if (!runner) refuse("the sequence ", id, " has no state here; start it again");
    if (!request.has_flag(sequence_end)) sequences_.emplace_back(id, runner);
    return runner;
  }

  /// Throws for a bad request. Triton still counts that as a step of its sequence, so that comes
  /// first.
  void admit(Job& job) {
    if (service_.isolation == Isolation::by_sequence) job.sequence = sequence_of(job.request);
    const auto& functions = service_.functions;
    job.function = job.request.parameter("entry").value_or(
        functions.size() == 1 ? functions.begin()->first : "");
    if (!functions.contains(job.function)) {
      std::string names;
      for (const auto& each : functions) names.append(names.empty() ? "" : ", ").append(each.first);
      refuse("the request's parameter 'entry' must name one of the functions [", names, ']');
    }
    if (functions.size() > 1) require_own_tensors(job);
    job.arguments =
        read_arguments(job.request, functions.at(job.function), service_.batch.has_value());
    require_shapes(job);
  }

  /// Triton checks names only against those of all the functions together.
  void require_own_tensors(const Job& job) const {
    const Function& own = service_.functions.at(job.function);
    const auto lacks = [](const std::vector<Parameter>& list, const Parameter& tensor) {
      return std::ranges::count(list, tensor.name, &Parameter::name) == 0;
    };
    const bool wants_all = job.request.wanted_outputs() == service_.listed_outputs;
    for (const auto& [name, other] : service_.functions) {
      for (const Parameter& input : other.signature.inputs) {
        if (lacks(own.signature.inputs, input) && job.request.has_input(input.name))
          refuse("the function '", job.function, "' has no input '", input.name, '\'');
      }
      for (const Parameter& result : other.results) {
        if (!wants_all && lacks(own.results, result) && job.request.wants(result.name))
          refuse("the function '", job.function, "' has no output '", result.name, '\'');
      }
    }
  }

  void require_shapes(const Job& job) const {
    const std::int64_t sent = job.arguments.rows;
    const std::int64_t rows =
        service_.independent_rows && service_.batch ? size_for(*service_.batch, sent) : sent;
    std::vector<Shape> shapes;
    shapes.reserve(job.arguments.tensors.size());
    for (const Array& each : job.arguments.tensors)
      shapes.push_back(rows == sent ? each.shape : each.shape.with(0, rows));
    try {
      runner_->check_shapes(job.function, shapes);
    } catch (const ArgumentError& error) {
      if (rows == sent) throw;
      refuse("a request with a first axis of ", sent, " runs in a batch of ", rows, ", where ",
             error.what());
    }
  }

  [[nodiscard]] std::vector<Array> compute(const std::vector<Job>& group) const {
    const Job& first = group.front();
    std::vector<bool> wanted;
    for (const Parameter& result : service_.functions.at(first.function).results)
      wanted.push_back(std::ranges::any_of(
          group, [&](const Job& job) { return job.request.wants(result.name); }));
    const auto call = [&](const Arguments& arguments) {
      if (service_.isolation == Isolation::by_request)
        return runner_->clone()->call(first.function, arguments, wanted);
      return (first.sequence ? *first.sequence : *runner_).call(first.function, arguments, wanted);
    };
    if (!service_.independent_rows || !service_.batch) return call(first.arguments);
    std::vector<const Arguments*> parts;
    parts.reserve(group.size());
    for (const Job& job : group) parts.push_back(&job.arguments);
    return call_in_batches(parts, *service_.batch, call);
  }

  void add_outputs(Job& job, const std::vector<Array>& results, std::int64_t first_row) const {
    const std::vector<Parameter>& names = service_.functions.at(job.function).results;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Array& result = results[i];
      if (!job.request.wants(names[i].name)) continue;
      const std::int64_t rows = job.arguments.rows;
      job.request.add_output(
          names[i].name, result.dtype, service_.batch ? result.shape.with(0, rows) : result.shape,
          service_.batch ? rows_of(result, first_row, rows) : std::span(result.bytes));
    }
  }

  void answer(std::vector<Job>& group) {
    const std::uint64_t begun = now();
    std::vector<Array> results;
    const OwnedError failure = attempt([&] { results = compute(group); });
    const std::uint64_t computed = now();
    std::int64_t rows = 0;
    for (Job& job : group) {
      const OwnedError own = failure ? nullptr : attempt([&] { add_outputs(job, results, rows); });
      rows += job.arguments.rows;
      finish(job, failure ? failure : own, begun, computed);
    }
    if (failure) return;
    succeeded(TRITONBACKEND_ModelInstanceReportBatchStatistics(
        handle_, static_cast<std::uint64_t>(rows), started_, begun, computed, now()));
  }

  void finish(Job& job, const OwnedError& error, std::uint64_t begun, std::uint64_t computed) {
    attempt([&] { job.request.respond(error); });  // it fails only if the client has gone
    succeeded(TRITONBACKEND_ModelInstanceReportStatistics(handle_, job.request.handle(), !error,
                                                          started_, begun, computed, now()));
    succeeded(TRITONBACKEND_RequestRelease(job.request.handle(), release_all));
  }

  using Sequence = std::pair<std::string, std::shared_ptr<const Runner>>;

  InstanceHandle* handle_;
  const Service& service_;
  std::unique_ptr<Runner> runner_;
  std::list<Sequence> sequences_;  // the longest idle first
  std::uint64_t started_ = 0;
  bool broken_ = false;
};

}  // namespace reprise::triton
