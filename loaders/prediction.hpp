#pragma once

// A model's outputs for each kind of input, with regression in the label's own units. If a
// `layer` is named, they are that layer's outputs, with a flat row for each example.

#include <functional>
#include <istream>
#include <span>
#include <string>
#include <vector>

#include "loaders/images/predict.hpp"
#include "loaders/opened_data.hpp"
#include "loaders/predictions.hpp"
#include "loaders/tables/grid.hpp"

namespace lamina {

/// No layer has this name. It stands for the network's inputs, which keep their shape.
inline constexpr std::string_view input_layer = "input";

/// Throws InputError if the model is not trained on a table.
[[nodiscard]] const TablePreprocessing& table_of(const Preprocessing& model);
[[nodiscard]] inline const TablePreprocessing& table_of(const MultiLayerNetwork& model) {
  return table_of(model.preprocessing());
}

/// Takes the outputs of examples that follow each other in a `table`, whose name the part leaves
/// out. A row that `is_left_out` comes alone, and its outputs are NaN.
using TakeTableOutputs =
    std::function<void(const Grid& table, PredictedPart part, Tensor outputs, bool is_left_out)>;

/// Hands over at most `part_rows` rows at a time. Returns the warnings, which leave the path out.
[[nodiscard]] std::vector<std::string> outputs_for_table(const MultiLayerNetwork& model,
                                                         const std::filesystem::path& file,
                                                         const TableOptions& options,
                                                         std::string_view layer, Index part_rows,
                                                         const TakeTableOutputs& take);

/// The same for a stream. Rows that are examples of their own are handed over as they arrive, so
/// `warn` hears of those even if a later row throws.
void outputs_for_stream(const MultiLayerNetwork& model, std::istream& stream,
                        const TableOptions& options, std::string_view layer, Index part_rows,
                        const TakeTableOutputs& take,
                        const std::function<void(const std::string& warning)>& warn);

/// Its truth values take the spelling of the table's own categories, to which it
/// refers.
[[nodiscard]] Frame with_truth_spelled(Frame frame, const TablePreprocessing& table);
/// For all the rows at once.
[[nodiscard]] Tensor outputs_for_frame(const MultiLayerNetwork& model, const Frame& frame,
                                       const TableOptions& options, std::string_view layer,
                                       const std::function<void(const std::string& warning)>& warn);

/// `model.output`, with any lengths and no preprocessing.
[[nodiscard]] Tensor plain_output(const MultiLayerNetwork& model, const BatchView& batch,
                                  std::string_view layer = {});
/// Whether these features are pixels to which the model's normalisation applies.
[[nodiscard]] bool normalises_bytes(const MultiLayerNetwork& model, TensorView features);

/// Bytes that are not ids are pixels, and get the model's normalisation. All else is taken as the
/// network's input.
[[nodiscard]] Tensor outputs_for_array(const MultiLayerNetwork& model, const BatchView& array,
                                       std::string_view layer = {});

/// Along the first axis. There is at least one part.
[[nodiscard]] Tensor joined(const std::vector<Tensor>& parts);

}  // namespace lamina
