#pragma once

#include <limits>

// The network and the training for a table in which each row is an example. docs/tables.md gives
// the reasons.

#include "loaders/tables/labelled_table.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

/// How many members a table of these strata can have, each with a part to hold out.
[[nodiscard]] Index members_for(const std::vector<Index>& strata);

/// The mildest scale on which the labels are not very skewed. The table has learnt `rich` inputs.
[[nodiscard]] LabelScale choose_label_scale(const LabelledTable& table);

struct TableJob {
  /// That one member trains on.
  Index rows = 0;
  Index inputs = 0;
  Index outputs = 0;
  TaskKind task = TaskKind::regression;
  Index members = 1;
  bool has_validation = false;
  /// The share of the label's variance that trees could not explain.
  double noise = 1;
  /// Whether the output also reads the inputs, and a penalty keeps the hidden layers small.
  bool leans_linear = false;
  /// What the user has set, so that no trial is longer than the run.
  Index most_epochs = std::numeric_limits<std::int32_t>::max();

  [[nodiscard]] Index batch_size() const;
  [[nodiscard]] Index batches() const;
  /// Of one member's epoch.
  [[nodiscard]] double flops() const;
  /// A config's `network`, which leaves its input to the data and its schedule's length to the run.
  [[nodiscard]] Json network(Index epochs) const;
};

void add_table_recipe(Draft& draft, const TableJob& job);

}  // namespace lamina::training
