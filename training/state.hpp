#pragma once

// What a checkpoint holds beyond a model, which docs/model-file.md describes.

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "training/best_epoch.hpp"
#include "training/journal.hpp"

namespace lamina::training {

struct RunState {
  /// The settings and data that decide the run's bits. See `setup_of`.
  Json setup = Json::object();
  LogSizes logs{};
  /// How many epochs the network had behind it when the run first started.
  std::optional<Index> first_epoch{};
  /// The mean score of the last whole epoch.
  double last_epoch_score = 0;
  /// This epoch's sum of scores so far, each weighted by its batch's share of the examples. If the
  /// length of an epoch is not known, each is weighted by its examples, which are then counted.
  double epoch_score = 0;
  std::optional<Index> epoch_examples{};
  BestEpoch validation{};
  std::optional<PlateauState> plateau{};
  std::optional<Index> average_updates{};
  /// Set once the run has unfrozen its layers: the `training.epochs` that it had by then.
  std::optional<Index> frozen_epochs{};
  /// Whether its frozen stage trains on cached outputs, which gives other bits.
  bool is_cached = false;
  /// Of an ensemble: the one that is training, from 0.
  Index member = 0;
  /// Whether the model, the test line and the report have been written for these weights.
  bool finished = false;

  /// Throws InputError if it is damaged or of a later version.
  [[nodiscard]] static RunState from_json(const std::string& text);
  [[nodiscard]] std::string to_json() const;
};

}  // namespace lamina::training
