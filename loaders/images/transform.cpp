#include "loaders/images/transform.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/dtype.hpp"
#include "data/image_config.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/mixing.hpp"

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

/// Half of a margin, with a tie going to the even number, as Python rounds.
Index half_to_even(Index margin) { return margin / 2 + (margin % 4 == 3 ? 1 : 0); }

/// The random choices for one picture, drawn in the order in which they are listed.
struct RandomChanges {
  RandomChanges(const Augmentation& augmentation, Random& random)
      : down(random.below(2 * augmentation.padded_crop + 1) - augmentation.padded_crop),
        right(random.below(2 * augmentation.padded_crop + 1) - augmentation.padded_crop),
        is_mirrored(augmentation.flip && random.below(2) == 1),
        brightness(1 + augmentation.brightness * (2 * random.uniform() - 1)),
        contrast(1 + augmentation.contrast * (2 * random.uniform() - 1)) {}

  /// A function from a sample to what the brightness and the contrast make of it.
  template <class Sample>
  [[nodiscard]] auto relighting(const Picture& picture) const {
    const std::span samples = picture.samples<Sample>();
    const double mean =
        real(std::accumulate(samples.begin(), samples.end(), Index{0})) / real(std::ssize(samples));
    return [*this, mean](Sample level) {
      // The half makes the cast round, and cannot go wrong on the clamped value.
      const double changed = brightness * (mean + contrast * (level - mean)) + 0.5;
      return static_cast<Sample>(std::clamp<double>(changed, 0, white<Sample>));
    };
  }

  Index down;
  Index right;
  bool is_mirrored;
  double brightness;
  double contrast;
};

/// Writes `value_of` each sample as [C, H, W], shifted and mirrored.
template <class Sample, class Value, class ValueOf>
void write_planes(const Picture& picture, const RandomChanges& changes, ValueOf value_of,
                  Value* to) {
  const auto [height, width] = picture.size;
  const Index down = changes.down;
  const Index right = changes.right;
  const Index channels = picture.channels;
  const Index first = std::max<Index>(right, 0);
  const Index end = std::min(width, width + right);
  std::fill_n(to, channels * height * width, 0);
  if (first >= end) return;
  const Index step = changes.is_mirrored ? -1 : 1;
  const Index start = changes.is_mirrored ? width - 1 - first : first;
  for (Index y = std::max<Index>(down, 0); y < std::min(height, height + down); ++y) {
    const auto* source = picture.at<Sample>(y - down, first - right);
    for (Index c = 0; c < channels; ++c) {
      Value* row = to + (c * height + y) * width + start;
#pragma GCC unroll 4
      for (Index x = 0; x < end - first; ++x) row[step * x] = value_of(source[x * channels + c]);
    }
  }
}

double of_channel(const std::vector<double>& values, std::size_t channel, double fallback) {
  return values.empty() ? fallback : values[channel % values.size()];
}

}  // namespace

ImageTransform::ImageTransform(ImagePreprocessing preprocessing, const Shape& input,
                               const Augmentation& augmentation)
    : preprocessing_(std::move(preprocessing)), augmentation_(augmentation), input_(input) {
  check_fit(preprocessing_, input);
  size_ = {input[1], input[2]};
}

Picture ImageTransform::prepare(std::string_view file, ImageFacts* facts) const {
  // At twice the size, JPEG's own coarse shrinking leaves no trace after the filter.
  const Index side = preprocessing_.shorter_side.value_or(std::max(size_.height, size_.width));
  DecodedImage image =
      decode_image(file, {.enough_side = makes_tiles() ? limits::image_pixels : 2 * side,
                          .may_stretch = preprocessing_.crop_rounding == CropRounding::down});
  if (facts != nullptr) facts->note_decoded(image, preprocessing_);
  Picture prepared = resize(with_channels(flatten(std::move(image.picture)), input_[0]));
  if (facts != nullptr) facts->note_prepared(prepared, preprocessing_);
  return prepared;
}

Picture ImageTransform::flatten(Picture picture) const {
  const Index bit_depth = std::min(picture.bit_depth, preprocessing_.bit_depth);
  picture = with_bit_depth(std::move(picture), bit_depth);
  if (!PictureView(picture).has_alpha()) return picture;
  return over_background(picture, preprocessing_.background);
}

