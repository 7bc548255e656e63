#include "validation/tester/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace lamina::tester {
namespace {

using validation::largest_magnitude;
using validation::UpstreamSize;

std::vector<double> largest_of_each(const std::vector<Tensor>& tensors) {
  std::vector<double> largest(tensors.size());
  std::ranges::transform(tensors, largest.begin(),
                         [](const Tensor& tensor) { return largest_magnitude(tensor); });
  return largest;
}

validation::InputSizes input_sizes(const Layer& layer, const Sample& sample) {
  if (layer.reads_ids()) return {};
  return validation::InputSizes::of(layer, largest_of_each(sample.inputs),
                                    [&] { return largest_magnitude(sample.parameters.front()); });
}

}  // namespace

Baseline::Baseline(const Subject& subject, const Sample& sample, Work work)
    : layer_(subject.layer()),
      dtype_(sample.dtype()),
      inputs_(input_sizes(layer_, sample)),
      upstream_(layer_.loss ? UpstreamSize::of_loss(layer_, sample.batch())
                            : UpstreamSize::of(sample.upstream)),
      uncancelled_(sample.inputs.size()) {
  Runner reference = subject.reference(sample, work);
  expected_ = reference.run(sample);
  if (!layer_.couples_examples || work != Work::learning) return;
  Sample alone = sample;
  validation::keep_first_example(alone.upstream);
  uncancelled_ = largest_of_each(reference.run(alone).input_gradients);
}

double Baseline::output_scale() const {
  return validation::output_scale(largest_magnitude(expected_.output), inputs_.largest_term,
                                  dtype_);
}

void Baseline::judge(const Results& actual, const std::string& stage,
                     Comparison& comparison) const {
  comparison.add(stage + "the output", actual.output, expected_.output, output_scale());
  if (actual.losses.size() > 0) {
    comparison.add(stage + "the loss", actual.losses, expected_.losses,
                   validation::score_scale(largest_magnitude(expected_.losses)));
  }
  for (std::size_t i = 0; i < actual.input_gradients.size(); ++i) {
    const Tensor& expected = expected_.input_gradients[i];
    comparison.add(fmt::format("{}the gradient of {}", stage, input_name(layer_, i)),
                   actual.input_gradients[i], expected,
                   validation::input_gradient_scale(largest_magnitude(expected), upstream_,
                                                    inputs_.gains[i], uncancelled_[i], dtype_));
  }
  judge_parameters(actual, stage, comparison);
}

void Baseline::judge_parameters(const Results& actual, const std::string& stage,
                                Comparison& comparison) const {
  if (actual.parameter_gradients.empty()) return;
  const std::vector<double> scales = validation::parameter_scales(
      layer_, largest_of_each(expected_.parameter_gradients), dtype_, upstream_);
  for (std::size_t i = 0; i < actual.parameter_gradients.size(); ++i) {
    const ParameterSpec& spec = layer_.parameters[i];
    comparison.add(
        fmt::format("{}the {} {}", stage, spec.is_statistic ? "next" : "gradient of", spec.name),
        actual.parameter_gradients[i], expected_.parameter_gradients[i], scales[i]);
  }
}

}  // namespace lamina::tester
