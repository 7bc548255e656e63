// A network's outputs, losses and evaluations.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include <lamina/error.hpp>
#include "data/label_coding.hpp"
#include "nn/model/batch_cursor.hpp"
#include "nn/model/ensemble.hpp"
#include "nn/model/network_state.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {
namespace {

bool overlap(std::span<const std::byte> left, std::span<const std::byte> right) {
  const std::less<const std::byte*> before;
  return !left.empty() && !right.empty() && before(left.data(), right.data() + right.size()) &&
         before(right.data(), left.data() + left.size());
}

/// Inference goes a part at a time. In training mode the examples are one batch.
double run_in_mode(Engine& engine, const Pass& pass, Mode mode) {
  if (mode == Mode::inference) return engine.infer(pass);
  return engine.run({.batch = pass.batch.features.shape()[0],
                     .mode = mode,
                     .loss = pass.batch.labels.has_value()},
                    pass);
}

/// Hands the results over a part at a time, so that their memory does not grow with the data.
void infer_in_parts(Engine& engine, const BatchView& data,
                    const std::function<void(const Scored&)>& take) {
  constexpr Index most_rows = 1024;
  constexpr Index most_outputs = Index{1} << 24;
  const Index examples = engine.check(data);
  const Index outputs = engine.output_shape(data.features).example().elements();
  const Blocks parts(examples, std::min(most_rows, most_outputs / outputs));
  Scored results;
  for (Index i = 0; i < parts.count(); ++i) {
    results.score(engine, data.rows(parts[i]));
    take(results);
  }
}

Tensor output_of(Engine& engine, const BatchView& batch, Mode mode) {
  engine.check(batch);
  Tensor result(engine.output_shape(batch.features), engine.graph().dtype());
  run_in_mode(engine, {.batch = batch, .output = result.bytes().data()}, mode);
  return result;
}

Tensor output_of(Engine& engine, const BatchView& batch, std::string_view layer) {
  const Index wanted = engine.graph().layer_named(layer).index;
  engine.check(batch);
  Tensor result(engine.output_shape(batch.features, wanted), engine.graph().dtype());
  engine.infer({.batch = batch, .output = result.bytes().data()},
               {.fuse = false, .last_layer = wanted});
  return result;
}

NamedTensors activations_of(Engine& engine, const BatchView& batch, Mode mode) {
  std::vector<Tensor> outputs;
  engine.run({.batch = engine.check(batch), .mode = mode, .fuse = false, .layer_outputs = true},
             {.batch = batch, .layer_outputs = &outputs});
  NamedTensors named;
  for (const Layer& layer : engine.graph().layers()) {
    named[layer.name] = std::move(outputs[layer.index]);
  }
  return named;
}

}  // namespace

void resize_for_output(const Engine& engine, TensorView features, Tensor& result) {
  if (overlap(features.bytes(), result.bytes())) {
    throw InputError("the result's tensor holds the features; give another for the output");
  }
  result.resize(engine.output_shape(features), engine.graph().dtype());
}

Tensor MultiLayerNetwork::output(TensorView features) const {
  return output(features, Mode::inference);
}

Tensor MultiLayerNetwork::output(TensorView features, Mode mode) const {
  return output_of(state_->engine, features, mode);
}

Tensor MultiLayerNetwork::output(const PaddedSequences& sequences, Mode mode) const {
  return output_of(state_->engine, sequences, mode);
}

void MultiLayerNetwork::output(TensorView features, Tensor& result) const {
  Engine& engine = state_->engine;
  engine.check(features);
  resize_for_output(engine, features, result);
  engine.infer({.batch = features, .output = result.bytes().data()});
}

Tensor MultiLayerNetwork::output(TensorView features, std::string_view layer) const {
  return output_of(state_->engine, features, layer);
}

Tensor MultiLayerNetwork::output(const PaddedSequences& sequences, std::string_view layer) const {
  return output_of(state_->engine, sequences, layer);
}

NamedTensors MultiLayerNetwork::activations(TensorView features, Mode mode) const {
  return activations_of(state_->engine, features, mode);
}

NamedTensors MultiLayerNetwork::activations(const PaddedSequences& sequences, Mode mode) const {
  return activations_of(state_->engine, sequences, mode);
}

