#include "cudnn_helpers/runtime/ring.hpp"

namespace lamina::cudnn {
namespace {

class GpuSums final : public Sums {
 public:
  GpuSums(const LockedQueue& queue, Team& team)
      : gpu_(queue.gpu()),
        stream_(make_stream()),
        ready_(
            [](cudaEvent_t* event) {
              return cudaEventCreateWithFlags(event, cudaEventDisableTiming);
            },
            "create an event"),
        ring_(connect_gpus(team)) {}

  void start_sum(void* values, Index count, DType dtype) override {
    const LockedQueue queue(gpu_);
    check(cudaEventRecordWithFlags(ready_, queue.stream(), cudaEventRecordDefault),
          "record an event");
    check(cudaStreamWaitEvent(stream_, ready_, 0), "wait for an event");
    ring_->add_up(values, count, dtype, stream_);
  }

  void finish_sums() override {
    const LockedQueue queue(gpu_);
    check(cudaStreamSynchronize(stream_), "add up the GPUs' gradients");
  }

 private:
  const Gpu& gpu_;
  Stream stream_;
  Owned<cudaEvent_t, cudaEventDestroy> ready_;
  std::unique_ptr<Ring> ring_;
};

}  // namespace

std::shared_ptr<Sums> make_gpu_sums(const Gpu& gpu, Team& team) {
  return std::make_shared<GpuSums>(LockedQueue(gpu), team);
}

}  // namespace lamina::cudnn
