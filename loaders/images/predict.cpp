#include "loaders/images/predict.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/loaders.hpp>
#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "data/rows.hpp"
#include "loaders/file_kinds.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/images/image_table.hpp"
#include "loaders/images/pairing.hpp"
#include "loaders/images/pixels.hpp"
#include "loaders/images/tiles.hpp"
#include "loaders/prediction.hpp"
#include "loaders/split.hpp"

namespace lamina {
namespace {

Tensor as_features(const MultiLayerNetwork& model, const ImageTransform& transform, Tensor pixels) {
  if (!normalises(transform.preprocessing())) return pixels;
  Tensor features;
  normalise_pixels(transform.preprocessing(), pixels, model.config().dtype, features);
  return features;
}

/// Tiles give outputs of each picture's own size, which one array can hold only if those agree.
Tensor joined_pictures(const std::vector<Tensor>& parts, const Task& task) {
  std::vector<Tensor> whole;
  for (const Tensor& part : parts) {
    if (part.size() == 0) continue;
    whole.push_back(part);
    require_one_size(part.shape().example(), whole.front().shape().example());
  }
  return whole.empty() ? Tensor(task.outputs().batched(0)) : joined(whole);
}

struct PictureOutputs {
  /// Of the pictures that have no problem.
  Tensor outputs;
  /// For each picture, why it has no outputs, or an empty string.
  std::vector<std::string> problems;
};

/// One batch. `prepare(n)` gives a resized picture, and runs on several threads.
template <class Prepare>
PictureOutputs outputs_for_pictures(const MultiLayerNetwork& model, const ImageTransform& transform,
                                    Index count, std::string_view layer, const Prepare& prepare) {
  if (transform.makes_tiles() && layer.empty()) {
    std::vector<Picture> prepared(count);
    auto problems =
        for_each_image(model.threads(), count, [&](Index n) { prepared[n] = prepare(n); });
    return {joined_pictures(outputs_in_tiles(model, transform, prepared), model.task()),
            std::move(problems)};
  }
  Tensor pixels;
  transform.resize_batch(pixels, count);
  PictureOutputs result{.outputs = {},
                        .problems = for_each_image(model.threads(), count, [&](Index n) {
                          transform.finish(prepare(n), std::nullopt, pixels, n);
                        })};
  const Tensor features = as_features(model, transform, std::move(pixels));
  std::vector<Index> readable = all_rows(count);
  std::erase_if(readable, [&](Index n) { return !result.problems[n].empty(); });
  gather_rows(outputs_for_array(model, BatchView(features), layer), readable, result.outputs);
  return result;
}

/// A batch of which no picture can be read may have another shape.
Tensor joined_batches(const std::vector<Tensor>& batches, const MultiLayerNetwork& model) {
  const auto& images = model.preprocessing().images;
  const bool is_tiled = images && images->resize == Resize::tiles;
  return is_tiled ? joined_pictures(batches, model.task()) : joined(batches);
}

InputImages images_in_table(const std::filesystem::path& path, const MultiLayerNetwork& model,
                            const PredictionOptions& options, std::vector<std::string>& unreadable,
                            std::vector<std::string>& warnings, KeptColumns* kept,
                            std::istream* stream) {
  const std::string bytes = stream == nullptr ? "" : LineReader(*stream).rest();
  const std::optional<ImageTableEncoding>& known = model.preprocessing().image_table;
  TableOptions rules = options.table;
  if (!rules.extra_rows) rules.extra_rows = ExtraRows::skip;
  const ImageTable table({.type = DataFormat::csv, .path = path, .images = options.images}, rules,
                         known ? &*known : nullptr, stream == nullptr ? nullptr : &bytes);
  for (const std::string& note : table.notes()) warnings.push_back(path.string() + ": " + note);
  InputImages images{.are_images = true, .folder = table.folder()};
  std::vector<Index> lines;
  for (Index row = 0; row < table.sheet().rows(); ++row) {
    const ListedImage& image = table.images()[row];
    if (image.fault.empty()) {
      lines.push_back(table.sheet().line(row));
      images.files.push_back(image.path);
    } else {
      unreadable.push_back(fmt::format("{}: {}", image.path, image.fault));
    }
  }
  if (images.files.empty()) throw InputError(table.images().front().fault);
  if (kept != nullptr) images.kept_cells = kept->cells_of(table.sheet(), lines);
  return images;
}

}  // namespace

ImageTransform transform_of(const MultiLayerNetwork& model, std::string_view remedy_for_tables) {
  const Preprocessing& preprocessing = model.preprocessing();
  if (preprocessing.table) {
    throw InputError(
        fmt::format("the model takes a table's rows, not images; {}", remedy_for_tables));
  }
  ImageTransform transform(preprocessing.images.value_or(ImagePreprocessing{}),
                           model.config().input);
  check_tiles(transform, model.task());
  return transform;
}

ImageTransform transform_for_whole_pictures(const MultiLayerNetwork& model) {
  return {for_whole_pictures(transform_of(model).preprocessing()), model.config().input};
}

void predict_in_tiles(MultiLayerNetwork& model) {
  ImagePreprocessing images = transform_for_whole_pictures(model).preprocessing();
  images.resize = Resize::tiles;
  check_tiles({images, model.config().input}, model.task());
  Preprocessing preprocessing = model.preprocessing();
  preprocessing.images = images;
  model.set_preprocessing(std::move(preprocessing));
}

Blocks batches_of_pictures(const MultiLayerNetwork& model, Index pictures) {
  const auto& images = model.preprocessing().images;
  if (images && images->resize == Resize::tiles) return {pictures, model.threads()};
  return {pictures,
          std::max((Index{1} << 21) / model.config().input.elements(), least_batch(model))};
}

Tensor features_of(const MultiLayerNetwork& model, const ImageTransform& transform,
                   const Picture& prepared) {
  Tensor pixels;
  transform.resize_batch(pixels, 1);
  transform.finish(prepared, std::nullopt, pixels, 0);
  return as_features(model, transform, std::move(pixels));
}

std::vector<Tensor> outputs_in_tiles(const MultiLayerNetwork& model,
                                     const ImageTransform& transform,
                                     std::span<const Picture> prepared) {
  std::vector<Mosaic> mosaics;
  std::vector<std::pair<std::size_t, Region>> tiles;
  for (const Picture& picture : prepared) {
    const Mosaic& mosaic = mosaics.emplace_back(picture.size, transform.size());
    if (picture.bytes.empty()) continue;
    for (const Region& tile : mosaic.tiles()) tiles.emplace_back(mosaics.size() - 1, tile);
  }
  const Blocks parts(std::ssize(tiles), tiles_at_once(model));
  for (Index i = 0; i < parts.count(); ++i) {
    const auto part = std::span(tiles).subspan(parts[i].begin, parts[i].size());
    Tensor pixels;
    transform.resize_batch(pixels, std::ssize(part));
    throw_first(for_each_image(model.threads(), std::ssize(part), [&](Index n) {
      transform.write_tile(prepared[part[n].first], part[n].second, pixels, n);
    }));
    const Tensor outputs = model.output(as_features(model, transform, std::move(pixels)));
    for (Index n = 0; n < std::ssize(part); ++n) mosaics[part[n].first].add(outputs.rows(n, 1));
  }
  std::vector<Tensor> outputs;
  outputs.reserve(mosaics.size());
  for (Mosaic& mosaic : mosaics) outputs.push_back(std::move(mosaic.outputs()));
  return outputs;
}

void require_one_size(const Shape& example, const Shape& earlier) {
  if (example == earlier) return;
  throw InputError(fmt::format(
      "in tiles, one picture's outputs are {} and another's are {}; predict them apart, or write "
      "them to a folder",
      to_string(earlier), to_string(example)));
}

bool takes_image_tables(const MultiLayerNetwork& model, const PredictionOptions& options) {
  return model.preprocessing().image_table || !options.images.empty();
}

InputImages images_at(const std::filesystem::path& input, const MultiLayerNetwork& model,
                      const PredictionOptions& options, std::vector<std::string>& unreadable,
                      KeptColumns* kept, std::istream* stream) {
  std::vector<std::string> warnings;
  InputImages images;
  if (std::error_code ignored; stream == nullptr && is_directory(input, ignored)) {
    images = {true, find_images(input, &warnings), input};
    if (images.files.empty()) {
      throw InputError(input.string() + ": this folder holds no images; check the path");
    }
    if (model.preprocessing().masks) leave_out_masks(input, images.files, warnings);
  } else if (stream == nullptr && is_meant_as_image(input)) {
    images = {true, {input.string()}, input.parent_path()};
  } else if (takes_image_tables(model, options) &&
             (stream != nullptr || is_named_as_table(input) || !starts_as_array(input))) {
    images = naming(input.string(), [&] {
      return images_in_table(input, model, options, unreadable, warnings, kept, stream);
    });
  }
  if (options.on_warning) std::ranges::for_each(warnings, std::ref(options.on_warning));
  return images;
}

ImageOutputs outputs_for_images(const MultiLayerNetwork& model,
                                const std::vector<std::string>& files, std::string_view layer,
                                InputWatch* watch) {
  if (files.empty()) throw InputError("there are no images; give at least one");
  const ImageTransform transform = naming(files.front(), [&] { return transform_of(model); });
  ImageOutputs result;
  std::vector<Tensor> rows;
  const Blocks parts = batches_of_pictures(model, std::ssize(files));
  for (Index i = 0; i < parts.count(); ++i) {
    const auto part = std::span(files).subspan(parts[i].begin, parts[i].size());
    std::vector<ImageFacts> facts(part.size());
    auto [outputs,
          problems] = outputs_for_pictures(model, transform, std::ssize(part), layer, [&](Index n) {
      return transform.prepare(read_image_file(part[n]), watch == nullptr ? nullptr : &facts[n]);
    });
    rows.push_back(std::move(outputs));
    for (Index n = 0; n < std::ssize(part); ++n) {
      if (problems[n].empty()) {
        if (watch != nullptr) watch->add_image(facts[n], part[n]);
        result.files.push_back(part[n]);
        result.places.push_back(parts[i].begin + n);
      } else {
        result.unreadable.push_back(fmt::format("{}: {}", part[n], problems[n]));
      }
    }
  }
  result.outputs = joined_batches(rows, model);
  return result;
}

Tensor outputs_for_pixels(const MultiLayerNetwork& model, std::span<const Pixels> pictures,
                          std::string_view layer) {
  if (pictures.empty()) throw InputError("there are no pictures; give at least one");
  const ImageTransform transform = transform_of(model, "predict from rows or cells");
  const Blocks parts = batches_of_pictures(model, std::ssize(pictures));
  std::vector<Tensor> all(parts.count());
  for (Index i = 0; i < parts.count(); ++i) {
    const Range part = parts[i];
    auto [outputs, problems] =
        outputs_for_pictures(model, transform, part.size(), layer, [&](Index n) {
          check_pixels(pictures[part.begin + n]);
          return prepare_pixels(pictures[part.begin + n], transform);
        });
    for (Index n = 0; n < part.size(); ++n) {
      if (problems[n].empty()) continue;
      if (pictures.size() == 1) throw InputError(problems[n]);
      throw InputError(fmt::format("picture {}: {}", part.begin + n, problems[n]));
    }
    all[i] = std::move(outputs);
  }
  return joined_batches(all, model);
}

Tensor predict_images(const MultiLayerNetwork& model,
                      const std::vector<std::filesystem::path>& files) {
  ImageOutputs result = outputs_for_images(model, {files.begin(), files.end()});
  if (!result.unreadable.empty()) throw UnreadableImages(result.unreadable);
  return std::move(result.outputs);
}

Tensor predict_image_bytes(const MultiLayerNetwork& model, std::span<const std::byte> bytes) {
  const ImageTransform transform = transform_of(model, "predict from rows or cells");
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  auto [outputs, problems] = outputs_for_pictures(
      model, transform, 1, {}, [&](Index /*picture*/) { return transform.prepare(file); });
  if (problems.front().empty()) return std::move(outputs);
  throw InputError(fmt::format("expected a whole image file in these {} bytes: {}", bytes.size(),
                               problems.front()));
}

Tensor predict_pixels(const MultiLayerNetwork& model, const Pixels& picture) {
  return outputs_for_pixels(model, {&picture, 1});
}

Tensor predict_pixels(const MultiLayerNetwork& model, const std::vector<Pixels>& pictures) {
  return outputs_for_pixels(model, pictures);
}

}  // namespace lamina
