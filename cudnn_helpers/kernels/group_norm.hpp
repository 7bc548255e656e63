#pragma once

// Group norm's work on each group, between the sums over each plane and the pass that maps it. A
// plane is one channel of one example. Planes and groups are both numbered through the batch.

#include <cmath>

#include "cudnn_helpers/kernels/channel_sums.hpp"

namespace lamina::cudnn {

/// What these kernels share.
template <class T>
struct NormedGroups {
  /// The sums of each plane.
  PartSums parts;
  Position channels;
  /// The planes in a group.
  Position width;
  GpuLengths lengths;
  GpuPointer<const T> weight;
  /// For each group.
  GpuPointer<Moments> moments;
  /// For each plane, its group's mean as nearly as T holds it. The shifts make up for the rest.
  GpuPointer<T> centre;

  [[nodiscard]] LAMINA_HOST_DEVICE double length_of(Position group) const {
    return lengths[group * width / channels];
  }

  /// Calls `visit(plane, part)` for a lane's share of the parts of a group.
  template <class Visit>
  LAMINA_HOST_DEVICE void for_each_part(Position group, Position lane, const Visit& visit) const {
    for (Position k = lane; k < width * parts.count; k += warp_lanes) {
      visit(group * width + k / parts.count, k % parts.count);
    }
  }

  /// Turns a part of SumGradients into the sums of g and of g times the normalised input.
  [[nodiscard]] LAMINA_HOST_DEVICE SumPair gradients_of(Position plane, Position part) const {
    const Moments own = moments[plane / width];
    SumPair sums = parts.at(plane, part);
    sums.second[0] =
        sums.second[0] * own.inverse_deviation + own.normalised(centre[plane]) * sums.first[0];
    return sums;
  }
};

/// Turns the parts of SumDeviations into the map of the forward pass. A warp for each group.
template <class T>
struct FoldGroupMoments : NormedGroups<T> {
  Grid grid;
  Source x;
  double eps;
  GpuPointer<const T> bias;
  GpuPointer<T> scale;
  GpuPointer<T> shift;

  [[nodiscard]] LAMINA_HOST_DEVICE double origin_of(Position plane) const {
    const Position pixel = plane / grid.channels * this->lengths.steps;
    return load_one<T>(x, grid.storage, grid.at(pixel, plane % grid.channels));
  }

  /// Each plane's sums are taken from its own first value, and move here to the group's.
  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position group, Position lane) const {
    const double origin = origin_of(group * this->width);
    SumPair total{};
    this->for_each_part(group, lane, [&](Position plane, Position part) {
      const SumPair own = this->parts.at(plane, part);
      const double move = origin_of(plane) - origin;
      const double of_all_values = part == 0 ? this->length_of(group) * move : 0;
      total.first[0] += own.first[0] + of_all_values;
      total.second[0] += own.second[0] + move * (2 * own.first[0] + of_all_values);
    });
    return total;
  }

  LAMINA_HOST_DEVICE void finish(Position group, Position lane, const SumPair& total) const {
    const Position first = group * this->width;
    const Moments own =
        Moments::of(origin_of(first), total, this->length_of(group) * this->width, eps);
    if (lane == 0) this->moments[group] = own;
    const auto near_mean = static_cast<T>(own.mean);
    for (Position plane = first + lane; plane < first + this->width; plane += warp_lanes) {
      const Position c = plane % grid.channels;
      this->centre[plane] = near_mean;
      scale[plane] = static_cast<T>(this->weight[c] * own.inverse_deviation);
      shift[plane] = static_cast<T>(bias[c] + this->weight[c] * own.normalised(near_mean));
    }
  }
};

/// Makes the map of x that, added to g * scale, gives the input's gradient. A warp for each group.
template <class T>
struct FoldGroupGradients : NormedGroups<T> {
  GpuPointer<T> slope;
  GpuPointer<T> shift;

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position group, Position lane) const {
    SumPair total{};
    this->for_each_part(group, lane, [&](Position plane, Position part) {
      const SumPair own = this->gradients_of(plane, part);
      const double factor = this->weight[plane % this->channels];
      total.first[0] += factor * own.first[0];
      total.second[0] += factor * own.second[0];
    });
    return total;
  }

  LAMINA_HOST_DEVICE void finish(Position group, Position lane, const SumPair& total) const {
    const Position first = group * this->width;
    const Moments own = this->moments[group];
    const double share = -own.inverse_deviation / (this->length_of(group) * this->width);
    for (Position plane = first + lane; plane < first + this->width; plane += warp_lanes) {
      slope[plane] = static_cast<T>(share * total.second[0] * own.inverse_deviation);
      shift[plane] = static_cast<T>(
          share * (total.first[0] + total.second[0] * own.normalised(this->centre[plane])));
    }
  }
};

/// Adds up the examples' shares of the parameters' gradients. A warp for each channel.
template <class T>
struct FoldGroupParameters : NormedGroups<T> {
  Position examples;
  GpuPointer<T> weight_gradient;
  GpuPointer<T> bias_gradient;

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position c, Position lane) const {
    const Position count = this->parts.count;
    SumPair total{};
    for (Position k = lane; k < examples * count; k += warp_lanes) {
      total = total + this->gradients_of(k / count * this->channels + c, k % count);
    }
    return total;
  }

  LAMINA_HOST_DEVICE void finish(Position c, Position lane, const SumPair& total) const {
    if (lane != 0) return;
    bias_gradient[c] = static_cast<T>(total.first[0]);
    weight_gradient[c] = static_cast<T>(total.second[0]);
  }
};

}  // namespace lamina::cudnn
