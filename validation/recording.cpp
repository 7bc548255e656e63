#include "validation/recording.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "core/dtype.hpp"
#include "core/half.hpp"
#include "core/threads.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/values.hpp"
#include "validation/kinks.hpp"
#include "validation/parts.hpp"
#include "validation/scales.hpp"

namespace lamina::validation {
namespace {

constexpr Index values_per_task = Index{1} << 16;

/// Helpers may read a denormal as zero, and a max pool among such values then picks another winner.
/// Returns whether there were any.
bool flush_denormals(Tensor& tensor, int threads) {
  std::atomic<bool> has_any = false;
  const Blocks parts(tensor.size(), values_per_task);
  with_float_type(tensor.dtype(), [&]<class T>() {
    const std::span<T> values = tensor.values<T>();
    parallel_for(threads, parts.count(), Denormals::keep, [&](Index part, int /*worker*/) {
      for (T& value : values.subspan(parts[part].begin, parts[part].size())) {
        // One branch, because zeros come at random after a ReLU.
        if ((std::abs(value) < std::numeric_limits<T>::min()) == (value == 0)) continue;
        value = 0;
        has_any = true;
      }
    });
  });
  return has_any;
}

class Recorder final : public StepRunner {
 public:
  Recorder(const Engine& engine, Recording& recording)
      : parameters_(engine.parameters()),
        dtype_(engine.graph().dtype()),
        precision_(engine.blueprint().precision),
        threads_(engine.blueprint().threads),
        recording_(recording),
        least_scale_(tolerance_of(dtype_).least_scale),
        near_kinks_(engine.graph().layers().size()) {
    if (engine.graph().vocabulary() == 0) {  // ids have no size
      largest_feature_ = largest_magnitude(recording.features, threads_);
      // If the features themselves are that small, a helper that flushes them loses all the data.
      if (largest_feature_ < least_scale_) least_scale_ = 0;
    }
    recording.layers.resize(engine.graph().layers().size());
    recording.largest_forward = recording.largest_backward = recording.largest_gradient = 0;
  }

  void call(const StepCall& call) override {
    if (call.step.layers.size() == 0) return call.run();
    const Layer& layer = call.plan.graph->layers()[call.step.layers.begin];
    call.direction == Direction::forward ? forward(call, layer) : backward(call, layer);
  }

 private:
  /// Sets its scale to its largest magnitude.
  void measure(const StepCall& call, Expected& tensor) {
    tensor.scale = largest_magnitude(tensor.values, threads_);
    double& largest = call.direction == Direction::forward ? recording_.largest_forward
                                                           : recording_.largest_backward;
    largest = worse(largest, tensor.scale);
  }

  /// Reads a value or its gradient, and leaves both copies as the recording's storage holds them.
  void read_stored(const StepCall& call, Index value, void* memory, Tensor& result) const {
    read_value(call.plan, value, memory, result);
    if (recording_.storage == Storage::full) return;
    round_to(recording_.storage, result, threads_);
    write_value(call.plan, value, result, memory);
  }

  [[nodiscard]] InputSizes input_sizes(const Layer& layer) const {
    std::vector<double> largest(layer.inputs.size());
    std::ranges::transform(layer.inputs, largest.begin(), [&](Index source) {
      return source == network_input ? largest_feature_ : largest_outputs_[source];
    });
    return InputSizes::of(layer, largest, [&] {
      return largest_magnitude(parameters_.value(parameters_.entries_of(layer.index).front()));
    });
  }

  void note_kinks(const StepCall& call, const Layer& layer) {
    if (!call.step.runs_backward || call.step.backend != &reference_backend()) return;
    if (may_cross_ties(*call.plan.graph, layer, dtype_)) {
      const Index source = layer.inputs.front();
      near_kinks_[layer.index] =
          near_ties(layer, recording_.output_of(source), near_kinks_[source]);
    }
    if (!may_cross_kinks(*call.plan.graph, layer, dtype_)) return;
    near_kinks_[layer.index] =
        near_kinks(layer.activation, activation_input_of(call, layer, precision_));
  }

