#include "loaders/prediction.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <lamina/loaders.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "data/label_coding.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/names.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/encoded_series.hpp"
#include "loaders/tables/forecast_table.hpp"
#include "loaders/tables/table_stream.hpp"
#include "nn/config/input_kind.hpp"
#include "nn/runtime/batch.hpp"

namespace lamina {
namespace {

/// Keeps the features that exist at one time to a few megabytes, unless a GPU needs more.
Blocks parts_of(const MultiLayerNetwork& model, Index examples) {
  return {examples,
          std::max((Index{1} << 21) / model.config().input.elements(), least_batch(model))};
}

/// As the first layer gets them.
Tensor network_inputs(const MultiLayerNetwork& model, const BatchView& batch) {
  const TensorView& features = batch.features;
  if (takes_ids(model.config())) return Tensor(features);
  Tensor inputs(features.shape(), model.config().dtype);
  cast_values(features, inputs.dtype(), inputs.bytes().data(),
              features.dtype() == DType::uint8 ? 255 : 1);
  return inputs;
}

/// A forecast's outputs count from its `last_value`.
Tensor outputs_of(const MultiLayerNetwork& model, const BatchView& batch, std::string_view layer,
                  std::optional<double> last_value = {}) {
  if (layer == input_layer) return network_inputs(model, batch);
  if (!layer.empty()) {
    Tensor outputs = plain_output(model, batch, layer);
    outputs.reshape({outputs.shape()[0], outputs.shape().example().elements()});
    return outputs;
  }
  Tensor outputs = plain_output(model, batch);
  std::vector codings = label_codings(model.preprocessing(), model.task().channels());
  if (std::ranges::none_of(codings, &LabelCoding::changes_outputs) && !last_value) return outputs;
  if (std::ranges::any_of(codings, &LabelCoding::needs_float64)) {
    outputs = Tensor(outputs, DType::float64);
  }
  if (last_value)
    codings = {{LabelScale::linear, {*last_value, codings.front().scaling().std}, std::nullopt}};
  with_float_type(outputs.dtype(), [&]<class T>() {
    std::size_t i = 0;
    for (T& value : outputs.values<T>()) {
      value = static_cast<T>(codings[i++ % codings.size()].prediction(value));
    }
  });
  return outputs;
}

/// How many rows from `first` on follow each other in the file, up to `most`.
Index rows_before_gap(const Sheet& sheet, Index first, Index most) {
  Index count = 1;
  while (count < most && first + count < sheet.rows() &&
         sheet.row_in_file(first + count) == sheet.row_in_file(first) + count) {
    ++count;
  }
  return count;
}

/// Stands in for the outputs of a row that was left out, so that later rows keep their places.
Tensor nan_row_for(const MultiLayerNetwork& model, std::string_view layer) {
  Tensor zeros(model.config().input.batched(1), model.config().dtype);
  std::ranges::fill(zeros.bytes(), std::byte{0});
  Tensor row = outputs_of(model, zeros.view(), layer);
  with_float_type(row.dtype(), [&]<class T>() {
    std::ranges::fill(row.values<T>(), std::numeric_limits<T>::quiet_NaN());
  });
  return row;
}

void run_rows(const MultiLayerNetwork& model, const Sheet& sheet, const EncodedRows& encoded,
              std::string_view layer, Index part_rows, const TakeTableOutputs& take) {
  const std::vector<Index> rows = all_rows(sheet.rows());
  std::vector<Index> lines(rows.size());
  std::ranges::transform(rows, lines.begin(), [&](Index row) { return sheet.line(row); });
  const Index most_rows = parts_of(model, part_rows)[0].size();
  Tensor features;
  const Tensor nan_row = sheet.gaps().empty() ? Tensor() : nan_row_for(model, layer);
  auto gap = sheet.gaps().begin();
  const auto fill_gaps_before = [&](Index line) {
    for (; gap != sheet.gaps().end() && gap->line < line; ++gap) {
      take(sheet, {.first_row = gap->row_in_file, .lines = {gap->line}}, nan_row,
           /*is_left_out=*/true);
    }
  };
  for (Index first = 0, count = 0; first < sheet.rows(); first += count) {
    count = rows_before_gap(sheet, first, most_rows);
    encoded.gather(std::span(rows).subspan(first, count), model.config().dtype, features);
    Tensor outputs = outputs_for_array(model, features.view(), layer);
    fill_gaps_before(lines[first]);
    take(sheet,
         {.first_row = sheet.row_in_file(first),
          .lines = {lines.begin() + first, lines.begin() + first + count}},
         std::move(outputs), /*is_left_out=*/false);
  }
  fill_gaps_before(std::numeric_limits<Index>::max());
}

void run_series(const MultiLayerNetwork& model, const Sheet& sheet, CellNotes& notes,
                std::string_view layer, const TakeTableOutputs& take) {
  const RowGroups groups(sheet);
  const std::vector<Index> all = all_rows(groups.size());
  check_series_lengths(model.config(), sheet, groups, all);
  const std::vector<Index> lengths = groups.lengths_of(all);
  if (!layer.empty() && std::ranges::min(lengths) != std::ranges::max(lengths) &&
      (layer == input_layer || Graph(model.config()).layer_named(layer).output_steps)) {
    throw InputError(fmt::format(
        "the series differ in length, and so would the outputs of the layer {}; name a layer "
        "that comes after the steps are pooled",
        in_quotes(layer)));
  }
  const EncodedSeries encoded({sheet, groups.rows_of(all), table_of(model), notes}, lengths);
  const Blocks parts(groups.size(),
                     evaluation_batch(encoded.shape().elements(), least_batch(model)));
  DataSet batch;
  for (Index i = 0; i < parts.count(); ++i) {
    const auto series = std::span(all).subspan(parts[i].begin, parts[i].size());
    PredictedPart part{.first_row = series.front()};
    for (const Index one : series) {
      part.lines.push_back(sheet.line(groups[one].front()));
      part.ids.push_back(groups.id(one));
    }
    encoded.gather(series, model.config().dtype, batch);
    BatchView unlabelled(batch);
    unlabelled.labels.reset();
    take(sheet, std::move(part), outputs_of(model, unlabelled, layer), /*is_left_out=*/false);
  }
}

/// Returns the warnings.
std::vector<std::string> run_forecast(const MultiLayerNetwork& model, Sheet sheet,
                                      std::string_view layer, const TakeTableOutputs& take) {
  const TablePreprocessing& table = table_of(model);
  const Index label = sheet.column(table.label, "the series to continue");
  ForecastTable series(std::move(sheet), label, &table.forecast.value());
  const Index origin = series.last_window();
  series.encode(table);
  Tensor features;
  series.features({&origin, 1}, model.config().dtype, features);
  const Index row = series.row(origin);
  take(series.sheet(),
       {.first_row = series.sheet().row_in_file(row), .lines = {series.sheet().line(row)}},
       outputs_of(model, features.view(), layer, series.value(origin)), /*is_left_out=*/false);
  return series.notes();
}

/// Every cell is checked before the first part is handed over. Returns the warnings.
std::vector<std::string> outputs_for_sheet(const MultiLayerNetwork& model, Sheet sheet,
                                           std::string_view layer, Index part_rows,
                                           const TakeTableOutputs& take) {
  const TablePreprocessing& table = table_of(model);
  if (table.forecast) return run_forecast(model, std::move(sheet), layer, take);
  CellNotes notes;
  if (table.sequence.empty()) {
    run_rows(model, sheet, {sheet, all_rows(sheet.rows()), table, notes}, layer, part_rows, take);
  } else {
    run_series(model, sheet, notes, layer, take);
  }
  std::vector<std::string> warnings = sheet.notes();
  notes.report(warnings);
  return warnings;
}

using OnWarning = std::function<void(const std::string& warning)>;

Tensor all_outputs(const MultiLayerNetwork& model, Sheet sheet, const OnWarning& on_warning = {},
                   std::string_view layer = {}) {
  std::vector<Tensor> parts;
  const Index rows = sheet.rows();
  const std::vector<std::string> warnings =
      outputs_for_sheet(model, std::move(sheet), layer, rows,
                        [&](const Grid& /*table*/, const PredictedPart& /*part*/, Tensor outputs,
                            bool /*is_left_out*/) { parts.push_back(std::move(outputs)); });
  if (on_warning) std::ranges::for_each(warnings, std::ref(on_warning));
  return joined(parts);
}

bool are_rows_alone(const TablePreprocessing& table) {
  return table.sequence.empty() && !table.forecast;
}

/// A prediction for a row of totals harms no other, so it takes a rule to leave one out.
TableOptions options_for(const TablePreprocessing& table, TableOptions options) {
  if (!options.extra_rows && !table.reading.extra_rows && are_rows_alone(table)) {
    options.extra_rows = ExtraRows::keep;
  }
  return options;
}

Sheet sheet_for(const MultiLayerNetwork& model, const std::filesystem::path& file,
                const TableOptions& options) {
  const TablePreprocessing& table = table_of(model);
  return {file, options_for(table, options), column_names(table), &table};
}

/// A truth value has no spelling of its own, so it takes that of the one category that means it.
std::string as_spelled_in(const ColumnEncoding& column, const std::string& text) {
  const auto& categories = column.categories;
  const bool truth = text == "true" || text == "True";
  if (!truth && text != "false" && text != "False") return text;
  if (std::ranges::count(categories, text) > 0) return text;
  if (column.scaling) return truth ? "1" : "0";
  if (std::ranges::count(categories, truth, truth_of) != 1) return text;
  return *std::ranges::find(categories, truth, truth_of);
}

bool holds_truth_in_words(const ColumnEncoding& column) {
  return !column.categories.empty() && std::ranges::all_of(column.categories, [](const auto& name) {
    return name.empty() || (truth_of(name) && name != "0" && name != "1");
  });
}

/// It refers to the row.
Frame frame_of(const std::map<std::string, std::string>& row) {
  Frame frame{.columns = {}, .rows = 1};
  for (const auto& item : row) {
    frame.columns.push_back({item.first, [&item](Index /*row*/) { return item.second; }});
  }
  return frame;
}

}  // namespace

const TablePreprocessing& table_of(const Preprocessing& model) {
  if (model.table) return *model.table;
  if (model.text) {
    throw InputError("the model continues plain text; use generate, or give an array of ids");
  }
  throw InputError(
      "the model is not trained on a table, so it has no columns to match; give images or an "
      "array");
}

std::vector<std::string> outputs_for_table(const MultiLayerNetwork& model,
                                           const std::filesystem::path& file,
                                           const TableOptions& options, std::string_view layer,
                                           Index part_rows, const TakeTableOutputs& take) {
  return naming(file.string(), [&] {
    return outputs_for_sheet(model, sheet_for(model, file, options), layer, part_rows, take);
  });
}

void outputs_for_stream(const MultiLayerNetwork& model, std::istream& stream,
                        const TableOptions& options, std::string_view layer, Index part_rows,
                        const TakeTableOutputs& take, const OnWarning& warn) {
  const TablePreprocessing& table = table_of(model);
  if (!are_rows_alone(table)) {
    Sheet sheet(read_table_text(stream, {options, &table}), options, column_names(table), &table);
    std::ranges::for_each(outputs_for_sheet(model, std::move(sheet), layer, part_rows, take),
                          std::ref(warn));
    return;
  }
  TableStream parts(stream, options_for(table, options), column_names(table), table);
  const Sheet& sheet = parts.sheet();
  CellNotes notes;
  const auto report = [&] {
    std::vector<std::string> warnings = sheet.notes();
    notes.report(warnings);
    std::ranges::for_each(warnings, std::ref(warn));
  };
  Index examples = 0;
  try {
    do {
      run_rows(model, sheet, {sheet, all_rows(sheet.rows()), table, notes}, layer, part_rows, take);
      examples += sheet.rows();
    } while (parts.advance());
  } catch (const InputError&) {
    if (examples > 0) report();
    throw;
  }
  if (examples == 0) throw InputError("no row is left as an example: " + sheet.notes().back());
  report();
}

Tensor plain_output(const MultiLayerNetwork& model, const BatchView& batch,
                    std::string_view layer) {
  const auto run = [&](auto what) {
    return batch.lengths ? model.output(PaddedSequences(batch.features, *batch.lengths), what)
                         : model.output(batch.features, what);
  };
  return layer.empty() ? run(Mode::inference) : run(layer);
}

bool normalises_bytes(const MultiLayerNetwork& model, TensorView features) {
  const auto& images = model.preprocessing().images;
  return images && normalises(*images) && features.dtype() == DType::uint8 &&
         !takes_ids(model.config());
}

Tensor outputs_for_array(const MultiLayerNetwork& model, const BatchView& array,
                         std::string_view layer) {
  const TensorView& features = array.features;
  if (!normalises_bytes(model, features)) return outputs_of(model, array, layer);
  const ImagePreprocessing& images = model.preprocessing().images.value();
  const Blocks parts = parts_of(model, check_features(Graph(model.config()), features));
  std::vector<Tensor> outputs(parts.count());
  Tensor normalised;
  for (Index i = 0; i < parts.count(); ++i) {
    normalise_pixels(images, features.rows(parts[i].begin, parts[i].size()), model.config().dtype,
                     normalised);
    BatchView part = array.rows(parts[i]);
    part.features = normalised;
    outputs[i] = outputs_of(model, part, layer);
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
  return naming(file.string(), [&] { return all_outputs(model, sheet_for(model, file, options)); });
}

Tensor predict_row(const MultiLayerNetwork& model, const std::map<std::string, std::string>& row) {
  return all_outputs(model, {frame_of(row), {.decimal = DecimalMark::point}, &table_of(model)});
}

Cell::Cell(double number) : text_(std::isnan(number) ? "" : fmt::to_string(number)) {}

Tensor predict_cells(const MultiLayerNetwork& model, const std::map<std::string, Cell>& row,
                     const std::function<void(const std::string& warning)>& on_warning) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, cell] : row) texts.emplace(name, cell.text());
  const Frame frame = with_truth_spelled(frame_of(texts), table_of(model));
  return all_outputs(model, {frame, {.decimal = DecimalMark::point}, &table_of(model)}, on_warning);
}

Frame with_truth_spelled(Frame frame, const TablePreprocessing& table) {
  const NameIndex names(column_names(table));
  for (FrameColumn& column : frame.columns) {
    const Index place = names.find(column.name).value_or(std::ssize(table.columns));
    if (place >= std::ssize(table.columns)) continue;
    const ColumnEncoding& encoding = table.columns[place];
    if (!column.is_numeric) {
      column.cell = [cell = std::move(column.cell), &encoding](Index row) {
        return as_spelled_in(encoding, cell(row));
      };
    } else if (holds_truth_in_words(encoding)) {
      column.cell = [cell = std::move(column.cell), &encoding](Index row) {
        const std::string text = cell(row);
        return as_spelled_in(encoding, text == "1" ? "true" : text == "0" ? "false" : text);
      };
    }
  }
  return frame;
}

Tensor outputs_for_frame(const MultiLayerNetwork& model, const Frame& frame,
                         const TableOptions& options, std::string_view layer,
                         const OnWarning& warn) {
  const TablePreprocessing& table = table_of(model);
  return all_outputs(model, {with_truth_spelled(frame, table), options, &table}, warn, layer);
}

}  // namespace lamina
