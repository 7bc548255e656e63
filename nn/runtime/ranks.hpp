#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/team.hpp"
#include "nn/runtime/engine.hpp"
#include "nn/runtime/scored.hpp"

namespace lamina {

/// What one engine does together with those of the other ranks. Every rank makes the same calls.
class Ranks {
 public:
  /// Throws InputError on every rank unless all have the same network and helpers.
  Ranks(Engine& engine, std::shared_ptr<Team> team, bool shares_statistics);

  [[nodiscard]] Team& team() const { return *team_; }

  /// The parameters, the updater's state and the progress.
  void copy_from_leader();

  /// The loss of a whole batch, whose gradients are then in every rank's buffers.
  struct SharedLoss {
    double mean = 0;
    /// If it is 0, nothing has run.
    Index examples = 0;
  };
  /// Runs forward and backward on this rank's share, which may be empty. With a `state`, it is
  /// a part of a batch that has been checked.
  [[nodiscard]] SharedLoss backpropagate(const BatchView& share, CarriedState* state = nullptr);
  /// Replaces this rank's numbers with those of all ranks, in their order.
  void gather(std::vector<Index>& numbers) const;

  /// Predicts for this rank's share, and hands over the results of all ranks in turn.
  void infer(const BatchView& share, const std::function<void(const Scored& results)>& take);

 private:
  Engine& engine_;
  std::shared_ptr<Team> team_;
  std::vector<std::shared_ptr<Sums>> sums_;  ///< one for each of the parameters' partitions
  bool shares_statistics_;
  std::vector<Index> lengths_;
};

}  // namespace lamina
