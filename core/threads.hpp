#pragma once

#include <filesystem>
#include <optional>

#include <lamina/shape.hpp>

namespace lamina {

/// The CPUs that this process may use, by its affinity and its cgroup's quota, and no more than
/// have their stacks in an eighth of `ulimit -v`.
[[nodiscard]] int available_cpus();

/// `wanted`, or else the available CPUs. Throws InputError if their stacks could not fit.
[[nodiscard]] int thread_count(std::optional<Index> wanted);

/// `visible` CPUs, cut down to the quota of the cgroups (v1 or v2) that `root`/proc/self/cgroup
/// names under `root`/sys/fs/cgroup.
[[nodiscard]] int cpus_within_quota(int visible, const std::filesystem::path& root);

/// Whether a parallel region treats denormal numbers as zero. They cost up to a hundred cycles
/// each, and decaying velocities produce many. The caller's own setting is restored afterwards.
enum class Denormals { keep, flush };

namespace detail {
using TaskFunction = void (*)(const void* body, Index task, int worker);
void run_tasks(int threads, Index tasks, Denormals denormals, TaskFunction function,
               const void* body);
}  // namespace detail

/// Calls `body(task, worker)` for each task, on up to `threads` threads, without allocating.
/// `worker` is below `threads` and picks scratch memory. Which worker gets a task varies from run
/// to run, so no result may depend on it. `body` must not throw.
template <class Body>
void parallel_for(int threads, Index tasks, Denormals denormals, const Body& body) {
  detail::run_tasks(
      threads, tasks, denormals,
      [](const void* erased, Index task, int worker) {
        (*static_cast<const Body*>(erased))(task, worker);
      },
      &body);
}

}  // namespace lamina