Extent ImageTransform::prepared_size(Extent picture) const {
  if (!makes_tiles()) return size_for_random_crops();
  const double scale = preprocessing_.tile_scale.value_or(1);
  return scaled(picture, scale, scale);
}

Region ImageTransform::seen_part(Extent picture) const {
  if (preprocessing_.resize != Resize::crop) return {.size = picture};
  const auto side = preprocessing_.shorter_side;
  const double scale = covering_scale(picture, side ? Extent{*side, *side} : size_);
  return centre_of(picture, smaller(picture, scaled(size_, 1 / scale, 1 / scale)));
}

Picture ImageTransform::resize(const PictureView& picture) const {
  if (preprocessing_.resize != Resize::crop) {
    return resized(picture, {.size = picture.size}, prepared_size(picture.size),
                   preprocessing_.filter);
  }
  if (augmentation_.resized_crop < 1) return for_random_crops(picture);
  if (preprocessing_.crop_rounding == CropRounding::down) return cover(picture);
  return cover_as_torchvision(picture);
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

/// As Resize and then CenterCrop, which round the longer side down.
Picture ImageTransform::cover_as_torchvision(const PictureView& picture) const {
  const auto [height, width] = picture.size;
  // Most of a long strip would be enlarged only to be cut off.
  if (std::max(height, width) > 16 * std::min(height, width)) return cover(picture);
  const auto side = preprocessing_.shorter_side;
  const Extent target = side ? Extent{*side, *side} : size_;
  const Extent size{std::max(target.height, target.width * height / width),
                    std::max(target.width, target.height * width / height)};
  const auto half = [&](Index margin) {
    const bool is_floored = preprocessing_.crop_rounding == CropRounding::transformers;
    return is_floored ? margin / 2 : half_to_even(margin);
  };
  const Region centre{half(size.height - size_.height), half(size.width - size_.width), size_};
  return resized(resized(picture, {.size = picture.size}, size, preprocessing_.filter), centre,
                 size_, preprocessing_.filter);
}

/// Large enough that a crop seldom needs enlarging, and in the proportions that prediction gives.
Extent ImageTransform::size_for_random_crops() const {
  const double zoom = std::min(1 / std::sqrt(augmentation_.resized_crop), 2.0);
  return scaled(size_, zoom, zoom);
}

Picture ImageTransform::for_random_crops(const PictureView& picture) const {
  const Extent target = size_for_random_crops();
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

/// A picture that is smaller than a tile lies in its top left corner.
Region ImageTransform::choose_tile(Extent whole, bool is_random, Random& random) const {
  const Extent room{std::max(whole.height, size_.height), std::max(whole.width, size_.width)};
  if (!is_random) return centre_of(room, size_);
  const Extent size = augmentation_.resized_crop < 1 ? random_crop(size_, random).size : size_;
  return {random.below(room.height - size.height + 1), random.below(room.width - size.width + 1),
          size};
}

void ImageTransform::resize_batch(Tensor& pixels, Index count) const {
  pixels.resize(input_.batched(count),
                preprocessing_.bit_depth == 16 ? DType::float32 : DType::uint8);
}

Placement ImageTransform::finish(const Picture& prepared, std::optional<std::uint64_t> key,
                                 Tensor& pixels, Index n) const {
  Random random(key.value_or(0));
  const Augmentation augmentation = key ? augmentation_ : Augmentation{};
  Placement placement{prepared.size, {.size = prepared.size}, size_};
  std::optional<Picture> changed;
  if (makes_tiles()) {
    placement.crop = choose_tile(prepared.size, key.has_value(), random);
    changed = cropped(prepared, placement, size_, Content::picture);
  } else if (augmentation_.resized_crop < 1) {
    placement.crop = random_crop(prepared.size, random);
    changed = resized(prepared, placement.crop, size_, preprocessing_.filter);
  }
  if (augmentation.vertical_flip || augmentation.rotation > 0) {
    Random turning(derive_key(key.value_or(0), turning_draws));
    placement.angle = augmentation.rotation * (2 * turning.uniform() - 1) * std::numbers::pi / 180;
    placement.is_upside_down = augmentation.vertical_flip && turning.below(2) == 1;
    changed = turned(changed ? *changed : prepared, placement, Content::picture);
  }
  write(changed ? *changed : prepared, augmentation, random, placement, pixels, n);
  if (Random erasing(derive_key(key.value_or(0), erasing_draws));
      erasing.uniform() < augmentation.erasing) {
    erase(placement.erased.emplace(region_to_erase(size_, erasing)), pixels, n);
  }
  return placement;
}

Placement ImageTransform::write_tile(const Picture& prepared, const Region& tile, Tensor& pixels,
                                     Index n) const {
  Placement placement{prepared.size, tile, size_};
  Random unused(0);
  write(cropped(prepared, placement, size_, Content::picture), {}, unused, placement, pixels, n);
  return placement;
}

void ImageTransform::write(const Picture& picture, const Augmentation& augmentation, Random& random,
                           Placement& placement, Tensor& pixels, Index n) const {
  const RandomChanges changes(augmentation, random);
  placement.down = changes.down;
  placement.right = changes.right;
  placement.is_mirrored = changes.is_mirrored;
  const Index first = n * input_.elements();
  if (pixels.dtype() == DType::uint8) {
    std::array<std::uint8_t, 256> levels{};
    std::iota(levels.begin(), levels.end(), 0);
    if (changes.brightness != 1 || changes.contrast != 1) {
      std::ranges::transform(levels, levels.begin(), changes.relighting<std::uint8_t>(picture));
    }
    const auto byte_of = [&](std::uint8_t level) { return levels[level]; };
    write_planes<std::uint8_t>(picture, changes, byte_of, &pixels.values<std::uint8_t>()[first]);
    return;
  }
  with_sample_type(picture.bit_depth, [&]<class Sample>() {
    const auto value_of = [relit = changes.relighting<Sample>(picture)](Sample level) {
      return static_cast<float>(relit(level)) / white<Sample>;
    };
    write_planes<Sample>(picture, changes, value_of, &pixels.values<float>()[first]);
  });
}

bool normalises(const ImagePreprocessing& preprocessing) {
  return !preprocessing.mean.empty() || !preprocessing.std.empty();
}

FeatureRange normalised(const ImagePreprocessing& preprocessing, FeatureRange pixels) {
  for (std::vector<double>* ends : {&pixels.low, &pixels.high}) {
    for (std::size_t c = 0; c < ends->size(); ++c) {
      (*ends)[c] =
          ((*ends)[c] - of_channel(preprocessing.mean, c, 0)) / of_channel(preprocessing.std, c, 1);
    }
  }
  return pixels;
}

void normalise_pixels(const ImagePreprocessing& preprocessing, TensorView pixels, DType dtype,
                      Tensor& features) {
  const Index channels =
      std::max({std::ssize(preprocessing.mean), std::ssize(preprocessing.std), Index{1}});
  const Index planes = pixels.shape()[0] * channels;
  const Index plane_size = pixels.shape().example().elements() / channels;
  features.resize(pixels.shape(), dtype);
  const auto normalise = [&]<class Pixel, class T>(std::span<const Pixel> from, std::span<T> to) {
    constexpr T unit = std::is_integral_v<Pixel> ? 255 : 1;
    for (Index plane = 0; plane < planes; ++plane) {
      const auto mean = static_cast<T>(of_channel(preprocessing.mean, plane, 0));
      const auto deviation = static_cast<T>(of_channel(preprocessing.std, plane, 1));
      std::ranges::transform(from.subspan(plane * plane_size, plane_size),
                             to.begin() + plane * plane_size,
                             [=](Pixel pixel) { return (pixel / unit - mean) / deviation; });
    }
  };
  with_float_type(dtype, [&]<class T>() {
    if (pixels.dtype() == DType::uint8) {
      normalise(pixels.values<std::uint8_t>(), features.values<T>());
    } else {
      normalise(pixels.values<float>(), features.values<T>());
    }
  });
}

}  // namespace lamina
