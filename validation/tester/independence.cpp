// Each example keeps its place and its values while all the others change. Its results must stay.

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "validation/tester/modules.hpp"

namespace lamina::tester {
namespace {

constexpr double independence_limit = validation::tolerance_of(DType::float64).limit;

void copy_example(const Tensor& from, Tensor& to, Index example) {
  const std::span<const std::byte> bytes = from.rows(example, 1).bytes();
  std::ranges::copy(bytes, to.bytes().begin() + example * std::ssize(bytes));
}

Sample among_others(const Subject& subject, const Sample& sample, Index example, Random& random) {
  Sample changed = subject.draw(sample.batch(), random);
  changed.parameters = sample.parameters;
  for (std::size_t i = 0; i < sample.inputs.size(); ++i) {
    copy_example(sample.inputs[i], changed.inputs[i], example);
  }
  copy_example(sample.upstream, changed.upstream, example);
  return changed;
}

LayerCheck check_among_others(const Subject& subject, Work work) {
  Random random = subject.random(TestModule::independence);
  const Sample sample = subject.draw(subject.small_batch(), random);
  Runner runner = subject.reference(sample, work);
  const Results expected = runner.run(sample);
  require_finite(expected);
  Comparison comparison(independence_limit);
  for (Index example = 0; example < sample.batch(); ++example) {
    const Results actual = runner.run(among_others(subject, sample, example, random));
    const auto compare = [&](const std::string& what, const Tensor& now, const Tensor& before) {
      if (before.size() == 0) return;
      comparison.add(fmt::format("when the other examples change, example {}'s {}", example, what),
                     now.rows(example, 1), before.rows(example, 1));
    };
    compare("output", actual.output, expected.output);
    compare("loss", actual.losses, expected.losses);
    for (std::size_t i = 0; i < expected.input_gradients.size(); ++i) {
      compare(fmt::format("gradient of {}", input_name(subject.layer(), i)),
              actual.input_gradients[i], expected.input_gradients[i]);
    }
  }
  return comparison.check();
}

/// A prediction depends on neither the size of its batch nor its place in it.
LayerCheck check_alone(const Subject& subject) {
  Random random = subject.random(TestModule::independence);
  const Sample sample = subject.draw(subject.small_batch(), random);
  const Results together = subject.reference(sample, Work::evaluation).run(sample);
  require_finite(together);
  const Index last = sample.batch() - 1;
  Sample alone = sample;
  for (Tensor& input : alone.inputs) input = Tensor(input.rows(last, 1));
  alone.upstream = Tensor(alone.upstream.rows(last, 1));
  Comparison comparison(independence_limit);
  comparison.add("in a batch of its own, the last example's output",
                 subject.reference(alone, Work::evaluation).run(alone).output,
                 together.output.rows(last, 1), validation::largest_magnitude(together.output));
  return comparison.check();
}

}  // namespace

Checks check_independence(const Subject& subject) {
  Checks checks{
      run_check("inference mode", [&] { return check_among_others(subject, Work::evaluation); }),
      run_check("inference mode, one example alone", [&] { return check_alone(subject); }),
      run_check("training mode, forward and backward", [&] {
        if (!subject.layer().couples_examples) return check_among_others(subject, Work::learning);
        return skipped("the layer says that it couples the examples of a batch");
      })};
  std::ranges::move(check_sequences(subject), std::back_inserter(checks));
  return checks;
}

}  // namespace lamina::tester
