// Each fast helper against the reference, with the validator's limits and scales.

#include <fmt/core.h>

#include <algorithm>

#include "validation/scales.hpp"
#include "validation/tester/modules.hpp"

namespace lamina::tester {
namespace {

using validation::largest_magnitude;
using validation::tolerance_of;
using validation::UpstreamSize;

std::vector<double> largest_of_each(const std::vector<Tensor>& tensors) {
  std::vector<double> largest(tensors.size());
  std::ranges::transform(tensors, largest.begin(),
                         [](const Tensor& tensor) { return largest_magnitude(tensor); });
  return largest;
}

/// What the reference makes of a sample, against which a helper's results are compared.
class Baseline {
 public:
  Baseline(const Subject& subject, const Sample& sample, Work work)
      : layer_(subject.layer()),
        dtype_(sample.dtype()),
        largest_input_(std::ranges::max(largest_of_each(sample.inputs))),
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

  [[nodiscard]] const Results& expected() const { return expected_; }

  /// `stage` starts the name of each tensor.
  void judge(const Results& actual, const std::string& stage, Comparison& comparison) const {
    comparison.add(
        stage + "the output", actual.output, expected_.output,
        validation::output_scale(largest_magnitude(expected_.output), largest_input_, dtype_));
    if (actual.losses.size() > 0) {
      comparison.add(stage + "the loss", actual.losses, expected_.losses,
                     validation::score_scale(largest_magnitude(expected_.losses)));
    }
    for (std::size_t i = 0; i < actual.input_gradients.size(); ++i) {
      const Tensor& expected = expected_.input_gradients[i];
      comparison.add(fmt::format("{}the gradient of {}", stage, input_name(layer_, i)),
                     actual.input_gradients[i], expected,
                     validation::input_gradient_scale(largest_magnitude(expected), upstream_,
                                                      uncancelled_[i], dtype_));
    }
    judge_parameters(actual, stage, comparison);
  }

 private:
  void judge_parameters(const Results& actual, const std::string& stage,
                        Comparison& comparison) const {
    const std::vector<double> scales = validation::parameter_scales(
        layer_, largest_of_each(expected_.parameter_gradients), dtype_, upstream_);
    for (std::size_t i = 0; i < actual.parameter_gradients.size(); ++i) {
      const ParameterSpec& spec = layer_.parameters[i];
      comparison.add(
          fmt::format("{}the {} {}", stage, spec.is_statistic ? "next" : "gradient of", spec.name),
          actual.parameter_gradients[i], expected_.parameter_gradients[i], scales[i]);
    }
  }

  const Layer& layer_;
  DType dtype_;
  double largest_input_;
  UpstreamSize upstream_;
  std::vector<double> uncancelled_;  ///< one for each input
  Results expected_;
};

/// Backward gets the reference's output, so that one ReLU that rounding has flipped does not change
/// whole sums.
void compare(Runner& helper, const Sample& sample, const Baseline& baseline,
             const std::string& stage, Comparison& comparison) {
  baseline.judge(helper.run(sample, &baseline.expected().output), stage, comparison);
}

/// The paths of backward that the first sample does not take.
void compare_special_cases(const Subject& subject, const Backend& backend, Runner& helper,
                           const Sample& sample, const Baseline& baseline, Comparison& comparison) {
  if (!subject.layer().parameters.empty()) {
    Runner first = subject.runner(backend, sample, Work::learning_as_first_layer);
    if (!first.declined().empty()) return;
    compare(first, sample, baseline, "when no input needs a gradient, ", comparison);
  } else if (!subject.test().range) {
    const Sample integers = with_integer_inputs(sample);
    const Baseline on_integers(subject, integers, Work::learning);
    if (!is_finite(on_integers.expected())) return;  // the layer may divide by an input
    compare(helper, integers, on_integers, "on small integers, ", comparison);
  }
}

LayerCheck check_helper(const Subject& subject, const Backend& backend, DType dtype, Work work) {
  Random random = subject.random(TestModule::helpers);
  const Sample sample = subject.draw(subject.test().batch_size, random).cast(dtype);
  Runner helper = subject.runner(backend, sample, work);
  if (!helper.declined().empty()) return skipped(helper.declined());

  const Baseline baseline(subject, sample, work);
  require_finite(baseline.expected());
  Comparison comparison(tolerance_of(dtype).limit);
  // Another sample goes first, so that a stale read or a gradient that is added to shows.
  (void)helper.run(subject.draw(sample.batch(), random).cast(dtype));
  compare(helper, sample, baseline, "", comparison);
  if (work == Work::learning) {
    compare_special_cases(subject, backend, helper, sample, baseline, comparison);
  } else if (subject.layer().loss) {
    Runner predictor = subject.runner(backend, sample, Work::prediction);
    if (!predictor.declined().empty()) return skipped(predictor.declined());
    compare(predictor, sample, baseline, "without labels, ", comparison);
  }
  if (comparison.check().verdict == Verdict::passed &&
      validation::is_nearly_all_zero(baseline.expected().output)) {
    return skipped("the output is nearly all zero, which proves nothing; try another range");
  }
  return comparison.check();
}

}  // namespace

Checks check_helpers(const Subject& subject) {
  Checks checks;
  for (const Candidate& candidate : subject.candidates()) {
    if (candidate.backend == nullptr) {
      checks.push_back(run_check("unavailable", [&] { return skipped(candidate.obstacle); }));
      continue;
    }
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const Work work : {Work::evaluation, Work::learning}) {
        checks.push_back(
            run_check(fmt::format("{}, {}, {} mode", candidate.backend->name(), to_string(dtype),
                                  work == Work::evaluation ? "inference" : "training"),
                      [&] { return check_helper(subject, *candidate.backend, dtype, work); }));
      }
    }
  }
  if (checks.empty()) {
    checks.push_back(run_check("none", [] { return skipped("only the reference was asked for"); }));
  }
  return checks;
}

}  // namespace lamina::tester
