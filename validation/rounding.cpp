#include "validation/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include <lamina/layers/gru.hpp>
#include <lamina/layers/lstm.hpp>
#include "core/random.hpp"
#include "nn/runtime/sequences.hpp"
#include "nn/runtime/values.hpp"
#include "validation/random_lengths.hpp"

namespace lamina::validation {
namespace {

/// One rounding error may be small by luck, above all in a tensor of few values. So the reference
/// also runs on inputs that differ in their last bits, which makes it round differently.
constexpr std::uint64_t rounding_draws = 6;

/// In a half type a helper is allowed a smaller multiple of the rounding, which must so be known
/// better.
constexpr std::uint64_t half_rounding_draws = 12;

/// One of those runs.
struct Draw {
  std::uint64_t number = 0;
  /// The type whose rounding is measured, or `full` for float32.
  Precision precision = Precision::full;
  /// To which the narrow side rounds what passes between layers.
  Storage storage = Storage::full;
};

/// The first draw leaves the values as they are, and so does every draw in float64.
Tensor with_other_last_bits(Tensor tensor, const Draw& draw) {
  if (draw.number == 0 || tensor.dtype() == DType::float64) return tensor;
  const double width = draw.precision == Precision::full ? 0x1p-16 : 4 * epsilon_of(draw.precision);
  Random random(draw.number);
  for (float& value : tensor.values<float>()) {
    value = static_cast<float>(value * (1 + width * (random.uniform() - 0.5)));
  }
  return tensor;
}

/// Moves each value by less than its type can resolve in the largest, and gives float64.
Tensor blurred(const Tensor& narrow, std::uint64_t draw) {
  Tensor wide(narrow, DType::float64);
  const double width =
      (narrow.dtype() == DType::float32 ? 0x1p-24 : 0x1p-52) * largest_magnitude(narrow);
  Random random(rounding_draws + draw);
  for (double& value : wide.values<double>()) value += width * (random.uniform() - 0.5);
  return wide;
}

/// What float32 may lose in adding up one channel of a gradient, if its terms are alike.
double rounding_of_channel_sums(const Tensor& gradient) {
  const Index channels = gradient.shape()[1];
  const Index pixels = pixels_of(gradient.shape().example());
  std::vector<double> sums(channels);
  Index position = 0;
  for (const float value : gradient.values<float>())
    sums[position++ / pixels % channels] += std::abs(value);
  return 0x1p-26 * std::ranges::max(sums);
}

PlanKey forward_only(PlanKey key) {
  key.backward = key.feature_gradient = key.fuse = false;
  return key;
}

using ChainResults = std::map<TensorId, Tensor>;

/// Runs some consecutive layers of the reference alone, and keeps all that they give.
class ChainRunner final : public StepRunner {
 public:
  /// Backward reads the last output of `narrow`, if that is given, as a helper's reads the recorded
  /// one. A ReLU that rounding has flipped is then the same on both sides.
  ChainRunner(Engine& engine, Range chain, const Recording& recording, const Draw& draw,
              const ChainResults* narrow = nullptr)
      : engine_(engine), chain_(chain), recording_(recording), draw_(draw), narrow_(narrow) {}

  void call(const StepCall& call) override {
    if (call.step.layers.size() == 0 || !covers(call.step.layers.begin)) return;
    const Layer& layer = engine_.graph().layers()[call.step.layers.begin];
    call.direction == Direction::forward ? forward(call, layer) : backward(call, layer);
  }

  /// Runs the pass of the recording, which moves `state` on if it has one. Returns the loss.
  double run(const PlanKey& key, DataSet batch, CarriedState& state) {
    if (engine_.graph().vocabulary() == 0) {
      const Index steps = steps_of(engine_.graph(), batch.features);
      batch.features = varied(recording_.features);
      if (steps != recording_.steps) {  // the labels have the batch's own
        batch.features = select_steps(batch.features, recording_.steps, {0, steps});
      }
    }
    return engine_.run(key, {.batch = batch,
                             .runner = this,
                             .loss_scale = recording_.loss_scale,
                             .state = key.state_steps > 0 ? &state : nullptr});
  }

