// Channels-last pooling, a vector of channels at a time. Backward gathers into one input row, so
// that rows need no lock and overlapping windows add up in a fixed order.

/// The taps of one output's window that fall on the input, and where tap 0 falls.
struct Reach {
  HWY_INLINE Reach(const WindowAxis& axis, Index output)
      : start(output * axis.stride - axis.before),
        taps{std::max<Index>(-start, 0), std::min(axis.kernel, axis.input - start)} {}

  Index start;
  Range taps;
};

/// The outputs whose windows hold one input position.
HWY_INLINE Range outputs_over(const WindowAxis& axis, Index input) {
  const Index padded = input + axis.before;
  return {ceil_div(std::max<Index>(padded - axis.kernel + 1, 0), axis.stride),
          std::min(padded / axis.stride + 1, axis.output)};
}

template <class T>
HWY_INLINE T window_divisor(const Pooling& pooling, const Reach& down, const Reach& across) {
  return static_cast<T>(pooling.count_padding ? pooling.window.taps()
                                              : down.taps.size() * across.taps.size());
}

// The saved positions of the maxima are padded to whole vectors, so they need no masked tail.
template <class T>
HWY_INLINE void store_winners(bool as_bytes, Vector<T> cells, std::uint8_t* pixel, Index channel) {
  const hn::Rebind<std::uint8_t, Tag<T>> bytes;
  if (as_bytes) {
    hn::StoreU(hn::DemoteTo(bytes, to_integers<T>(cells)), bytes, pixel + channel);
  } else {
    Whole<T>{}.store(cells, reinterpret_cast<T*>(pixel) + channel);
  }
}

template <class T>
HWY_INLINE Vector<T> load_winners(bool as_bytes, const std::uint8_t* pixel, Index channel) {
  const hn::Rebind<std::uint8_t, Tag<T>> bytes;
  if (!as_bytes) return Whole<T>{}.load(reinterpret_cast<const T*>(pixel) + channel);
  return from_integers<T>(hn::PromoteTo(IntTag<T>{}, hn::LoadU(bytes, pixel + channel)));
}

/// Calls `body(row, column, number)` for each cell of a window that falls on the input. Unless
/// `Side` is 0, those are all the cells of a square of that side, and the loops are unrolled.
template <class T, int Side, class Body>
HWY_INLINE void for_cells(const Reach& down, const Reach& across, Index width, const Body& body) {
  if constexpr (Side > 0) {
    unrolled<Side * Side>([&](Index cell) LAMINA_LAMBDA {
      body(cell / Side, cell % Side, splat(static_cast<T>(cell)));
    });
  } else {
    for (Index i = down.taps.begin; i < down.taps.end; ++i) {
      Vector<T> cell = splat(static_cast<T>(i * width + across.taps.begin));
      for (Index j = across.taps.begin; j < across.taps.end; ++j) {
        body(i, j, cell);
        cell = hn::Add(cell, splat<T>(1));
      }
    }
  }
}

