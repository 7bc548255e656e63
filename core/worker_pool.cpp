#include "core/worker_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>

#include "core/limits.hpp"
#include "core/machine.hpp"

namespace lamina {
namespace {

using Clock = std::chrono::steady_clock;

/// Longer than the gaps between the regions of a step, so that a worker is awake for the next one.
constexpr std::chrono::microseconds spin_time(100);

/// Whether a spinning thread yields its core to another that wants it. An idle worker yields. A
/// caller does not, since it would get the core back a whole time slice later, with its step still
/// to run.
enum class Spin { busy, yielding };

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Lets one thread wait for a condition that another makes true. `std::atomic::wait` would do, but
/// it counts sleepers in a table that all addresses share, so one would cost every call a syscall.
class Event {
 public:
  template <class Condition>
  void wait_until(const Condition& holds, Spin spin) {
    if (holds()) return;
    for (const auto end = Clock::now() + spin_time; Clock::now() < end;) {
      for (int i = 0; i < 64; ++i) {
        if (holds()) return;
        relax();
      }
      if (spin == Spin::yielding) sched_yield();
    }
    for (is_asleep_ = 1; !holds(); is_asleep_ = 1) futex(FUTEX_WAIT_PRIVATE);
    is_asleep_ = 0;
  }

  void notify() {
    if (is_asleep_ != 0 && is_asleep_.exchange(0) != 0) futex(FUTEX_WAKE_PRIVATE);
  }

 private:
  /// Sleeps while the word is 1, or wakes one sleeper.
  void futex(int operation) { syscall(SYS_futex, &is_asleep_, operation, 1, nullptr, nullptr, 0); }

  std::atomic<std::uint32_t> is_asleep_ = 0;
};

thread_local bool is_in_job = false;

/// A thread, and the place where callers hand it a job. The caller that has claimed it owns the
/// members that are not atomic.
class alignas(128) Worker {
 public:
  /// Returns false if the system refuses another thread.
  [[nodiscard]] bool start() {
    state_ = State::idle;  // in a forked child, it may still be as the parent left it
    // A thread inherits the mask. The host's signals then go to the host's own threads.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, own);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    const bool has_started = pthread_create(&thread_, nullptr, &Worker::serve, this) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return has_started;
  }

  [[nodiscard]] bool claim() { return state_ == State::idle && move(State::idle, State::claimed); }

  /// `next` links the workers that one caller has claimed.
  void offer(SharedJob job, int worker_id, Worker* next) {
    job_ = job;
    worker_id_ = worker_id;
    next_ = next;
    state_ = State::offered;
    offer_event_.notify();
  }

  /// Takes the offer back, or else waits for the job to end. Returns the next claimed worker.
  Worker* release() {
    Worker* next = next_;
    if (move(State::offered, State::idle)) return next;
    done_event_.wait_until([&] { return state_ == State::done; }, Spin::busy);
    state_ = State::idle;
    return next;
  }

  /// Ends the thread of a claimed worker, which stays claimed.
  void stop() {
    state_ = State::stopped;
    offer_event_.notify();
    pthread_join(thread_, nullptr);
  }

 private:
  enum class State { idle, claimed, offered, working, done, stopped };

  bool move(State from, State to) { return state_.compare_exchange_strong(from, to); }

  static void* serve(void* address) {
    Worker& self = *static_cast<Worker*>(address);
    pthread_setname_np(pthread_self(), "lamina-worker");
    is_in_job = true;
    while (self.state_ != State::stopped) {
      self.offer_event_.wait_until(
          [&] {
            const State state = self.state_;
            return state == State::offered || state == State::stopped;
          },
          Spin::yielding);
      if (!self.move(State::offered, State::working)) continue;
      self.job_.run(self.job_.context, self.worker_id_);
      self.state_ = State::done;
      self.done_event_.notify();
    }
    return nullptr;
  }

  std::atomic<State> state_ = State::idle;
  Event offer_event_;
  Event done_event_;
  SharedJob job_{};
  int worker_id_ = 0;
  Worker* next_ = nullptr;
  pthread_t thread_{};
};

/// It takes no lock and needs no construction, so it works at any time: while statics are made or
/// destroyed, and in the child of a fork that came in the middle of another thread's call.
class Pool {
 public:
  /// Returns the list of the workers that have the offer. They are asked in a fixed order, so a
  /// worker id usually stays on one core, whose cache holds what it wrote in the last step.
  [[nodiscard]] Worker* offer(int threads, SharedJob job) {
    Worker* claimed = nullptr;
    for (int index = 0, worker_id = 1; worker_id < threads && (index < size_ || grow(threads));
         ++index) {
      Worker& worker = workers_[index];
      if (!worker.claim()) continue;
      worker.offer(job, worker_id++, claimed);
      claimed = &worker;
    }
    return claimed;
  }

  /// Only the thread that forked lives on in the child, which starts workers of its own.
  void forget_workers() {
    size_ = 0;
    may_grow_ = true;
  }

  /// A worker that another thread is still using is left to it.
  void close() {
    may_grow_ = false;
    for (int index = 0; index < size_; ++index) {
      if (workers_[index].claim()) workers_[index].stop();
    }
  }

 private:
  /// Callers that run at the same time share the workers, once there is one for each CPU.
  bool grow(int threads) {
    if (!may_grow_ || size_ + 1 >= std::max(threads, visible_cpus())) return false;
    if (size_ == std::ssize(workers_) || !may_grow_.exchange(false)) return false;
    if (!workers_[size_].start()) return false;  // and no other is tried, since trying is slow
    ++size_;
    may_grow_ = true;
    return true;
  }

  std::array<Worker, limits::threads> workers_;
  std::atomic<int> size_ = 0;
  std::atomic<bool> may_grow_ = true;
};

constinit Pool pool;

/// Lamina may be part of a shared library, whose code no thread may be in once it is unloaded.
struct PoolLifetime {
  PoolLifetime() {
    pthread_atfork(nullptr, nullptr, [] { pool.forget_workers(); });
  }
  PoolLifetime(const PoolLifetime&) = delete;
  PoolLifetime& operator=(const PoolLifetime&) = delete;
  ~PoolLifetime() { pool.close(); }
};

const PoolLifetime pool_lifetime;

}  // namespace

void run_with_workers(int threads, SharedJob job) {
  if (is_in_job) {
    job.run(job.context, 0);
    return;
  }
  is_in_job = true;
  Worker* claimed = pool.offer(threads, job);
  job.run(job.context, 0);
  while (claimed != nullptr) claimed = claimed->release();
  is_in_job = false;
}

}  // namespace lamina
