#pragma once

// How pictures are read and augmented, which docs/images.md describes.

#include <optional>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

enum class Resize { crop, stretch, tiles };
enum class ResizeFilter { bilinear, bicubic };
/// Where a centre crop starts if its margin is odd, and how the longer side's length is rounded.
enum class CropRounding { down, torchvision, transformers };

/// How a picture of any size becomes a network's input.
struct ImagePreprocessing {
  /// `crop` keeps the proportions and takes the centre. `tiles` is for a network whose output is a
  /// mask or a picture: it trains on random parts, and predicts in overlapping ones.
  Resize resize = Resize::crop;
  /// What `crop` scales the shorter side to. By default the picture just covers the input.
  std::optional<Index> shorter_side{};
  ResizeFilter filter = ResizeFilter::bilinear;
  /// One for each channel, or none: a pixel p in [0, 1] becomes (p - mean) / std.
  std::vector<double> mean{};
  std::vector<double> std{};
  /// 8 or 16. With 8, a file of 16 bits is rounded to 256 levels.
  Index bit_depth = 8;
  /// The grey behind transparent pixels, from 0 for black to 1 for white.
  double background = 1;
  CropRounding crop_rounding = CropRounding::down;
  /// What `tiles` scales a picture by first. By default it is 1, or the scale that a model of
  /// stretched pictures saw them at.
  std::optional<double> tile_scale{};

  friend bool operator==(const ImagePreprocessing&, const ImagePreprocessing&) = default;
};

/// Random changes to training images. The defaults change nothing.
struct Augmentation {
  /// Mirrors half of them, left to right.
  bool flip = false;
  /// Shifts by up to this many pixels each way, over black.
  Index padded_crop = 0;
  /// Enlarges a random part that has at least this share of the area.
  double resized_crop = 1;
  /// Each scales by a factor between 1 - x and 1 + x.
  double brightness = 0;
  double contrast = 0;
  /// Turns half of them upside down.
  bool vertical_flip = false;
  /// Turns by up to this many degrees each way, over black.
  double rotation = 0;
  /// The share of them in which a random rectangle is blanked.
  double erasing = 0;
  /// Each mixes every picture with another, in a share that is drawn from Beta(x, x). `mixup`
  /// blends them, and `cutmix` pastes a rectangle. With both, each takes half of the pictures.
  double mixup = 0;
  double cutmix = 0;

  friend bool operator==(const Augmentation&, const Augmentation&) = default;
};

/// What an image that cannot be decoded leads to. Skipped ones are counted.
enum class Unreadable { error, skip };

/// What the folders directly inside an `image_folder` are.
enum class Subfolders { automatic, classes, sets };

/// `data.images` in a config.
struct ImageOptions : ImagePreprocessing {
  Augmentation augment{};
  Unreadable unreadable = Unreadable::error;
  /// The memory for decoded images, shared by all sets.
  Index cache_mib = 1024;
  Subfolders subfolders = Subfolders::automatic;

  friend bool operator==(const ImageOptions&, const ImageOptions&) = default;
};

}  // namespace lamina
