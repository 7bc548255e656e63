// The matrix product behind convolution and dense layers, and the copies that feed it.

constexpr bool has_32_registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int panel_vectors = has_32_registers ? 4 : 2;

/// Prefetching is spread over the register tiles, so that it overlaps with the arithmetic: each
/// step of a tile fetches one address.
template <class T>
struct Lookahead {
  /// Each tile takes one column of cache lines from these, while they last.
  std::array<Upcoming<T>, 2> blocks;
  /// Otherwise it goes on from here.
  const T* next = nullptr;
  Index step = 0;

  HWY_INLINE std::pair<const T*, Index> start_tile(Index depth) {
    constexpr Index line = cache_line / sizeof(T);
    for (Upcoming<T>& block : blocks) {
      if (block.columns <= 0) continue;
      block.columns -= line;
      return {std::exchange(block.first, block.first + line), block.stride};
    }
    return {std::exchange(next, next + depth * step), step};
  }
};

/// One block of the depth of one panel.
template <class T>
struct PanelBlock {
  const T* a;
  std::span<const Index> depth;
  const T* b;
  T* c;
  Index columns;
  bool accumulate;
  const T* bias;
  const Clamp<T>* clamp;
  Lookahead<T>& lookahead;
};

template <class T, int Height, int Vectors, class Last>
HWY_INLINE void store_tile(const PanelBlock<T>& block, const Index* c_rows, Index rows, Last last,
                           const Vector<T> (&sums)[Height][Vectors]) {
  T* const c = block.c;
  const auto put = [&](const auto& start_of) LAMINA_LAMBDA {
    unrolled<Height>([&](Index r) LAMINA_LAMBDA {
      if (r == Height - 1 && r >= rows) return;
      T* row = c + c_rows[r];
      unrolled<Vectors - 1>([&](Index v) LAMINA_LAMBDA {
        Whole<T>{}.store(start_of(sums[r][v], row, v * lanes<T>, Whole<T>{}), row + v * lanes<T>);
      });
      constexpr Index end = (Vectors - 1) * lanes<T>;
      last.store(start_of(sums[r][Vectors - 1], row, end, last), row + end);
    });
  };
  const bool adds = block.accumulate || block.bias != nullptr;
  const T* bias = block.accumulate ? nullptr : block.bias;
  const auto added = [=](Vector<T> sum, const T* row, Index i, auto access) LAMINA_LAMBDA {
    return hn::Add(sum, access.load((bias == nullptr ? row : bias) + i));
  };
  if (block.clamp != nullptr) {
    const Clamp<T> clamp = *block.clamp;
    put([=](Vector<T> sum, const T* row, Index i, auto access)
            LAMINA_LAMBDA { return clamped<T>(adds ? added(sum, row, i, access) : sum, clamp); });
  } else if (adds) {
    put(added);
  } else {
    put([](Vector<T> sum, const T*, Index, auto) LAMINA_LAMBDA { return sum; });
  }
}

/// Tiles of `Height` rows. The last may lack one: it then repeats a row, and does not store it.
template <class T, int Height, int Vectors>
HWY_NOINLINE void multiply_tiles(const Product<T>& p, const PanelBlock<T>& block, Range rows) {
  const Index b_step = p.b_step;
  const Index last_lanes = block.columns - (Vectors - 1) * lanes<T>;
  for (Index first = rows.begin; first < rows.end; first += Height) {
    const Index height = std::min<Index>(Height, rows.end - first);
    const T* a[Height];
    Vector<T> sums[Height][Vectors];
    unrolled<Height>([&](Index r) LAMINA_LAMBDA {
      const Index row = first + (r == Height - 1 ? height - 1 : r);
      a[r] = block.a + p.a_rows[row];
      hwy::Prefetch(block.c + p.c_rows[row]);
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA { sums[r][v] = zeros<T>(); });
    });
    const T* b = block.b;
    auto [ahead, ahead_step] = block.lookahead.start_tile(std::ssize(block.depth));
    const Index* const end = block.depth.data() + block.depth.size();
    // The compiler must do the unrolling. If it is done by hand or with lambdas, GCC reorders the
    // steps and runs out of registers.
#pragma GCC unroll 4
    for (const Index* offset = block.depth.data(); offset != end; ++offset) {
      Vector<T> across[Vectors];
      unrolled<Vectors>([&](Index v)
                            LAMINA_LAMBDA { across[v] = Whole<T>{}.load(b + v * lanes<T>); });
      b += b_step;
      fetch_soon(ahead);
      ahead += ahead_step;
      unrolled<Height>([&](Index r) LAMINA_LAMBDA {
        const Vector<T> value = splat(a[r][*offset]);
        unrolled<Vectors>(
            [&](Index v) LAMINA_LAMBDA { sums[r][v] = hn::MulAdd(value, across[v], sums[r][v]); });
      });
    }
    if (last_lanes >= lanes<T>) {
      store_tile<T>(block, p.c_rows + first, height, Whole<T>{}, sums);
    } else {
      store_tile<T>(block, p.c_rows + first, height, Tail<T>{last_lanes}, sums);
    }
  }
}

