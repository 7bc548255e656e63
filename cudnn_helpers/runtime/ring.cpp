#include "cudnn_helpers/runtime/ring.hpp"

#include <fmt/core.h>

#include <exception>
#include <thread>

namespace lamina::cudnn {
namespace {

class GpuSums final : public Sums, SideWork {
 public:
  GpuSums(const LockedQueue& queue, Team& team, std::chrono::seconds patience)
      : gpu_(queue.gpu()),
        patience_(patience),
        stream_(make_stream()),
        ready_(make_event()),
        ring_(connect_gpus(team)) {
    gpu_.watch(*this);
  }
  ~GpuSums() override { gpu_.forget(*this); }

  void start_sum(void* values, Index count, DType dtype) override {
    const LockedQueue queue(gpu_);
    attempt([&] {
      record(ready_, queue.stream());
      check(cudaStreamWaitEvent(stream_, ready_, 0), "wait for an event");
      ring_->add_up(values, count, dtype, stream_);
    });
    throw_any_failure();
  }

  void finish_sums() override {
    const LockedQueue queue(gpu_);
    settle();
    throw_any_failure();
  }

 private:
  void settle() noexcept override {
    attempt([&] { wait(); });
  }

  /// After the first failure, which aborts the sums, it does nothing.
  template <class Action>
  void attempt(const Action& action) noexcept {
    try {
      if (!failure_) action();
    } catch (...) {
      failure_ = std::current_exception();
      ring_.reset();
    }
  }

  void throw_any_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  /// It polls, because a sum whose peer has died never ends.
  void wait() const {
    using namespace std::chrono;
    const auto start = steady_clock::now();
    while (!has_finished()) {
      ring_->require_no_failure();
      const auto waited = steady_clock::now() - start;
      if (waited > patience_) {
        throw Error(fmt::format(
            "the GPUs have not added up their gradients in {} s; look for a rank that has stopped, "
            "and see what NCCL_DEBUG=WARN prints",
            patience_.count()));
      }
      // A sleep would lengthen every ordinary step.
      waited < seconds(1) ? std::this_thread::yield()
                          : std::this_thread::sleep_for(milliseconds(1));
    }
    ring_->require_no_failure();
  }

  [[nodiscard]] bool has_finished() const {
    const cudaError_t status = cudaStreamQuery(stream_);
    if (status != cudaErrorNotReady) check(status, "add up the GPUs' gradients");
    return status == cudaSuccess;
  }

  const Gpu& gpu_;
  std::chrono::seconds patience_;
  Stream stream_;
  Event ready_;
  std::unique_ptr<Ring> ring_;  ///< null after a failure
  std::exception_ptr failure_;
};

}  // namespace

std::shared_ptr<Sums> make_gpu_sums(const Gpu& gpu, Team& team, std::chrono::seconds patience) {
  return std::make_shared<GpuSums>(LockedQueue(gpu), team, patience);
}

}  // namespace lamina::cudnn
