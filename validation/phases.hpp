#pragma once

#include <vector>

#include "validation/cases.hpp"
#include "validation/group.hpp"

namespace lamina::validation {

/// The forward, score and backward phases, which count as two stages. They leave the reference's
/// parameters as they are, which is as `start` has them. The first variant must be evidence.
void check_passes(Group& group, const Snapshot& start, const std::vector<BatchVariant>& variants);

/// The training phase, from the same state: a stage for each batch, and one more.
void check_training(Group& group, const Snapshot& start, const std::vector<DataSet>& batches);

}  // namespace lamina::validation
