// Registers every case with Google Benchmark, at one thread and at all, and checks each before it
// is timed.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <iterator>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <benchmark/benchmark.h>

#include "benchmarks/case.hpp"
#include "benchmarks/table_reporter.hpp"
#include "core/threads.hpp"
#include "core/timing.hpp"
#include "cpu_helpers/cpu_backend.hpp"

namespace lamina::benchmarks {
namespace {

std::string full_name(const Case& timed, int threads) {
  std::string name = timed.family;
  for (const auto& key : timed.keys) name += fmt::format("/{}", key.second);
  return fmt::format("{}/threads:{}", name, threads);
}

/// Google Benchmark calls a benchmark many times over. This keeps the latest one's workload, so
/// that each is made and checked once, and only one is in memory.
class Runner {
 public:
  void run(benchmark::State& state, const Case& timed, int threads) {
    if (&timed != case_ || threads != threads_) prepare(timed, threads);
    if (!workload_) return state.SkipWithError(failure_.c_str());
    for ([[maybe_unused]] const auto iteration : state) workload_->run();

    state.SetLabel(dump_json(timed.problem));
    state.counters[threads_counter] = threads;
    state.counters[warm_up_counter] = static_cast<double>(warm_up_calls_);
    state.counters[timed.work.unit == Work::Unit::flops ? "flops_per_second" : "items_per_second"] =
        benchmark::Counter(timed.work.amount, benchmark::Counter::kIsIterationInvariantRate);
  }

  [[nodiscard]] bool all_passed() const { return failure_.empty(); }

 private:
  void prepare(const Case& timed, int threads) {
    if (&timed != case_) workload_.reset();
    case_ = &timed;
    threads_ = threads;
    try {
      if (!workload_) workload_ = timed.make_workload();
      workload_->check(threads);
      constexpr double warm_up_ms = 5;
      warm_up_calls_ = time_calls(1, warm_up_ms, [&] { workload_->run(); }).size();
    } catch (const std::exception& error) {
      workload_.reset();
      failure_ = error.what();
      fmt::print(stderr, "FAILED {}: {}\n", full_name(timed, threads), failure_);
    }
  }

  const Case* case_ = nullptr;
  int threads_ = 0;
  std::unique_ptr<Workload> workload_;  // null if its check failed
  std::size_t warm_up_calls_ = 0;
  std::string failure_;  // the latest
};

void print_help() {
  fmt::print("--longest adds tensors of 2^30 values. The rest is Google Benchmark's:\n");
  benchmark::PrintDefaultHelp();
}

int run(std::vector<char*> arguments) {
  const bool longest =
      std::erase_if(arguments, [](std::string_view word) { return word == "--longest"; }) > 0;
  // Defaults go first, so that the command line overrides them.
  std::string trials = "--benchmark_repetitions=5";
  std::string trial_seconds = "--benchmark_min_time=0.02";
  arguments.insert(arguments.begin() + 1, {trials.data(), trial_seconds.data()});
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data(), print_help);
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;
  benchmark::AddCustomContext("instruction_set", cpu_backend().description());

  std::vector<Case> cases = layer_cases();
  std::ranges::move(tensor_cases(longest), std::back_inserter(cases));
  Runner runner;
  TableReporter reporter;
  const std::set<int> teams{1, available_cpus()};
  for (const Case& timed : cases) {
    for (const int threads : teams) {
      const std::string name = full_name(timed, threads);
      reporter.expect(name, timed);
      const auto body = [&, threads](benchmark::State& state) {
        runner.run(state, timed, threads);
      };
      benchmark::RegisterBenchmark(name.c_str(), body)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  const std::size_t matched = benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::Shutdown();
  if (matched == 0) return 2;
  return runner.all_passed() ? 0 : 1;
}

}  // namespace
}  // namespace lamina::benchmarks

int main(int argc, char** argv) try {
  return lamina::benchmarks::run({argv, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
