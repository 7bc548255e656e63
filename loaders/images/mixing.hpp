#pragma once

// The augmentations that work on the examples of a batch: erasing, mixup and CutMix.

#include <cstdint>
#include <optional>

#include <lamina/tensor.hpp>
#include "core/random.hpp"
#include "loaders/images/picture.hpp"

namespace lamina {

/// Of 2% to a third of the area, and up to 3 to 1 either way.
[[nodiscard]] Region region_to_erase(Extent size, Random& random);
/// Gives that part of example `n` of [N, C, H, W] the mean of each channel.
void erase(const Region& region, Tensor& pixels, Index n);

[[nodiscard]] inline bool mixes(const Augmentation& augmentation) {
  return augmentation.mixup > 0 || augmentation.cutmix > 0;
}

/// How one example is mixed with another. The other is drawn from the whole epoch and not from the
/// batch, so that neither the batch size nor the ranks change anything.
class Mix {
 public:
  /// `size` is that of the input.
  Mix(const Augmentation& augmentation, std::uint64_t key, Index positions, Extent size);

  /// The other's position in the epoch, and the key of its own augmentation.
  [[nodiscard]] Index position() const { return position_; }
  [[nodiscard]] std::uint64_t key() const { return key_; }

  /// Mixes example `n` of `others` into that of `batch`. Both hold pixels, masks or flat targets.
  void apply(TensorView others, Tensor& batch, Index n) const;

 private:
  Extent size_;
  Index position_ = 0;
  std::uint64_t key_ = 0;
  /// Of the other.
  double share_ = 0;
  std::optional<Region> pasted_;
};

}  // namespace lamina
