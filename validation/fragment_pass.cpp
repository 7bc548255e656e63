#include "validation/fragment_pass.hpp"

#include <lamina/error.hpp>
#include "nn/runtime/batch.hpp"
#include "nn/runtime/values.hpp"

namespace lamina::validation {
namespace {

PlanKey kept_open(PlanKey key) {
  key.offered_layout = key.offered_layout.value_or(Layout::nchw);
  key.keeps_values = true;
  return key;
}

Blueprint in_precision(Blueprint blueprint, Precision precision) {
  check_precision(precision, blueprint.graph.dtype());
  blueprint.precision = precision;
  return blueprint;
}

/// The i-th of a plan's inputs or outputs that have this role.
template <class Port>
const Port& port_of(const std::vector<Port>& ports, typename Port::Role role, std::size_t i = 0) {
  for (const Port& port : ports) {
    if (port.role == role && i-- == 0) return port;
  }
  throw Error("the plan was asked for a value that it does not declare");
}

}  // namespace

FragmentPass::FragmentPass(const Fragment& fragment, const Backend& backend, int threads,
                           const PlanKey& key, Precision precision, const PassContext& context)
    : device_(backend.device()),
      lengths_(context.lengths),
      blueprint_(in_precision({fragment, backend, threads}, precision)),
      plan_(make_plan(blueprint_, kept_open(key))),
      parameters_(blueprint_),
      execution_(workspace_, plan_, parameters_, context) {
  if (!key.only_predicts()) parameters_.reserve_gradients();
  // Fresh memory may still hold the right results from another back end's pass. These bytes are
  // NaN in either precision, so whatever a helper fails to write shows.
  execution_.fill_memory(0xff);
}

void FragmentPass::give(PlanInput::Role role, TensorView values, std::size_t i) {
  execution_.give(port_of(plan_.inputs, role, i), values);
}

Tensor FragmentPass::read(PlanOutput::Role role, std::size_t i) {
  const PlanOutput& output = port_of(plan_.outputs, role, i);
  return read_value(plan_, output.value, execution_.address_of(output));
}

void FragmentPass::set_input(std::size_t i, TensorView values) {
  give(PlanInput::Role::features, values, i);
}

void FragmentPass::set_labels(TensorView labels) {
  LossInputs staged;
  staged.stage(layers().back(), plan_.dtype, labels, {}, 1,
               lengths_.empty() ? nullptr : lengths_.data());
  give(PlanInput::Role::targets, staged.targets);
  give(PlanInput::Role::weights, staged.weights);
  give(PlanInput::Role::class_weights, staged.class_weights);
}

void FragmentPass::set_output(TensorView values) {
  const PlanOutput& output = port_of(plan_.outputs, PlanOutput::Role::output);
  write_value(plan_, output.value, values, execution_.address_of(output));
}

void FragmentPass::set_output_gradient(TensorView values) {
  give(PlanInput::Role::output_gradient, values);
}

void FragmentPass::forward() {
  execution_.forward();
  device_.synchronize();
}

void FragmentPass::backward() {
  execution_.backward();
  device_.synchronize();
}

}  // namespace lamina::validation
