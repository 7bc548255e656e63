#include "validation/tester/runner.hpp"

#include "core/timing.hpp"

namespace lamina::tester {
namespace {

PlanKey key_for(Work work, const Layer& layer, const Sample& sample, bool carries_state) {
  const bool trains = work != Work::prediction && work != Work::evaluation;
  PlanKey key{.batch = sample.batch(),
              .mode = trains ? Mode::training : Mode::inference,
              .loss = layer.loss && work != Work::prediction,
              .backward = trains && work != Work::training_forward,
              .feature_gradient = work == Work::learning && !layer.reads_ids()};
  if (!layer.input_steps.front()) return key;
  const Shape& shape = sample.inputs.front().shape();
  const Index own_steps = input_lengths(layer, nullptr).steps;
  if (shape[shape.rank() - 1] != own_steps) key.steps = shape[shape.rank() - 1];
  if (carries_state) key.state_steps = layer.stores_steps ? own_steps : 1;
  return key;
}

}  // namespace

Runner::Runner(const Fragment& fragment, const Layer& layer, const Backend& backend,
               const Sample& like, int threads, Work work, CarriedState* state)
    : lengths_(like.lengths) {
  try {
    pass_ = std::make_unique<validation::FragmentPass>(
        fragment, backend, threads, key_for(work, layer, like, state != nullptr), Precision::full,
        PassContext{.lengths = lengths_, .state = state});
  } catch (const DeclinedError& error) {
    declined_ = error.reason();
  }
}

void Runner::load(const Sample& sample) {
  for (std::size_t i = 0; i < sample.inputs.size(); ++i) pass_->set_input(i, sample.inputs[i]);
  Parameters& parameters = pass_->parameters();
  for (std::size_t i = 0; i < sample.parameters.size(); ++i) {
    parameters.set_value(parameters.entries()[i], sample.parameters[i]);
  }
  if (key().loss) pass_->set_labels(sample.upstream);
}

void Runner::load_upstream(const Sample& sample) {
  if (key().backward && !key().loss) pass_->set_output_gradient(sample.upstream);
}

Results Runner::run(const Sample& sample, const Tensor* output_for_backward) {
  load(sample);
  pass_->forward();
  Results results{.output = pass_->output()};
  if (key().loss) results.losses = pass_->losses();
  if (!key().backward) return results;

  if (output_for_backward != nullptr) pass_->set_output(*output_for_backward);
  load_upstream(sample);
  pass_->backward();
  for (std::size_t i = 0; i < sample.inputs.size() && key().feature_gradient; ++i) {
    results.input_gradients.push_back(pass_->input_gradient(i));
  }
  for (const Parameters::Entry& entry : pass_->parameters().entries()) {
    results.parameter_gradients.push_back(pass_->parameters().gradient(entry));
  }
  return results;
}

std::vector<double> Runner::time(const Sample& sample, Index trials) {
  load(sample);
  const auto time_once = [&] {
    load_upstream(sample);  // the last trial may have overwritten it
    const Stopwatch stopwatch;
    pass_->forward();
    if (key().backward) pass_->backward();
    return stopwatch.milliseconds();
  };
  (void)time_once();
  std::vector<double> times(trials);
  for (double& milliseconds : times) milliseconds = time_once();
  return times;
}

}  // namespace lamina::tester
