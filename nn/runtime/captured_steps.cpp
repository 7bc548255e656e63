#include "nn/runtime/captured_steps.hpp"

#include <algorithm>

#include "core/threads.hpp"

namespace lamina {
namespace {

/// Each holds a batch on the host and on the device. An epoch needs two.
constexpr std::size_t most_entries = 4;

const StepCapturer* capturer_of(const Blueprint& blueprint) {
  const Backend* first = blueprint.assignments.front().backend;
  const bool runs_all = std::ranges::all_of(
      blueprint.assignments, [&](const Assignment& layer) { return layer.backend == first; });
  const bool has_arena = blueprint.workspace.training == WorkspaceMode::enabled;
  const bool updates_on_host = std::holds_alternative<Muon>(blueprint.graph.config().updater);
  return runs_all && has_arena && !updates_on_host ? first->step_capturer() : nullptr;
}

/// One thread would take longer over a large batch than a GPU takes to train on it.
void copy_in_parallel(std::span<const std::byte> from, std::byte* to, int threads) {
  const Blocks parts(std::ssize(from), Index{1} << 20);
  parallel_for(threads, parts.count(), Denormals::keep, [&](Index task, int /*worker*/) {
    std::ranges::copy(from.subspan(parts[task].begin, parts[task].size()), to + parts[task].begin);
  });
}

bool has_pixels(const StagedInputs& staged, PlanInput::Role role) {
  return staged[role].dtype() == DType::uint8;
}

/// Runs a plan whose inputs are on its device already, in the types of the staged ones, and leaves
/// its outputs there.
void queue_passes(Engine& engine, const Plan& plan, const StagedInputs& staged,
                  std::span<const void* const> inputs, const AfterForward& after_forward) {
  Execution execution(engine.training_workspace(), plan, engine.parameters(), {});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = plan.values[plan.inputs[i].value];
    void* place = execution.address_of(plan.inputs[i]);
    if (has_pixels(staged, plan.inputs[i].role)) {
      pixel_device_of(plan)->copy_pixels(place, value.dtype, inputs[i], value.shape.elements());
    } else {
      value.backend->device().copy(place, inputs[i], value.bytes());
    }
  }
  execution.forward();
  after_forward(execution.address_of(
      *std::ranges::find(plan.outputs, PlanOutput::Role::losses, &PlanOutput::role)));
  execution.backward();
}

}  // namespace

CapturedSteps::CapturedSteps(Engine& engine)
    : engine_(engine),
      capturer_(engine.parameters().partitions() == 1 ? capturer_of(engine.blueprint()) : nullptr) {
}

void CapturedSteps::note_step(Index batch) {
  if (capturer_ == nullptr || can_run(batch)) return;
  // The updater has no state yet if float16 has skipped every step so far.
  if (!engine_.parameters().has_state()) return;
  const Index moves = engine_.training_workspace().arena_moves();
  entries_.remove_if([&](const Entry& entry) { return entry.arena_moves != moves; });
  if (entries_.size() == most_entries) entries_.pop_front();
  entries_.push_back({batch, moves});
}

bool CapturedSteps::can_run(Index batch) const {
  const auto found = std::ranges::find(entries_, batch, &Entry::batch);
  return found != entries_.end() &&
         found->arena_moves == engine_.training_workspace().arena_moves();
}

StepResult CapturedSteps::run(const BatchView& batch, const UpdateRule& rule) {
  const Index examples = batch.features.shape()[0];
  entries_.splice(entries_.end(), entries_, std::ranges::find(entries_, examples, &Entry::batch));
  Entry& entry = entries_.back();
  if (!entry.plan) entry.plan = engine_.plan(PlanKey::training(examples));
  inputs_.stage(*entry.plan, batch, engine_.loss_scale());
  std::unique_ptr<CapturedStep>& step =
      has_pixels(inputs_, PlanInput::Role::features) ? entry.pixel_step : entry.step;
  if (!step) step = capture(*entry.plan, rule.kind);
  for (std::size_t i = 0; i < entry.plan->inputs.size(); ++i) {
    copy_in_parallel(inputs_[entry.plan->inputs[i].role].bytes(), step->place_of(i),
                     entry.plan->threads);
  }
  engine_.parameters().prepared().mark_trained_stale();
  return step->run(engine_.progress().iteration, rule, engine_.loss_scale());
}

std::unique_ptr<CapturedStep> CapturedSteps::capture(const Plan& plan, UpdateRule::Kind updater) {
  CaptureRequest request{.batch = plan.key.batch,
                         .parameters = engine_.parameters().only_buffers(),
                         .statistics = engine_.parameters().only_statistics(),
                         .updater = updater,
                         .clip_norm = clip_norm_of(engine_.graph().config().updater),
                         .scales_loss = engine_.scales_loss(),
                         .queue_passes = [&](auto inputs, const AfterForward& after_forward) {
                           queue_passes(engine_, plan, inputs_, inputs, after_forward);
                         }};
  for (const PlanInput& input : plan.inputs) {
    request.input_bytes.push_back(inputs_[input.role].bytes().size());
  }
  return capturer_->capture(request);
}

}  // namespace lamina
