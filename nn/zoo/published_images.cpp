#include "nn/zoo/published_images.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <utility>

#include <lamina/error.hpp>
#include "core/text.hpp"
#include "data/image_config.hpp"

namespace lamina {
namespace {

/// One value serves all channels, and a grey input takes the average of three.
std::vector<double> for_each_channel(std::vector<double> values, Index channels,
                                     std::string_view what) {
  if (values.empty() || std::ssize(values) == channels) return values;
  if (values.size() != 1 && values.size() != 3) {
    throw InputError(fmt::format("its {} has {} values; give one, or one for each of three colours",
                                 what, values.size()));
  }
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  values.assign(channels, sum / static_cast<double>(values.size()));
  return values;
}

/// Lamina's pixels end at 1, so any other white goes into the mean and the deviation.
void fold_white_in(ImagePreprocessing& images, const StatedImages& stated, Index channels) {
  if (std::abs(stated.white - 1) <= 1e-6) return;
  if (images.std.empty()) images.std.assign(channels, 1);
  // The usual values are for Lamina's pixels already.
  for (double& value : images.mean) value /= stated.mean ? stated.white : 1;
  for (double& value : images.std) value /= stated.std ? stated.white : 1;
}

std::vector<std::string> guesses_in(const ImagePreprocessing& images, const StatedImages& stated,
                                    const Shape& input) {
  std::vector<std::string> guesses;
  if (!stated.resize || !stated.size) {
    std::string way = images.resize == Resize::stretch ? "stretched to" : "cropped to";
    if (images.shorter_side) way = fmt::format("scaled to {} and {}", *images.shorter_side, way);
    guesses.push_back(fmt::format("pictures {} {}x{}", way, input[2], input[1]));
  }
  if (!stated.filter) {
    guesses.emplace_back(images.filter == ResizeFilter::bicubic ? "the bicubic filter"
                                                                : "the bilinear filter");
  }
  if (!stated.mean) guesses.push_back(fmt::format("the mean {:.3g}", fmt::join(images.mean, ", ")));
  if (!stated.std) {
    guesses.push_back(fmt::format("the deviation {:.3g}", fmt::join(images.std, ", ")));
  }
  return guesses;
}

}  // namespace

bool is_picture(const Shape& input) {
  return input.rank() == 3 && (input[0] == 1 || input[0] == 3);
}

ImagePreprocessing rescaled(ImagePreprocessing images, Size2D from, const Shape& to) {
  if (images.shorter_side && to.rank() == 3 && from.rows * to[2] == from.columns * to[1]) {
    images.shorter_side = *images.shorter_side * to[1] / from.rows;
  } else {
    images.shorter_side.reset();
  }
  return images;
}

SettledImages settle_images(const StatedImages& stated, const ImagePreprocessing& usual,
                            const Shape& input) {
  return naming(stated.file.empty() ? "its preprocessing" : stated.file, [&] {
    ImagePreprocessing images{
        .resize = stated.resize.value_or(usual.resize),
        .shorter_side = stated.resize ? stated.shorter_side : usual.shorter_side,
        .filter = stated.filter.value_or(usual.filter),
        .mean = for_each_channel(stated.mean.value_or(usual.mean), input[0], "mean"),
        .std = for_each_channel(stated.std.value_or(usual.std), input[0], "deviation"),
        .crop_rounding = stated.crop_rounding.value_or(usual.crop_rounding)};
    images = rescaled(std::move(images),
                      stated.resize ? stated.size.value_or(usual_side) : usual_side, input);
    fold_white_in(images, stated, input[0]);
    check_values(images, "data.images");
    check_fit(images, input);
    return SettledImages{images, guesses_in(images, stated, input)};
  });
}

}  // namespace lamina
