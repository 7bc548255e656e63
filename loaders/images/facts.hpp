#pragma once

// What reading an image finds out, beyond its pixels.

#include <array>
#include <bitset>
#include <cstddef>

#include <lamina/preprocessing.hpp>
#include "loaders/images/decode.hpp"

namespace lamina {

enum class ImageTrait : std::size_t {
  colour,
  sixteen_bits,
  /// It has 16 bits, of which 8 are kept.
  rounded,
  more_frames,
  more_channels,
  own_gamma,
  transparent,
  /// Nearly all that is drawn on its transparent ground has the colour of the background.
  vanishes,
  /// A good part of it would have.
  fades_on_white,
  fades_on_black,
  fades_on_grey,
};
constexpr std::size_t image_traits = static_cast<std::size_t>(ImageTrait::fades_on_grey) + 1;

struct Background {
  double level;
  const char* name;
  ImageTrait fades;
};
/// Those that a proposal chooses from, with the preferred ones first.
constexpr std::array<Background, 3> backgrounds{{{1, "white", ImageTrait::fades_on_white},
                                                 {0, "black", ImageTrait::fades_on_black},
                                                 {0.5, "grey", ImageTrait::fades_on_grey}}};

struct ImageFacts {
  std::bitset<image_traits> traits{};
  /// Of each channel, as the network gets it.
  FeatureRange range{};
  /// Upright, and before any resizing.
  Extent size{};
  /// EXIF's, from 1 to 8.
  int orientation = 1;

  void note(ImageTrait trait, bool is_true) { traits[static_cast<std::size_t>(trait)] = is_true; }
  void note_decoded(const DecodedImage& image, const ImagePreprocessing& preprocessing);
  void note_prepared(const Picture& picture, const ImagePreprocessing& preprocessing);
};

/// Whether its channels differ by more than lossy compression makes a grey's.
[[nodiscard]] bool has_colour(const Picture& picture);

}  // namespace lamina
