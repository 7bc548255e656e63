// The part of Engine that works with other ranks.

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include <lamina/error.hpp>
#include "nn/runtime/engine.hpp"
#include "nn/runtime/gradient_sums.hpp"

namespace lamina {
namespace {

/// All that decides where a value lies in the buffers, and what a step does with it.
std::string layout_of(const Blueprint& blueprint, bool shares_statistics) {
  std::string text = blueprint.graph.config().to_json();
  for (const Assignment& layer : blueprint.assignments) text += layer.backend->name();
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

void Engine::join(std::shared_ptr<Team> team, bool shares_statistics) {
  const auto layouts = team->exchange("joining", layout_of(blueprint_, shares_statistics));
  const auto other = std::ranges::find_if(layouts, [&](auto& text) { return text != layouts[0]; });
  if (other != layouts.end()) {
    throw InputError(
        fmt::format("rank {} has another network, other helpers or other options than rank 0; give "
                    "all the same",
                    other - layouts.begin()));
  }
  sums_.clear();
  for (std::size_t partition = 0; partition < parameters_.partitions(); ++partition) {
    sums_.push_back(parameters_.buffers(partition).backend->make_sums(team));
  }
  team_ = std::move(team);
  shares_statistics_ = shares_statistics;
}

void Engine::copy_from_leader() {
  const bool has_state = team_->exchange("copying", parameters_.has_state() ? "y" : "n")[0] == "y";
  if (has_state) parameters_.reserve_state();
  team_->exchange("copying");
  team_->in_lockstep([&] {
    team_->copy_from_leader(std::as_writable_bytes(std::span(&progress_, 1)));
    for (std::size_t partition = 0; partition < parameters_.partitions(); ++partition) {
      const Parameters::Buffers buffers = parameters_.buffers(partition);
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
  parameters_.prepared().mark_stale();
}

void Engine::infer_shares(const DataSet& data, const TakeOutputs& take) {
  std::string message;
  if (data.size() > 0) {
    const Index count = check(data.features, data.labels);
    Results own{.outputs = Tensor({count, graph().classes()}, graph().dtype()),
                .labels = data.labels};
    own.mean_loss = infer({data.features, data.labels, own.outputs.bytes().data()});
    message = own.pack();
  }
  for (const std::string& text : team_->exchange("an evaluation", message)) {
    if (text.empty()) continue;
    const Results results = Results::unpack(text);
    take(results.outputs, results.labels, results.mean_loss);
  }
}

std::optional<IterationReport> Engine::train_share(const DataSet& batch) {
  const Index count = batch.size() == 0 ? 0 : check(batch.features, batch.labels);
  // A rank with no example must still take part in every sum, so it runs on one that weighs
  // nothing.
  DataSet stand_in;
  if (count == 0) {
    stand_in = {Tensor(graph().input().batched(1), graph().dtype()), Tensor({1}, DType::int64)};
  }
  const DataSet& examples = count == 0 ? stand_in : batch;
  PlanKey key = PlanKey::training(examples.size());
  key.shares_statistics = shares_statistics_;
  (void)plan(key);  // now, while the others can still hear that it does not fit

  const BatchShare share = share_of(*team_, count);
  if (share.total == 0) return std::nullopt;
  key.shares_statistics = shares_statistics_ && share.total > 1;
  double loss = 0;
  team_->in_lockstep([&] {
    GradientSums sums(parameters_, graph().dtype(), share, sums_);
    loss = run_training(key, {examples.features, examples.labels, nullptr, &sums, &share});
    sums.finish();
    if (count == 0) loss = 0;
    team_->sum(std::span(&loss, 1));
  });
  return finish_step(batch, loss, share.total);
}

}  // namespace lamina
