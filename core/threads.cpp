#include "core/threads.hpp"

#include <pthread.h>
#include <sys/resource.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <locale>

#include <fmt/core.h>
#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/limits.hpp"
#include "core/machine.hpp"
#include "core/worker_pool.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

#if defined(__x86_64__)
using FloatControl = unsigned;
constexpr FloatControl flush_bits = 0x8040;  // flush-to-zero and denormals-are-zero
FloatControl float_control() { return _mm_getcsr(); }
void set_float_control(FloatControl bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
using FloatControl = std::uint64_t;
constexpr FloatControl flush_bits = FloatControl{1} << 24;
FloatControl float_control() {
  FloatControl bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(FloatControl bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
using FloatControl = unsigned;
constexpr FloatControl flush_bits = 0;
FloatControl float_control() { return 0; }
void set_float_control(FloatControl /*bits*/) {}
#endif

class DenormalScope {
 public:
  explicit DenormalScope(Denormals denormals) : previous_(float_control()) {
    set_float_control(denormals == Denormals::flush ? previous_ | flush_bits
                                                    : previous_ & ~flush_bits);
  }
  DenormalScope(const DenormalScope&) = delete;
  DenormalScope& operator=(const DenormalScope&) = delete;
  ~DenormalScope() { set_float_control(previous_); }

 private:
  FloatControl previous_;
};

std::ifstream open_numbers(const fs::path& file) {
  std::ifstream stream(file);
  stream.imbue(std::locale::classic());
  return stream;
}

/// The whole CPUs that one cgroup's quota is worth. "max", -1 and a missing file mean no limit.
Index quota_of(const fs::path& group) {
  Index quota = 0;
  Index period = 0;
  if (!(open_numbers(group / "cpu.max") >> quota >> period)) {
    open_numbers(group / "cpu.cfs_quota_us") >> quota;
    open_numbers(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : limits::threads;
}

/// How many threads have their stacks within one of `parts` equal parts of `ulimit -v`.
Index threads_within_address_space(rlim_t parts) {
  rlimit space{};
  pthread_attr_t defaults;
  if (getrlimit(RLIMIT_AS, &space) != 0 || pthread_attr_init(&defaults) != 0)
    return limits::threads;
  std::size_t stack_bytes = 1;
  pthread_attr_getstacksize(&defaults, &stack_bytes);
  pthread_attr_destroy(&defaults);
  return static_cast<Index>(
      std::clamp<rlim_t>(space.rlim_cur / parts / stack_bytes, 1, limits::threads));
}

/// The tasks of one parallel region. A worker starts on a run of its own, so that it reads memory
/// in order, and finds what it wrote in the last step still in its cache. It then helps with the
/// others' runs, so the tasks get done whether or not every worker comes.
class Region {
 public:
  Region(int threads, Index tasks, Denormals denormals, detail::TaskFunction function,
         const void* body)
      : count_(std::min<Index>(threads, most_runs)),
        tasks_(tasks),
        denormals_(denormals),
        function_(function),
        body_(body) {
    for (Index run = 0; run < count_; ++run) runs_[run].next = start_of(run);
  }

  void work(int worker) {
    const DenormalScope scope(denormals_);
    for (Index visited = 0; visited < count_; ++visited) {
      const Index run = (worker + visited) % count_;
      const Index end = start_of(run + 1);
      const std::atomic_ref next(runs_[run].next);
      if (next.load(std::memory_order_relaxed) >= end) continue;
      for (Index task = next++; task < end; task = next++) function_(body_, task, worker);
    }
  }

 private:
  static constexpr Index most_runs = 64;
  struct alignas(64) Run {
    Index next;
  };

  [[nodiscard]] Index start_of(Index run) const { return ceil_div(tasks_ * run, count_); }

  Index count_;
  Index tasks_;
  Denormals denormals_;
  detail::TaskFunction function_;
  const void* body_;
  std::array<Run, most_runs> runs_;
};

}  // namespace

int cpus_within_quota(int visible, const fs::path& root) {
  Index cpus = visible;
  for (const fs::path& group : cgroups_of("cpu", root)) cpus = std::min(cpus, quota_of(group));
  return static_cast<int>(std::max<Index>(cpus, 1));
}

int available_cpus() {
  return std::min(cpus_within_quota(visible_cpus(), "/"),
                  static_cast<int>(threads_within_address_space(8)));
}

int thread_count(std::optional<Index> wanted) {
  if (!wanted) return available_cpus();
  if (const Index most = threads_within_address_space(2); *wanted > most) {
    throw InputError(fmt::format(
        "runtime.threads: {} is past the limit of {} that ulimit -v leaves room for; ask for fewer",
        *wanted, most));
  }
  return static_cast<int>(*wanted);
}

void detail::run_tasks(int threads, Index tasks, Denormals denormals, TaskFunction function,
                       const void* body) {
  if (threads <= 1 || tasks <= 1) {
    const DenormalScope scope(denormals);
    for (Index task = 0; task < tasks; ++task) function(body, task, 0);
    return;
  }
  threads = static_cast<int>(std::min<Index>(threads, tasks));
  Region region(threads, tasks, denormals, function, body);
  run_with_workers(threads, {[](void* context, int worker_id) {
                               static_cast<Region*>(context)->work(worker_id);
                             },
                             &region});
}

}  // namespace lamina
