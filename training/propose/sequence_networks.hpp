#pragma once

// Each gives a draft its network and its training, by the size of the training data alone.

#include <vector>

#include <lamina/task.hpp>
#include "training/propose/draft.hpp"

namespace lamina::training {

/// One output means a regression.
void add_series_network(Draft& draft, Index channels, std::vector<Index> lengths, Index outputs);
/// For a table that has a column of text.
void add_text_network(Draft& draft, const TablePreprocessing& table, Index rows, Index outputs,
                      TaskKind task);
/// For plain text of that many characters, with that many ids.
void add_character_network(Draft& draft, Index characters, Index vocabulary);

}  // namespace lamina::training