  void forward(const StepCall& call, const Layer& layer) {
    note_kinks(call, layer);
    call.run();
    LayerRecord& record = recording_.layers[layer.index];
    Tensor& output = record.output.values;
    if (layer.loss) {
      read_value(call.plan, call.step.output, call.memory.output, output);
    } else {
      read_stored(call, call.step.output, call.memory.output, output);
    }
    measure(call, record.output);
    if (least_scale_ > 0 && flush_denormals(output, threads_)) {
      write_value(call.plan, call.step.output, output, call.memory.output);
    }
    largest_outputs_.push_back(record.output.scale);
    // Large inputs would hide any fault in a small output, and float64 can tell one from rounding.
    double largest_term = input_sizes(layer).largest_term;
    if (dtype_ == DType::float32) largest_term = std::min(largest_term, 100.0);
    record.output.scale =
        std::max(output_scale(record.output.scale, largest_term, dtype_), least_scale_);

    const Lengths lengths = output_lengths(layer, call.memory.lengths);
    record.real_share = static_cast<double>(lengths.total(call.plan.key.batch)) /
                        static_cast<double>(call.plan.key.batch * lengths.steps);
    record.parameters.resize(layer.parameters.size());
    if (call.plan.key.mode == Mode::training) read_parameters(call, layer, {});
  }

  void read_upstream(const StepCall& call, const Layer& layer, Tensor& upstream) const {
    read_stored(call, call.step.output, call.memory.output_gradient, upstream);
    if (near_kinks_[layer.index].empty()) return;
    for (const Index position : near_kinks_[layer.index]) upstream.values<float>()[position] = 0;
    write_value(call.plan, call.step.output, upstream, call.memory.output_gradient);
  }

  void backward(const StepCall& call, const Layer& layer) {
    LayerRecord& record = recording_.layers[layer.index];
    if (!layer.loss) read_upstream(call, layer, record.output_gradient);
    const UpstreamSize upstream =
        layer.loss ? UpstreamSize::of_loss(layer, call.plan.key.batch, recording_.loss_scale)
                   : UpstreamSize::of(record.output_gradient, threads_);
    note_gradient(upstream.largest);
    record.input_gradients.resize(layer.inputs.size());
    const std::vector<double> uncancelled = uncancelled_gradients(call, layer);
    const std::vector<double> gains = input_sizes(layer).gains;
    call.run();
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      if (call.memory.input_gradients[i] == nullptr) continue;
      Expected& gradient = record.input_gradients[i];
      read_stored(call, call.step.inputs[i], call.memory.input_gradients[i], gradient.values);
      measure(call, gradient);
      note_gradient(gradient.scale);
      gradient.scale =
          std::max(input_gradient_scale(gradient.scale, upstream, gains[i], uncancelled[i], dtype_),
                   least_scale_);
    }
    read_parameters(call, layer, upstream);
  }

  void note_gradient(double largest) {
    recording_.largest_gradient = worse(recording_.largest_gradient, largest);
  }

  /// For each input, what `input_gradient_scale` takes as `uncancelled`.
  [[nodiscard]] std::vector<double> uncancelled_gradients(const StepCall& call,
                                                          const Layer& layer) {
    std::vector<double> largest(layer.inputs.size());
    if (!layer.couples_examples) return largest;
    LayerRecord& record = recording_.layers[layer.index];
    Tensor& spare = record.input_gradients.front().values;
    spare = record.output_gradient;
    keep_first_example(spare);
    write_value(call.plan, call.step.output, spare, call.memory.output_gradient);
    call.run();
    for (std::size_t i = 0; i < largest.size(); ++i) {
      if (call.memory.input_gradients[i] == nullptr) continue;
      read_value(call.plan, call.step.inputs[i], call.memory.input_gradients[i], spare);
      largest[i] = largest_magnitude(spare, threads_);
    }
    write_value(call.plan, call.step.output, record.output_gradient, call.memory.output_gradient);
    return largest;
  }

