#pragma once

// A model's outputs for each kind of input, with regression in the label's own units. If a
// `layer` is named, they are that layer's outputs, with a flat row for each example.

#include <string>
#include <vector>

#include "loaders/images/predict.hpp"
#include "loaders/opened_data.hpp"

namespace lamina {

/// Throws InputError if the model is not trained on a table.
[[nodiscard]] const TablePreprocessing& table_of(const MultiLayerNetwork& model);

struct TableOutputs {
  /// Where each row starts in the file.
  std::vector<Index> lines{};
  Tensor outputs{};
  std::optional<std::string> warning{};
};
[[nodiscard]] TableOutputs outputs_for_table(const MultiLayerNetwork& model,
                                             const std::filesystem::path& file,
                                             const TableOptions& options,
                                             std::string_view layer = {});

/// Bytes are pixels, and get the model's normalisation. All else is taken as the network's input.
[[nodiscard]] Tensor outputs_for_array(const MultiLayerNetwork& model, TensorView features,
                                       std::string_view layer = {});

/// Along the first axis. There is at least one part.
[[nodiscard]] Tensor joined(const std::vector<Tensor>& parts);

}  // namespace lamina
