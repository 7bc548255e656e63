#include "nn/runtime/executor.hpp"

#include <algorithm>

#include "core/team.hpp"
#include "nn/runtime/values.hpp"

namespace lamina {

double Executor::run(const Plan& plan, const Parameters& parameters, Index iteration,
                     const Pass& pass) {
  inputs_.stage(plan, pass.batch,
                pass.loss_scale * (pass.share == nullptr ? 1 : pass.share->weight()),
                pass.output_gradient);
  Execution execution(workspace_, plan, parameters,
                      {iteration, pass.share, pass.probe, pass.runner});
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
  return plan.key.loss ? mean_of(losses_) / pass.loss_scale : 0;
}

void Executor::fetch(const Plan& plan, const PlanOutput& output, const void* memory,
                     const Pass& pass) {
  const auto download_to = [&](void* place) {
    if (place != nullptr) download_value(plan, output.value, memory, place);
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
      pass.layer_outputs->push_back(read_value(plan, output.value, memory));
  }
}

void Executor::release_memory() {
  workspace_.release_memory();
  inputs_ = {};
}

}  // namespace lamina
