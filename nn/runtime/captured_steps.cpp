#include "nn/runtime/captured_steps.hpp"

#include <algorithm>

#include "nn/runtime/batch.hpp"

namespace lamina {
namespace {

/// Each holds a batch on the host and on the device. An epoch needs two.
constexpr std::size_t most_entries = 4;

const StepCapturer* capturer_of(const Blueprint& blueprint) {
  const Backend* first = blueprint.assignments.front().backend;
  const bool runs_all = std::ranges::all_of(
      blueprint.assignments, [&](const Assignment& layer) { return layer.backend == first; });
  const bool has_arena = blueprint.workspace.training == WorkspaceMode::enabled;
  return runs_all && has_arena ? first->step_capturer() : nullptr;
}

/// Has a pass take its batch from the device, and leave its losses there.
class BatchOnDevice final : public Probe {
 public:
  BatchOnDevice(const CapturedBatch& batch, const std::function<void()>& after_forward)
      : batch_(batch), after_forward_(after_forward) {}

  void call(const StepCall& call) override {
    if (call.step.kind == StepKind::conversion && call.step.inputs.front() == 0) {
      call.step.backend->device().copy(call.memory.output, batch_.features,
                                       call.plan.bytes_of(call.plan.values.front()));
    } else if (&call.step == &call.plan.steps.back()) {
      run_output_layer(call);
    } else {
      call.run();
    }
  }

 private:
  void run_output_layer(const StepCall& call) const {
    StepMemory memory = call.memory;
    memory.targets = batch_.targets;
    memory.losses = batch_.losses;
    StepCall{call.plan, call.step, call.direction, memory}.run();
    if (call.direction == Direction::forward) after_forward_();
  }

  CapturedBatch batch_;
  const std::function<void()>& after_forward_;
};

}  // namespace

CapturedSteps::CapturedSteps(const Blueprint& blueprint, Parameters& parameters, Executor& executor)
    : capturer_(capturer_of(blueprint)),
      clip_norm_(clip_norm_of(blueprint.graph.config().updater)),
      parameters_(parameters),
      executor_(executor) {}

void CapturedSteps::note_ordinary_step(Index batch) {
  if (capturer_ == nullptr || can_run(batch)) return;
  const Index moves = executor_.arena_moves();
  entries_.remove_if([&](const Entry& entry) { return entry.arena_moves != moves; });
  if (entries_.size() == most_entries) entries_.pop_front();
  entries_.push_back({batch, moves});
}

bool CapturedSteps::can_run(Index batch) const {
  const auto found = std::ranges::find(entries_, batch, &Entry::batch);
  return found != entries_.end() && found->arena_moves == executor_.arena_moves();
}

StepResult CapturedSteps::run(const std::shared_ptr<const Plan>& plan, const DataSet& batch,
                              Index iteration, const UpdateRule& rule) {
  const TensorView features = stage_features(batch.features, plan->dtype, features_);
  stage_loss_inputs(batch.labels, *plan->output_layer, plan->dtype, targets_);
  entries_.splice(entries_.end(), entries_,
                  std::ranges::find(entries_, plan->key.batch, &Entry::batch));
  Entry& entry = entries_.back();
  if (!entry.step) {
    entry.plan = plan;
    entry.step = capture(*plan, features, rule.kind);
  }
  parameters_.prepared().mark_trained_stale();
  return entry.step->run(features.bytes(), targets_.bytes(), iteration, rule);
}

std::unique_ptr<CapturedStep> CapturedSteps::capture(const Plan& plan, TensorView features,
                                                     UpdateRule::Kind updater) {
  // With no labels and no output, the executor itself moves nothing to or from the device.
  const auto queue_passes = [&](const CapturedBatch& batch, const std::function<void()>& between) {
    BatchOnDevice probe(batch, between);
    executor_.run(plan, parameters_, /*iteration=*/0, {.features = features, .probe = &probe});
  };
  return capturer_->capture({.batch = plan.key.batch,
                             .feature_bytes = features.bytes().size(),
                             .target_bytes = targets_.bytes().size(),
                             .parameters = parameters_.only_buffers(),
                             .statistics = parameters_.only_statistics(),
                             .updater = updater,
                             .clip_norm = clip_norm_,
                             .queue_passes = queue_passes});
}

}  // namespace lamina