  [[nodiscard]] ChainResults& results() { return results_; }

 private:
  using Kind = TensorId::Kind;

  /// The reference keeps a mean or a sum in double where a helper may round it, and Winograd's
  /// method spreads a large value's rounding to its neighbours. So on later draws, the wide side of
  /// a layer with parameters has that much noise in its input. In float64 nothing else differs.
  [[nodiscard]] Tensor varied(const Tensor& recorded) const {
    Tensor input = with_other_last_bits(recorded, draw_);
    round_to(draw_.storage, input);  // on both sides, so that they find the same maxima
    const bool has_parameters = !engine_.graph().layers()[chain_.begin].parameters.empty();
    const bool is_blurred = narrow_ != nullptr && draw_.number > 0 &&
                            (has_parameters || recording_.dtype == DType::float64) &&
                            draw_.precision == Precision::full;
    return is_blurred ? blurred(input, draw_.number) : input;
  }

  [[nodiscard]] bool covers(Index layer) const {
    return chain_.begin <= layer && layer < chain_.end;
  }

  /// On the narrow side, rounds a value or its gradient where it lies.
  void store(const StepCall& call, Index value, void* memory) const {
    if (narrow_ != nullptr || draw_.storage == Storage::full) return;
    Tensor values = read_value(call.plan, value, memory);
    round_to(draw_.storage, values);
    write_value(call.plan, value, values, memory);
  }

  void forward(const StepCall& call, const Layer& layer) {
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      const Index source = layer.inputs[i];
      if (source == network_input || covers(source)) continue;
      write_value(call.plan, call.step.inputs[i], varied(recording_.output_of(source)),
                  call.memory.inputs[i]);
    }
    call.run();
    if (layer.reads_ids() && covers(layer.index + 1)) {  // ids have no last bits to vary
      write_value(call.plan, call.step.output, varied(recording_.output_of(layer.index)),
                  call.memory.output);
    }
    if (!layer.loss) store(call, call.step.output, call.memory.output);
    if (call.plan.key.mode == Mode::training) keep_parameters(layer, /*statistics=*/true);
    if (layer.index != chain_.end - 1) return;
    const TensorId output{Kind::output, layer.index};
    results_[output] = read_value(call.plan, call.step.output, call.memory.output);
    if (narrow_ == nullptr) return;
    write_value(call.plan, call.step.output, narrow_->at(output), call.memory.output);
  }

  void backward(const StepCall& call, const Layer& layer) {
    if (layer.index == chain_.end - 1 && !layer.loss) {
      write_value(call.plan, call.step.output,
                  with_other_last_bits(recording_.layers[layer.index].output_gradient, draw_),
                  call.memory.output_gradient);
    }
    if (!layer.loss) store(call, call.step.output, call.memory.output_gradient);
    call.run();
    keep_parameters(layer, /*statistics=*/false);
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      if (call.memory.input_gradients[i] == nullptr) continue;
      store(call, call.step.inputs[i], call.memory.input_gradients[i]);
      results_[{Kind::input_gradient, layer.index, i}] =
          read_value(call.plan, call.step.inputs[i], call.memory.input_gradients[i]);
    }
  }

  void keep_parameters(const Layer& layer, bool statistics) {
    if (layer.is_frozen) return;
    const auto entries = engine_.parameters().entries_of(layer.index);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].spec->is_statistic != statistics) continue;
      Tensor& kept = results_[{Kind::parameter, layer.index, i}];
      kept = engine_.parameters().gradient(entries[i]);
      // cuDNN gives a weight's gradient in the half type, where it may be subnormal.
      if (narrow_ == nullptr && !statistics) round_to(draw_.storage, kept);
    }
  }

  Engine& engine_;
  Range chain_;
  const Recording& recording_;
  Draw draw_;
  const ChainResults* narrow_;
  ChainResults results_;
};

}  // namespace

bool is_recurrent(const Layer& layer) {
  return layer.built_in_type() == LSTM::type || layer.built_in_type() == GRU::type;
}

Rounding::Rounding(const Blueprint& reference, const Snapshot& state, const PlanKey& key,
                   const DataSet& batch, const Recording& recording)
    : reference_(reference), state_(state), key_(key), batch_(batch), recording_(recording) {
  key_.fuse = false;
}

