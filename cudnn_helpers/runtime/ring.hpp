#pragma once

// Sums between the GPUs of several ranks.

#include <chrono>
#include <memory>

#include "core/team.hpp"
#include "cudnn_helpers/runtime/gpu.hpp"

namespace lamina::cudnn {

/// Destroying it aborts the sums that have not ended.
class Ring {
 public:
  Ring() = default;
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  virtual ~Ring() = default;

  /// Queues a sum in place.
  virtual void add_up(void* values, Index count, DType dtype, cudaStream_t stream) = 0;
  /// Throws an Error if a queued sum has failed, as when a link breaks.
  virtual void require_no_failure() const = 0;
};

/// Every rank calls it, with its own GPU current. It connects them through NCCL, for which the
/// tests link a stand-in.
[[nodiscard]] std::unique_ptr<Ring> connect_gpus(Team& team);

/// Its sums run on a stream of their own, beside the backward pass. If one fails, or a wait for
/// them lasts longer than `patience`, all are aborted, and that call and every later one throws.
[[nodiscard]] std::shared_ptr<Sums> make_gpu_sums(
    const Gpu& gpu, Team& team, std::chrono::seconds patience = std::chrono::minutes(10));

}  // namespace lamina::cudnn
