#pragma once

#include <vector>

#include "validation/group.hpp"

namespace lamina::validation {

/// The forward, score and backward phases, in two stages. They leave the reference's parameters as
/// they are, which is as `start` has them.
void check_passes(Group& group, const Snapshot& start, const DataSet& batch);

/// The training phase, from the same state: a stage for each batch, and one more.
void check_training(Group& group, const Snapshot& start, const std::vector<DataSet>& batches);

}  // namespace lamina::validation
