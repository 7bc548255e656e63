#include "loaders/images/mixing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dtype.hpp"
#include "loaders/images/warp.hpp"

namespace lamina {
namespace {

/// From Beta(alpha, alpha), by Jöhnk's method. It keeps logarithms, because the powers of a small
/// alpha underflow.
double draw_beta(double alpha, Random& random) {
  while (true) {
    const double first = std::log(1 - random.uniform());
    const double second = std::log(1 - random.uniform());
    if (std::exp(first / alpha) + std::exp(second / alpha) > 1) continue;
    return 1 / (1 + std::exp((second - first) / alpha));
  }
}

/// A random part with that share of each side.
Region random_region(Extent size, double of_height, double of_width, Random& random) {
  const auto part = [](Index side, double share) {
    return std::min<Index>(std::llround(static_cast<double>(side) * share), side);
  };
  const Extent own{part(size.height, of_height), part(size.width, of_width)};
  return {random.below(size.height - own.height + 1), random.below(size.width - own.width + 1),
          own};
}

Extent plane_of(const Shape& batch) { return {batch[batch.rank() - 2], batch[batch.rank() - 1]}; }

template <class T>
T nearest_value(double value) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(std::lrint(value));
  return static_cast<T>(value);
}

}  // namespace

Region region_to_erase(Extent size, Random& random) {
  const double area = 0.02 + 0.31 * random.uniform();
  const double longer = 1 + 2 * random.uniform();
  const double skew = random.below(2) == 0 ? longer : 1 / longer;
  return random_region(size, std::sqrt(area * skew), std::sqrt(area / skew), random);
}

void erase(const Region& region, Tensor& pixels, Index n) {
  const auto [height, width] = plane_of(pixels.shape());
  const Index channels = pixels.shape()[1];
  with_type(pixels.dtype(), [&, area = height * width, stride = width]<class T>() {
    for (Index c = 0; c < channels; ++c) {
      const std::span plane = pixels.values<T>().subspan((n * channels + c) * area, area);
      const double sum = std::accumulate(plane.begin(), plane.end(), 0.0);
      for (Index row = region.top; row < region.top + region.size.height; ++row) {
        std::fill_n(plane.begin() + row * stride + region.left, region.size.width,
                    nearest_value<T>(sum / static_cast<double>(area)));
      }
    }
  });
}

Mix::Mix(const Augmentation& augmentation, std::uint64_t key, Index positions, Extent size)
    : size_(size) {
  Random random(key);
  position_ = random.below(positions);
  key_ = random.bits();
  const bool pastes = augmentation.mixup == 0 || (augmentation.cutmix > 0 && random.below(2) == 1);
  share_ = draw_beta(pastes ? augmentation.cutmix : augmentation.mixup, random);
  if (!pastes) return;
  const Region region = random_region(size, std::sqrt(share_), std::sqrt(share_), random);
  pasted_ = region;
  share_ = static_cast<double>(region.size.height * region.size.width) /
           static_cast<double>(size.height * size.width);
}

void Mix::apply(TensorView others, Tensor& batch, Index n) const {
  const Index count = batch.shape().example().elements();
  with_type(batch.dtype(), [&]<class T>() {
    const std::span<T> own = batch.values<T>().subspan(n * count, count);
    const std::span<const T> other = others.values<T>().subspan(n * count, count);
    if (!pasted_ || batch.shape().rank() == 2) {
      std::ranges::transform(own, other, own.begin(), [&](T first, T second) {
        const auto start = static_cast<double>(first);
        return nearest_value<T>(start + share_ * (static_cast<double>(second) - start));
      });
      return;
    }
    const Extent plane = plane_of(batch.shape());
    const Region region = in_proportion(*pasted_, size_, plane);
    for (Index start = 0; start < count; start += plane.height * plane.width) {
      for (Index row = region.top; row < region.top + region.size.height; ++row) {
        const Index first = start + row * plane.width + region.left;
        std::copy_n(other.begin() + first, region.size.width, own.begin() + first);
      }
    }
  });
}

}  // namespace lamina