/// A clamp keeps the order of values, so it applies once, to the maximum. A value that it would
/// have made equal to another passes no gradient on, whichever of them wins.
template <class T, bool IsMapped>
HWY_INLINE void pool_maxima(const Pooling& pooling, Index row, const T* input,
                            const ColumnMap<T> norm, T* output, void* winners, T* picked) {
  const auto [rows, columns] = pooling.window;
  const Index channels = pooling.channels;
  const Index row_size = columns.input * channels;
  const bool as_bytes = pooling.winners_are_bytes();
  const Reach down(rows, row);
  const Index side =
      rows.kernel == columns.kernel && down.taps.size() == rows.kernel ? rows.kernel : 0;
  const auto pool_window = [&, columns = columns]<int Side>(Index x,
                                                            const Reach& across) LAMINA_LAMBDA {
    const Index pixel = row * columns.output + x;
    const Index corner = down.start * row_size + across.start * channels;
    const Index winner_offset = pixel * pooling.winner_stride;
    const auto first_cell = static_cast<T>(down.taps.begin * columns.kernel + across.taps.begin);
    for_vectors<T>(channels, [&](Index c, auto access) LAMINA_LAMBDA {
      Vector<T> best = splat(-std::numeric_limits<T>::infinity());
      Vector<T> winner = splat(first_cell);
      Vector<T> best_input = best;
      for_cells<T, Side>(
          down, across, columns.kernel, [&](Index i, Index j, Vector<T> cell) LAMINA_LAMBDA {
            const Vector<T> given = access.load(input + (corner + i * row_size + j * channels + c));
            Vector<T> value = given;
            if constexpr (IsMapped) {
              value = hn::MulAdd(hn::Sub(given, access.load(norm.centre + c)),
                                 access.load(norm.slope + c), access.load(norm.offset + c));
            }
            const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
            best = hn::IfThenElse(wins, value, best);
            winner = hn::IfThenElse(wins, cell, winner);
            best_input = hn::IfThenElse(wins, given, best_input);
          });
      access.store(IsMapped ? clamped<T>(best, norm.clamp) : best, output + pixel * channels + c);
      if (winners == nullptr) return;
      store_winners<T>(as_bytes, winner, static_cast<std::uint8_t*>(winners) + winner_offset, c);
      if (IsMapped) access.store(best_input, picked + pixel * channels + c);
    });
  };
  for (Index x = 0; x < columns.output; ++x) {
    const Reach across(columns, x);
    // These are the rows that the next window down will be the first to read, and so are worth
    // prefetching. A global window has none.
    for (Index i = std::max(rows.kernel, rows.stride);
         rows.output > 1 && i < rows.kernel + rows.stride; ++i) {
      fetch_soon(input + ((down.start + i) * row_size + across.start * channels),
                 std::min(columns.stride, columns.kernel) * channels);
    }
    if (side == 2 && across.taps.size() == 2) {
      pool_window.template operator()<2>(x, across);
    } else if (side == 3 && across.taps.size() == 3) {
      pool_window.template operator()<3>(x, across);
    } else {
      pool_window.template operator()<0>(x, across);
    }
  }
}

template <class T>
void max_pool(const Pooling& pooling, Index row, const T* input, T* output, void* winners) {
  pool_maxima<T, false>(pooling, row, input, {}, output, winners, nullptr);
}

template <class T>
void max_pool_of_norm(const Pooling& pooling, Index row, const T* input, const ColumnMap<T>& norm,
                      T* output, void* winners, T* picked) {
  pool_maxima<T, true>(pooling, row, input, norm, output, winners, picked);
}

/// Calls `body(output pixel, down, across, offset)` for each window over an input row, once `to`
/// has been cleared for that row. `offset` is where the window's tap 0 falls in it.
template <class T, class Body>
HWY_INLINE void for_windows_over(const Pooling& pooling, Index row, T* to, const Body& body) {
  const Window window = pooling.window;
  std::fill_n(to, window.columns.input * pooling.channels, T{0});
  const Range outputs = outputs_over(window.rows, row);
  for (Index y = outputs.begin; y < outputs.end; ++y) {
    for (Index x = 0; x < window.columns.output; ++x) {
      const Reach across(window.columns, x);
      body(y * window.columns.output + x, Reach(window.rows, y), across,
           across.start * pooling.channels);
    }
  }
}

/// Windows of 2 x 2 that tile the input write each value once, with nothing to clear or add to.
template <class T>
HWY_INLINE void unpool_pairs(const Pooling& pooling, Index row, const T* upstream,
                             const std::uint8_t* winners, T* to) {
  const Index channels = pooling.channels;
  const Index winner_stride = pooling.winner_stride;
  const WindowAxis columns = pooling.window.columns;
  const Index outputs = row / 2 < pooling.window.rows.output ? columns.output : 0;
  const auto left = static_cast<T>(row % 2 * 2);
  for (Index x = 0; x < outputs; ++x) {
    const Index pixel = row / 2 * outputs + x;
    for_vectors<T>(channels, [=](Index c, auto access) LAMINA_LAMBDA {
      const Vector<T> winner = load_winners<T>(true, winners + pixel * winner_stride, c);
      const Vector<T> gradient = access.load(upstream + pixel * channels + c);
      T* place = to + 2 * x * channels + c;
      access.store(hn::IfThenElseZero(hn::Eq(winner, splat(left)), gradient), place);
      access.store(hn::IfThenElseZero(hn::Eq(winner, splat<T>(left + 1)), gradient),
                   place + channels);
    });
  }
  std::fill(to + 2 * outputs * channels, to + columns.input * channels, T{0});
}

