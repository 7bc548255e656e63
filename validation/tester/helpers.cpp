// Each fast helper against the reference, with the validator's limits and scales.

#include <fmt/core.h>

#include "validation/kinks.hpp"
#include "validation/tester/baseline.hpp"
#include "validation/tester/modules.hpp"

namespace lamina::tester {
namespace {

using validation::tolerance_of;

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

Sample sample_for(const Subject& subject, DType dtype, bool has_lengths, Random& random) {
  const Index batch = subject.test().batch_size;
  Sample sample =
      (has_lengths ? subject.draw_with_lengths(batch, random) : subject.draw(batch, random))
          .cast(dtype);
  if (!validation::may_cross_kinks(subject.graph(), subject.layer(), dtype)) return sample;
  const Subject linear = subject.without_activation();
  const Tensor sums = linear.reference(sample, Work::training_forward).run(sample).output;
  for (const Index position : validation::near_kinks(subject.layer().activation, sums)) {
    sample.upstream.values<float>()[position] = 0;
  }
  return sample;
}

LayerCheck check_helper(const Subject& subject, const Backend& backend, DType dtype, Work work,
                        bool has_lengths) {
  Random random = subject.random(TestModule::helpers);
  const Index batch = subject.test().batch_size;
  const Sample sample = sample_for(subject, dtype, has_lengths, random);
  Runner helper = subject.runner(backend, sample, work);
  if (!helper.declined().empty()) return skipped(helper.declined());

  const Baseline baseline(subject, sample, work);
  require_finite(baseline.expected());
  Comparison comparison(tolerance_of(dtype).limit);
  // Another sample goes first, so that a stale read or a gradient that is added to shows.
  (void)helper.run(
      with_lengths(subject.layer(), subject.draw(batch, random), sample.lengths).cast(dtype));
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

void add_checks_of(const Subject& subject, const Backend& backend, DType dtype, Checks& checks) {
  const std::string name = fmt::format("{}, {}", backend.name(), to_string(dtype));
  for (const bool has_lengths : {false, true}) {
    if (has_lengths && !subject.takes_lengths()) continue;
    for (const Work work : {Work::evaluation, Work::learning}) {
      checks.push_back(run_check(
          fmt::format("{}, {} mode{}", name, work == Work::evaluation ? "inference" : "training",
                      has_lengths ? ", with lengths" : ""),
          [&] { return check_helper(subject, backend, dtype, work, has_lengths); }));
    }
  }
  if (!subject.is_causal()) return;
  checks.push_back(run_check(name + ", step by step", [&] {
    Random random = subject.random(TestModule::helpers);
    return check_steps(subject, backend,
                       subject.draw(subject.test().batch_size, random).cast(dtype));
  }));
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
      add_checks_of(subject, *candidate.backend, dtype, checks);
    }
  }
  if (checks.empty()) {
    checks.push_back(run_check("none", [] { return skipped("only the reference was asked for"); }));
  }
  return checks;
}

}  // namespace lamina::tester
