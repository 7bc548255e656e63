// Sums down the columns of a block, and maps with one coefficient per column: bias and batch norm.

/// Sums what `accumulate(position, column, centre, access, first, second)` adds to its two vectors.
/// They hold T, and the block holds Value. `centres` and `seconds` may be null. The loop goes down
/// the columns, which the hardware prefetcher cannot follow, so it calls `fetch(position)` along
/// the next block.
template <class T, class Value = T, class Accumulate, class Fetch>
HWY_INLINE void reduce_columns(Rows rows, const T* centres, T* firsts, T* seconds,
                               const Accumulate& accumulate, const Fetch& fetch) {
  Index ahead = rows.count * rows.stride;
  const auto reduce_strip = [&]<int Vectors>(Index c, auto access) LAMINA_LAMBDA {
    Vector<T> centre[Vectors];
    Vector<T> first[Vectors];
    Vector<T> second[Vectors];
    unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
      centre[v] = centres == nullptr ? zeros<T>() : access.load(centres + c + v * lanes<T>);
      first[v] = second[v] = zeros<T>();
    });
    for (Index r = 0; r < rows.count; ++r, ahead += Vectors * lanes<T>) {
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
        if (v * lanes<T> * sizeof(Value) % cache_line == 0) fetch(ahead + v * lanes<T>);
        accumulate(r * rows.stride + c + v * lanes<T>, c + v * lanes<T>, centre[v], access,
                   first[v], second[v]);
      });
    }
    unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
      access.store(first[v], firsts + c + v * lanes<T>);
      if (seconds != nullptr) access.store(second[v], seconds + c + v * lanes<T>);
    });
  };
  // Each sum waits for its last addition, so a strip takes as long whatever its width.
  Index done = 0;
  for (; done + 4 * lanes<T> <= rows.columns; done += 4 * lanes<T>) {
    reduce_strip.template operator()<4>(done, Whole<T>{});
  }
  for_strips<T, 2>(rows.columns - done, [&]<int Vectors>(Index c, auto access) LAMINA_LAMBDA {
    reduce_strip.template operator()<Vectors>(done + c, access);
  });
}

template <class T>
void column_sums(const T* x, Rows rows, double* sums) {
  reduce_columns<double, T>(
      rows, nullptr, sums, nullptr,
      [=](Index i, Index, Vector<double>, auto access, Vector<double>& sum, Vector<double>&)
          LAMINA_LAMBDA { sum = hn::Add(sum, widened<T>(access.load(x + i))); },
      [=](Index i) LAMINA_LAMBDA { fetch_soon(x + i); });
}

// In float32, one outlier's square would swallow all the others, and squares of 1e18 overflow.
// Null `centres` are zeros, and save a quarter of the arithmetic.
template <class T>
void column_moments(const T* x, Rows rows, const double* centres, double* sums, double* squares) {
  using Wide = Vector<double>;
  const auto run = [&](auto is_centred) LAMINA_LAMBDA {
    reduce_columns<double, T>(
        rows, centres, sums, squares,
        [=](Index i, Index, [[maybe_unused]] Wide centre, auto access, Wide& sum, Wide& square)
            LAMINA_LAMBDA {
              Wide d = widened<T>(access.load(x + i));
              if constexpr (is_centred) d = hn::Sub(d, centre);
              sum = hn::Add(sum, d);
              square = hn::MulAdd(d, d, square);
            },
        [=](Index i) LAMINA_LAMBDA { fetch_soon(x + i); });
  };
  centres == nullptr ? run(std::false_type{}) : run(std::true_type{});
}

/// `gradient`, but zero where `value` has reached a bound.
template <class T>
HWY_INLINE Vector<T> through_clamp(Vector<T> gradient, Vector<T> value, Clamp<T> clamp) {
  return hn::IfThenZeroElse(
      hn::Or(hn::Le(value, splat(clamp.low)), hn::Ge(value, splat(clamp.high))), gradient);
}

template <class T>
void column_covariance(const T* x, T* g, const T* y, Clamp<T> clamp, Rows rows, const T* centres,
                       T* sums, T* products) {
  const auto run = [&](auto is_clamped) LAMINA_LAMBDA {
    reduce_columns(
        rows, centres, sums, products,
        [=](Index i, Index, Vector<T> centre, auto access, Vector<T>& sum, Vector<T>& product)
            LAMINA_LAMBDA {
              Vector<T> slope = access.load(g + i);
              if constexpr (is_clamped) {
                slope = through_clamp<T>(slope, access.load(y + i), clamp);
                access.store(slope, g + i);
              }
              sum = hn::Add(sum, slope);
              product = hn::MulAdd(slope, hn::Sub(access.load(x + i), centre), product);
            },
        [=](Index i) LAMINA_LAMBDA {
          fetch_soon(x + i);
          fetch_soon(g + i);
          if constexpr (is_clamped) fetch_soon(y + i);
        });
  };
  y == nullptr ? run(std::false_type{}) : run(std::true_type{});
}

