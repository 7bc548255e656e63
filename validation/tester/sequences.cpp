// A sequence's results depend neither on its padding, nor on how many steps are taken at a time.
// Finite differences check the gradients without lengths, and these checks carry that over.

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "nn/runtime/sequences.hpp"
#include "validation/parts.hpp"
#include "validation/random_lengths.hpp"
#include "validation/tester/baseline.hpp"
#include "validation/tester/modules.hpp"

namespace lamina::tester {
namespace {

using validation::select_steps;
using validation::tolerance_of;

Index steps_in(const Tensor& sequences) { return sequences.shape()[2]; }

/// Copies one example. A sequence gets zeros for the steps that it lacks.
void place_example(const Tensor& from, Index example, Tensor& to) {
  if (to.size() == 0) return;
  Tensor row(from.rows(example, 1));
  if (to.shape().rank() == 3) row = select_steps(row, steps_in(row), {0, steps_in(to)});
  std::ranges::copy(row.bytes(), to.bytes().begin() + example * std::ssize(row.bytes()));
}

/// A pass of just one example's steps, with no lengths. The example keeps its place in the batch,
/// on which a random layer depends, but no other has an upstream gradient.
Results at_own_length(const Subject& subject, const Sample& sample, Index example, Work work) {
  Sample cut = with_steps(subject.layer(), sample, {0, sample.lengths[example]});
  Tensor upstream(cut.upstream.shape(), cut.dtype());
  place_example(cut.upstream, example, upstream);
  cut.upstream = std::move(upstream);
  return subject.reference(cut, work).run(cut);
}

LayerCheck check_own_lengths(const Subject& subject, Work work) {
  Random random = subject.random(TestModule::independence);
  const Sample sample = subject.draw_with_lengths(subject.small_batch(), random);
  const Baseline padded(subject, sample, work);
  require_finite(padded.expected());
  Results joined = padded.expected();
  for (Tensor& sum : joined.parameter_gradients) sum = Tensor(sum.shape(), sum.dtype());
  for (Index n = 0; n < sample.batch(); ++n) {
    const Results alone = at_own_length(subject, sample, n, work);
    place_example(alone.output, n, joined.output);
    place_example(alone.losses, n, joined.losses);
    for (std::size_t i = 0; i < alone.input_gradients.size(); ++i) {
      place_example(alone.input_gradients[i], n, joined.input_gradients[i]);
    }
    for (std::size_t i = 0; i < alone.parameter_gradients.size(); ++i) {
      const std::span sum = joined.parameter_gradients[i].values<double>();
      std::ranges::transform(sum, alone.parameter_gradients[i].values<double>(), sum.begin(),
                             std::plus());
    }
  }
  Comparison comparison(tolerance_of(DType::float64).limit);
  padded.judge(joined, "with each example alone at its own length, ", comparison);
  return comparison.check();
}

/// Statistics over a batch cover its real steps, just as if those were one sequence.
LayerCheck check_as_one_sequence(const Subject& subject) {
  const Layer& layer = subject.layer();
  if (layer.reach != StepReach::own_step) {
    return skipped("the layer couples both the examples of a batch and their steps");
  }
  Random random = subject.random(TestModule::independence);
  const Sample sample = subject.draw_with_lengths(subject.small_batch(), random);
  const auto pack = [lengths = input_lengths(layer, sample.lengths.data())](Tensor& tensor) {
    tensor = pack_steps(tensor, lengths);
  };
  Sample row{sample.inputs, sample.parameters, sample.upstream};
  std::ranges::for_each(row.inputs, pack);
  pack(row.upstream);
  const Baseline unpadded(subject, row, Work::learning);
  require_finite(unpadded.expected());

  Results results = subject.reference(sample, Work::learning).run(sample);
  pack(results.output);
  std::ranges::for_each(results.input_gradients, pack);
  Comparison comparison(tolerance_of(DType::float64).limit);
  unpadded.judge(results, "among the real steps in a row, ", comparison);
  return comparison.check();
}

}  // namespace

LayerCheck check_steps(const Subject& subject, const Backend& backend, const Sample& sample) {
  const Layer& layer = subject.layer();
  const Baseline whole(subject, sample, Work::prediction);
  require_finite(whole.expected());
  const Tensor& expected = whole.expected().output;
  const Index steps = subject.graph().steps();
  Comparison comparison(tolerance_of(sample.dtype()).limit);
  CarriedState state;
  for (const Range range : validation::stepping_ranges(steps)) {
    const Sample part = with_steps(layer, sample, range);
    Runner runner = subject.runner(backend, part, Work::prediction, &state);
    if (!runner.declined().empty()) return skipped(runner.declined());
    const Tensor output = runner.run(part).output;
    state.advance(range.size());
    if (!layer.output_steps && range.end < steps) continue;  // it keeps only the last step
    comparison.add(fmt::format("from step {} on, the output", range.begin), output,
                   layer.output_steps ? select_steps(expected, steps, range) : expected,
                   whole.output_scale());
  }
  return comparison.check();
}

Checks check_sequences(const Subject& subject) {
  if (!subject.takes_lengths()) return {};
  Checks checks{run_check("inference mode, with lengths",
                          [&] { return check_own_lengths(subject, Work::evaluation); }),
                run_check("training mode, with lengths", [&] {
                  return subject.layer().couples_examples
                             ? check_as_one_sequence(subject)
                             : check_own_lengths(subject, Work::learning);
                })};
  if (!subject.is_causal()) return checks;
  checks.push_back(run_check("step by step", [&] {
    Random random = subject.random(TestModule::independence);
    return check_steps(subject, reference_backend(), subject.draw(subject.small_batch(), random));
  }));
  return checks;
}

}  // namespace lamina::tester
