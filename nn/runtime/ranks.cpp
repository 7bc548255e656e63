#include "nn/runtime/ranks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include <lamina/error.hpp>
#include "core/fields.hpp"
#include "core/half.hpp"
#include "nn/runtime/gradient_sums.hpp"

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

/// One rank's part of an evaluation, as a message.
struct Results {
  double mean_loss = 0;
  Tensor outputs{};
  Tensor labels{};

  [[nodiscard]] std::string pack() const {
    std::string text;
    const auto put = [&](std::span<const std::byte> bytes) {
      text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    };
    const Heading heading{mean_loss, outputs.shape(), labels.shape(), outputs.dtype(),
                          labels.dtype()};
    put(std::as_bytes(std::span(&heading, 1)));
    put(outputs.bytes());
    put(labels.bytes());
    return text;
  }

  [[nodiscard]] static Results unpack(std::string_view text) {
    const auto take = [&](std::span<std::byte> bytes) {
      text.remove_prefix(text.copy(reinterpret_cast<char*>(bytes.data()), bytes.size()));
    };
    Heading heading;
    take(std::as_writable_bytes(std::span(&heading, 1)));
    Results results{heading.mean_loss, Tensor(heading.outputs, heading.output_type),
                    Tensor(heading.labels, heading.label_type)};
    take(results.outputs.bytes());
    take(results.labels.bytes());
    return results;
  }

 private:
  struct Heading {
    double mean_loss = 0;
    Shape outputs{};
    Shape labels{};
    DType output_type = DType::float32;
    DType label_type = DType::float32;
  };
  static_assert(std::is_trivially_copyable_v<Heading>);
};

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

void Ranks::infer(const BatchView& share, const TakeOutputs& take) {
  const Graph& graph = engine_.graph();
  std::string message;
  if (!share.is_empty()) {
    Results own{.outputs = Tensor(graph.output().batched(engine_.check(share)), graph.dtype()),
                .labels = Tensor(share.labels.value())};
    own.mean_loss = engine_.infer({.batch = share, .output = own.outputs.bytes().data()});
    message = own.pack();
  }
  for (const std::string& text : team_->exchange("an evaluation", message)) {
    if (text.empty()) continue;
    const Results results = Results::unpack(text);
    take(results.outputs, results.labels, results.mean_loss);
  }
}

Ranks::SharedLoss Ranks::backpropagate(const BatchView& share) {
  const Graph& graph = engine_.graph();
  const Index count = share.is_empty() ? 0 : engine_.check(share);
  // A rank with no example must still take part in every sum, so it runs on one that weighs
  // nothing.
  DataSet weightless;
  if (count == 0)
    weightless = {Tensor(graph.input().batched(1)), Tensor(graph.output().batched(1))};
  PlanKey key = PlanKey::training(std::max<Index>(count, 1));
  key.shares_statistics = shares_statistics_;
  (void)engine_.plan(key);  // now, while the others can still hear that it does not fit

  const BatchShare place = share_of(*team_, count);
  SharedLoss loss{.examples = place.total};
  if (place.total == 0) return loss;
  key.shares_statistics = shares_statistics_ && place.total > 1;
  team_->in_lockstep([&] {
    GradientSums sums(engine_.parameters(), graph.dtype(), place, sums_);
    loss.mean = engine_.run(key, {.batch = count == 0 ? BatchView(weightless) : share,
                                  .share = &place,
                                  .probe = &sums,
                                  .loss_scale = engine_.loss_scale()});
    sums.finish();
    team_->sum(std::span(&loss.mean, 1));
  });
  return loss;
}

}  // namespace lamina
