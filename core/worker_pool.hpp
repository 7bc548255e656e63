#pragma once

// The process's worker threads, which all networks share.

namespace lamina {

/// Work that any number of threads may join, and that is finished once `run` has returned on all
/// that did. `worker_id` is 0 on the caller's thread, and differs between the threads.
struct SharedJob {
  void (*run)(void* context, int worker_id);
  void* context;
};

/// Runs `job` on this thread, and offers it to up to `threads - 1` idle workers. It waits only for
/// those that took it up, so a worker that gets no core delays nothing. It allocates only to start
/// a worker, and makes do with fewer if one cannot start. A job within a job gets no workers.
void run_with_workers(int threads, SharedJob job);

}  // namespace lamina
