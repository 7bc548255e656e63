// Depthwise convolution, with channels across the lanes. It reads the source where it lies, and
// leaves out the taps that fall on padding.

/// `Pixels` outputs from `first` on, which all use the column taps `taps`.
template <class T, int Pixels, int MostVectors>
HWY_INLINE void depthwise_pixels(const DepthwiseRow<T>& row, Index first, Range taps,
                                 const T* weights, const T* bias, Clamp<T> clamp, T* to) {
  const SweepAxis& columns = row.columns;
  const Index channels = row.channels;
  const Index pixel_step = columns.corners.step * channels;
  const Index tap_step = columns.spacing * channels;
  const Index corner = columns.corners[first] * channels + taps.begin * tap_step;
  const Index row_taps = taps.size() > 0 ? row.row_taps : 0;
  T* const outputs = to + columns.destination[first] * channels;
  const Index output_step = columns.destination.step * channels;
  for_strips<T, MostVectors>(channels, [&]<int Vectors>(Index c, auto access) LAMINA_LAMBDA {
    Vector<T> sums[Vectors][Pixels];
    unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
      const Vector<T> start = bias == nullptr ? zeros<T>() : access.load(bias + c + v * lanes<T>);
      unrolled<Pixels>([&](Index p) LAMINA_LAMBDA { sums[v][p] = start; });
    });
    for (Index i = 0; i < row_taps; ++i) {
      const T* x = row.source + (i * row.row_step + corner + c);
      const T* w = weights + (i * columns.taps + taps.begin) * channels + c;
      for (Index j = 0; j < taps.size(); ++j) {
        unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
          const Vector<T> weight = access.load(w + j * channels + v * lanes<T>);
          unrolled<Pixels>([&](Index p) LAMINA_LAMBDA {
            const Vector<T> value = access.load(x + j * tap_step + p * pixel_step + v * lanes<T>);
            sums[v][p] = hn::MulAdd(value, weight, sums[v][p]);
          });
        });
      }
    }
    unrolled<Pixels>([&](Index p) LAMINA_LAMBDA {
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
        access.store(clamped<T>(sums[v][p], clamp), outputs + p * output_step + c + v * lanes<T>);
      });
    });
  });
}

template <class T, int Pixels, int MostVectors>
HWY_INLINE void depthwise_row(const DepthwiseRow<T>& row, const T* weights, const T* bias,
                              Clamp<T> clamp, T* to) {
  const SweepAxis& columns = row.columns;
  const Range interior{columns.outputs_inside(0).begin,
                       columns.outputs_inside(columns.taps - 1).end};
  const Index pixel_step = columns.corners.step * row.channels;
  for (Index x = 0; x < columns.outputs;) {
    const Index pixels = x >= interior.begin && x + Pixels <= interior.end ? Pixels : 1;
    // At stride 1 the hardware prefetcher finds the next row.
    for (Index i = row.row_taps; row.new_rows > 1 && i < row.row_taps + row.new_rows; ++i) {
      fetch_soon(row.source + (i * row.row_step + x * pixel_step), pixels * pixel_step);
    }
    if (pixels == 1) {
      depthwise_pixels<T, 1, 2 * MostVectors>(row, x, columns.taps_inside(x), weights, bias, clamp,
                                              to);
    } else {
      depthwise_pixels<T, Pixels, MostVectors>(row, x, {0, columns.taps}, weights, bias, clamp, to);
    }
    x += pixels;
  }
}

#include "cpu_helpers/simd/sliding.inl"

/// With few channels it takes more pixels at a time, so that there are enough independent sums to
/// hide the latency of a multiply-add.
template <class T>
void depthwise(const DepthwiseRow<T>& row, const T* weights, const T* bias, Clamp<T> clamp, T* to) {
  const auto slide = [&]<int Taps, int Step>() LAMINA_LAMBDA {
    sliding_row<T, Taps, Step>(row, weights, bias, clamp, to);
  };
  // Such pixels share a few sets of the cache, so each vector of a line would fetch it again.
  const bool thrashes = lanes<T> * sizeof(T) < cache_line && row.channels * sizeof(T) % 2048 == 0 &&
                        row.columns.taps <= 3;
  if (!thrashes && with_sliding_window<T>(row.columns, slide)) return;
  if (row.channels < 4 * lanes<T>) {
    depthwise_row<T, 6, 2>(row, weights, bias, clamp, to);
  } else {
    depthwise_row<T, 3, 4>(row, weights, bias, clamp, to);
  }
}

/// One column tap of `Taps` row taps, which share their loads of the upstream gradient.
template <class T, int Taps>
HWY_INLINE void depthwise_taps(const DepthwiseRow<T>& row, Index row_tap, Index column_tap,
                               const T* upstream, T* sums) {
  const SweepAxis& columns = row.columns;
  const Index channels = row.channels;
  const Index row_step = row.row_step;
  const Index pixel_step = columns.corners.step * channels;
  const Range outputs = columns.outputs_inside(column_tap);
  const Index corner =
      row_tap * row_step + (columns.corners.first + column_tap * columns.spacing) * channels;
  for_strips<T, 4>(channels, [&]<int Vectors>(Index c, auto access) LAMINA_LAMBDA {
    Vector<T> products[Vectors][Taps];
    unrolled<Vectors * Taps>([&](Index i)
                                 LAMINA_LAMBDA { products[i / Taps][i % Taps] = zeros<T>(); });
    for (Index x = outputs.begin; x < outputs.end; ++x) {
      const T* source = row.source + (corner + x * pixel_step + c);
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
        const Vector<T> gradient = access.load(upstream + x * channels + c + v * lanes<T>);
        unrolled<Taps>([&](Index i) LAMINA_LAMBDA {
          const Vector<T> value = access.load(source + i * row_step + v * lanes<T>);
          products[v][i] = hn::MulAdd(value, gradient, products[v][i]);
        });
      });
    }
    unrolled<Taps>([&](Index i) LAMINA_LAMBDA {
      T* place = sums + ((row_tap + i) * columns.taps + column_tap) * channels + c;
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
        access.store(hn::Add(access.load(place + v * lanes<T>), products[v][i]),
                     place + v * lanes<T>);
      });
    });
  });
}

template <class T>
void depthwise_weights(const DepthwiseRow<T>& row, const T* upstream, T* sums) {
  const auto slide = [&]<int Taps, int Step>()
                         LAMINA_LAMBDA { sliding_weights<T, Taps, Step>(row, upstream, sums); };
  if (with_sliding_window<T>(row.columns, slide)) return;
  for (Index j = 0; j < row.columns.taps; ++j) {
    Index i = 0;
    for (; i + 3 <= row.row_taps; i += 3) depthwise_taps<T, 3>(row, i, j, upstream, sums);
    for (; i < row.row_taps; ++i) depthwise_taps<T, 1>(row, i, j, upstream, sums);
  }
}

template <class T>
void repeat(const T* from, Index count, Index times, T* to) {
  for (Index i = 0; i < count; ++i) {
    for (Index done = 0; done < times; done += lanes<T>) {
      Whole<T>{}.store(splat(from[i]), to + i * times + done);
    }
  }
}

template <class T>
void fill(Kernels<T>& table) {
  table.depthwise = depthwise<T>;
  table.depthwise_weights = depthwise_weights<T>;
  table.repeat = repeat<T>;
}
