#include "loaders/images/predict.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/loaders.hpp>
#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/pixels.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/prediction.hpp"

namespace lamina {
namespace {

/// Keeps the pixels that exist at one time to a few megabytes, unless a GPU needs more.
Blocks batches_of_pictures(const MultiLayerNetwork& model, Index pictures) {
  return {pictures,
          std::max((Index{1} << 21) / model.config().input.elements(), least_batch(model))};
}

/// A model that was trained on arrays has no settings for images, and takes the defaults.
ImageTransform transform_of(const MultiLayerNetwork& model, std::string_view remedy_for_tables) {
  const Preprocessing& preprocessing = model.preprocessing();
  if (preprocessing.table) {
    throw InputError(
        fmt::format("the model takes a table's rows, not images; {}", remedy_for_tables));
  }
  return {preprocessing.images.value_or(ImagePreprocessing{}), model.config().input};
}

struct PictureOutputs {
  Tensor outputs;
  /// For each picture, why its outputs mean nothing, or an empty string.
  std::vector<std::string> problems;
};

/// One batch. `prepare(n)` gives a resized picture, and runs on several threads.
template <class Prepare>
PictureOutputs outputs_for_pictures(const MultiLayerNetwork& model, const ImageTransform& transform,
                                    Index count, std::string_view layer, const Prepare& prepare) {
  Tensor pixels;
  transform.resize_batch(pixels, count);
  auto problems = for_each_image(model.threads(), count, [&](Index n) {
    transform.finish(prepare(n), std::nullopt, pixels, n);
  });
  if (!normalises(transform.preprocessing())) {
    return {outputs_for_array(model, BatchView(pixels), layer), std::move(problems)};
  }
  Tensor features;
  normalise_pixels(transform.preprocessing(), pixels, model.config().dtype, features);
  return {outputs_for_array(model, BatchView(features), layer), std::move(problems)};
}

Tensor outputs_for_pixels(const MultiLayerNetwork& model, std::span<const Pixels> pictures) {
  if (pictures.empty()) throw InputError("there are no pictures; give at least one");
  const ImageTransform transform = transform_of(model, "call predict_cells");
  const Blocks parts = batches_of_pictures(model, std::ssize(pictures));
  std::vector<Tensor> all(parts.count());
  for (Index i = 0; i < parts.count(); ++i) {
    const Range part = parts[i];
    auto [outputs, problems] =
        outputs_for_pictures(model, transform, part.size(), {}, [&](Index n) {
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
  return joined(all);
}

}  // namespace

ImageOutputs outputs_for_images(const MultiLayerNetwork& model,
                                const std::vector<std::string>& files, std::string_view layer,
                                InputWatch* watch) {
  if (files.empty()) throw InputError("there are no images; give at least one");
  const ImageTransform transform =
      naming(files.front(), [&] { return transform_of(model, "give a CSV"); });
  ImageOutputs result;
  std::vector<Tensor> rows;
  const Blocks parts = batches_of_pictures(model, std::ssize(files));
  for (Index i = 0; i < parts.count(); ++i) {
    const auto part = std::span(files).subspan(parts[i].begin, parts[i].size());
    std::vector<ImageFacts> facts(part.size());
    const auto [outputs, problems] =
        outputs_for_pictures(model, transform, std::ssize(part), layer, [&](Index n) {
          return transform.prepare(read_image_file(part[n]),
                                   watch == nullptr ? nullptr : &facts[n]);
        });
    rows.emplace_back(outputs.rows(0, 0));  // gives the width, even if no image can be read
    for (Index n = 0; n < std::ssize(part); ++n) {
      if (problems[n].empty()) {
        if (watch != nullptr) watch->add_image(facts[n], part[n]);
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

Tensor predict_images(const MultiLayerNetwork& model,
                      const std::vector<std::filesystem::path>& files) {
  ImageOutputs result = outputs_for_images(model, {files.begin(), files.end()});
  if (!result.unreadable.empty()) throw UnreadableImages(result.unreadable);
  return std::move(result.outputs);
}

Tensor predict_image_bytes(const MultiLayerNetwork& model, std::span<const std::byte> bytes) {
  const ImageTransform transform = transform_of(model, "call predict_cells");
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
