// The parts of a training step, for loops that the caller writes.

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include <lamina/error.hpp>
#include "nn/model/class_balance.hpp"
#include "nn/model/network_state.hpp"
#include "nn/model/schedule_length.hpp"

namespace lamina {
namespace {

using Role = Parameters::Role;

void check_given(const Parameters& parameters, const NamedTensors& given, Role role) {
  const bool are_gradients = role == Role::trained;
  for (const auto& [name, tensor] : given) {
    const Parameters::Entry& entry = parameters.at(name);
    if (entry.role != role) {
      throw InputError(fmt::format("\"{}\" is {}, so it cannot be among the {}; leave it out", name,
                                   entry.role == Role::frozen ? "frozen"
                                   : are_gradients            ? "a running statistic"
                                                              : "trained",
                                   are_gradients ? "gradients" : "statistics"));
    }
    if (tensor.shape() != entry.spec->shape) {
      throw InputError(fmt::format("the {} of \"{}\" is {}, but should be {}, as the parameter is",
                                   are_gradients ? "gradient" : "next value", name,
                                   to_string(tensor.shape()), to_string(entry.spec->shape)));
    }
    if (!are_gradients && !all_finite(tensor)) {
      throw DivergenceError(fmt::format(
          "the next value of \"{}\" is not finite; look for NaN or infinity in the batch", name));
    }
  }
}

BackwardResult backward_from(Engine& engine, const BatchView& batch, TensorView output_gradient,
                             Mode mode) {
  const Index examples = engine.check(batch);
  const Shape expected = engine.output_shape(batch.features);
  if (output_gradient.shape() != expected) {
    throw InputError(fmt::format(
        "the output's gradient is {}, but should be {}, as the output for these features is",
        to_string(output_gradient.shape()), to_string(expected)));
  }
  return engine.backward(
      {.batch = examples, .mode = mode, .backward = true, .feature_gradient = true},
      {.batch = batch, .output_gradient = output_gradient});
}

}  // namespace

Gradients MultiLayerNetwork::gradients(const DataSet& batch) const {
  require_counted_classes(state_->engine.graph());
  Engine& engine = state_->engine;
  BackwardResult result = engine.backward(PlanKey::training(engine.check(batch)), {batch});
  return {result.score, std::move(result.output), std::move(result.gradients)};
}

BackwardResult MultiLayerNetwork::backward(const DataSet& batch, Mode mode) const {
  PlanKey key = PlanKey::to_the_features(state_->engine.check(batch));
  key.mode = mode;
  return state_->engine.backward(key, {batch});
}

BackwardResult MultiLayerNetwork::backward(TensorView features, TensorView output_gradient,
                                           Mode mode) const {
  return backward_from(state_->engine, features, output_gradient, mode);
}

BackwardResult MultiLayerNetwork::backward(const PaddedSequences& sequences,
                                           TensorView output_gradient, Mode mode) const {
  return backward_from(state_->engine, sequences, output_gradient, mode);
}

void MultiLayerNetwork::apply_gradients(const NamedTensors& gradients,
                                        const NamedTensors& statistics) {
  if (team() != nullptr) {
    throw InputError("given gradients would not reach the other ranks; train a team with fit");
  }
  require_given_schedule_length(*this);
  Parameters& parameters = state_->engine.parameters();
  check_given(parameters, gradients, Role::trained);
  check_given(parameters, statistics, Role::statistic);
  // A running statistic's place in the gradient buffer holds its next value.
  for (const Parameters::Entry& entry : parameters.entries()) {
    const NamedTensors& given = entry.role == Role::trained ? gradients : statistics;
    if (const auto found = given.find(entry.name); found != given.end()) {
      parameters.set_gradient(entry, found->second);
    } else if (entry.role == Role::statistic) {
      parameters.set_gradient(entry, parameters.value(entry));
    } else if (entry.role == Role::trained) {
      throw InputError(fmt::format(
          "there is no gradient for \"{}\" of {}; give one for each trained parameter, or freeze "
          "its layer",
          entry.name, to_string(entry.spec->shape)));
    }
  }
  parameters.reserve_gradients();
  state_->solver.apply_gradients();
}

double MultiLayerNetwork::learning_rate() const { return state_->solver.rule().rate; }

void MultiLayerNetwork::set_learning_rate(const LearningRate& rate) {
  state_->engine.set_learning_rate(rate);
  state_->schedule_epochs.reset();
}

double MultiLayerNetwork::learning_rate_factor() const {
  return state_->engine.progress().learning_rate_factor;
}

void MultiLayerNetwork::set_learning_rate_factor(double factor) {
  if (!std::isfinite(factor) || factor < 0) {
    throw InputError(
        fmt::format("the learning rate's factor is {}; give a finite number from 0", factor));
  }
  state_->engine.progress().learning_rate_factor = factor;
}

void MultiLayerNetwork::move_toward(const MultiLayerNetwork& other, double share) {
  if (!(share >= 0 && share <= 1)) {
    throw InputError(fmt::format("the share to move is {}; give one from 0 to 1", share));
  }
  Parameters& own = state_->engine.parameters();
  const Parameters& theirs = other.state_->engine.parameters();
  for (const Parameters::Entry& entry : own.entries()) (void)theirs.at(entry.name);
  for (const Parameters::Entry& entry : theirs.entries()) {
    check_shape(own.at(entry.name), entry.spec->shape);
  }
  own.move_toward(theirs, share);
}

}  // namespace lamina
