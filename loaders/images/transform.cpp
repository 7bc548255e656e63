#include "loaders/images/transform.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/dtype.hpp"
#include "data/image_config.hpp"
#include "loaders/images/decode.hpp"

namespace lamina {
namespace {

double real(Index value) { return static_cast<double>(value); }

Extent scaled(Extent size, double down, double across) {
  return {std::max<Index>(std::llround(real(size.height) * down), 1),
          std::max<Index>(std::llround(real(size.width) * across), 1)};
}

Extent smaller(Extent a, Extent b) {
  return {std::min(a.height, b.height), std::min(a.width, b.width)};
}

/// The least factor that makes `size` cover `target`.
double covering_scale(Extent size, Extent target) {
  return std::max(real(target.height) / real(size.height), real(target.width) / real(size.width));
}

/// Leaves out the far ends of a long strip, which would else be enlarged only to be cut off.
Region within_twice(Extent size, Extent target, double scale) {
  return centre_of(size, smaller(size, scaled(target, 2 / scale, 2 / scale)));
}

/// What each byte becomes under a random brightness and contrast.
std::array<std::uint8_t, 256> random_levels(const Picture& picture,
                                            const Augmentation& augmentation, Random& random) {
  const double brightness = 1 + augmentation.brightness * (2 * random.uniform() - 1);
  const double contrast = 1 + augmentation.contrast * (2 * random.uniform() - 1);
  std::array<std::uint8_t, 256> levels{};
  std::iota(levels.begin(), levels.end(), 0);
  if (brightness == 1 && contrast == 1) return levels;
  const double mean = real(std::accumulate(picture.bytes.begin(), picture.bytes.end(), Index{0})) /
                      real(std::ssize(picture.bytes));
  for (std::uint8_t& level : levels) {
    // The half makes the cast round, and cannot go wrong on the clamped value.
    const double changed = brightness * (mean + contrast * (level - mean)) + 0.5;
    level = static_cast<std::uint8_t>(std::clamp(changed, 0.0, 255.0));
  }
  return levels;
}

}  // namespace

ImageTransform::ImageTransform(ImagePreprocessing preprocessing, const Shape& input,
                               const Augmentation& augmentation)
    : preprocessing_(std::move(preprocessing)), augmentation_(augmentation), input_(input) {
  check_fit(preprocessing_, input);
  size_ = {input[1], input[2]};
}

Picture ImageTransform::prepare(std::string_view file) const {
  // At twice the size, JPEG's own coarse shrinking leaves no trace after the filter.
  const Index side = preprocessing_.shorter_side.value_or(std::max(size_.height, size_.width));
  return resize(with_channels(decode_image(file, 2 * side), input_[0]));
}

Picture ImageTransform::resize(const PictureView& picture) const {
  if (augmentation_.resized_crop < 1) return for_random_crops(picture);
  if (preprocessing_.resize == Resize::crop) return cover(picture);
  return resized(picture, {.size = picture.size}, size_, preprocessing_.filter);
}

Picture ImageTransform::cover(const PictureView& picture) const {
  const auto side = preprocessing_.shorter_side;
  const Extent target = side ? Extent{*side, *side} : size_;
  const double scale = covering_scale(picture.size, target);
  const Region region = within_twice(picture.size, target, scale);
  const Extent size = scaled(region.size, scale, scale);
  const Picture whole = resized(
      picture, region, {std::max(size.height, size_.height), std::max(size.width, size_.width)},
      preprocessing_.filter);
  return resized(whole, centre_of(whole.size, size_), size_, preprocessing_.filter);
}

/// Large enough that a crop seldom needs enlarging, and in the proportions that prediction gives.
Picture ImageTransform::for_random_crops(const PictureView& picture) const {
  const double zoom = std::min(1 / std::sqrt(augmentation_.resized_crop), 2.0);
  const Extent target = scaled(size_, zoom, zoom);
  if (preprocessing_.resize == Resize::stretch) {
    return resized(picture, {.size = picture.size}, target, preprocessing_.filter);
  }
  const double scale = covering_scale(picture.size, target);
  const Region region = within_twice(picture.size, target, scale);
  const double shrink = std::min(scale, 1.0);
  return resized(picture, region, scaled(region.size, shrink, shrink), preprocessing_.filter);
}

Region ImageTransform::random_crop(Extent whole, Random& random) const {
  const double share = 1 - (1 - augmentation_.resized_crop) * random.uniform();
  const double side = std::sqrt(share) / covering_scale(whole, size_);
  const double longer = std::sqrt(1 + random.uniform() / 3);  // up to 4 to 3, either way
  const double skew = random.below(2) == 0 ? longer : 1 / longer;
  const Extent size = smaller(whole, scaled(size_, side * skew, side / skew));
  return {random.below(whole.height - size.height + 1), random.below(whole.width - size.width + 1),
          size};
}

void ImageTransform::finish(const Picture& prepared, std::optional<std::uint64_t> key,
                            std::uint8_t* to) const {
  Random random(key.value_or(0));
  const Augmentation augmentation = key ? augmentation_ : Augmentation{};
  if (augmentation_.resized_crop == 1) {
    write(prepared, augmentation, random, to);
    return;
  }
  const Region region = random_crop(prepared.size, random);
  write(resized(prepared, region, size_, preprocessing_.filter), augmentation, random, to);
}

void ImageTransform::write(const Picture& picture, const Augmentation& augmentation, Random& random,
                           std::uint8_t* to) const {
  const auto [height, width] = size_;
  const auto shift = [&] {
    return random.below(2 * augmentation.padded_crop + 1) - augmentation.padded_crop;
  };
  const Index down = shift();
  const Index right = shift();
  const bool mirrored = augmentation.flip && random.below(2) == 1;
  const std::array levels = random_levels(picture, augmentation, random);
  const Index channels = picture.channels;
  const Index step = mirrored ? -1 : 1;
  const Index first = std::max<Index>(right, 0);
  const Index end = std::min(width, width + right);
  std::fill_n(to, channels * height * width, 0);
  for (Index c = 0; c < channels; ++c) {
    for (Index y = std::max<Index>(down, 0); y < std::min(height, height + down); ++y) {
      const std::uint8_t* source = picture.at(y - down, 0) + c;
      std::uint8_t* row = to + (c * height + y) * width + (mirrored ? width - 1 : 0);
      for (Index x = first; x < end; ++x) row[step * x] = levels[source[(x - right) * channels]];
    }
  }
}

bool normalises(const ImagePreprocessing& preprocessing) {
  return !preprocessing.mean.empty() || !preprocessing.std.empty();
}

void normalise_pixels(const ImagePreprocessing& preprocessing, TensorView pixels, DType dtype,
                      Tensor& features) {
  const Index channels =
      std::max({std::ssize(preprocessing.mean), std::ssize(preprocessing.std), Index{1}});
  const Index planes = pixels.shape()[0] * channels;
  const Index plane_size = pixels.shape().example().elements() / channels;
  features.resize(pixels.shape(), dtype);
  with_float_type(dtype, [&]<class T>() {
    for (Index plane = 0; plane < planes; ++plane) {
      const auto of_channel = [&](const std::vector<double>& values, T fallback) {
        return values.empty() ? fallback : static_cast<T>(values[plane % channels]);
      };
      const T mean = of_channel(preprocessing.mean, 0);
      const T deviation = of_channel(preprocessing.std, 1);
      std::ranges::transform(pixels.values<std::uint8_t>().subspan(plane * plane_size, plane_size),
                             features.values<T>().data() + plane * plane_size,
                             [=](std::uint8_t byte) { return (byte / T{255} - mean) / deviation; });
    }
  });
}

}  // namespace lamina
