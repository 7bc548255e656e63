#pragma once

// The arithmetic of a convolution, for both of cuDNN's interfaces.

#include "tests/cudnn_helpers/stand_in/array.hpp"

namespace stand_in {

struct Correlation {
  struct Axis {
    int before;
    int after;
    int stride;
    int dilation;

    [[nodiscard]] int output(int input, int kernel) const {
      return (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
    }
  };

  Dimensions x;
  Dimensions w;
  Dimensions y;
  Axis rows{};
  Axis columns{};

  [[nodiscard]] int groups() const { return x.c / w.c; }

  [[nodiscard]] double forward_factor() const {
    return rows.stride > 1 || columns.stride > 1 ? factor_of(PlantedFault::strided_convolution) : 1;
  }

  void check() const {
    require(x.type == w.type && x.type == y.type, "a convolution mixes types");
    require(x.c % w.c == 0 && w.n % groups() == 0, "the groups do not divide the filters");
    require(
        y.n == x.n && y.c == w.n && y.h == rows.output(x.h, w.h) && y.w == columns.output(x.w, w.w),
        "the output has the wrong shape");
  }

  /// Calls `visit(position in x, in w, in y)` for every product.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    for (long image = 0; image < x.n; ++image) {
      for (long weight = 0; weight < w.count(); ++weight) {
        const long filter = weight / w.plane() / w.c;
        const long group = filter / (w.n / groups());
        const long x_plane = image * x.c + group * w.c + w.channel_of(weight);
        const long y_plane = image * y.c + filter;
        sweep(weight, x_plane * x.plane(), y_plane * y.plane(), visit);
      }
    }
  }

  /// One weight across one plane.
  template <class Visit>
  void sweep(long weight, long x_start, long y_start, const Visit& visit) const {
    const long tap = weight % w.plane();
    const long shift_h = tap / w.w * rows.dilation - rows.before;
    const long shift_w = tap % w.w * columns.dilation - columns.before;
    long first = 0;
    long end = y.w;
    while (first < end && first * columns.stride + shift_w < 0) ++first;
    while (first < end && (end - 1) * columns.stride + shift_w >= x.w) --end;
    for (long p = 0; p < y.h; ++p) {
      const long row = p * rows.stride + shift_h;
      if (row < 0 || row >= x.h) continue;
      for (long q = first; q < end; ++q) {
        visit(x_start + row * x.w + q * columns.stride + shift_w, weight, y_start + p * y.w + q);
      }
    }
  }
};

}  // namespace stand_in
