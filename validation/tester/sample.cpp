#include "validation/tester/sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "validation/random_lengths.hpp"

namespace lamina::tester {
namespace {

constexpr DType drawn_as = DType::float64;

/// A few large values reach the far parts of an activation, such as ReLU6's ceiling, and the rest
/// stay where it is not saturated.
Tensor draw_input(const Shape& shape, const std::optional<InputRange>& range, Random& random) {
  if (range) return random.uniform_tensor(shape, drawn_as, range->low, range->high);
  constexpr Index stretch = 8;
  Tensor input = random.uniform_tensor(shape, drawn_as, -1, 1);
  for (double& value : input.values<double>()) {
    if (random.below(stretch) == 0) value *= stretch;
  }
  return input;
}

Tensor draw_parameter(const ParameterSpec& spec, Random& random) {
  if (spec.deviation > 0) {
    return random.normal_tensor(spec.shape, drawn_as, spec.mean, spec.deviation);
  }
  // A constant keeps its sign, on which a variance or a threshold may rely.
  const double reach = spec.mean == 0 ? 0.2 : std::abs(spec.mean) / 2;
  return random.uniform_tensor(spec.shape, drawn_as, spec.mean - reach, spec.mean + reach);
}

/// Targets from 0 to 1 that add up to about 1 suit every loss.
Tensor draw_upstream(const Layer& layer, Index batch, Random& random) {
  const Shape shape = layer.output_shape.batched(batch);
  if (!layer.loss) return random.uniform_tensor(shape, drawn_as, -1, 1);
  return random.uniform_tensor(shape, drawn_as, 0,
                               std::min(1.0, 2 / static_cast<double>(layer.output_shape[0])));
}

/// Empty if all are finite.
std::string_view first_not_finite(const Results& results) {
  const auto are_finite = [](const std::vector<Tensor>& tensors) {
    return std::ranges::all_of(tensors, [](const Tensor& tensor) { return all_finite(tensor); });
  };
  if (!all_finite(results.output)) return "the output";
  if (!all_finite(results.losses)) return "the loss";
  if (!are_finite(results.input_gradients)) return "an input's gradient";
  return are_finite(results.parameter_gradients) ? "" : "a parameter's gradient";
}

}  // namespace

Sample Sample::cast(DType dtype) const {
  const auto cast_all = [dtype](const std::vector<Tensor>& tensors) {
    std::vector<Tensor> all;
    all.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
      all.push_back(is_floating(tensor.dtype()) ? Tensor(tensor, dtype) : tensor);
    }
    return all;
  };
  return {cast_all(inputs), cast_all(parameters), Tensor(upstream, dtype), lengths};
}

Sample draw_sample(const Layer& layer, Index batch, const std::optional<InputRange>& range,
                   Random& random) {
  Sample sample;
  for (const Shape& example : layer.input_shapes) {
    const Shape shape = example.batched(batch);
    sample.inputs.push_back(
        layer.reads_ids() ? random.class_ids(shape.elements(), layer.vocabulary).reshape(shape)
                          : draw_input(shape, range, random));
  }
  for (const ParameterSpec& spec : layer.parameters) {
    sample.parameters.push_back(draw_parameter(spec, random));
  }
  sample.upstream = draw_upstream(layer, batch, random);
  return sample;
}

Sample with_lengths(const Layer& layer, Sample sample, std::vector<Index> lengths) {
  sample.lengths = std::move(lengths);
  if (sample.lengths.empty()) return sample;
  for (Tensor& input : sample.inputs) {
    validation::zero_padding(input, input_lengths(layer, sample.lengths.data()));
  }
  if (layer.output_steps) {
    validation::zero_padding(sample.upstream, output_lengths(layer, sample.lengths.data()));
  }
  return sample;
}

Sample with_steps(const Layer& layer, Sample sample, Range steps) {
  sample.lengths.clear();
  for (Tensor& input : sample.inputs) {
    input = validation::select_steps(input, input_lengths(layer, nullptr).steps, steps);
  }
  if (const std::optional<StepMap>& map = layer.output_steps) {
    sample.upstream = validation::select_steps(sample.upstream, layer.output_shape[1],
                                               {steps.begin, (*map)(steps.end)});
  }
  return sample;
}

Sample with_integer_inputs(const Sample& sample) {
  Sample rounded = sample.cast(drawn_as);
  for (Tensor& input : rounded.inputs) {
    for (double& value : input.values<double>()) value = std::round(2 * value);
  }
  return rounded.cast(sample.dtype());
}

bool is_finite(const Results& results) { return first_not_finite(results).empty(); }

void require_finite(const Results& results) {
  if (is_finite(results)) return;
  throw Error(
      fmt::format("the reference gives NaN or infinity in {}; if the layer is not defined for such "
                  "inputs, give the test another range",
                  first_not_finite(results)));
}

std::string input_name(const Layer& layer, std::size_t input) {
  return layer.input_shapes.size() == 1 ? "input" : fmt::format("input {}", input);
}

std::string index_text(const Shape& shape, Index position) {
  std::vector<Index> index(shape.rank());
  for (std::size_t axis = shape.rank(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return fmt::format("[{}]", fmt::join(index, ", "));
}

}  // namespace lamina::tester
