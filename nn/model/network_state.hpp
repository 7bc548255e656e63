#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nn/runtime/solver.hpp"

namespace lamina {

/// The inside of a MultiLayerNetwork.
struct NetworkState {
  /// The parameters start as zeros.
  NetworkState(Blueprint blueprint, RuntimeConfig own_runtime);

  [[nodiscard]] Team* team() const {
    return solver.ranks() == nullptr ? nullptr : &solver.ranks()->team();
  }

  Engine engine;
  Solver solver{engine};
  Task task;
  std::vector<std::string> class_names;
  Preprocessing preprocessing;
  std::vector<std::shared_ptr<TrainingListener>> listeners;
  /// A checksum of the unfinished epoch's last batch, if that is known.
  std::optional<Index> last_batch;
  /// If the schedule's length was left out: the epochs of the run that then gave it one.
  std::optional<Index> schedule_epochs;
  /// What was guessed about the published model that it came from.
  std::vector<std::string> notices;

  // What it was made and joined with, so that another can be made like it.
  RuntimeConfig runtime;
  std::shared_ptr<Team> shared_team;
  RankStatistics rank_statistics = RankStatistics::global;
};

[[nodiscard]] NetworkState& state_of(const MultiLayerNetwork& network);

/// Gives `result` the shape of the output for checked features. Throws InputError if it holds them.
void resize_for_output(const Engine& engine, TensorView features, Tensor& result);

}  // namespace lamina
