#include "nn/runtime/executor.hpp"

#include <algorithm>

#include "core/team.hpp"
#include "nn/runtime/sequences.hpp"
#include "nn/runtime/values.hpp"

namespace lamina {
namespace {

/// That of a value if it were padded as the features are.
Shape shape_for(const Plan& plan, const Value& value, TensorView features) {
  if (!value.steps) return value.shape;
  return {value.shape[0], value.shape[1], (*value.steps)(steps_of(*plan.graph, features))};
}

}  // namespace

double Executor::run(const Plan& plan, const Parameters& parameters, Index iteration,
                     const Pass& pass) {
  inputs_.stage(plan, pass.batch,
                pass.loss_scale * (pass.share == nullptr ? 1 : pass.share->weight()),
                pass.output_gradient);
  Execution execution(
      workspace_, plan, parameters,
      {iteration, pass.share, pass.probe, pass.runner, inputs_.lengths(), pass.state});
  for (const PlanInput& input : plan.inputs) execution.give(input, inputs_[input.role]);

  auto output = plan.outputs.begin();
  const auto fetch_outputs_at = [&](Index time) {
    for (; output != plan.outputs.end() && output->time == time; ++output) {
      fetch(plan, *output, execution.address_of(*output), pass);
    }
  };
  for (Index step = 0; step < std::ssize(plan.steps); ++step) {
    execution.call(step, Direction::forward);
    fetch_outputs_at(step);
  }
  execution.backward();
  fetch_outputs_at(plan.end_time());
  if (pass.state != nullptr) pass.state->advance(plan.graph->steps());
  return plan.key.loss ? mean_of(losses_) / pass.loss_scale : 0;
}

void Executor::fetch(const Plan& plan, const PlanOutput& output, const void* memory,
                     const Pass& pass) {
  const auto download_to = [&](void* place) {
    if (place != nullptr) download(plan, output.value, memory, pass.batch.features, place);
  };
  switch (output.role) {
    case PlanOutput::Role::output: download_to(pass.output); break;
    case PlanOutput::Role::feature_gradient: download_to(pass.feature_gradient); break;
    case PlanOutput::Role::losses:
      read_value(plan, output.value, memory, losses_);
      download_to(pass.losses);
      break;
    case PlanOutput::Role::layer_output:
      if (pass.layer_outputs == nullptr) break;
      const Value& value = plan.values[output.value];
      pass.layer_outputs->emplace_back(shape_for(plan, value, pass.batch.features), value.dtype);
      download_to(pass.layer_outputs->back().bytes().data());
  }
}

void Executor::download(const Plan& plan, Index value, const void* memory, TensorView features,
                        void* to) {
  const Value& stored = plan.values[value];
  const Shape wanted = shape_for(plan, stored, features);
  if (wanted == stored.shape) return download_value(plan, value, memory, to);
  read_value(plan, value, memory, unfitted_);
  const Lengths common{.steps = std::min(stored.shape[2], wanted[2])};
  copy_steps(unfitted_, {stored.shape[2], common}, stored.dtype, to, wanted[2]);
}

void Executor::release_memory() {
  workspace_.release_memory();
  inputs_ = {};
  unfitted_ = {};
}

}  // namespace lamina
