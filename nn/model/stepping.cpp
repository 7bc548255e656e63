// Sequences, a step at a time.

#include <lamina/sequences.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "nn/model/network_state.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {
namespace {

/// The features with an axis of steps, which a single step may leave out.
TensorView with_steps(const Graph& graph, TensorView features, Index batch) {
  const Shape& given = features.shape();
  const Shape one_step = graph.vocabulary() > 0 ? Shape{batch} : Shape{batch, graph.input()[0]};
  const bool has_steps = given.rank() == one_step.rank() + 1 && given.elements() > 0 &&
                         std::equal(one_step.begin(), one_step.end(), given.begin());
  if (has_steps) return features;
  if (given != one_step) {
    const std::string sizes = to_string(one_step);
    throw InputError(fmt::format("the features are {}, but this state takes {}, or {}, steps]",
                                 to_string(given), sizes, sizes.substr(0, sizes.size() - 1)));
  }
  return {graph.vocabulary() > 0 ? Shape{batch, 1} : Shape{batch, given[1], 1}, features.dtype(),
          features.bytes().data()};
}

}  // namespace

struct SequenceState::Content {
  const NetworkState* owner = nullptr;
  PlanKey key{};
  std::optional<Index> most_steps{};
  CarriedState carried{};
};

SequenceState::SequenceState(std::unique_ptr<Content> content) : content_(std::move(content)) {}
SequenceState::SequenceState(SequenceState&& other) noexcept = default;
SequenceState& SequenceState::operator=(SequenceState&& other) noexcept = default;
SequenceState::~SequenceState() = default;

Index SequenceState::steps() const { return content_->carried.steps(); }

std::optional<Index> SequenceState::room() const {
  if (!content_->most_steps) return std::nullopt;
  return *content_->most_steps - steps();
}

void SequenceState::reset() { content_->carried.reset(); }

SequenceState MultiLayerNetwork::make_state(Index batch, Index most_steps) const {
  const Graph& graph = state_->engine.graph();
  graph.require_causal();
  if (batch < 1) throw InputError(fmt::format("the batch size is {}; make it at least 1", batch));
  if (most_steps < 0 || most_steps > limits::attention_steps) {
    throw InputError(fmt::format("a state cannot hold {} steps; ask for up to {}", most_steps,
                                 limits::attention_steps));
  }
  std::optional<Index> limit;
  for (const Layer& layer : graph.layers()) {
    if (layer.stores_steps && !limit) limit = most_steps > 0 ? most_steps : graph.steps();
  }
  for (const Layer& layer : graph.layers()) {
    if (layer.most_steps) limit = std::min(*layer.most_steps, limit.value_or(*layer.most_steps));
  }
  return SequenceState(std::make_unique<SequenceState::Content>(SequenceState::Content{
      state_.get(), {.batch = batch, .state_steps = limit.value_or(1)}, limit}));
}

void MultiLayerNetwork::step(TensorView features, SequenceState& state, Tensor& result) const {
  if (!state.content_ || state.content_->owner != state_.get()) {
    throw InputError("the state is not one of this network's; make one with its make_state");
  }
  Engine& engine = state_->engine;
  const PlanKey& key = state.content_->key;
  features = with_steps(engine.graph(), features, key.batch);
  check_ids(engine.graph(), features);
  const Index steps = steps_of(engine.graph(), features);
  if (const std::optional<Index> room = state.room(); room && steps > *room) {
    throw InputError(fmt::format(
        "the state has taken {} steps, and has room for {} more, not {}; reset it, and give it the "
        "latest steps again",
        state.steps(), *room, steps));
  }
  resize_for_output(engine, features, result);
  engine.run(
      key, {.batch = features, .output = result.bytes().data(), .state = &state.content_->carried});
}

}  // namespace lamina
