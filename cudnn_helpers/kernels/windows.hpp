#pragma once

// Padding and pooling.

#include <cmath>

#include "cudnn_helpers/kernels/gpu_pointer.hpp"

namespace lamina::cudnn {

struct Plane {
  Index rows;
  Index columns;
};

/// Extends or crops planes at the bottom and the right. One index for each value of `to`.
template <class T>
struct ResizePlanes {
  GpuPointer<const T> from;
  Plane from_size;
  GpuPointer<T> to;
  Plane to_size;
  T filler;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index column = i % to_size.columns;
    const Index row = i / to_size.columns % to_size.rows;
    const Index plane = i / to_size.columns / to_size.rows;
    const bool inside = row < from_size.rows && column < from_size.columns;
    to[i] = inside ? from[(plane * from_size.rows + row) * from_size.columns + column] : filler;
  }
};

/// How a pooling window slides along one axis.
struct Slide {
  Index input;
  Index output;
  Index kernel;
  Index stride;
  Index before;

  [[nodiscard]] LAMINA_HOST_DEVICE Index cells_inside(Index position) const {
    const Index first = position * stride - before;
    const Index end = first + kernel;
    return (end < input ? end : input) - (first > 0 ? first : 0);
  }
};

/// Turns means over whole windows into means over the cells inside the image. One index for each.
template <class T>
struct DiscountPadding {
  GpuPointer<T> means;
  Slide rows;
  Slide columns;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index cells = rows.cells_inside(i / columns.output % rows.output) *
                        columns.cells_inside(i % columns.output);
    means[i] *= static_cast<T>(rows.kernel * columns.kernel) / static_cast<T>(cells);
  }
};

/// One index for each plane.
template <class T>
struct PlaneMean {
  GpuPointer<const T> planes;
  GpuPointer<T> means;
  Index pixels;

  LAMINA_HOST_DEVICE void operator()(Index plane) const {
    double sum = 0;
    for (Index p = 0; p < pixels; ++p) sum += planes[plane * pixels + p];
    means[plane] = static_cast<T>(sum / static_cast<double>(pixels));
  }
};

/// The first maximum wins, unless there is a NaN. One index for each plane.
template <class T>
struct PlaneMaximum {
  GpuPointer<const T> planes;
  GpuPointer<T> maxima;
  GpuPointer<Index> winners;
  Index pixels;

  LAMINA_HOST_DEVICE void operator()(Index plane) const {
    Index winner = 0;
    T best = planes[plane * pixels];
    for (Index p = 1; p < pixels; ++p) {
      const T value = planes[plane * pixels + p];
      if (value > best || std::isnan(value)) {
        winner = p;
        best = value;
      }
    }
    maxima[plane] = best;
    winners[plane] = winner;
  }
};

/// Gives a plane's gradient to its winner, or in equal shares to all of its pixels if `winners` is
/// null. One index for each pixel.
template <class T>
struct SpreadOverPlane {
  GpuPointer<const T> upstream;
  GpuPointer<const Index> winners;
  GpuPointer<T> planes;
  Index pixels;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index plane = i / pixels;
    if (winners.is_null()) {
      planes[i] = upstream[plane] / static_cast<T>(pixels);
    } else {
      planes[i] = winners[plane] == i % pixels ? upstream[plane] : 0;
    }
  }
};

}  // namespace lamina::cudnn
