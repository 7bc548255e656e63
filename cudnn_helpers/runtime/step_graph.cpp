// A training step as one CUDA graph.
//
// The host packs a step's state and inputs into pinned memory, and a second stream copies them to
// an inbox on the GPU. The graph starts by moving all of that out of the inbox. So once it has
// reported its score, the next batch may arrive while backward and the update go on.

#include "cudnn_helpers/runtime/step_graph.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <vector>

#include "core/dtype.hpp"

namespace lamina::cudnn {
namespace {

/// Where each part lies in what the host sends. The state comes first.
struct Packing {
  explicit Packing(const CaptureRequest& request) {
    for (const std::size_t size : request.input_bytes) {
      inputs.push_back(bytes);
      bytes += aligned(size);
    }
  }

  std::vector<std::size_t> inputs;
  std::size_t bytes = aligned(sizeof(StepState));
};

class StepGraph final : public CapturedStep {
 public:
  StepGraph(const LockedQueue& queue, const GpuUpdate& update, const CaptureRequest& request)
      : gpu_(queue.gpu()),
        packing_(request),
        outbox_(make_pinned(packing_.bytes)),
        report_(make_pinned(sizeof(StepState))),
        copy_stream_(make_stream()),
        has_arrived_(make_event()),
        has_reported_(make_event()),
        inbox_(gpu_, packing_.bytes),
        state_(gpu_, sizeof(StepState)) {
    graph_ = queue.capture(state(), [&] {
      with_float_type(request.parameters.dtype,
                      [&]<class T>() { queue_step<T>(queue, update, request); });
    });
  }

  [[nodiscard]] std::byte* place_of(std::size_t input) override {
    return static_cast<std::byte*>(static_cast<void*>(outbox_)) + packing_.inputs[input];
  }

  StepResult run(Index iteration, const UpdateRule& rule, double loss_scale) override {
    const StepState first_state{
        .rule = rule, .iteration = iteration, .launch = ++launches_, .loss_scale = loss_scale};
    std::memcpy(outbox_, &first_state, sizeof(first_state));
    const LockedQueue queue(gpu_);
    send(queue);
    check(cudaGraphLaunch(graph_, queue.stream()), "launch a training step");
    check(cudaEventSynchronize(has_reported_), "wait for the score");
    // CUDA does not promise that an event within a graph is pending as soon as the graph is
    // launched. If the wait ended early, the report is still the last step's, so wait for the whole
    // stream.
    if (report().launch != launches_) gpu_.synchronize();
    return {report().score, report().norm};
  }

 private:
  [[nodiscard]] StepState* state() const { return reinterpret_cast<StepState*>(state_.data()); }

  [[nodiscard]] StepState report() const {
    StepState copy;
    std::memcpy(&copy, report_, sizeof(copy));
    return copy;
  }

  void send(const LockedQueue& queue) const {
    check(cudaMemcpyAsync(inbox_.data(), outbox_, packing_.bytes, cudaMemcpyHostToDevice,
                          copy_stream_),
          "copy a batch to the GPU");
    record(has_arrived_, copy_stream_);
    check(cudaStreamWaitEvent(queue.stream(), has_arrived_, cudaEventWaitDefault),
          "wait for a batch");
  }

  template <class T>
  void queue_step(const LockedQueue& queue, const GpuUpdate& update,
                  const CaptureRequest& request) const {
    const FlatParameters& flat = request.parameters;
    gpu_.copy(state_.data(), inbox_.data(), state_.size());
    std::vector<const void*> inputs;
    inputs.reserve(packing_.inputs.size());
    for (const std::size_t offset : packing_.inputs) inputs.push_back(inbox_.data() + offset);
    const bool takes_norm = request.clip_norm || request.scales_loss;
    request.queue_passes(inputs, [&](const void* losses) {
      queue_score<T>(queue, update, request, losses);
      if (!takes_norm) queue_report(queue);
    });
    if (request.scales_loss) update.scale_gradients(flat, 1);
    (void)update.queue_penalty(queue, flat);
    if (takes_norm) {
      // The host must wait for it: if it is not finite, this step throws or the loss scale falls.
      queue.launch(1, ClipByNorm{state(), update.queue_squared_norm(queue, flat),
                                 request.clip_norm.value_or(HUGE_VAL)});
      queue_report(queue);
    }
    update.update({.kind = request.updater}, flat);
    if (const Range statistics = request.statistics; statistics.size() > 0) {
      queue.launch(statistics.size(),
                   CopyIfSound<T>{state(), static_cast<const T*>(flat.gradients) + statistics.begin,
                                  static_cast<T*>(flat.values) + statistics.begin});
    }
  }

  /// It comes before backward, and so needs the penalty without its gradients.
  template <class T>
  void queue_score(const LockedQueue& queue, const GpuUpdate& update, const CaptureRequest& request,
                   const void* losses) const {
    FlatParameters values = request.parameters;
    values.gradients = nullptr;
    queue.launch(1, SetScore<T>{.state = state(),
                                .losses = static_cast<const T*>(losses),
                                .batch = request.batch,
                                .penalty = update.queue_penalty(queue, values)});
  }

  void queue_report(const LockedQueue& queue) const {
    check(cudaMemcpyAsync(report_, state(), sizeof(StepState), cudaMemcpyDeviceToHost,
                          queue.stream()),
          "copy the score from the GPU");
    // Without the flag, the event would only order work within the graph.
    check(cudaEventRecordWithFlags(has_reported_, queue.stream(), cudaEventRecordExternal),
          "record an event");
  }

  const Gpu& gpu_;
  Packing packing_;
  Index launches_ = 0;
  PinnedMemory outbox_;
  PinnedMemory report_;
  Stream copy_stream_;
  Event has_arrived_;
  Event has_reported_;
  ExecutableGraph graph_;
  // These are destroyed first, and freeing them waits for a step that still uses the rest.
  Buffer inbox_;
  Buffer state_;  ///< of the step that is running
};

}  // namespace

std::unique_ptr<CapturedStep> GraphCapturer::capture(const CaptureRequest& request) const {
  try {
    return std::make_unique<StepGraph>(LockedQueue(gpu_), update_, request);
  } catch (const Error& error) {
    throw Error(
        fmt::format("the training step cannot be captured as a CUDA graph: {}; set "
                    "runtime.cudnn.graph to false",
                    error.what()));
  }
}

}  // namespace lamina::cudnn
