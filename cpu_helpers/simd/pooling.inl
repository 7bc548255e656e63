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

template <class T>
void max_pool(const Pooling& pooling, Index row, const T* input, T* output, void* winners) {
  const WindowAxis columns = pooling.window.columns;
  const Index channels = pooling.channels;
  const bool as_bytes = pooling.winners_are_bytes();
  const WindowAxis rows = pooling.window.rows;
  const Reach down(rows, row);
  const Index new_columns = std::min(columns.stride, columns.kernel);
  for (Index x = 0; x < columns.output; ++x) {
    const Reach across(columns, x);
    const Index pixel = row * columns.output + x;
    const Index corner = (down.start * columns.input + across.start) * channels;
    const Index winner_offset = pixel * pooling.winner_stride;
    const auto first_cell = static_cast<T>(down.taps.begin * columns.kernel + across.taps.begin);
    const auto skipped_cells = static_cast<T>(columns.kernel - across.taps.size());
    // These are the rows that the next window down will be the first to read, and so are worth
    // prefetching. A global window has none.
    for (Index i = std::max(rows.kernel, rows.stride);
         rows.output > 1 && i < rows.kernel + rows.stride; ++i) {
      fetch_soon(input + (corner + i * columns.input * channels), new_columns * channels);
    }
    for_vectors<T>(channels, [=](Index c, auto access) LAMINA_LAMBDA {
      Vector<T> best = splat(-std::numeric_limits<T>::infinity());
      Vector<T> cell = splat(first_cell);
      Vector<T> winner = cell;
      for (Index i = down.taps.begin; i < down.taps.end; ++i) {
        for (Index j = across.taps.begin; j < across.taps.end; ++j) {
          const Vector<T> value =
              access.load(input + (corner + (i * columns.input + j) * channels + c));
          const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
          best = hn::IfThenElse(wins, value, best);
          winner = hn::IfThenElse(wins, cell, winner);
          cell = hn::Add(cell, splat<T>(1));
        }
        cell = hn::Add(cell, splat(skipped_cells));
      }
      access.store(best, output + pixel * channels + c);
      if (winners != nullptr) {
        store_winners<T>(as_bytes, winner, static_cast<std::uint8_t*>(winners) + winner_offset, c);
      }
    });
  }
}

/// Clears an input row of the gradient, then calls `body(output pixel, down, across, offset)` for
/// each window over it. `offset` is where the window's tap 0 falls in `to`, on that row.
template <class T, class Body>
HWY_INLINE void for_windows_over(const Pooling& pooling, Index row, T* to, const Body& body) {
  const Window window = pooling.window;
  const Index row_size = window.columns.input * pooling.channels;
  std::fill_n(to + row * row_size, row_size, T{0});
  const Range outputs = outputs_over(window.rows, row);
  for (Index y = outputs.begin; y < outputs.end; ++y) {
    for (Index x = 0; x < window.columns.output; ++x) {
      const Reach across(window.columns, x);
      body(y * window.columns.output + x, Reach(window.rows, y), across,
           row * row_size + across.start * pooling.channels);
    }
  }
}

template <class T>
void max_pool_backward(const Pooling& pooling, Index row, const T* upstream, const void* winners,
                       T* to) {
  const Index channels = pooling.channels;
  const bool as_bytes = pooling.winners_are_bytes();
  for_windows_over(
      pooling, row, to, [&](Index pixel, Reach down, Reach across, Index offset) LAMINA_LAMBDA {
        const auto* saved =
            static_cast<const std::uint8_t*>(winners) + pixel * pooling.winner_stride;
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
  table.max_pool_backward = max_pool_backward<T>;
  table.average_pool = average_pool<T>;
  table.average_pool_backward = average_pool_backward<T>;
}
