// The copies that feed the products.

template <class T>
void pack(const T* from, Rows rows, Index panel_width, T* panels, Index panel_step) {
  for (Index r = 0; r < rows.count; ++r) {
    const T* source = from + r * rows.stride;
    T* to = panels + r * panel_width;
    Index lane = 0;
    for_vectors<T>(rows.columns, [&](Index c, auto access) LAMINA_LAMBDA {
      fetch_soon(source + 8 * rows.stride + c);
      Whole<T>{}.store(access.load(source + c), to + lane);
      lane += lanes<T>;
      if (lane < panel_width) return;
      lane = 0;
      to += panel_step;
    });
  }
}

/// Transposes a square that has a vector for each row.
template <class T>
HWY_INLINE void transpose_square([[maybe_unused]] Vector<T> (&rows)[lanes<T>]) {
#if HWY_TARGET != HWY_SCALAR
  const Tag<T> d;
  constexpr int side = 16 / sizeof(T);
  // A perfect shuffle of `side` rows, log2(side) times over, transposes each 128 bits of them.
  unrolled<side / 2>([&](Index /*round*/) LAMINA_LAMBDA {
    Vector<T> shuffled[lanes<T>];
    unrolled<lanes<T> / 2>([&](Index pair) LAMINA_LAMBDA {
      const Index i = pair / (side / 2) * side + pair % (side / 2);
      shuffled[2 * pair] = hn::InterleaveLower(d, rows[i], rows[i + side / 2]);
      shuffled[2 * pair + 1] = hn::InterleaveUpper(d, rows[i], rows[i + side / 2]);
    });
    unrolled<lanes<T>>([&](Index i) LAMINA_LAMBDA { rows[i] = shuffled[i]; });
  });
  // Those small squares then change places, first within each half of the rows.
  if constexpr (lanes<T> == 4 * side) {
    unrolled<2 * side>([&](Index pair) LAMINA_LAMBDA {
      const Index i = pair / side * 2 * side + pair % side;
      const Vector<T> upper = rows[i];
      rows[i] = hn::OddEvenBlocks(hn::SwapAdjacentBlocks(rows[i + side]), upper);
      rows[i + side] = hn::OddEvenBlocks(rows[i + side], hn::SwapAdjacentBlocks(upper));
    });
  }
  if constexpr (lanes<T> > side) {
    constexpr Index half = lanes<T> / 2;
    unrolled<half>([&](Index i) LAMINA_LAMBDA {
      const Vector<T> upper = rows[i];
      rows[i] = hn::ConcatLowerLower(d, rows[i + half], upper);
      rows[i + half] = hn::ConcatUpperUpper(d, rows[i + half], upper);
    });
  }
#endif
}

/// For a block of up to a vector along each side.
template <class T, class Reading, class Writing>
HWY_INLINE void transpose_block(const T* from, Rows rows, Reading reading, Writing writing, T* to,
                                Index to_stride) {
  Vector<T> square[lanes<T>];
  unrolled<lanes<T>>([&](Index r) LAMINA_LAMBDA {
    square[r] = r < rows.count ? reading.load(from + r * rows.stride) : zeros<T>();
  });
  transpose_square<T>(square);
  unrolled<lanes<T>>([&](Index c) LAMINA_LAMBDA {
    if (c < rows.columns) writing.store(square[c], to + c * to_stride);
  });
}

template <class T>
void transpose(const T* from, Rows rows, T* to, Index to_stride) {
  constexpr Index side = lanes<T>;
  // The hardware does not follow rows that lie far apart.
  const bool is_wide = rows.stride > 4 * line_values<T>;
  for (Index top = 0; top < rows.count; top += side) {
    const Index height = std::min(side, rows.count - top);
    for (Index left = 0; left < rows.columns; left += side) {
      const Index width = std::min(side, rows.columns - left);
      const T* source = from + top * rows.stride + left;
      T* place = to + left * to_stride + top;
      if (height * width <= 2 * side) {
        for (Index r = 0; r < height; ++r) {
          for (Index c = 0; c < width; ++c) place[c * to_stride + r] = source[r * rows.stride + c];
        }
      } else if (height < side) {
        transpose_block(source, {height, width, rows.stride}, Tail<T>{width}, Tail<T>{height},
                        place, to_stride);
      } else if (width < side) {
        transpose_block(source, {side, width, rows.stride}, Tail<T>{width}, Whole<T>{}, place,
                        to_stride);
      } else {
        if (is_wide && left % line_values<T> == 0) {
          unrolled<side>([&](Index r)
                             LAMINA_LAMBDA { fetch_soon(source + (side + r) * rows.stride); });
        }
        transpose_block(source, {side, side, rows.stride}, Whole<T>{}, Whole<T>{}, place,
                        to_stride);
      }
    }
  }
}

template <class T>
void fill(Kernels<T>& table) {
  table.pack_apart = pack<T>;
  table.transpose = transpose<T>;
}
