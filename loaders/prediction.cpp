#include "loaders/prediction.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <lamina/loaders.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/names.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/encoded_rows.hpp"
#include "nn/runtime/batch.hpp"

namespace lamina {
namespace {

/// Keeps the features that exist at one time to a few megabytes.
Blocks parts_of(const MultiLayerNetwork& model, Index examples) {
  return {examples, (Index{1} << 21) / model.config().input.elements()};
}

Tensor outputs_of(const MultiLayerNetwork& model, TensorView features, std::string_view layer) {
  if (!layer.empty()) {
    Tensor outputs = model.output(features, layer);
    outputs.reshape({outputs.shape()[0], outputs.shape().example().elements()});
    return outputs;
  }
  Tensor outputs = model.output(features);
  const Scaling scaling = model.preprocessing().label_scaling();
  if (scaling.mean == 0 && scaling.std == 1) return outputs;
  with_float_type(outputs.dtype(), [&]<class T>() {
    for (T& value : outputs.values<T>()) value = static_cast<T>(scaling.undo(value));
  });
  return outputs;
}

TableOutputs outputs_for_sheet(const MultiLayerNetwork& model, const Sheet& sheet,
                               const TableOptions& options, std::string_view layer = {}) {
  const std::vector<Index> rows = all_rows(sheet.rows());
  const EncodedRows encoded(sheet, rows, table_of(model), options);
  const Blocks parts = parts_of(model, sheet.rows());
  std::vector<Tensor> outputs(parts.count());
  Tensor features;
  for (Index i = 0; i < parts.count(); ++i) {
    encoded.gather(std::span(rows).subspan(parts[i].begin, parts[i].size()), model.config().dtype,
                   features);
    outputs[i] = outputs_for_array(model, features, layer);
  }
  std::vector<Index> lines(rows.size());
  std::ranges::transform(rows, lines.begin(), [&](Index row) { return sheet.line(row); });
  return {std::move(lines), joined(outputs), encoded.warning()};
}

std::optional<bool> truth_of(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "t" || word == "y" || word == "1") return true;
  if (word == "false" || word == "no" || word == "f" || word == "n" || word == "0") return false;
  return std::nullopt;
}

/// A truth value has no spelling of its own, so it takes that of the one category that means it.
std::string as_spelled_in(const ColumnEncoding& column, const std::string& text) {
  const auto& categories = column.categories;
  if ((text != "true" && text != "false") || std::ranges::count(categories, text) > 0) return text;
  const bool truth = text == "true";
  if (column.scaling) return truth ? "1" : "0";
  if (std::ranges::count(categories, truth, truth_of) != 1) return text;
  return *std::ranges::find(categories, truth, truth_of);
}

}  // namespace

const TablePreprocessing& table_of(const MultiLayerNetwork& model) {
  if (const auto& table = model.preprocessing().table) return *table;
  throw InputError(
      "the model is not trained on a table, so it has no columns to match; give images or an "
      "array");
}

TableOutputs outputs_for_table(const MultiLayerNetwork& model, const std::filesystem::path& file,
                               const TableOptions& options, std::string_view layer) {
  return naming(file.string(), [&] {
    return outputs_for_sheet(model, Sheet(file, options, column_names(table_of(model))), options,
                             layer);
  });
}

Tensor outputs_for_array(const MultiLayerNetwork& model, TensorView features,
                         std::string_view layer) {
  const auto& images = model.preprocessing().images;
  if (!images || !normalises(*images) || features.dtype() != DType::uint8) {
    return outputs_of(model, features, layer);
  }
  const Blocks parts = parts_of(model, check_features(model.config().input, features));
  std::vector<Tensor> outputs(parts.count());
  Tensor normalised;
  for (Index i = 0; i < parts.count(); ++i) {
    normalise_pixels(*images, features.rows(parts[i].begin, parts[i].size()), model.config().dtype,
                     normalised);
    outputs[i] = outputs_of(model, normalised, layer);
  }
  return joined(outputs);
}

Tensor joined(const std::vector<Tensor>& parts) {
  Index rows = 0;
  for (const Tensor& part : parts) rows += part.shape()[0];
  Tensor all(parts.front().shape().example().batched(rows), parts.front().dtype());
  std::byte* to = all.bytes().data();
  for (const Tensor& part : parts) to = std::ranges::copy(part.bytes(), to).out;
  return all;
}

Tensor predict_table(const MultiLayerNetwork& model, const std::filesystem::path& file,
                     const TableOptions& options) {
  return outputs_for_table(model, file, options).outputs;
}

Tensor predict_row(const MultiLayerNetwork& model, const std::map<std::string, std::string>& row) {
  return outputs_for_sheet(model, Sheet(row), {}).outputs;
}

Cell::Cell(double number) : text_(std::isnan(number) ? "" : fmt::to_string(number)) {}

Tensor predict_cells(const MultiLayerNetwork& model, const std::map<std::string, Cell>& row,
                     const std::function<void(const std::string& warning)>& on_warning) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, cell] : row) texts.emplace(name, cell.text());
  for (const ColumnEncoding& column : table_of(model).columns) {
    const auto cell = texts.find(column.name);
    if (cell != texts.end()) cell->second = as_spelled_in(column, cell->second);
  }
  TableOutputs result = outputs_for_sheet(model, Sheet(texts), {});
  if (result.warning && on_warning) on_warning(*result.warning);
  return std::move(result.outputs);
}

}  // namespace lamina
