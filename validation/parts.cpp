#include "validation/parts.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "nn/runtime/sequences.hpp"
#include "nn/runtime/truncation.hpp"
#include "nn/runtime/values.hpp"
#include "validation/random_lengths.hpp"

namespace lamina::validation {
namespace {

/// Runs only what moves a state on.
class StateFeeder final : public StepRunner {
 public:
  StateFeeder(const Recording& recording, const Backend* only)
      : recording_(recording), only_(only) {}

  void call(const StepCall& call) override {
    const Step& step = call.step;
    if (call.direction == Direction::backward || call.memory.state == nullptr) return;
    if (only_ != nullptr && step.backend != only_) return;
    const std::span<const Layer> layers = call.plan.graph->layers();
    const auto inputs = inputs_of(layers.subspan(step.layers.begin, step.layers.size()));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Index value = call.plan.values[step.inputs[i]].origin;
      if (call.plan.values[value].is_borrowed) continue;
      const Index source = layers[inputs[i].layer].inputs[inputs[i].position];
      write_value(call.plan, value, recording_.output_of(source), call.memory.inputs[i]);
    }
    call.run();
  }

 private:
  const Recording& recording_;
  const Backend* only_;
};

}  // namespace

Index most_trained_steps(const Graph& graph) {
  const Index part_steps = graph.config().truncated_backprop;
  return part_steps == 0 ? std::numeric_limits<Index>::max() : ceil_div(5 * part_steps, 2);
}

DataSet with_few_parts(const Graph& graph, DataSet batch) {
  if (graph.config().truncated_backprop == 0) return batch;
  std::vector<Index> lengths;
  read_lengths(graph, batch, lengths);
  for (Index& length : lengths) length = std::min(length, most_trained_steps(graph));
  batch.lengths = Tensor({std::ssize(lengths)}, lengths);
  return batch;
}

std::vector<Part> training_parts(const Engine& engine, const DataSet& batch) {
  const Graph& graph = engine.graph();
  PlanKey key = training_key(graph, batch.size());
  if (key.state_steps == 0) return {{engine.key_for(key, batch), batch}};
  const BatchView whole(batch);
  Truncation truncation(graph);
  truncation.start(whole, nullptr);
  std::vector<Part> parts;
  for (Index i = 0; i < truncation.parts(); ++i) {
    const BatchView part = truncation.part(i);
    key.loss = key.backward = truncation.updates(i);
    parts.push_back({engine.key_for(key, part),
                     {Tensor(part.features), Tensor(part.labels.value()),
                      Tensor(part.weights.value()), Tensor(part.lengths.value())}});
  }
  return parts;
}

std::vector<Range> stepping_ranges(Index steps) {
  std::vector<Range> ranges;
  Index first = 0;
  for (const Index end : {Index{1}, Index{2}, steps - 4, steps - 1, steps}) {
    if (end <= first || end > steps) continue;
    ranges.push_back({first, end});
    first = end;
  }
  return ranges;
}

RecordedPart slice_of(const Graph& graph, const Recording& whole, Index examples, Range steps,
                      Index total) {
  const auto select = [&](const Tensor& tensor) {
    return select_steps(tensor.rows(0, examples), whole.steps, steps);
  };
  Recording slice{.features = select(whole.features),
                  .storage = whole.storage,
                  .dtype = whole.dtype,
                  .steps = steps.size(),
                  .is_unfinished = steps.end < total};
  for (const Layer& layer : graph.layers()) {
    const auto& [values, scale] = whole.layers[layer.index].output;
    slice.layers.push_back(
        {.output = {layer.output_steps ? select(values) : Tensor(values.rows(0, examples)),
                    scale}});
  }
  const bool needs_room = std::ranges::any_of(graph.layers(), &Layer::stores_steps);
  const PlanKey key{
      .batch = examples, .steps = steps.size(), .state_steps = needs_room ? total : 1};
  return {{key, {slice.features}}, std::move(slice)};
}

double run_after_earlier_parts(Engine& engine, const Recording& recording, const PlanKey& key,
                               Pass pass, const Backend* only) {
  CarriedState state;
  for (const std::shared_ptr<const RecordedPart>& earlier : recording.earlier) {
    StateFeeder feeder(earlier->recording, only);
    PlanKey own = earlier->part.key;
    own.fuse = key.fuse;
    engine.run(own, {.batch = earlier->part.batch, .runner = &feeder, .state = &state});
  }
  if (key.state_steps > 0) pass.state = &state;
  return engine.run(key, pass);
}

}  // namespace lamina::validation
