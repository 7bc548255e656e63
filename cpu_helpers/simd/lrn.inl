// Local response normalisation. Terms go to rows with zeros at each end, so that a window's sum is
// a few unaligned loads. A whole block is written before any is read, because a load that straddles
// two recent stores stalls.

template <class T>
class PaddedRows {
 public:
  PaddedRows(T* memory, Rows rows, Index reach)
      : memory_(memory), reach_(reach), stride_(rows.columns + 2 * reach) {
    for (Index r = 0; r < rows.count; ++r) {
      std::fill_n(at(r, -reach), reach, T{0});
      std::fill_n(at(r, rows.columns), reach, T{0});
    }
  }

  [[nodiscard]] HWY_INLINE T* at(Index row, Index column) const {
    return memory_ + row * stride_ + reach_ + column;
  }
  template <class Access>
  [[nodiscard]] HWY_INLINE Vector<T> window_sum(Index row, Index column, Access access) const {
    const T* centre = at(row, column);
    Vector<T> sum = access.load(centre);
    for (Index step = 1; step <= reach_; ++step) {
      sum = hn::Add(sum, hn::Add(access.load(centre - step), access.load(centre + step)));
    }
    return sum;
  }

 private:
  T* memory_;
  Index reach_;
  Index stride_;
};

/// Calls `body(row, column, position, access)`.
template <class T, class Body>
HWY_INLINE void for_cells(Rows rows, const Body& body) {
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<T>(rows.columns, [&](Index c, auto access)
                                     LAMINA_LAMBDA { body(r, c, r * rows.stride + c, access); });
  }
}

/// base^-beta
template <class T>
HWY_INLINE Vector<T> inverse_power(Vector<T> base, T beta) {
  const Tag<T> d;
  const Vector<T> one = splat<T>(1);
  if (beta ==
      T{0.75}) {  // the usual value, and two square roots beat a logarithm and an exponential
    const Vector<T> root = hn::Sqrt(base);
    return hn::Div(one, hn::Mul(root, hn::Sqrt(root)));
  }
  if (beta == 0) return one;
  const Vector<T> limit = splat<T>(sizeof(T) == 4 ? 128 : 1024);
  const Vector<T> exponent = hn::Mul(splat(-beta), hn::Log(d, base));
  const Vector<T> power = hn::Exp(d, hn::Clamp(exponent, hn::Neg(limit), limit));
  return hn::IfThenElse(hn::IsFinite(base), power, hn::IfThenElseZero(hn::IsNaN(base), base));
}

/// Calls `body(row, column, position, access, base)`, where base = k + alpha * the sum of squares.
template <class T, class Body>
HWY_INLINE void for_bases(Normalisation<T> settings, const T* x, Rows rows, T* scratch,
                          const Body& body) {
  const PaddedRows<T> squares(scratch, rows, settings.reach);
  for_cells<T>(rows, [=](Index r, Index c, Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> value = access.load(x + i);
    access.store(hn::Mul(value, value), squares.at(r, c));
  });
  for_cells<T>(rows, [=](Index r, Index c, Index i, auto access) LAMINA_LAMBDA {
    body(r, c, i, access,
         hn::MulAdd(squares.window_sum(r, c, access), splat(settings.alpha), splat(settings.k)));
  });
}

template <class T>
void lrn(const Normalisation<T>& settings, const T* x, Rows rows, T* scratch, T* to) {
  const T beta = settings.beta;
  for_bases(settings, x, rows, scratch,
            [=](Index, Index, Index i, auto access, Vector<T> base) LAMINA_LAMBDA {
              access.store(hn::Mul(access.load(x + i), inverse_power(base, beta)), to + i);
            });
}

// dx = g * base^-beta - 2 * alpha * beta * x * the window's sum of g * x * base^(-beta - 1)
template <class T>
void lrn_backward(const Normalisation<T>& settings, const T* x, const T* upstream, Rows rows,
                  T* scratch, T* to) {
  const T beta = settings.beta;
  const PaddedRows<T> terms(scratch + rows.count * (rows.columns + 2 * settings.reach), rows,
                            settings.reach);
  for_bases(settings, x, rows, scratch,
            [=](Index r, Index c, Index i, auto access, Vector<T> base) LAMINA_LAMBDA {
              const Vector<T> direct =
                  hn::Mul(access.load(upstream + i), inverse_power(base, beta));
              access.store(direct, to + i);
              access.store(hn::Div(hn::Mul(direct, access.load(x + i)), base), terms.at(r, c));
            });
  const T factor = -2 * settings.alpha * beta;
  for_cells<T>(rows, [=](Index r, Index c, Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> weight = hn::Mul(splat(factor), access.load(x + i));
    access.store(hn::MulAdd(weight, terms.window_sum(r, c, access), access.load(to + i)), to + i);
  });
}

template <class T>
void fill(Kernels<T>& table) {
  table.lrn = lrn<T>;
  table.lrn_backward = lrn_backward<T>;
}