  /// Forward gives the next running statistics, and backward the gradients of the others.
  void read_parameters(const StepCall& call, const Layer& layer, const UpstreamSize& upstream) {
    const bool statistics = call.direction == Direction::forward;
    std::vector<Expected>& recorded = recording_.layers[layer.index].parameters;
    std::vector<double> largest(recorded.size());
    for (std::size_t i = 0; i < recorded.size(); ++i) {
      if (layer.parameters[i].is_statistic != statistics) continue;
      Tensor& values = recorded[i].values;
      values.resize(layer.parameters[i].shape, dtype_);
      call.step.backend->device().download(
          values.bytes().data(), call.memory.parameter_gradients[i], values.bytes().size());
      measure(call, recorded[i]);
      largest[i] = recorded[i].scale;
      // A helper with half storage may sum a weight's gradient into that type.
      if (!statistics && recording_.storage != Storage::full) note_gradient(largest[i]);
    }
    const std::vector<double> scales = parameter_scales(layer, largest, dtype_, upstream);
    for (std::size_t i = 0; i < recorded.size(); ++i) {
      if (layer.parameters[i].is_statistic == statistics)
        recorded[i].scale = std::max(scales[i], least_scale_);
    }
  }

  const Parameters& parameters_;
  DType dtype_;
  Precision precision_;
  int threads_;
  Recording& recording_;
  double largest_feature_ = 0;
  double least_scale_;
  std::vector<double> largest_outputs_;
  /// For each layer, the positions through which no gradient may pass.
  std::vector<std::vector<Index>> near_kinks_;
};

/// The recording's own if its largest gradient is from 2^6 to 2^14, where float16 has room above it
/// and at least 20 binades of normal numbers below.
double better_loss_scale(const Recording& recording) {
  const double scale = recording.loss_scale;
  const double largest = recording.largest_gradient;
  if (!std::isfinite(recording.largest_forward)) return scale;
  if (!std::isfinite(recording.largest_backward + largest))
    return std::max(scale / 256, LossScale::floor);
  if (largest == 0 || (0x1p6 <= largest && largest <= 0x1p14)) return scale;
  return std::clamp(std::ldexp(scale, 10 - std::ilogb(largest)), LossScale::floor,
                    LossScale::ceiling);
}

/// As the plan's first step gets them.
void read_features(Engine& engine, const PlanKey& key, const DataSet& batch, Recording& into) {
  const std::shared_ptr<const Plan> plan = engine.plan(engine.key_for(key, batch));
  StagedInputs inputs;
  inputs.stage(*plan, batch);
  const TensorView features = inputs[PlanInput::Role::features];
  Tensor staging;
  into.features = Tensor(
      plan->graph->vocabulary() > 0 ? features : stage_features(features, plan->dtype, staging));
  into.steps = plan->graph->steps();
}

}  // namespace

const Expected& Recording::at(const TensorId& id) const {
  const LayerRecord& layer = layers[id.layer];
  if (id.kind == TensorId::Kind::output) return layer.output;
  return (id.kind == TensorId::Kind::parameter ? layer.parameters
                                               : layer.input_gradients)[id.position];
}

void round_to(Storage storage, Tensor& tensor, int threads) {
  if (storage == Storage::full) return;
  float* values = tensor.values<float>().data();
  const Blocks parts(tensor.size(), values_per_task);
  parallel_for(threads, parts.count(), Denormals::keep, [&](Index part, int /*worker*/) {
    float* first = values + parts[part].begin;
    round_values(first, parts[part].size(), storage, first);
  });
}

Recording record(Engine& engine, const PlanKey& key, const DataSet& batch, Storage storage) {
  Recording recording;
  record(engine, key, batch, storage, recording);
  return recording;
}

void record(Engine& engine, PlanKey key, const DataSet& batch, Storage storage, Recording& into) {
  constexpr int most_attempts = 6;
  key.fuse = false;
  key.loss = true;
  read_features(engine, key, batch, into);
  into.storage = storage;
  into.dtype = engine.graph().dtype();
  const bool scales_loss = key.backward && engine.scales_loss();
  into.loss_scale = scales_loss ? engine.loss_scale() : 1;
  for (int attempt = 1;; ++attempt) {
    Recorder recorder(engine, into);
    into.loss = run_after_earlier_parts(
        engine, into, key, {.batch = batch, .runner = &recorder, .loss_scale = into.loss_scale});
    if (!scales_loss) return;
    const double better = better_loss_scale(into);
    if (better == into.loss_scale || attempt == most_attempts) break;
    into.loss_scale = better;
  }
  engine.progress().loss_scale.value = into.loss_scale;
}

}  // namespace lamina::validation