template <class T>
void max_pool_backward(const Pooling& pooling, Index row, const T* upstream, const void* winners,
                       T* to) {
  const auto is_in_pairs = [](const WindowAxis& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.before == 0 &&
           2 * axis.output <= axis.input;
  };
  const auto* bytes = static_cast<const std::uint8_t*>(winners);
  if (is_in_pairs(pooling.window.rows) && is_in_pairs(pooling.window.columns)) {
    return unpool_pairs(pooling, row, upstream, bytes, to);
  }
  const Index channels = pooling.channels;
  const bool as_bytes = pooling.winners_are_bytes();
  for_windows_over(
      pooling, row, to, [&](Index pixel, Reach down, Reach across, Index offset) LAMINA_LAMBDA {
        const std::uint8_t* saved = bytes + pixel * pooling.winner_stride;
        const auto first_cell =
            static_cast<T>((row - down.start) * pooling.window.columns.kernel + across.taps.begin);
        for_vectors<T>(channels, [=](Index c, auto access) LAMINA_LAMBDA {
          const Vector<T> winner = load_winners<T>(as_bytes, saved, c);
          const Vector<T> gradient = access.load(upstream + pixel * channels + c);
          Vector<T> cell = splat(first_cell);
          for (Index j = across.taps.begin; j < across.taps.end; ++j) {
            T* place = to + (offset + j * channels + c);
            const Vector<T> share = hn::IfThenElseZero(hn::Eq(winner, cell), gradient);
            access.store(hn::Add(access.load(place), share), place);
            cell = hn::Add(cell, splat<T>(1));
          }
        });
      });
}

template <class T>
void average_pool(const Pooling& pooling, Index row, const T* input, T* output) {
  const WindowAxis columns = pooling.window.columns;
  const Index channels = pooling.channels;
  const Reach down(pooling.window.rows, row);
  for (Index x = 0; x < columns.output; ++x) {
    const Reach across(columns, x);
    const Index corner = (down.start * columns.input + across.start) * channels;
    const T divisor = window_divisor<T>(pooling, down, across);
    for_vectors<T>(channels, [=](Index c, auto access) LAMINA_LAMBDA {
      Vector<T> sum = zeros<T>();
      for (Index i = down.taps.begin; i < down.taps.end; ++i) {
        for (Index j = across.taps.begin; j < across.taps.end; ++j) {
          sum =
              hn::Add(sum, access.load(input + (corner + (i * columns.input + j) * channels + c)));
        }
      }
      access.store(hn::Div(sum, splat(divisor)),
                   output + (row * columns.output + x) * channels + c);
    });
  }
}

template <class T>
void average_pool_backward(const Pooling& pooling, Index row, const T* upstream, T* to) {
  const Index channels = pooling.channels;
  for_windows_over(pooling, row, to,
                   [&](Index pixel, Reach down, Reach across, Index offset) LAMINA_LAMBDA {
                     const T divisor = window_divisor<T>(pooling, down, across);
                     for_vectors<T>(channels, [=](Index c, auto access) LAMINA_LAMBDA {
                       const Vector<T> share =
                           hn::Div(access.load(upstream + pixel * channels + c), splat(divisor));
                       for (Index j = across.taps.begin; j < across.taps.end; ++j) {
                         T* place = to + (offset + j * channels + c);
                         access.store(hn::Add(access.load(place), share), place);
                       }
                     });
                   });
}

template <class T>
void fill(Kernels<T>& table) {
  table.max_pool = max_pool<T>;
  table.max_pool_of_norm = max_pool_of_norm<T>;
  table.max_pool_backward = max_pool_backward<T>;
  table.average_pool = average_pool<T>;
  table.average_pool_backward = average_pool_backward<T>;
}
