#include "validation/tester/runner.hpp"

#include "core/timing.hpp"

namespace lamina::tester {

Runner::Runner(const Layer& layer, const Backend& backend, HelperRequest request, Work work)
    : work_(work) {
  request.mode = work == Work::evaluation ? Mode::inference : Mode::training;
  request.backward = runs_backward();
  request.input_gradient = work == Work::learning;
  lone_ = std::make_unique<LoneLayer>(std::vector{layer}, backend, request);
}

bool Runner::runs_backward() const {
  return work_ == Work::learning || work_ == Work::learning_as_first_layer;
}

void Runner::load(const Sample& sample) {
  for (std::size_t i = 0; i < sample.inputs.size(); ++i) lone_->set_input(i, sample.inputs[i]);
  for (std::size_t i = 0; i < sample.parameters.size(); ++i) {
    lone_->set_parameter(i, sample.parameters[i]);
  }
  if (layer().loss) lone_->set_labels(sample.upstream);
}

void Runner::load_upstream(const Sample& sample) {
  if (runs_backward() && !layer().loss) lone_->set_output_gradient(sample.upstream);
}

Results Runner::run(const Sample& sample, const Tensor* output_for_backward) {
  load(sample);
  lone_->forward();
  Results results{.output = lone_->output()};
  if (layer().loss) results.losses = lone_->losses();
  if (!runs_backward()) return results;

  if (output_for_backward != nullptr) lone_->set_output(*output_for_backward);
  load_upstream(sample);
  lone_->backward();
  for (std::size_t i = 0; i < sample.inputs.size() && work_ == Work::learning; ++i) {
    results.input_gradients.push_back(lone_->input_gradient(i));
  }
  for (std::size_t i = 0; i < sample.parameters.size(); ++i) {
    results.parameter_gradients.push_back(lone_->parameter_gradient(i));
  }
  return results;
}

std::vector<double> Runner::time(const Sample& sample, Index trials) {
  load(sample);
  const auto time_once = [&] {
    load_upstream(sample);  // the last trial may have overwritten it
    const Stopwatch stopwatch;
    lone_->forward();
    if (runs_backward()) lone_->backward();
    return stopwatch.milliseconds();
  };
  (void)time_once();
  std::vector<double> times(trials);
  for (double& milliseconds : times) milliseconds = time_once();
  return times;
}

}  // namespace lamina::tester
