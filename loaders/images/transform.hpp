#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <lamina/tensor.hpp>
#include "core/random.hpp"
#include "loaders/images/facts.hpp"
#include "loaders/images/picture.hpp"

namespace lamina {

/// From an image file to a network's input, in two steps: one that is the same each time, whose
/// result can be kept, and a quick one that may be random.
class ImageTransform {
 public:
  /// Throws InputError if the preprocessing does not fit `input`.
  ImageTransform(ImagePreprocessing preprocessing, const Shape& input,
                 const Augmentation& augmentation = {});

  [[nodiscard]] const Shape& input() const { return input_; }
  [[nodiscard]] const ImagePreprocessing& preprocessing() const { return preprocessing_; }

  /// Decodes and resizes, and may note the `facts`. Throws an InputError that leaves the path out.
  [[nodiscard]] Picture prepare(std::string_view file, ImageFacts* facts = nullptr) const;
  /// The first part of `prepare`: within the bit depth, and over the background.
  [[nodiscard]] Picture flatten(Picture picture) const;
  /// The second part, which keeps the picture's channels and its depth.
  [[nodiscard]] Picture resize(const PictureView& picture) const;

  /// Makes room for a batch: bytes, or at 16 bits float32 values from 0 to 1.
  void resize_batch(Tensor& pixels, Index count) const;
  /// Writes a prepared picture as example `n` of it, augmented if there is a `key` to draw from.
  void finish(const Picture& prepared, std::optional<std::uint64_t> key, Tensor& pixels,
              Index n) const;

 private:
  [[nodiscard]] Picture cover(const PictureView& picture) const;
  [[nodiscard]] Picture cover_as_torchvision(const PictureView& picture) const;
  [[nodiscard]] Picture for_random_crops(const PictureView& picture) const;
  [[nodiscard]] Region random_crop(Extent whole, Random& random) const;
  void write(const Picture& picture, const Augmentation& augmentation, Random& random,
             Tensor& pixels, Index n) const;

  ImagePreprocessing preprocessing_;
  Augmentation augmentation_;
  Shape input_;
  Extent size_;
};

/// Whether `normalise_pixels` would do more than the network does with bytes.
[[nodiscard]] bool normalises(const ImagePreprocessing& preprocessing);

/// From a range of pixels, in which white is 1, to that of the features.
[[nodiscard]] FeatureRange normalised(const ImagePreprocessing& preprocessing, FeatureRange pixels);

/// From pixels of [N, ...], channel by channel, to (p - mean) / std. A byte b is the pixel b / 255.
void normalise_pixels(const ImagePreprocessing& preprocessing, TensorView pixels, DType dtype,
                      Tensor& features);

}  // namespace lamina
