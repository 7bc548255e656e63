#include "nn/runtime/ranks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include <lamina/error.hpp>
#include "core/fields.hpp"
#include "core/half.hpp"
#include "nn/runtime/gradient_sums.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {
namespace {

/// All that decides where a value lies in the buffers, and what a step does with it.
std::string layout_of(const Blueprint& blueprint, bool shares_statistics) {
  std::string text = blueprint.graph.config().to_json();
  for (const Assignment& layer : blueprint.assignments) text += layer.backend->name();
  text += name_of(blueprint.precision);
  return text + (shares_statistics ? "global" : "own");
}

void copy_buffer(Team& team, const Device& device, std::span<std::byte> buffer) {
  const Blocks pieces(std::ssize(buffer), Index{1} << 20);
  std::vector<std::byte> staging;
  for (Index i = 0; i < pieces.count(); ++i) {
    staging.resize(pieces[i].size());
    std::byte* place = buffer.data() + pieces[i].begin;
    if (team.leads()) device.download(staging.data(), place, staging.size());
    team.copy_from_leader(staging);
    if (!team.leads()) device.upload(place, staging.data(), staging.size());
  }
}

BatchShare share_of(Team& team, Index count) {
  BatchShare share{.team = &team, .count = count};
  const std::vector<std::string> counts = team.exchange("a step", std::to_string(count));
  for (int rank = 0; rank < team.size(); ++rank) {
    if (rank == team.rank()) share.first = share.total;
    share.total += std::stoll(counts[rank]);
  }
  return share;
}

/// What comes first in the message with one rank's part of an evaluation.
struct ScoredHeading {
  double mean_loss = 0;
  Shape outputs{};
  Shape labels{};
  DType output_type = DType::float32;
  DType label_type = DType::float32;
  std::size_t lengths = 0;
};
static_assert(std::is_trivially_copyable_v<ScoredHeading>);

void append_bytes(std::string& text, std::span<const std::byte> bytes) {
  text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void take_bytes(std::string_view& text, std::span<std::byte> bytes) {
  text.remove_prefix(text.copy(reinterpret_cast<char*>(bytes.data()), bytes.size()));
}

std::string pack(const Scored& results) {
  const auto& [mean_loss, outputs, labels, lengths] = results;
  const ScoredHeading heading{mean_loss,       outputs.shape(), labels.shape(),
                              outputs.dtype(), labels.dtype(),  lengths.size()};
  std::string text;
  append_bytes(text, std::as_bytes(std::span(&heading, 1)));
  append_bytes(text, outputs.bytes());
  append_bytes(text, labels.bytes());
  append_bytes(text, std::as_bytes(std::span(lengths)));
  return text;
}

Scored unpack(std::string_view text) {
  ScoredHeading heading;
  take_bytes(text, std::as_writable_bytes(std::span(&heading, 1)));
  Scored results{heading.mean_loss, Tensor(heading.outputs, heading.output_type),
                 Tensor(heading.labels, heading.label_type), std::vector<Index>(heading.lengths)};
  take_bytes(text, results.outputs.bytes());
  take_bytes(text, results.labels.bytes());
  take_bytes(text, std::as_writable_bytes(std::span(results.lengths)));
  return results;
}

}  // namespace

Ranks::Ranks(Engine& engine, std::shared_ptr<Team> team, bool shares_statistics)
    : engine_(engine), team_(std::move(team)), shares_statistics_(shares_statistics) {
  const auto layouts = team_->exchange("joining", layout_of(engine.blueprint(), shares_statistics));
  const auto other = std::ranges::find_if(layouts, [&](auto& text) { return text != layouts[0]; });
  if (other != layouts.end()) {
    throw InputError(
        fmt::format("rank {} has another network, other helpers or other options than rank 0; give "
                    "all the same",
                    other - layouts.begin()));
  }
  for (std::size_t partition = 0; partition < engine.parameters().partitions(); ++partition) {
    sums_.push_back(engine.parameters().buffers(partition).backend->make_sums(team_));
  }
}

void Ranks::copy_from_leader() {
  Parameters& parameters = engine_.parameters();
  const bool has_state =
      on_any_rank(team_.get(), "copying", team_->leads() && parameters.has_state());
  if (has_state) parameters.reserve_state();
  team_->exchange("copying");  // a rank that had no room for the state says so here
  team_->in_lockstep([&] {
    team_->copy_from_leader(std::as_writable_bytes(std::span(&engine_.progress(), 1)));
    for (std::size_t partition = 0; partition < parameters.partitions(); ++partition) {
      const Parameters::Buffers buffers = parameters.buffers(partition);
      const Device& device = buffers.backend->device();
      copy_buffer(*team_, device, buffers.values);
      for (const std::span<std::byte> state : buffers.state) {
        if (has_state) {
          copy_buffer(*team_, device, state);
        } else if (!state.empty()) {
          device.zero(state.data(), state.size());
        }
      }
    }
  });
  parameters.prepared().mark_stale();
}

void Ranks::infer(const BatchView& share, const std::function<void(const Scored&)>& take) {
  std::string message;
  if (!share.is_empty()) {
    engine_.check(share);
    Scored own;
    own.score(engine_, share);
    message = pack(own);
  }
  for (const std::string& text : team_->exchange("an evaluation", message)) {
    if (!text.empty()) take(unpack(text));
  }
}

void Ranks::gather(std::vector<Index>& numbers) const {
  std::string own;
  append_bytes(own, std::as_bytes(std::span(numbers)));
  numbers.clear();
  for (const std::string& message : team_->exchange("the sizes of sequences", own)) {
    std::string_view text = message;
    const std::size_t before = numbers.size();
    numbers.resize(before + text.size() / sizeof(Index));
    take_bytes(text, std::as_writable_bytes(std::span(numbers).subspan(before)));
  }
}

Ranks::SharedLoss Ranks::backpropagate(const BatchView& share, CarriedState* state) {
  const Graph& graph = engine_.graph();
  const Index count = share.is_empty() ? 0 : share.features.shape()[0];
  if (!share.is_empty() && state == nullptr) engine_.check(share);
  PlanKey key = training_key(graph, std::max<Index>(count, 1));
  key.shares_statistics = shares_statistics_;
  // A rank with no example must still take part in every sum, so it runs on one that weighs
  // nothing.
  DataSet weightless;
  if (count == 0) {
    const std::shared_ptr<const Plan> plan = engine_.plan(key);
    weightless = {Tensor(plan->graph->input().batched(1)),
                  Tensor(plan->graph->output().batched(1))};
    if (state != nullptr) state->reset();
  }
  const BatchView own = count == 0 ? BatchView(weightless) : share;
  // Now, while the others can still hear that it does not fit.
  (void)engine_.plan(engine_.key_for(key, own));

  BatchShare place = share_of(*team_, count);
  SharedLoss loss{.examples = place.total};
  if (place.total == 0) return loss;
  if (graph.steps() > 0) {
    read_lengths(graph, share, lengths_);
    gather(lengths_);
    place.lengths = lengths_;
  }
  key.shares_statistics = shares_statistics_ && (place.total > 1 || !place.lengths.empty());
  team_->in_lockstep([&] {
    GradientSums sums(engine_.parameters(), graph.dtype(), place, sums_);
    loss.mean = engine_.run(key, {.batch = own,
                                  .share = &place,
                                  .probe = &sums,
                                  .loss_scale = engine_.loss_scale(),
                                  .state = state});
    sums.finish();
    team_->sum(std::span(&loss.mean, 1));
  });
  return loss;
}

}  // namespace lamina
