#include "validation/recording.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "nn/runtime/batch.hpp"
#include "nn/runtime/values.hpp"

namespace lamina::validation {
namespace {

/// How large a sum of the gradient over one channel is when its terms do not cancel by design.
double typical_channel_sum(TensorView gradient) {
  const double squares = with_float_type(gradient.dtype(), [&]<class T>() {
    const std::span<const T> values = gradient.values<T>();
    return std::accumulate(values.begin(), values.end(), 0.0,
                           [](double sum, double value) { return sum + value * value; });
  });
  return std::sqrt(squares / static_cast<double>(gradient.shape()[1]));
}

class Recorder final : public StepRunner {
 public:
  Recorder(const Engine& engine, Recording& recording)
      : layers_(engine.graph().layers()),
        parameters_(engine.parameters()),
        dtype_(engine.graph().dtype()),
        recording_(recording) {}

  void call(const StepCall& call) override {
    if (call.step.layers.size() == 0) {
      call.run();
    } else if (call.direction == Direction::forward) {
      forward(call, layers_[call.step.layers.begin]);
    } else {
      backward(call, layers_[call.step.layers.begin]);
    }
  }

 private:
  Expected measured(Tensor values) {
    const double largest = largest_magnitude(values);
    recording_.largest_value = worse(recording_.largest_value, largest);
    return {std::move(values), largest};
  }

  void forward(const StepCall& call, const Layer& layer) {
    double largest_input = 0;
    for (const Index source : layer.inputs) {
      largest_input =
          std::max(largest_input, source == network_input ? largest_magnitude(recording_.features)
                                                          : largest_outputs_[source]);
    }
    call.run();
    LayerRecord& record = recording_.layers.emplace_back();
    record.output = measured(read_value(call.plan, call.step.output, call.memory.output));
    largest_outputs_.push_back(record.output.scale);
    record.output.scale =
        std::max(record.output.scale, precision_of(dtype_).floor_share * largest_input);

    record.parameters.resize(layer.parameters.size());
    if (call.plan.key.mode == Mode::inference) return;
    raise_scales(layer, /*statistics=*/true, deviation_beside(read_parameters(layer, true)));
  }

  void backward(const StepCall& call, const Layer& layer) {
    LayerRecord& record = recording_.layers[layer.index];
    // The loss's gradient is the outputs less the targets, over the batch size and the positions.
    double largest_upstream =
        1 / static_cast<double>(call.plan.key.batch * pixels_of(layer.output_shape));
    double upstream_sum = std::sqrt(largest_upstream / static_cast<double>(layer.output_shape[0]));
    if (!layer.loss) {
      record.output_gradient = read_value(call.plan, call.step.output, call.memory.output_gradient);
      largest_upstream = largest_magnitude(record.output_gradient);
      upstream_sum = typical_channel_sum(record.output_gradient);
    }
    const double largest_term = std::max(largest_upstream, uncancelled_gradient(call, layer));
    call.run();
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      Expected& gradient = record.input_gradients.emplace_back();
      if (call.memory.input_gradients[i] == nullptr) continue;
      gradient =
          measured(read_value(call.plan, call.step.inputs[i], call.memory.input_gradients[i]));
      gradient.scale = scale_among(gradient.scale, largest_term, dtype_);
    }
    const double largest_gradient = read_parameters(layer, /*statistics=*/false);
    raise_scales(layer, /*statistics=*/false, std::max(largest_gradient, upstream_sum));
  }

  /// Batch norm divides the upstream gradient by a deviation that may be tiny, and then examples
  /// cancel each other. The first example's gradient alone shows how large those terms are.
  [[nodiscard]] double uncancelled_gradient(const StepCall& call, const Layer& layer) const {
    void* const gradient = call.memory.input_gradients.front();
    if (gradient == nullptr || !layer.couples_examples) return 0;
    const Tensor& upstream = recording_.layers[layer.index].output_gradient;
    Tensor first_alone(upstream.shape(), upstream.dtype());
    std::ranges::copy(upstream.rows(0, 1).bytes(), first_alone.bytes().begin());
    write_value(call.plan, call.step.output, first_alone, call.memory.output_gradient);
    call.run();
    write_value(call.plan, call.step.output, upstream, call.memory.output_gradient);
    return largest_magnitude(read_value(call.plan, call.step.inputs.front(), gradient));
  }

  /// Returns the largest magnitude among them.
  double read_parameters(const Layer& layer, bool statistics) {
    double largest = 0;
    const auto entries = parameters_.entries_of(layer.index);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].spec->is_statistic != statistics) continue;
      Expected& expected = recording_.layers[layer.index].parameters[i];
      expected = measured(parameters_.gradient(entries[i]));
      largest = std::max(largest, expected.scale);
    }
    return largest;
  }

  void raise_scales(const Layer& layer, bool statistics, double others) {
    for (std::size_t i = 0; i < layer.parameters.size(); ++i) {
      double& scale = recording_.layers[layer.index].parameters[i].scale;
      if (layer.parameters[i].is_statistic == statistics) {
        scale = scale_among(scale, others, dtype_);
      }
    }
  }

  std::span<const Layer> layers_;
  const Parameters& parameters_;
  DType dtype_;
  Recording& recording_;
  std::vector<double> largest_outputs_;
};

}  // namespace

Recording record(Engine& engine, PlanKey key, const DataSet& batch) {
  key.fuse = false;
  key.loss = true;
  Tensor staging;
  Recording recording{.features =
                          Tensor(stage_features(batch.features, engine.graph().dtype(), staging))};
  Recorder recorder(engine, recording);
  recording.loss = engine.run(key, {.batch = batch, .runner = &recorder});
  return recording;
}

bool is_nearly_all_zero(TensorView tensor) {
  return with_float_type(tensor.dtype(), [&]<class T>() {
    return (tensor.size() - std::ranges::count(tensor.values<T>(), T{0})) * 100 < tensor.size();
  });
}

Expected expected_score(double score) {
  return {Tensor(TensorView({}, &score)), std::max(std::abs(score), 1.0)};
}

}  // namespace lamina::validation