bool Rounding::covers(Range layers) const {
  return recording_.dtype == DType::float32 ||
         std::ranges::any_of(reference_.graph.layers().subspan(layers.begin, layers.size()),
                             is_recurrent);
}

Leeway Rounding::leeway_of_score(Index first, double score, Roundings roundings) {
  if (!covers({first, std::ssize(recording_.layers)})) return {roundings};
  return {roundings, [=, this] { return of_score(first, score, roundings); }};
}

const Exact& Rounding::of(Range layers, const TensorId& tensor, Roundings roundings) {
  const std::tuple asked(layers.begin, layers.end, roundings);
  if (!by_layers_.contains(asked)) by_layers_[asked] = measure(layers, key_, roundings);
  return by_layers_[asked].tensors.at(tensor);
}

Exact Rounding::of_score(Index first, double score, Roundings roundings) {
  const std::pair asked(first, roundings);
  if (!by_first_layer_.contains(asked)) {
    by_first_layer_[asked] =
        measure({first, std::ssize(recording_.layers)}, forward_only(key_), roundings);
  }
  const Findings& found = by_first_layer_[asked];
  const double exact = score - recording_.loss + found.loss;
  return {Tensor(TensorView({}, &exact)), found.loss_rounding};
}

Engine& Rounding::engine_in(DType dtype, Precision precision) {
  std::unique_ptr<Engine>& engine = engines_[{dtype, precision}];
  if (!engine) {
    NetworkConfig config = reference_.graph.config();
    config.dtype = dtype;
    engine = state_.restore(reference_blueprint(config, reference_.threads, precision));
  }
  return *engine;
}

Rounding::Findings Rounding::measure(Range layers, const PlanKey& key, Roundings roundings) {
  Draw draw;
  if (roundings == Roundings::may_differ) draw = {0, reference_.precision, recording_.storage};
  const std::uint64_t draws =
      draw.precision == Precision::full ? rounding_draws : half_rounding_draws;
  Findings found;
  Engine& narrow_engine = engine_in(recording_.dtype, draw.precision);
  Engine& wide_engine = engine_in(DType::float64, Precision::full);
  for (; draw.number < draws; ++draw.number) {
    CarriedState narrow_state;
    CarriedState wide_state;
    for (const std::shared_ptr<const RecordedPart>& earlier : recording_.earlier) {
      const auto& [part, recording] = *earlier;
      ChainRunner narrow(narrow_engine, layers, recording, draw);
      narrow.run(forward_only(part.key), part.batch, narrow_state);
      ChainRunner(wide_engine, layers, recording, draw, &narrow.results())
          .run(forward_only(part.key), part.batch, wide_state);
    }
    ChainRunner narrow(narrow_engine, layers, recording_, draw);
    const double narrow_loss = narrow.run(key, batch_, narrow_state);
    ChainRunner wide(wide_engine, layers, recording_, draw, &narrow.results());
    const double wide_loss = wide.run(key, batch_, wide_state);

    if (draw.number == 0) found.loss = wide_loss;
    found.loss_rounding = worse(found.loss_rounding, std::abs(narrow_loss - wide_loss));
    for (auto& [id, values] : wide.results()) {
      Exact& exact = found.tensors[id];
      const Difference distance =
          compare(narrow.results().at(id), values, 1, std::nullopt, reference_.threads);
      exact.rounding = worse(exact.rounding, distance.error);
      if (draw.number == 0) exact.values = std::move(values);
    }
  }
  // The reference adds up batch norm's gradients in double, so it shows none of that rounding.
  const Layer& first = reference_.graph.layers()[layers.begin];
  if (!key.backward || !first.couples_examples) return found;
  const double least = rounding_of_channel_sums(recording_.layers[first.index].output_gradient);
  for (auto& [id, exact] : found.tensors) {
    const bool is_gradient = id.kind == TensorId::Kind::parameter && id.layer == first.index &&
                             !first.parameters[id.position].is_statistic;
    if (is_gradient) exact.rounding = worse(exact.rounding, least);
  }
  return found;
}

}  // namespace lamina::validation
