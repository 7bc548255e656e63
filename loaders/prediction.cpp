#include "loaders/prediction.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/loaders.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/encoded_rows.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/engine.hpp"
#include "nn/tasks/task.hpp"

namespace lamina {
namespace {

/// Keeps the features that exist at one time to a few megabytes.
Blocks parts_of(const MultiLayerNetwork& model, Index examples) {
  return {examples, (Index{1} << 21) / model.config().input.elements()};
}

Tensor outputs_of(const MultiLayerNetwork& model, TensorView features, std::string_view layer) {
  if (!layer.empty()) {
    const Tensor images = model.output(features, layer);
    Tensor rows({images.shape()[0], images.shape().example().elements()}, images.dtype());
    std::ranges::copy(images.bytes(), rows.bytes().begin());
    return rows;
  }
  Tensor outputs = model.output(features);
  const Scaling scaling = preprocessing_of(model).label_scaling();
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

}  // namespace

const TablePreprocessing& table_of(const MultiLayerNetwork& model) {
  if (const auto& table = preprocessing_of(model).table) return *table;
  throw InputError(
      "the model is not trained on a table, so it has no columns to match; give images or an "
      "array");
}

ImageOutputs outputs_for_images(const MultiLayerNetwork& model,
                                const std::vector<std::string>& files, std::string_view layer) {
  if (files.empty()) throw InputError("there are no images; give at least one");
  if (preprocessing_of(model).table) {
    throw InputError(files.front() + ": the model takes a table's rows, not images; give a CSV");
  }
  const Shape& input = model.config().input;
  const ImageTransform transform = naming(files.front(), [&] {
    return ImageTransform(preprocessing_of(model).images.value_or(ImagePreprocessing{}), input);
  });
  const int threads = engine_of(model).blueprint().threads;
  ImageOutputs result;
  std::vector<Tensor> rows;
  const Blocks parts = parts_of(model, std::ssize(files));
  for (Index i = 0; i < parts.count(); ++i) {
    const auto part = std::span(files).subspan(parts[i].begin, parts[i].size());
    Tensor pixels(input.batched(std::ssize(part)), DType::uint8);
    const auto problems = for_each_image(threads, std::ssize(part), [&](Index n) {
      transform.finish(transform.prepare(read_image_file(part[n])), std::nullopt,
                       pixels.values<std::uint8_t>().data() + n * input.elements());
    });
    const Tensor outputs = outputs_for_array(model, pixels, layer);
    rows.emplace_back(outputs.rows(0, 0));  // gives the width, even if no image can be read
    for (Index n = 0; n < std::ssize(part); ++n) {
      if (problems[n].empty()) {
        result.files.push_back(part[n]);
        rows.emplace_back(outputs.rows(n, 1));
      } else {
        result.unreadable.push_back(fmt::format("{}: {}", part[n], problems[n]));
      }
    }
  }
  result.outputs = joined(rows);
  return result;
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
  const auto& images = preprocessing_of(model).images;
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

Tensor predict_images(const MultiLayerNetwork& model,
                      const std::vector<std::filesystem::path>& files) {
  ImageOutputs result = outputs_for_images(model, {files.begin(), files.end()});
  if (!result.unreadable.empty()) throw UnreadableImages(result.unreadable);
  return std::move(result.outputs);
}

Tensor predict_table(const MultiLayerNetwork& model, const std::filesystem::path& file,
                     const TableOptions& options) {
  return outputs_for_table(model, file, options).outputs;
}

Tensor predict_row(const MultiLayerNetwork& model, const std::map<std::string, std::string>& row) {
  return outputs_for_sheet(model, Sheet(row), {}).outputs;
}

}  // namespace lamina
