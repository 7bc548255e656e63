#include "loaders/images/facts.hpp"

#include <algorithm>
#include <cmath>

#include "loaders/images/transform.hpp"

namespace lamina {
namespace {

/// Rounded corners alone do not make a picture a drawing on nothing.
template <class Sample>
bool has_transparent_ground(const Picture& picture) {
  const std::span samples = picture.samples<Sample>();
  Index clear = 0;
  for (Index i = picture.channels - 1; i < std::ssize(samples); i += picture.channels) {
    clear += samples[i] <= white<Sample> / 8 * 7 ? 1 : 0;
  }
  return 20 * clear >= picture.size.height * picture.size.width;
}

/// How much is drawn in each shade of grey, weighted by its alpha.
class Ink {
 public:
  template <class Sample>
  void add(std::span<const Sample> samples, Index channels) {
    for (Index i = 0; i < std::ssize(samples); i += channels) {
      const Index alpha = samples[i + channels - 1];
      if (alpha == 0) continue;
      total_ += alpha;
      const auto [low, high] = std::ranges::minmax(samples.subspan(i, channels - 1));
      if (high - low > Index{white<Sample>} / 8) continue;  // a colour stands out on any grey
      of_shade_[(low + high) / 2 * shades / (white<Sample> + 1)] += alpha;
    }
  }

  /// The share that is hard to tell from that grey.
  [[nodiscard]] double share_near(double background) const {
    Index near = 0;
    for (std::size_t shade = 0; shade < shades; ++shade) {
      const double level = (static_cast<double>(shade) + 0.5) / shades;
      if (std::abs(level - background) < 0.125) near += of_shade_[shade];
    }
    return static_cast<double>(near) / static_cast<double>(std::max<Index>(total_, 1));
  }

 private:
  static constexpr std::size_t shades = 32;

  std::array<Index, shades> of_shade_{};
  Index total_ = 0;
};

/// Of each channel, from 0 to 1. It keeps a range for each of 48 lanes, which the compiler
/// vectorises, and in which every lane always meets the same channel.
template <class Sample>
FeatureRange range_of_samples(const Picture& picture) {
  constexpr std::size_t lanes = 48;
  const std::span samples = picture.samples<Sample>();
  std::array<Sample, lanes> low{};
  std::array<Sample, lanes> high{};
  low.fill(white<Sample>);
  const auto add = [&](const Sample* block, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      const Sample sample = block[i];
      low[i] = sample < low[i] ? sample : low[i];
      high[i] = sample > high[i] ? sample : high[i];
    }
  };
  const std::size_t whole = samples.size() / lanes * lanes;
  for (std::size_t first = 0; first < whole; first += lanes) add(samples.data() + first, lanes);
  add(samples.data() + whole, samples.size() - whole);
  FeatureRange range{std::vector(picture.channels, 1.0), std::vector(picture.channels, 0.0)};
  for (std::size_t i = 0; i < lanes; ++i) {
    const std::size_t c = i % picture.channels;
    range.low[c] = std::min(range.low[c], low[i] / double{white<Sample>});
    range.high[c] = std::max(range.high[c], high[i] / double{white<Sample>});
  }
  return range;
}

}  // namespace

void ImageFacts::note_decoded(const DecodedImage& image, const ImagePreprocessing& preprocessing) {
  const Picture& picture = image.picture;
  size = image.full_size.value_or(picture.size);
  if (image.orientation > 1 && image.orientation <= 8) orientation = image.orientation;
  note(ImageTrait::sixteen_bits, picture.bit_depth == 16);
  note(ImageTrait::rounded, picture.bit_depth > preprocessing.bit_depth);
  note(ImageTrait::more_frames, image.has_more_frames);
  note(ImageTrait::more_channels, image.has_more_channels);
  note(ImageTrait::own_gamma, image.has_own_gamma);
  with_sample_type(picture.bit_depth, [&]<class Sample>() {
    if (!PictureView(picture).has_alpha() || !has_transparent_ground<Sample>(picture)) return;
    Ink ink;
    ink.add(picture.samples<Sample>(), picture.channels);
    note(ImageTrait::transparent, true);
    note(ImageTrait::vanishes, ink.share_near(preprocessing.background) > 0.9);
    for (const Background& one : backgrounds) note(one.fades, ink.share_near(one.level) > 0.25);
  });
}

void ImageFacts::note_prepared(const Picture& picture, const ImagePreprocessing& preprocessing) {
  note(ImageTrait::colour, has_colour(picture));
  range = with_sample_type(picture.bit_depth, [&]<class Sample>() {
    return normalised(preprocessing, range_of_samples<Sample>(picture));
  });
}

bool has_colour(const Picture& picture) {
  // Only files of 8 bits are lossy, and those of 16 may use a small part of their range.
  constexpr int noise = 8;
  return picture.channels >= 3 && with_sample_type(picture.bit_depth, [&]<class Sample>() {
           const std::span samples = picture.samples<Sample>();
           for (Index i = 0; i < std::ssize(samples); i += picture.channels) {
             const auto [low, high] = std::minmax({samples[i], samples[i + 1], samples[i + 2]});
             if (high - low > noise) return true;
           }
           return false;
         });
}

}  // namespace lamina
