#include "data/image_config.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "core/limits.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(Resize /*resize*/) {
  static constexpr std::string_view names[] = {"crop", "stretch", "tiles"};
  return names;
}

static std::span<const std::string_view> names_of(ResizeFilter /*filter*/) {
  static constexpr std::string_view names[] = {"bilinear", "bicubic"};
  return names;
}

static std::span<const std::string_view> names_of(Unreadable /*rule*/) {
  static constexpr std::string_view names[] = {"error", "skip"};
  return names;
}

static std::span<const std::string_view> names_of(CropRounding /*rounding*/) {
  static constexpr std::string_view names[] = {"down", "torchvision", "transformers"};
  return names;
}

static std::span<const std::string_view> names_of(Subfolders /*meaning*/) {
  static constexpr std::string_view names[] = {"auto", "classes", "sets"};
  return names;
}

void fields(Object& object, ImagePreprocessing& images) {
  object.optional("resize", images.resize);
  object.optional("shorter_side", images.shorter_side, size_from_one);
  object.optional("filter", images.filter);
  object.optional("mean", images.mean);
  object.optional("std", images.std, positive);
  // Defaults are left out, so that the data of a checkpoint without these keys compares as equal.
  object.optional_if("bit_depth", images.bit_depth != 8, images.bit_depth,
                     Bounds{.low = 8, .high = 16});
  object.optional_if("background", images.background != 1, images.background, zero_to_one);
  object.optional_if("crop_rounding", images.crop_rounding != CropRounding::down,
                     images.crop_rounding);
  object.optional("tile_scale", images.tile_scale,
                  Bounds{.low = 0, .high = 1024, .excludes_low = true});
  if (object.reading() && images.bit_depth != 8 && images.bit_depth != 16) {
    object.field().member("bit_depth").expected("8 or 16");
  }
}

static void fields(Object& object, Augmentation& augment) {
  object.optional("flip", augment.flip);
  object.optional("padded_crop", augment.padded_crop, size_from_zero);
  object.optional("resized_crop", augment.resized_crop, Bounds{.low = 0.01, .high = 1});
  object.optional("brightness", augment.brightness, zero_to_one);
  object.optional("contrast", augment.contrast, zero_to_one);
  // These are written only if they are set, so that a checkpoint without them compares as equal.
  constexpr Bounds concentration{.low = 0, .high = 4};
  object.optional_if("vertical_flip", augment.vertical_flip, augment.vertical_flip);
  object.optional_if("rotation", augment.rotation != 0, augment.rotation,
                     Bounds{.low = 0, .high = 180});
  object.optional_if("erasing", augment.erasing != 0, augment.erasing, zero_to_one);
  object.optional_if("mixup", augment.mixup != 0, augment.mixup, concentration);
  object.optional_if("cutmix", augment.cutmix != 0, augment.cutmix, concentration);
}

void fields(Object& object, ImageOptions& images) {
  fields(object, static_cast<ImagePreprocessing&>(images));
  object.optional("augment", images.augment);
  object.optional("unreadable", images.unreadable);
  object.optional("cache_mib", images.cache_mib, size_from_zero);
  object.optional_if("subfolders", images.subfolders != Subfolders::automatic, images.subfolders);
}

bool scaling_suits(const ImagePreprocessing& images, const Shape& input) {
  const Index side = std::max(input[1], input[2]);
  const Index scaled = images.shorter_side.value_or(side);
  return scaled >= side && scaled <= 4 * side;
}

void check_fit(const ImagePreprocessing& images, const Shape& input) {
  if (input.rank() != 3 || (input[0] != 1 && input[0] != 3)) {
    throw InputError(fmt::format(
        "network.input is {}, but images need [1, H, W] for grey or [3, H, W] for colour",
        to_string(input)));
  }
  for (const auto* values : {&images.mean, &images.std}) {
    if (values->empty() || std::ssize(*values) == input[0]) continue;
    throw InputError(fmt::format(
        "data.images.{}: there are {} values, but network.input has {} channels; give one each",
        values == &images.mean ? "mean" : "std", values->size(), input[0]));
  }
  // Pictures are scaled to cover the input, at up to twice its size along each side.
  const Index scaled_side = images.shorter_side.value_or(0);
  if (std::max(input[1] * input[2], scaled_side * scaled_side) > limits::image_pixels / 4) {
    throw InputError(fmt::format(
        "scaled images would be past the limit of {} pixels; use a smaller network.input",
        limits::image_pixels / 4));
  }
  if (!images.shorter_side) return;
  if (images.resize != Resize::crop) {
    throw InputError("data.images.shorter_side: it is for the resize \"crop\"; remove one of them");
  }
  const Index side = std::max(input[1], input[2]);
  if (!scaling_suits(images, input)) {
    throw InputError(fmt::format(
        "data.images.shorter_side: {} does not suit network.input, which is {}; give {} to {}",
        *images.shorter_side, to_string(input), side, 4 * side));
  }
}

}  // namespace lamina
