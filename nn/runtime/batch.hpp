#pragma once

// What a network accepts as features and labels, and how they become its own type.

#include <filesystem>

#include <lamina/data_set.hpp>
#include "nn/plan/graph.hpp"

namespace lamina {

class Team;

/// Calls `take(batch)` for each batch that is left. A rank that runs out goes on with empty ones,
/// until `take` returns false to say that all ranks had none.
template <class Take>
void for_batches(DataSetIterator& data, const Team* team, const Take& take) {
  DataSet batch;
  while (data.next(batch)) {
    if (!take(batch)) return;
  }
  while (team != nullptr && take(DataSet{})) continue;
}

/// Returns the number of examples. Throws InputError if there are none, or they do not fit `input`.
Index check_features(const Shape& input, TensorView features);
void check_labels(Index examples, Index classes, TensorView labels);
/// Both checks, with errors that name the file at fault.
void check_files(const Graph& graph, const DataSet& data, const std::filesystem::path& features,
                 const std::filesystem::path& labels);

/// Checked features as `dtype`: themselves if they already are, else a cast in `staging`.
[[nodiscard]] TensorView stage_features(TensorView features, DType dtype, Tensor& staging);
/// Checked labels as targets of [N, classes].
void stage_targets(TensorView labels, Index classes, DType dtype, Tensor& targets);

/// Checked labels as `StepMemory::targets`.
void stage_loss_inputs(TensorView labels, const Layer& output, DType dtype, Tensor& inputs);

[[nodiscard]] double mean_of(TensorView losses);

/// The class that checked labels give an example.
[[nodiscard]] Index class_of(TensorView labels, Index classes, Index example);

}  // namespace lamina
