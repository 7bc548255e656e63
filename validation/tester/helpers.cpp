// Each fast helper against the reference, with the validator's limits and scales.

#include <fmt/core.h>

#include <algorithm>

#include "validation/recording.hpp"
#include "validation/tester/modules.hpp"

namespace lamina::tester {
namespace {

using validation::largest_magnitude;
using validation::precision_of;
using validation::scale_among;

double largest_among(const std::vector<Tensor>& tensors) {
  double largest = 0;
  for (const Tensor& tensor : tensors) largest = std::max(largest, largest_magnitude(tensor));
  return largest;
}

/// What the reference makes of a sample, and the terms whose rounding each of its results holds.
class Standard {
 public:
  Standard(const Subject& subject, const Sample& sample, Work work)
      : layer_(subject.layer()), sample_(sample) {
    Runner reference = subject.reference(sample, work);
    expected_ = reference.run(sample);
    if (layer_.couples_examples && work == Work::learning) {
      uncancelled_gradient_ = largest_among(reference.run(first_example_alone()).input_gradients);
    }
  }

  [[nodiscard]] const Results& expected() const { return expected_; }

  /// `stage` starts the name of each tensor.
  void judge(const Results& actual, const std::string& stage, Comparison& comparison) const {
    const double least_scale = precision_of(dtype()).floor_share * largest_among(sample_.inputs);
    comparison.add(stage + "the output", actual.output, expected_.output,
                   std::max(largest_magnitude(expected_.output), least_scale));
    if (expected_.losses.size() > 0) {
      comparison.add(stage + "the loss", actual.losses, expected_.losses,
                     std::max(largest_magnitude(expected_.losses), 1.0));
    }
    const auto add = [&](std::string_view what, const Tensor& got, const Tensor& wanted,
                         double others) {
      comparison.add(fmt::format("{}{}", stage, what), got, wanted,
                     scale_among(largest_magnitude(wanted), others, dtype()));
    };
    for (std::size_t i = 0; i < actual.input_gradients.size(); ++i) {
      add(fmt::format("the gradient of {}", input_name(layer_, i)), actual.input_gradients[i],
          expected_.input_gradients[i], std::max(largest_upstream(), uncancelled_gradient_));
    }
    for (std::size_t i = 0; i < actual.parameter_gradients.size(); ++i) {
      const ParameterSpec& spec = layer_.parameters[i];
      add(fmt::format("the {} {}", spec.is_statistic ? "next" : "gradient of", spec.name),
          actual.parameter_gradients[i], expected_.parameter_gradients[i], neighbours_of(spec));
    }
  }

 private:
  [[nodiscard]] DType dtype() const { return sample_.dtype(); }

  /// With no other upstream gradient to cancel it, its gradient shows how large the terms are.
  [[nodiscard]] Sample first_example_alone() const {
    Sample alone = sample_;
    const std::size_t first_bytes = sample_.upstream.rows(0, 1).bytes().size();
    std::ranges::fill(alone.upstream.bytes().subspan(first_bytes), std::byte{0});
    return alone;
  }

  /// A loss's gradient is about the outputs less the targets, over the batch size.
  [[nodiscard]] double largest_upstream() const {
    return layer_.loss ? 1 / static_cast<double>(sample_.batch() * pixels_of(layer_.output_shape))
                       : largest_magnitude(sample_.upstream);
  }

  [[nodiscard]] double neighbours_of(const ParameterSpec& spec) const {
    double largest = 0;
    for (std::size_t i = 0; i < layer_.parameters.size(); ++i) {
      if (layer_.parameters[i].is_statistic != spec.is_statistic) continue;
      largest = std::max(largest, largest_magnitude(expected_.parameter_gradients[i]));
    }
    return spec.is_statistic ? validation::deviation_beside(largest)
                             : std::max(largest, largest_upstream());
  }

  const Layer& layer_;
  const Sample& sample_;
  Results expected_;
  double uncancelled_gradient_ = 0;
};

/// Backward gets the reference's output, so that one ReLU that rounding has flipped does not change
/// whole sums.
void compare(Runner& helper, const Sample& sample, const Standard& standard,
             const std::string& stage, Comparison& comparison) {
  standard.judge(helper.run(sample, &standard.expected().output), stage, comparison);
}

/// The paths of backward that the first sample does not take.
void compare_special_cases(const Subject& subject, const Backend& backend, Runner& helper,
                           const Sample& sample, const Standard& standard, Comparison& comparison) {
  if (!subject.layer().parameters.empty()) {
    Runner first = subject.runner(backend, sample, Work::learning_as_first_layer);
    if (!first.declined().empty()) return;
    compare(first, sample, standard, "when no input needs a gradient, ", comparison);
  } else if (!subject.test().range) {
    const Sample integers = with_integer_inputs(sample);
    const Standard on_integers(subject, integers, Work::learning);
    if (!is_finite(on_integers.expected())) return;  // the layer may divide by an input
    compare(helper, integers, on_integers, "on small integers, ", comparison);
  }
}

LayerCheck check_helper(const Subject& subject, const Backend& backend, DType dtype, Work work) {
  Random random = subject.random(TestModule::helpers);
  const Sample sample = subject.draw(subject.test().batch_size, random).cast(dtype);
  Runner helper = subject.runner(backend, sample, work);
  if (!helper.declined().empty()) return skipped(helper.declined());

  const Standard standard(subject, sample, work);
  require_finite(standard.expected());
  Comparison comparison(precision_of(dtype).limit);
  // Its memory starts as zeros, which would hide a stale read or a gradient that it adds to.
  (void)helper.run(subject.draw(sample.batch(), random).cast(dtype));
  compare(helper, sample, standard, "", comparison);
  if (work == Work::learning) {
    compare_special_cases(subject, backend, helper, sample, standard, comparison);
  }
  if (comparison.check().verdict == Verdict::passed &&
      validation::is_nearly_all_zero(standard.expected().output)) {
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
