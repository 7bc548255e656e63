#include "validation/recording.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/dtype.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/values.hpp"
#include "validation/scales.hpp"

namespace lamina::validation {
namespace {

/// Helpers may read a denormal as zero, and a max pool among such values then picks another winner.
/// Returns whether there were any.
bool flush_denormals(Tensor& tensor) {
  bool has_any = false;
  with_float_type(tensor.dtype(), [&]<class T>() {
    for (T& value : tensor.values<T>()) {
      if (std::fpclassify(value) != FP_SUBNORMAL) continue;
      value = 0;
      has_any = true;
    }
  });
  return has_any;
}

class Recorder final : public StepRunner {
 public:
  Recorder(const Engine& engine, Recording& recording)
      : layers_(engine.graph().layers()),
        parameters_(engine.parameters()),
        dtype_(engine.graph().dtype()),
        recording_(recording),
        least_scale_(precision_of(dtype_).least_scale) {
    // If the features themselves are that small, a helper that flushes them loses all of the data.
    if (largest_magnitude(recording.features) < least_scale_) least_scale_ = 0;
  }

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
    if (least_scale_ > 0 && flush_denormals(record.output.values)) {
      write_value(call.plan, call.step.output, record.output.values, call.memory.output);
    }
    largest_outputs_.push_back(record.output.scale);
    // Large inputs would hide any fault in a small output, and float64 can tell one from rounding.
    if (dtype_ == DType::float32) largest_input = std::min(largest_input, 100.0);
    record.output.scale =
        std::max(output_scale(record.output.scale, largest_input, dtype_), least_scale_);

    record.parameters.resize(layer.parameters.size());
    if (call.plan.key.mode == Mode::training) read_parameters(layer, /*statistics=*/true, {});
  }

  void backward(const StepCall& call, const Layer& layer) {
    LayerRecord& record = recording_.layers[layer.index];
    if (!layer.loss) {
      record.output_gradient = read_value(call.plan, call.step.output, call.memory.output_gradient);
    }
    const UpstreamSize upstream = layer.loss ? UpstreamSize::of_loss(layer, call.plan.key.batch)
                                             : UpstreamSize::of(record.output_gradient);
    const std::vector<double> uncancelled = uncancelled_gradients(call, layer);
    call.run();
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      Expected& gradient = record.input_gradients.emplace_back();
      if (call.memory.input_gradients[i] == nullptr) continue;
      gradient = measured(input_gradient(call, i));
      gradient.scale = std::max(
          input_gradient_scale(gradient.scale, upstream, uncancelled[i], dtype_), least_scale_);
    }
    read_parameters(layer, /*statistics=*/false, upstream);
  }

  [[nodiscard]] static Tensor input_gradient(const StepCall& call, std::size_t i) {
    return read_value(call.plan, call.step.inputs[i], call.memory.input_gradients[i]);
  }

  /// For each input, what `input_gradient_scale` takes as `uncancelled`.
  [[nodiscard]] std::vector<double> uncancelled_gradients(const StepCall& call,
                                                          const Layer& layer) const {
    std::vector<double> largest(layer.inputs.size());
    if (!layer.couples_examples) return largest;
    const Tensor& upstream = recording_.layers[layer.index].output_gradient;
    write_value(call.plan, call.step.output, first_example_alone(upstream),
                call.memory.output_gradient);
    call.run();
    for (std::size_t i = 0; i < largest.size(); ++i) {
      if (call.memory.input_gradients[i] == nullptr) continue;
      largest[i] = largest_magnitude(input_gradient(call, i));
    }
    write_value(call.plan, call.step.output, upstream, call.memory.output_gradient);
    return largest;
  }

  /// Forward gives the next running statistics, and backward the gradients of the others.
  void read_parameters(const Layer& layer, bool statistics, const UpstreamSize& upstream) {
    const auto entries = parameters_.entries_of(layer.index);
    std::vector<Expected>& recorded = recording_.layers[layer.index].parameters;
    std::vector<double> largest(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].spec->is_statistic != statistics) continue;
      recorded[i] = measured(parameters_.gradient(entries[i]));
      largest[i] = recorded[i].scale;
    }
    const std::vector<double> scales = parameter_scales(layer, largest, dtype_, upstream);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].spec->is_statistic == statistics)
        recorded[i].scale = std::max(scales[i], least_scale_);
    }
  }

  std::span<const Layer> layers_;
  const Parameters& parameters_;
  DType dtype_;
  Recording& recording_;
  double least_scale_;
  std::vector<double> largest_outputs_;
};

}  // namespace

const Expected& Recording::at(const TensorId& id) const {
  const LayerRecord& layer = layers[id.layer];
  if (id.kind == TensorId::Kind::output) return layer.output;
  return (id.kind == TensorId::Kind::parameter ? layer.parameters
                                               : layer.input_gradients)[id.position];
}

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

}  // namespace lamina::validation