template <class T>
void clamped_covariance(const T* x, const T* g, Rows rows, const ColumnMap<T>& given, T* sums,
                        T* products) {
  const ColumnMap<T> norm = given;
  reduce_columns(
      rows, norm.centre, sums, products,
      [=](Index i, Index c, Vector<T> centre, auto access, Vector<T>& sum, Vector<T>& product)
          LAMINA_LAMBDA {
            const Vector<T> d = hn::Sub(access.load(x + i), centre);
            const Vector<T> y =
                hn::MulAdd(d, access.load(norm.slope + c), access.load(norm.offset + c));
            const Vector<T> slope = through_clamp<T>(access.load(g + i), y, norm.clamp);
            sum = hn::Add(sum, slope);
            product = hn::MulAdd(slope, d, product);
          },
      [=](Index i) LAMINA_LAMBDA {
        fetch_soon(x + i);
        fetch_soon(g + i);
      });
}

template <class T>
void clamped_affine(const T* x, const T* g, Rows rows, const ColumnMap<T>& given_norm,
                    const ColumnMap<T>& given_map, T* to) {
  const ColumnMap<T> norm = given_norm;
  const ColumnMap<T> map = given_map;
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<T>(rows.columns, [=](Index c, auto access) LAMINA_LAMBDA {
      const Index i = r * rows.stride + c;
      fetch_ahead(x + i);
      fetch_ahead(g + i);
      const Vector<T> d = hn::Sub(access.load(x + i), access.load(norm.centre + c));
      const Vector<T> scale = access.load(norm.slope + c);
      const Vector<T> y = hn::MulAdd(d, scale, access.load(norm.offset + c));
      const Vector<T> rest = hn::MulAdd(d, access.load(map.slope + c), access.load(map.offset + c));
      const Vector<T> own = through_clamp<T>(access.load(g + i), y, norm.clamp);
      access.store(hn::Mul(hn::Add(rest, own), scale), to + i);
    });
  }
}

template <class T>
void column_affine(const T* x, const T* g, Rows rows, ColumnMap<T> map, T* to) {
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<T>(rows.columns, [=](Index c, auto access) LAMINA_LAMBDA {
      const Index i = r * rows.stride + c;
      const Vector<T> d = hn::Sub(access.load(x + i), access.load(map.centre + c));
      Vector<T> result = hn::MulAdd(d, access.load(map.slope + c), access.load(map.offset + c));
      if (g != nullptr) result = hn::Add(result, access.load(g + i));
      if (map.scale != nullptr) result = hn::Mul(result, access.load(map.scale + c));
      access.store(clamped<T>(result, map.clamp), to + i);
    });
  }
}

template <class T>
void scale_columns(const T* x, const T* g, Rows rows, const T* factors, T* to) {
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<T>(rows.columns, [=](Index c, auto access) LAMINA_LAMBDA {
      const Index i = r * rows.stride + c;
      const Vector<T> product = hn::Mul(access.load(x + i), access.load(factors + c));
      access.store(g == nullptr ? product : hn::Add(product, access.load(g + i)), to + i);
    });
  }
}

template <class T>
void scale_columns_backward(const T* x, const T* upstream, Rows rows, const T* factors, T* sums,
                            T* to) {
  reduce_columns<T>(
      rows, factors, sums, nullptr,
      [=](Index i, Index, Vector<T> factor, auto access, Vector<T>& sum, Vector<T>&) LAMINA_LAMBDA {
        const Vector<T> gradient = access.load(upstream + i);
        sum = hn::MulAdd(gradient, access.load(x + i), sum);
        if (to != nullptr) access.store(hn::Mul(gradient, factor), to + i);
      },
      [=](Index i) LAMINA_LAMBDA {
        fetch_soon(x + i);
        fetch_soon(upstream + i);
      });
}

template <class T>
void combine(SparseRows<T> matrix, const T* source, Rows rows, T* to) {
  for (Index r = 0; r < rows.count; ++r) {
    const SparseTerm<T>* first = matrix.terms + matrix.starts[r];
    const SparseTerm<T>* end = matrix.terms + matrix.starts[r + 1];
    for_strips<T, 4>(rows.columns, [=]<int Vectors>(Index c, auto access) LAMINA_LAMBDA {
      Vector<T> sums[Vectors];
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA { sums[v] = zeros<T>(); });
      for (const SparseTerm<T>* term = first; term != end; ++term) {
        unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
          const Vector<T> value = access.load(source + term->offset + c + v * lanes<T>);
          sums[v] = hn::MulAdd(value, splat(term->weight), sums[v]);
        });
      }
      unrolled<Vectors>([&](Index v) LAMINA_LAMBDA {
        access.store(sums[v], to + r * rows.stride + c + v * lanes<T>);
      });
    });
  }
}

template <class T>
void add(const T* a, const T* b, Index count, T* to) {
  for_vectors<T>(count, [=](Index i, auto access) LAMINA_LAMBDA {
    access.store(hn::Add(access.load(a + i), access.load(b + i)), to + i);
  });
}

template <class T>
void fill(Kernels<T>& table) {
  table.add = add<T>;
  table.column_sums = column_sums<T>;
  table.column_moments = column_moments<T>;
  table.column_covariance = column_covariance<T>;
  table.clamped_covariance = clamped_covariance<T>;
  table.clamped_affine = clamped_affine<T>;
  table.column_affine = column_affine<T>;
  table.scale_columns = scale_columns<T>;
  table.scale_columns_backward = scale_columns_backward<T>;
  table.combine = combine<T>;
}
