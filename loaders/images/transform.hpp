#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <lamina/tensor.hpp>
#include "core/random.hpp"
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

  /// Decodes and resizes. Throws an InputError that leaves the path out.
  [[nodiscard]] Picture prepare(std::string_view file) const;
  /// The second half of `prepare`, which keeps the picture's channels.
  [[nodiscard]] Picture resize(const PictureView& picture) const;
  /// Writes the [C, H, W] bytes of a prepared picture, augmented if there is a `key` to draw from.
  void finish(const Picture& prepared, std::optional<std::uint64_t> key, std::uint8_t* to) const;

 private:
  [[nodiscard]] Picture cover(const PictureView& picture) const;
  [[nodiscard]] Picture for_random_crops(const PictureView& picture) const;
  [[nodiscard]] Region random_crop(Extent whole, Random& random) const;
  void write(const Picture& picture, const Augmentation& augmentation, Random& random,
             std::uint8_t* to) const;

  ImagePreprocessing preprocessing_;
  Augmentation augmentation_;
  Shape input_;
  Extent size_;
};

/// Whether `normalise_pixels` would do more than the network does with bytes.
[[nodiscard]] bool normalises(const ImagePreprocessing& preprocessing);

/// From bytes of [N, ...], channel by channel, to (byte / 255 - mean) / std.
void normalise_pixels(const ImagePreprocessing& preprocessing, TensorView pixels, DType dtype,
                      Tensor& features);

}  // namespace lamina