double MultiLayerNetwork::score(const DataSet& data, Mode mode) const {
  Engine& engine = state_->engine;
  engine.check(data);
  return run_in_mode(engine, {data}, mode) + engine.parameters().penalty();
}

Tensor MultiLayerNetwork::losses(const DataSet& data, Mode mode) const {
  BatchView unweighted(data);
  unweighted.weights.reset();
  Tensor result({state_->engine.check(unweighted)}, config().dtype);
  run_in_mode(state_->engine, {.batch = unweighted, .losses = result.bytes().data()}, mode);
  return result;
}

/// Counts a network's results into an evaluation.
class detail::Evaluator {
 public:
  Evaluator(NetworkState& state, OutputCallback see)
      : state_(&state),
        see_(std::move(see)),
        result_(state.task, state.class_names, state.engine.parameters().penalty(),
                state.preprocessing) {}

  Evaluation of(const BatchView& data) && {
    together(state_->team(), [&] {
      if (!add(data)) throw InputError("no rank has an example; give at least one");
    });
    return std::move(result_);
  }

  Evaluation of(std::span<const NetworkOnData> parts) && {
    together(state_->team(), [&] {
      for (const auto& [network, data] : parts) {
        state_ = &state_of(network);
        data.reset(0);
        BatchCursor cursor(data, state_->team());
        while (cursor.next() && add(cursor.batch())) continue;
      }
      if (result_.examples() == 0) fail_as_without_batches();
    });
    return std::move(result_);
  }

 private:
  /// Returns whether any rank had an example.
  bool add(const BatchView& data) {
    const Index before = result_.examples();
    const auto take = [&](const Scored& results) {
      count(results);
      if (see_) see_(results.outputs, results.labels);
    };
    if (Ranks* ranks = state_->solver.ranks()) {
      ranks->infer(data, take);
    } else {
      infer_in_parts(state_->engine, data, take);
    }
    return result_.examples() > before;
  }

  void count(const Scored& results) {
    const auto& [mean_loss, outputs, labels, lengths] = results;
    const Index examples = outputs.shape()[0];
    if (!LabelCoding(state_->preprocessing, 0).is_linear()) {
      return result_.count(in_own_units(outputs, &LabelCoding::prediction),
                           in_own_units(labels, &LabelCoding::undo), mean_loss, examples);
    }
    if (lengths.empty()) return result_.count(outputs, labels, mean_loss, examples);
    const Lengths real{.of_input = lengths.data(), .steps = outputs.shape()[2]};
    result_.count(pack_steps(outputs, real), pack_steps(labels, real), mean_loss, examples);
  }

  /// On another scale than the linear one, no factor turns errors into the label's units.
  [[nodiscard]] Tensor in_own_units(TensorView batch,
                                    double (LabelCoding::*undo)(double) const) const {
    Tensor result(batch, DType::float64);
    const std::span values = result.values<double>();
    const Index outputs = state_->task.channels();
    for (Index output = 0; output < outputs; ++output) {
      const LabelCoding coding(state_->preprocessing, output);
      for (Index i = output; i < std::ssize(values); i += outputs)
        values[i] = (coding.*undo)(values[i]);
    }
    return result;
  }

  NetworkState* state_;
  OutputCallback see_;
  Evaluation result_;
};

Evaluation MultiLayerNetwork::evaluate(const DataSet& data) const {
  return detail::Evaluator(*state_, {}).of(data);
}

Evaluation MultiLayerNetwork::evaluate(TensorView features, TensorView labels) const {
  return detail::Evaluator(*state_, {}).of({features, labels});
}

Evaluation MultiLayerNetwork::evaluate(DataSetIterator& data) const { return evaluate(data, {}); }

Evaluation MultiLayerNetwork::evaluate(DataSetIterator& data, const OutputCallback& see) const {
  return evaluate_in_turn(std::array{NetworkOnData{*this, data}}, see);
}

Evaluation evaluate_in_turn(std::span<const NetworkOnData> parts, const OutputCallback& see) {
  return detail::Evaluator(state_of(parts.front().network), see).of(parts);
}

}  // namespace lamina