/// Picks the narrowest tile that covers the panel's columns. Rows that are left over get shorter
/// tiles, of four where it can, because two have too few sums to keep the core busy.
template <class T, int Vectors = panel_vectors>
HWY_INLINE void multiply_rows(const Product<T>& p, const PanelBlock<T>& block, Range rows) {
  if constexpr (Vectors > 1) {
    if (block.columns <= (Vectors - 1) * lanes<T>) {
      multiply_rows<T, Vectors - 1>(p, block, rows);
      return;
    }
  }
  const Index even = round_up(rows.size(), 2);
  if (even == 2) {
    multiply_tiles<T, 2, Vectors>(p, block, rows);
    return;
  }
  const Index in_fours = even % tile_rows == 2 ? 8 : even % tile_rows;
  const Index split = std::min(rows.begin + even - in_fours, rows.end);
  if (split > rows.begin) multiply_tiles<T, tile_rows, Vectors>(p, block, {rows.begin, split});
  if (split < rows.end) multiply_tiles<T, 4, Vectors>(p, block, {split, rows.end});
}

/// Every panel, for some rows. If `fetches_b`, each block fetches the next one of b.
template <class T>
HWY_INLINE void multiply_panels(const Product<T>& p, Index repeat, Range rows, Index depth_size,
                                Lookahead<T>& lookahead, bool fetches_b) {
  const Index depth = std::ssize(p.a_depth);
  const T* panel = p.b + repeat * p.repeats.b;
  for (Index column = 0; column < p.columns; column += p.panel_width, panel += p.panel_step) {
    Index k = 0;
    do {  // no depth still writes c
      const Index count = std::min(depth_size, depth - k);
      if (fetches_b) lookahead.next = panel + (k + count) * p.b_step;
      multiply_rows<T>(p,
                       {.a = p.a + repeat * p.repeats.a,
                        .depth = p.a_depth.subspan(k, count),
                        .b = panel + k * p.b_step,
                        .c = p.c + repeat * p.repeats.c + column,
                        .columns = std::min(p.panel_width, p.columns - column),
                        .accumulate = p.accumulate || k > 0,
                        .bias = p.bias == nullptr ? nullptr : p.bias + column,
                        .clamp = p.clamp && k + count == depth ? &*p.clamp : nullptr,
                        .lookahead = lookahead},
                       rows);
      k += count;
    } while (k < depth);
  }
}

/// If b stays in the cache, the traffic of a and c limits the product. Finishing a few rows before
/// the next then goes through both in order, and leaves time to prefetch the next rows of a.
template <class T>
HWY_INLINE void multiply_in_sweeps(const Product<T>& p, Index depth_size, Lookahead<T>& lookahead) {
  constexpr Index sweep_values = Index{12} * 1024 / sizeof(T);
  const Index rows = std::ssize(p.a_rows);
  const Index tiles = sweep_values / (std::ssize(p.a_depth) + p.columns) / tile_rows;
  const Index sweep = std::max<Index>(tiles, 4) * tile_rows;
  const Index row_step = (p.a_rows.back() - p.a_rows.front()) / std::max<Index>(rows - 1, 1);
  lookahead.step = p.a_is_far ? ceil_div(tile_rows * p.panel_width, p.columns) : 0;
  for (Index row = 0; row < rows; row += sweep) {
    const Range some{row, std::min(row + sweep, rows)};
    lookahead.next = p.a + p.a_rows[row] + some.size() * row_step;
    multiply_panels(p, 0, some, depth_size, lookahead, false);
  }
}

template <class T>
void multiply(const Product<T>& p) {
  const Index rows = std::ssize(p.a_rows);
  const Index depth = std::ssize(p.a_depth);
  const Index depth_size = depth <= depth_block ? depth : Blocks::up_to(depth, depth_block).size();
  const Index b_kibibytes = depth * p.columns * Index{sizeof(T)} / 1024;
  Lookahead<T> lookahead{p.upcoming};
  if (p.repeats.count == 1 && b_kibibytes <= (p.a_is_far ? 128 : 24)) {
    multiply_in_sweeps(p, depth_size, lookahead);
    return;
  }
  if (p.b_step == p.panel_width) {
    lookahead.step = ceil_div(p.panel_width * tile_rows, std::max(rows, tile_rows));
  }
  for (Index repeat = 0; repeat < p.repeats.count; ++repeat) {
    multiply_panels<T>(p, repeat, {0, rows}, depth_size, lookahead, true);
  }
}

