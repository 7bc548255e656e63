#pragma once

// How the values of masks become classes, which docs/masks.md describes.

#include <optional>
#include <string>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

/// `data.masks` in a config.
struct MaskOptions {
  /// The values that are no class. Each is a grey level or a place in the palette, as in "255", or
  /// a colour, as in "#e0e0c0" or "224,224,192".
  std::vector<std::string> unlabelled{};
  /// One for each class, in the order of their values. By default the values are the names.
  std::vector<std::string> names{};
  /// For blurred masks of two classes: a level from this one up counts as 255, and any other as 0.
  std::optional<Index> threshold{};

  friend bool operator==(const MaskOptions&, const MaskOptions&) = default;
};

enum class MaskFormat { grey, one_bit, sixteen_bits, palette, colour };

/// What a model keeps of its training masks, to read others and to write its own.
struct MaskEncoding {
  MaskFormat format = MaskFormat::grey;
  /// Of each class: its grey level, its place in the palette, or its colour as 0xRRGGBB.
  std::vector<Index> values{};
  /// For a palette: the colour of each class.
  std::vector<Index> colours{};
  std::vector<std::string> unlabelled{};
  std::optional<Index> threshold{};

  friend bool operator==(const MaskEncoding&, const MaskEncoding&) = default;
};

}  // namespace lamina
