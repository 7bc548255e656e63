// The usual depthwise kernels, as a part of depthwise.inl. Each input under a run of outputs is
// loaded once and meets all its taps, where the general kernels load one for each multiply-add.

/// With 7 taps and an input, this many sums fill 16 registers.
constexpr int sliding_outputs = 8;

/// Calls `body.operator()<Taps, Step>()` if there are such kernels for the axis.
template <class T, class Body>
HWY_INLINE bool with_sliding_window(const SweepAxis& axis, const Body& body) {
  const auto run_if = [&]<int Taps, int Step>() LAMINA_LAMBDA {
    if (axis.taps != Taps || axis.corners.step != Step || axis.spacing != 1) return false;
    body.template operator()<Taps, Step>();
    return true;
  };
  if constexpr (std::is_same_v<T, float> && HWY_TARGET != HWY_SCALAR) {
    // One and two taps are phases of the input's gradient at a stride of 2.
    return run_if.template operator()<3, 1>() || run_if.template operator()<3, 2>() ||
           run_if.template operator()<5, 1>() || run_if.template operator()<5, 2>() ||
           run_if.template operator()<7, 1>() || run_if.template operator()<2, 1>() ||
           run_if.template operator()<1, 1>();
  }
  return false;
}

/// A run of outputs in a row, and the inputs under it.
template <int Taps, int Step>
struct Slide {
  static constexpr int inputs = (sliding_outputs - 1) * Step + Taps;

  HWY_INLINE Slide(const SweepAxis& axis, Index first)
      : outputs(std::min<Index>(sliding_outputs, axis.outputs - first)),
        corner(axis.corners[first]) {
    const Index begin = std::clamp<Index>(-corner, 0, inputs);
    const Index end =
        std::clamp<Index>(axis.corners.extent - corner, 0, (outputs - 1) * Step + Taps);
    present = ((1U << end) - 1) & ~((1U << begin) - 1);
  }

  /// Calls `pair(input's values, output, tap)`, but not for the padding.
  template <class T, class Access, class Pair>
  HWY_INLINE void for_pairs(const T* row, Index channels, Access access, const Pair& pair) const {
    Index at = corner * channels;
    unrolled<inputs>([&](Index j) LAMINA_LAMBDA {
      if (HWY_LIKELY((present >> j & 1) != 0)) {
        const Vector<T> value = access.load(row + at);
        unrolled<Taps>([&](Index tap) LAMINA_LAMBDA {
          const Index distance = j - tap;
          if (distance >= 0 && distance % Step == 0 && distance / Step < sliding_outputs) {
            pair(value, distance / Step, tap);
          }
        });
      }
      at += channels;
    });
  }

  /// The hardware cannot follow these kernels from pixel to pixel. So with each vector of channels,
  /// they fetch its share of what this run will be the first to touch in the next row of outputs.
  template <class T>
  HWY_INLINE void fetch_next(const DepthwiseRow<T>& row, const T* own_outputs,
                             Index channel) const {
    constexpr Index share = sliding_outputs * lanes<T>;
    const Index at = (corner + Taps / 2) * row.channels + channel * sliding_outputs * Step;
    for (Index i = row.row_taps; i < row.row_taps + row.new_rows; ++i) {
      fetch_soon(row.source + (i * row.row_step + at), share * Step);
    }
    if (row.columns.destination.step == 1) {
      fetch_soon(own_outputs + row.next_outputs + channel * sliding_outputs, share);
      return;
    }
    unrolled<sliding_outputs>([&](Index p) LAMINA_LAMBDA {
      fetch_soon(own_outputs + row.next_outputs + p * row.columns.destination.step * row.channels +
                 channel);
    });
  }

  Index outputs;
  Index corner;
  /// A bit for each input that lies on the row.
  unsigned present;
};

template <class T, int Taps, int Step>
HWY_NOINLINE void sliding_row(const DepthwiseRow<T>& given, const T* weights, const T* bias,
                              Clamp<T> clamp, T* to) {
  const DepthwiseRow<T> row = given;
  const Index channels = row.channels;
  const Index output_step = row.columns.destination.step * channels;
  for (Index first = 0; first < row.columns.outputs; first += sliding_outputs) {
    const Slide<Taps, Step> slide(row.columns, first);
    T* const outputs = to + row.columns.destination[first] * channels;
    for_vectors<T>(channels, [&](Index c, auto access) LAMINA_LAMBDA {
      slide.fetch_next(row, outputs, c);
      Vector<T> sums[sliding_outputs];
      const Vector<T> start = bias == nullptr ? zeros<T>() : access.load(bias + c);
      unrolled<sliding_outputs>([&](Index p) LAMINA_LAMBDA { sums[p] = start; });
      for (Index i = 0; i < row.row_taps; ++i) {
        Vector<T> taps[Taps];
        unrolled<Taps>([&](Index tap) LAMINA_LAMBDA {
          taps[tap] = access.load(weights + (i * Taps + tap) * channels + c);
        });
        slide.for_pairs(row.source + i * row.row_step + c, channels, access,
                        [&](Vector<T> value, Index p, Index tap)
                            LAMINA_LAMBDA { sums[p] = hn::MulAdd(value, taps[tap], sums[p]); });
      }
      unrolled<sliding_outputs>([&](Index p) LAMINA_LAMBDA {
        if (p < slide.outputs)
          access.store(clamped<T>(sums[p], clamp), outputs + p * output_step + c);
      });
    });
  }
}

/// A short run's missing outputs have a gradient of zero.
template <class T, int Taps, int Step>
HWY_NOINLINE void sliding_weights(const DepthwiseRow<T>& given, const T* upstream, T* sums) {
  const DepthwiseRow<T> row = given;
  const Index channels = row.channels;
  for (Index first = 0; first < row.columns.outputs; first += sliding_outputs) {
    const Slide<Taps, Step> slide(row.columns, first);
    for_vectors<T>(channels, [&](Index c, auto access) LAMINA_LAMBDA {
      slide.fetch_next(row, upstream + first * channels, c);
      Vector<T> gradients[sliding_outputs];
      unrolled<sliding_outputs>([&](Index p) LAMINA_LAMBDA {
        gradients[p] =
            p < slide.outputs ? access.load(upstream + (first + p) * channels + c) : zeros<T>();
      });
      for (Index i = 0; i < row.row_taps; ++i) {
        T* const place = sums + i * Taps * channels + c;
        Vector<T> taps[Taps];
        unrolled<Taps>([&](Index tap)
                           LAMINA_LAMBDA { taps[tap] = access.load(place + tap * channels); });
        slide.for_pairs(row.source + i * row.row_step + c, channels, access,
                        [&](Vector<T> value, Index p, Index tap) LAMINA_LAMBDA {
                          taps[tap] = hn::MulAdd(value, gradients[p], taps[tap]);
                        });
        unrolled<Taps>([&](Index tap)
                           LAMINA_LAMBDA { access.store(taps[tap], place + tap * channels); });
      }
    });
  }
}
