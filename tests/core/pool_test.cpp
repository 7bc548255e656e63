// The worker pool. These tests also run under ThreadSanitizer.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <limits>
#include <numeric>
#include <thread>
#include <vector>

#include <catch2/catch.hpp>

#include "core/machine.hpp"
#include "core/threads.hpp"

namespace lamina::test {
namespace {

using namespace std::chrono_literals;

/// Uses plain memory, so that the sanitizer sees any hand-over that is not ordered.
bool sums_rightly(int threads, Index tasks) {
  std::vector<Index> values(tasks);
  std::iota(values.begin(), values.end(), 1);
  std::vector<Index> sums(threads);
  parallel_for(threads, tasks, Denormals::keep,
               [&](Index task, int worker) { sums.at(worker) += values[task]; });
  return std::accumulate(sums.begin(), sums.end(), Index{0}) == tasks * (tasks + 1) / 2;
}

Index threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST_CASE("a parallel region runs each task once, and flushes denormals only inside") {
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  std::vector<std::atomic<int>> calls(100);
  std::atomic<int> flushed = 0;
  parallel_for(3, 100, Denormals::flush, [&](Index task, int worker) {
    calls[task] += worker < 3 ? 1 : 2;
    flushed += smallest_normal / 4 == 0 ? 1 : 0;
  });
  CHECK(std::ranges::all_of(calls, [](const auto& count) { return count == 1; }));
  CHECK(flushed == 100);
  CHECK(smallest_normal / 4 > 0);
}

TEST_CASE("as many threads work at once as were asked for, also after they have slept") {
  for (const auto pause : {0ms, 20ms}) {
    std::this_thread::sleep_for(pause);
    std::atomic<int> arrived = 0;
    std::atomic<int> met = 0;
    const auto give_up = std::chrono::steady_clock::now() + 30s;
    parallel_for(4, 4, Denormals::keep, [&](Index, int) {
      ++arrived;
      while (arrived < 4 && std::chrono::steady_clock::now() < give_up) std::this_thread::yield();
      if (arrived == 4) ++met;
    });
    CHECK(met == 4);
  }
}

TEST_CASE("callers share the workers, at any size of region") {
  constexpr int callers = 4;
  constexpr int most_threads = 5;
  REQUIRE(sums_rightly(most_threads, 100));
  const Index before = threads_in_process();
  std::atomic<int> wrong = 0;
  std::atomic<Index> most_seen = 0;
  {
    std::vector<std::jthread> threads(callers);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 2000; ++round) {
          if (!sums_rightly(1 + round % most_threads, round % 67)) ++wrong;
          if (round % 200 == 0) std::this_thread::sleep_for(1ms);  // so that workers sleep too
        }
        most_seen = std::max(most_seen.load(), threads_in_process());
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(most_seen <= before + callers + std::max(visible_cpus() - most_threads, 0));
}

TEST_CASE("a region ends while another caller holds every worker") {
  const int threads = std::max(visible_cpus(), 8);
  std::atomic<int> held = 0;
  std::atomic<bool> is_over = false;
  const std::jthread holder([&] {
    parallel_for(threads, threads, Denormals::keep, [&](Index, int) {
      ++held;
      is_over.wait(false);
    });
  });
  while (held < threads) std::this_thread::sleep_for(1ms);
  CHECK(sums_rightly(threads, 1000));
  is_over = true;
  is_over.notify_all();
}

TEST_CASE("a region may hold another") {
  std::atomic<int> right = 0;
  parallel_for(3, 20, Denormals::keep, [&](Index, int) { right += sums_rightly(3, 50) ? 1 : 0; });
  CHECK(right == 20);
}

}  // namespace
}  // namespace lamina::test
