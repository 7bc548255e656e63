// The matrix product behind convolution and dense layers, and the copies that feed it.

constexpr bool has_32_registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int panel_vectors = has_32_registers ? 4 : 2;
/// Keeps one block of a panel in the first-level cache while the rows pass over it.
constexpr Index depth_block = HWY_TARGET == HWY_AVX3 ? 128 : 256;

/// One block of one panel.
struct PanelBlock {
  Index column;
  Range depth;
};

template <class T, int Vectors>
HWY_INLINE void store_tile(const Product<T>& p, const PanelBlock& block, Index first_row,
                           const Vector<T> (&sums)[tile_rows][Vectors]) {
  const Index rows = std::ssize(p.a_rows) - first_row;
  const Index last_lanes = p.columns - block.column - (Vectors - 1) * lanes<T>;
  const bool accumulate = p.accumulate || block.depth.begin > 0;
  const T* bias = p.bias == nullptr ? nullptr : p.bias + block.column;
  T* const c = p.c + block.column;
  const Index* c_rows = p.c_rows + first_row;
#pragma GCC unroll 6
  for (Index r = 0; r < tile_rows; ++r) {
    if (r >= rows) break;
    T* row = c + c_rows[r];
    const T* start = accumulate ? row : bias;
    const auto put = [&](Index v, auto access) LAMINA_LAMBDA {
      const Index i = v * lanes<T>;
      access.store(start == nullptr ? sums[r][v] : hn::Add(sums[r][v], access.load(start + i)),
                   row + i);
    };
#pragma GCC unroll 4
    for (Index v = 0; v < Vectors - 1; ++v) put(v, Whole<T>{});
    if (last_lanes >= lanes<T>) {
      put(Vectors - 1, Whole<T>{});
    } else {
      put(Vectors - 1, Tail<T>{last_lanes});
    }
  }
}

template <class T, int Vectors>
HWY_NOINLINE void multiply_tile(const Product<T>& p, const PanelBlock& block, Index first_row) {
  const T* a[tile_rows];
  Vector<T> sums[tile_rows][Vectors];
#pragma GCC unroll 6
  for (Index r = 0; r < tile_rows; ++r) {
    // A short tile repeats its last row, and stores only the real ones.
    const Index row = std::min(first_row + r, std::ssize(p.a_rows) - 1);
    a[r] = p.a + p.a_rows[row];
    hwy::Prefetch(p.c + p.c_rows[row] + block.column);
#pragma GCC unroll 4
    for (Index v = 0; v < Vectors; ++v) sums[r][v] = zeros<T>();
  }
  const Index width = p.panel_width;
  const T* b = p.b + block.column * std::ssize(p.a_depth) + block.depth.begin * width;
  const Index* end = p.a_depth.data() + block.depth.end;
#pragma GCC unroll 4
  for (const Index* offset = p.a_depth.data() + block.depth.begin; offset != end; ++offset) {
    Vector<T> across[Vectors];
#pragma GCC unroll 4
    for (Index v = 0; v < Vectors; ++v) across[v] = Whole<T>{}.load(b + v * lanes<T>);
    b += width;
#pragma GCC unroll 6
    for (Index r = 0; r < tile_rows; ++r) {
      const Vector<T> value = splat(a[r][*offset]);
#pragma GCC unroll 4
      for (Index v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(value, across[v], sums[r][v]);
    }
  }
  store_tile<T, Vectors>(p, block, first_row, sums);
}

/// Picks the narrowest tile that covers the panel's columns.
template <class T, int Vectors = panel_vectors>
HWY_INLINE void multiply_rows(const Product<T>& p, const PanelBlock& block, Range rows) {
  if constexpr (Vectors > 1) {
    if (std::min(p.panel_width, p.columns - block.column) <= (Vectors - 1) * lanes<T>) {
      multiply_rows<T, Vectors - 1>(p, block, rows);
      return;
    }
  }
  for (Index row = rows.begin; row < rows.end; row += tile_rows) {
    multiply_tile<T, Vectors>(p, block, row);
  }
}

template <class T>
void multiply(const Product<T>& p) {
  const Index rows = std::ssize(p.a_rows);
  const Index depth = std::ssize(p.a_depth);
  // A shallow product is bound by writing c. If all of b fits the first-level cache, finishing one
  // tile's rows before the next writes c in order.
  const bool shallow = depth * p.columns * static_cast<Index>(sizeof(T)) <= 24 * Index{1024};
  const Blocks row_blocks(rows, shallow ? tile_rows : rows);
  const Blocks depth_blocks = Blocks::up_to(depth, depth_block);
  const Index passes = std::max<Index>(depth_blocks.count(), 1);  // no depth still writes c
  const Index sweeps = row_blocks.count();
  for (Index sweep = 0; sweep < sweeps; ++sweep) {
    for (Index column = 0; column < p.columns; column += p.panel_width) {
      for (Index pass = 0; pass < passes; ++pass) {
        multiply_rows(p, {column, depth_blocks[pass]}, row_blocks[sweep]);
      }
    }
  }
}

template <class T>
void pack(const T* from, Rows rows, Index panel_width, T* panels) {
  for (Index r = 0; r < rows.count; ++r) {
    for (Index column = 0; column < rows.columns; column += panel_width) {
      const T* source = from + r * rows.stride + column;
      T* line = panels + column * rows.count + r * panel_width;
      for_vectors<T>(std::min(panel_width, rows.columns - column),
                     [=](Index i, auto access)
                         LAMINA_LAMBDA { Whole<T>{}.store(access.load(source + i), line + i); });
    }
  }
}

/// The side of the squares that are transposed in registers.
template <class T>
constexpr Index square_side = HWY_TARGET == HWY_SCALAR ? 1 : 16 / sizeof(T);

template <class T>
HWY_INLINE void transpose_square(const T* from, [[maybe_unused]] Index from_stride, T* to,
                                 [[maybe_unused]] Index to_stride) {
#if HWY_TARGET == HWY_SCALAR
  *to = *from;
#else
  constexpr Index side = square_side<T>;
  const hn::Full128<T> d;
  hn::Vec<decltype(d)> rows[side];
  for (Index i = 0; i < side; ++i) rows[i] = hn::LoadU(d, from + i * from_stride);
  // A perfect shuffle of the rows, log2(side) times over, is their transpose.
  for (Index round = 1; round < side; round *= 2) {
    hn::Vec<decltype(d)> shuffled[side];
    for (Index i = 0; i < side / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + side / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + side / 2]);
    }
    for (Index i = 0; i < side; ++i) rows[i] = shuffled[i];
  }
  for (Index i = 0; i < side; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
#endif
}

template <class T>
void transpose(const T* from, Rows rows, T* to, Index to_stride) {
  constexpr Index side = square_side<T>;
  constexpr Index strip = cache_line / sizeof(T);  // so that each line of `to` is written at once
  const Index even_rows = rows.count / side * side;
  const Index even_columns = rows.columns / side * side;
  for (Index top = 0; top < even_rows; top += strip) {
    for (Index c = 0; c < even_columns; c += side) {
      for (Index r = top; r < std::min(top + strip, even_rows); r += side) {
        transpose_square(from + r * rows.stride + c, rows.stride, to + c * to_stride + r,
                         to_stride);
      }
    }
  }
  for (Index r = 0; r < rows.count; ++r) {
    for (Index c = r < even_rows ? even_columns : 0; c < rows.columns; ++c) {
      to[c * to_stride + r] = from[r * rows.stride + c];
    }
  }
}
