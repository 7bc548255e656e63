// The matrix product behind convolution and dense layers.

constexpr bool has_32_registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int panel_vectors = has_32_registers ? 4 : 2;

/// Fetches the operand that comes next. That is spread over the register tiles, so that it overlaps
/// with the arithmetic: each step of a tile fetches one address.
template <class T>
struct Lookahead {
  const T* next = nullptr;
  Index step = 0;

  HWY_INLINE Upcoming::Walk take(Index steps) {
    const T* first = std::exchange(next, next + steps * step);
    return {reinterpret_cast<std::intptr_t>(first), step * Index{sizeof(T)}};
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
  const Index steps = std::ssize(block.depth);
  const Index last_lanes = block.columns - (Vectors - 1) * lanes<T>;
  for (Index first = rows.begin; first < rows.end; first += Height) {
    const Index height = std::min<Index>(Height, rows.end - first);
    const bool is_due = p.upcoming != nullptr && p.upcoming->is_due(steps * Height * block.columns);
    auto [ahead, ahead_step] = is_due ? p.upcoming->take(steps) : block.lookahead.take(steps);
    const T* a[Height];
    Vector<T> sums[Height][Vectors];
    unrolled<Height>([&](Index r) LAMINA_LAMBDA {
      const Index row = first + (r == Height - 1 ? height - 1 : r);
      a[r] = block.a + p.a_rows[row];
      fetch_to_write(block.c + p.c_rows[row]);
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA { sums[r][v] = zeros<T>(); });
    });
    const T* b = block.b;
    const Index* const end = block.depth.data() + steps;
    // The compiler must do the unrolling. If it is done by hand or with lambdas, GCC reorders the
    // steps and runs out of registers.
#pragma GCC unroll 4
    for (const Index* offset = block.depth.data(); offset != end; ++offset) {
      Vector<T> across[Vectors];
      unrolled<Vectors>([&](Index v)
                            LAMINA_LAMBDA { across[v] = Whole<T>{}.load(b + v * lanes<T>); });
      b += b_step;
      fetch_soon(reinterpret_cast<const void*>(ahead));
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
  Lookahead<T> lookahead;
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
void fill(Kernels<T>& table) {
  table.lanes = lanes<T>;
  table.panel_vectors = panel_vectors;
  table.cache_bytes = (HWY_TARGET == HWY_AVX3 ? 1024 : 512) * Index{1024};
  table.multiply = multiply<T>;
  table.spin = spin<T>;
}