template <class T>
double spin(Index rounds, T* sink) {
  constexpr int chains = tile_rows * panel_vectors;
  const Vector<T> factor = splat(*sink);
  Vector<T> sums[chains];
  unrolled<chains>([&](Index i) LAMINA_LAMBDA { sums[i] = splat(static_cast<T>(i)); });
  for (Index round = 0; round < rounds; ++round) {
    unrolled<chains>([&](Index i) LAMINA_LAMBDA { sums[i] = hn::MulAdd(sums[i], factor, factor); });
  }
  Vector<T> total = zeros<T>();
  unrolled<chains>([&](Index i) LAMINA_LAMBDA { total = hn::Add(total, sums[i]); });
  *sink = sum_of<T>(total);
  return static_cast<double>(2 * chains * lanes<T> * rounds);
}

template <class T>
void pack(const T* from, Rows rows, Index panel_width, T* panels) {
  for (Index r = 0; r < rows.count; ++r) {
    for (Index column = 0; column < rows.columns; column += panel_width) {
      const T* source = from + r * rows.stride + column;
      fetch_soon(source + 8 * rows.stride, panel_width);
      T* to = panels + column * rows.count + r * panel_width;
      for_vectors<T>(std::min(panel_width, rows.columns - column),
                     [=](Index i, auto access)
                         LAMINA_LAMBDA { Whole<T>{}.store(access.load(source + i), to + i); });
    }
  }
}

/// The side of the squares that are transposed within each 128 bits of a register.
template <class T>
constexpr Index square_side = HWY_TARGET == HWY_SCALAR ? 1 : 16 / sizeof(T);
/// With wide registers two squares, one above the other, are transposed at once.
constexpr Index squares_at_once = sizeof(Vector<float>) >= 32 ? 2 : 1;

template <class T, int Squares>
HWY_INLINE void transpose_squares(const T* from, [[maybe_unused]] Index from_stride, T* to,
                                  [[maybe_unused]] Index to_stride) {
#if HWY_TARGET == HWY_SCALAR
  *to = *from;
#else
  constexpr Index side = square_side<T>;
  const hn::Full128<T> square;
  const hn::FixedTag<T, side * Squares> d;
  hn::Vec<decltype(d)> rows[side];
  for (Index i = 0; i < side; ++i) {
    const auto upper = hn::LoadU(square, from + i * from_stride);
    if constexpr (Squares == 1) {
      rows[i] = upper;
    } else {
      rows[i] = hn::Combine(d, hn::LoadU(square, from + (side + i) * from_stride), upper);
    }
  }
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
  constexpr Index height = side * squares_at_once;
  const Index even_rows = rows.count / side * side;
  const Index even_columns = rows.columns / side * side;
  // It takes no more rows at a time than the first-level cache has ways. Their stride is often a
  // power of two, so more would evict each other. Meanwhile the next rows are prefetched.
  Index top = 0;
  for (; top + height <= even_rows; top += height) {
    const T* strip = from + top * rows.stride;
    for (Index c = 0; c < even_columns; c += side) {
      if (c % (cache_line / sizeof(T)) == 0) {
        unrolled<height>(
            [&](Index r) LAMINA_LAMBDA { fetch_soon(strip + (2 * height + r) * rows.stride + c); });
      }
      transpose_squares<T, squares_at_once>(strip + c, rows.stride, to + c * to_stride + top,
                                            to_stride);
    }
  }
  for (Index c = 0; top < even_rows && c < even_columns; c += side) {
    transpose_squares<T, 1>(from + top * rows.stride + c, rows.stride, to + c * to_stride + top,
                            to_stride);
  }
  for (Index c = even_rows < rows.count ? 0 : even_columns; c < rows.columns; ++c) {
    for (Index r = c < even_columns ? even_rows : 0; r < rows.count; ++r) {
      to[c * to_stride + r] = from[r * rows.stride + c];
    }
  }
}

template <class T>
void fill(Kernels<T>& table) {
  table.lanes = lanes<T>;
  table.panel_vectors = panel_vectors;
  table.cache_bytes = (HWY_TARGET == HWY_AVX3 ? 1024 : 512) * Index{1024};
  table.multiply = multiply<T>;
  table.pack = pack<T>;
  table.transpose = transpose<T>;
  table.spin = spin<T>;
}
