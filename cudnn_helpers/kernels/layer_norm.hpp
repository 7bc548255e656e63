#pragma once

// Normalisation over the channels of each pixel.

#include "cudnn_helpers/kernels/channel_sums.hpp"

namespace lamina::cudnn {

/// What both passes of a layer norm read.
template <class T>
struct NormedPixels {
  Grid grid;
  Source x;
  GpuPointer<Moments> moments;
  GpuPointer<const T> weight;

  [[nodiscard]] LAMINA_HOST_DEVICE double at(Source values, Position pixel, Position c) const {
    return load_one<T>(values, grid.storage, grid.at(pixel, c));
  }
};

/// A warp for each pixel. As in SumDeviations, the sums are taken from the first value.
template <class T>
struct NormalisePixels : NormedPixels<T> {
  double eps;
  GpuPointer<const T> bias;
  Target y;

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position pixel, Position lane) const {
    const double origin = this->at(this->x, pixel, 0);
    SumPair sums{};
    for (Position c = lane; c < this->grid.channels; c += warp_lanes) {
      const double deviation = this->at(this->x, pixel, c) - origin;
      sums.first[0] += deviation;
      sums.second[0] += deviation * deviation;
    }
    return sums;
  }

  LAMINA_HOST_DEVICE void finish(Position pixel, Position lane, const SumPair& total) const {
    const Grid& shape = this->grid;
    const Moments own = Moments::of(this->at(this->x, pixel, 0), total, shape.channels, eps);
    if (lane == 0) this->moments[pixel] = own;
    for (Position c = lane; c < shape.channels; c += warp_lanes) {
      const double result = own.normalised(this->at(this->x, pixel, c)) * this->weight[c] + bias[c];
      store_one(y, shape.storage, shape.at(pixel, c), static_cast<T>(result));
    }
  }
};

/// The input's gradient. A warp for each pixel. `dx` may be `dy`.
template <class T>
struct NormalisePixelsBackward : NormedPixels<T> {
  Source dy;
  Target dx;

  [[nodiscard]] LAMINA_HOST_DEVICE double upstream(Position pixel, Position c) const {
    return this->at(dy, pixel, c) * this->weight[c];
  }
  [[nodiscard]] LAMINA_HOST_DEVICE double normalised(Position pixel, Position c) const {
    return this->moments[pixel].normalised(this->at(this->x, pixel, c));
  }

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position pixel, Position lane) const {
    SumPair sums{};
    for (Position c = lane; c < this->grid.channels; c += warp_lanes) {
      sums.first[0] += upstream(pixel, c);
      sums.second[0] += upstream(pixel, c) * normalised(pixel, c);
    }
    return sums;
  }

  LAMINA_HOST_DEVICE void finish(Position pixel, Position lane, const SumPair& total) const {
    const Grid& shape = this->grid;
    for (Position c = lane; c < shape.channels; c += warp_lanes) {
      const double through_moments =
          (total.first[0] + normalised(pixel, c) * total.second[0]) / shape.channels;
      const double gradient =
          (upstream(pixel, c) - through_moments) * this->moments[pixel].inverse_deviation;
      store_one(dx, shape.storage, shape.at(pixel, c), static_cast<T>(gradient));
    }
  }
};

/// Runs an activation backward, and sums the gradient g that it gives, and g times the normalised
/// input. Those are the gradients of the bias and of the weight.
template <class T>
struct SumPixelGradients : ColumnWalk {
  ActivateBackward<T> activation;
  Source x;
  GpuPointer<const Moments> moments;

  template <class P>
  [[nodiscard]] LAMINA_HOST_DEVICE auto partial(Position warp, Position lane) const {
    using Sum = typename P::Sum;
    SumPairs<Sum, P::width> sums{};
    for_each_pack(warp, lane, [&](Position first) {
      const auto values = P::load(grid, x, first);
      const auto gradient = activation.template gradient_at<P>(first);
      for (int j = 0; j < P::width; ++j) {
        const Moments& own = moments[grid.pixel_in_pack(first, j)];
        sums.first[j] += gradient[j];
        sums.second[j] += gradient[j] * static_cast<Sum>(own.normalised(values[j]));
      }
    });
    return sums;
  }

  template <class Total>
  LAMINA_HOST_DEVICE void finish(Position warp, const Total& total) const {
    keep_all(warp, total);
  }
};

}  // namespace lamina::cudnn
