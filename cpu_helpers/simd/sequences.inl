// The gates of recurrent layers, attention's softmax, and layer norm.

#include "cpu_helpers/simd/exponential.inl"

template <class T>
HWY_INLINE Vector<T> sigmoid_slope(Vector<T> y) {
  return hn::Mul(y, hn::Sub(splat<T>(1), y));
}

template <class T>
HWY_INLINE Vector<T> tanh_slope(Vector<T> y) {
  return hn::NegMulAdd(y, y, splat<T>(1));
}

/// gates = sigmoid(gates + sums). A loop for each function keeps its chain of dependent steps short
/// enough for the core to overlap several.
template <class T>
HWY_INLINE void open_gates(T* gates, const T* sums, Index count) {
  for_vectors<T>(count, [=](Index i, auto access) LAMINA_LAMBDA {
    access.store(sigmoid<T>(hn::Add(access.load(gates + i), access.load(sums + i))), gates + i);
  });
}

template <class T>
void lstm(CellRow<T> row, const T* hidden_sums, T* hidden) {
  const Index n = row.units;
  T* const gates = row.gates;
  open_gates(gates, hidden_sums, 2 * n);
  open_gates(gates + 3 * n, hidden_sums + 3 * n, n);
  for_vectors<T>(n, [=](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> candidate = hyperbolic_tangent<T>(
        hn::Add(access.load(gates + 2 * n + i), access.load(hidden_sums + 2 * n + i)));
    access.store(candidate, gates + 2 * n + i);
    const Vector<T> remembered = hn::Mul(access.load(gates + n + i), access.load(row.before + i));
    access.store(hn::MulAdd(access.load(gates + i), candidate, remembered), row.kept + i);
  });
  for_vectors<T>(n, [=](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> squashed = hyperbolic_tangent<T>(access.load(row.kept + i));
    access.store(hn::Mul(access.load(gates + 3 * n + i), squashed), hidden + i);
  });
}

template <class T>
void lstm_backward(CellRow<T> row, CellGradients<T> gradients) {
  const Index n = row.units;
  for_vectors<T>(n, [=](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> input = access.load(row.gates + i);
    const Vector<T> forget = access.load(row.gates + n + i);
    const Vector<T> candidate = access.load(row.gates + 2 * n + i);
    const Vector<T> output = access.load(row.gates + 3 * n + i);
    const Vector<T> squashed = hyperbolic_tangent<T>(access.load(row.kept + i));
    const Vector<T> hidden =
        hn::Add(access.load(gradients.of_output + i), access.load(gradients.of_hidden + i));
    const Vector<T> cell = hn::MulAdd(hn::Mul(hidden, output), tanh_slope<T>(squashed),
                                      access.load(gradients.carried + i));
    T* const to = gradients.input_sums + i;
    access.store(hn::Mul(hn::Mul(cell, candidate), sigmoid_slope<T>(input)), to);
    access.store(hn::Mul(hn::Mul(cell, access.load(row.before + i)), sigmoid_slope<T>(forget)),
                 to + n);
    access.store(hn::Mul(hn::Mul(cell, input), tanh_slope<T>(candidate)), to + 2 * n);
    access.store(hn::Mul(hn::Mul(hidden, squashed), sigmoid_slope<T>(output)), to + 3 * n);
    access.store(hn::Mul(cell, forget), gradients.carried + i);
  });
}

template <class T>
void gru(CellRow<T> row, const T* hidden_sums, T* hidden) {
  const Index n = row.units;
  T* const gates = row.gates;
  open_gates(gates, hidden_sums, 2 * n);
  for_vectors<T>(n, [=](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> recalled = access.load(hidden_sums + 2 * n + i);
    const Vector<T> candidate = hyperbolic_tangent<T>(
        hn::MulAdd(access.load(gates + i), recalled, access.load(gates + 2 * n + i)));
    const Vector<T> update = access.load(gates + n + i);
    const Vector<T> fresh = hn::Mul(hn::Sub(splat<T>(1), update), candidate);
    access.store(recalled, row.kept + i);
    access.store(candidate, gates + 2 * n + i);
    access.store(hn::MulAdd(update, access.load(row.before + i), fresh), hidden + i);
  });
}

template <class T>
void gru_backward(CellRow<T> row, CellGradients<T> gradients) {
  const Index n = row.units;
  for_vectors<T>(n, [=](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> reset = access.load(row.gates + i);
    const Vector<T> update = access.load(row.gates + n + i);
    const Vector<T> candidate = access.load(row.gates + 2 * n + i);
    const Vector<T> hidden =
        hn::Add(hn::Add(access.load(gradients.of_output + i), access.load(gradients.of_hidden + i)),
                access.load(gradients.carried + i));
    const Vector<T> of_candidate =
        hn::Mul(hn::Mul(hidden, hn::Sub(splat<T>(1), update)), tanh_slope<T>(candidate));
    const Vector<T> of_reset =
        hn::Mul(hn::Mul(of_candidate, access.load(row.kept + i)), sigmoid_slope<T>(reset));
    const Vector<T> of_update = hn::Mul(
        hn::Mul(hidden, hn::Sub(access.load(row.before + i), candidate)), sigmoid_slope<T>(update));
    for (T* sums : {gradients.input_sums, gradients.hidden_sums}) {
      access.store(of_reset, sums + i);
      access.store(of_update, sums + n + i);
    }
    access.store(of_candidate, gradients.input_sums + 2 * n + i);
    access.store(hn::Mul(of_candidate, reset), gradients.hidden_sums + 2 * n + i);
    access.store(hn::Mul(hidden, update), gradients.carried + i);
  });
}

/// Writes `body(position, access)` to the first `seen` values, and zeros up to the end of the
/// vector that holds the last of `count`. A row of scores has that room, so no store needs a mask.
template <class T, class Body>
HWY_INLINE void write_seen(T* row, Index seen, Index count, const Body& body) {
  for_vectors<T>(seen, [&](Index i, auto access) LAMINA_LAMBDA {
    Whole<T>{}.store(access.select(body(i, access), zeros<T>()), row + i);
  });
  for (Index i = round_up(seen, lanes<T>); i < count; i += lanes<T>) {
    Whole<T>{}.store(zeros<T>(), row + i);
  }
}

template <class T>
void attend(T* scores, Rows rows, Index seen, T scale) {
  for (Index r = 0; r < rows.count; ++r) {
    T* const row = scores + r * rows.stride;
    const Index keys = std::min(seen + r, rows.columns);
    const Vector<T> largest = largest_of(row, keys);
    Vector<T> sum = zeros<T>();
    write_seen(row, keys, rows.columns, [&](Index i, auto access) LAMINA_LAMBDA {
      const Vector<T> shifted = access.select(hn::Sub(access.load(row + i), largest), zeros<T>());
      const Vector<T> term = exp_of_negative<T>(hn::Mul(shifted, splat(scale)));
      sum = hn::Add(sum, access.select(term, zeros<T>()));
      return term;
    });
    const Vector<T> share = splat(1 / sum_of<T>(sum));
    write_seen(row, keys, 0, [&](Index i, auto access) LAMINA_LAMBDA {
      return hn::Mul(access.load(row + i), share);
    });
  }
}

template <class T>
void attend_backward(const T* probabilities, Rows rows, Index seen, T scale, T* gradient) {
  for (Index r = 0; r < rows.count; ++r) {
    const T* const shares = probabilities + r * rows.stride;
    T* const row = gradient + r * rows.stride;
    const Index keys = std::min(seen + r, rows.columns);
    Vector<T> products = zeros<T>();
    for_vectors<T>(keys, [&](Index i, auto access) LAMINA_LAMBDA {
      products = hn::MulAdd(access.load(shares + i), access.load(row + i), products);
    });
    const Vector<T> expected = splat(sum_of<T>(products));
    write_seen(row, keys, rows.columns, [&](Index i, auto access) LAMINA_LAMBDA {
      return hn::Mul(hn::Mul(access.load(shares + i), splat(scale)),
                     hn::Sub(access.load(row + i), expected));
    });
  }
}

template <class T>
HWY_INLINE RowMoments<T> moments_of(const T* x, Index count, T eps) {
  Vector<T> sum = zeros<T>();
  for_vectors<T>(
      count, [&](Index i, auto access) LAMINA_LAMBDA { sum = hn::Add(sum, access.load(x + i)); });
  const T centre = sum_of<T>(sum) / static_cast<T>(count);
  Vector<T> shifts = zeros<T>();
  Vector<T> squares = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> shift = access.select(hn::Sub(access.load(x + i), splat(centre)), zeros<T>());
    shifts = hn::Add(shifts, shift);
    squares = hn::MulAdd(shift, shift, squares);
  });
  const T shift = sum_of<T>(shifts) / static_cast<T>(count);
  const T variance = sum_of<T>(squares) / static_cast<T>(count) - shift * shift;
  return {centre, shift, 1 / std::sqrt(std::max(variance, T{0}) + eps)};
}

template <class T>
HWY_INLINE Vector<T> normalised(Vector<T> x, RowMoments<T> moments) {
  return hn::Mul(hn::Sub(hn::Sub(x, splat(moments.centre)), splat(moments.shift)),
                 splat(moments.scale));
}

template <class T>
void layer_norm(const T* x, Rows rows, const T* weight, const T* bias, T eps,
                RowMoments<T>* moments, T* to) {
  // All rows' moments come first, so that their sums across the lanes overlap.
  for (Index r = 0; r < rows.count; ++r)
    moments[r] = moments_of(x + r * rows.stride, rows.columns, eps);
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<T>(rows.columns,
                   [=, at = r * rows.stride, own = moments[r]](Index i, auto access) LAMINA_LAMBDA {
                     access.store(hn::MulAdd(normalised(access.load(x + at + i), own),
                                             access.load(weight + i), access.load(bias + i)),
                                  to + at + i);
                   });
  }
}

template <class T>
void layer_norm_backward(const T* x, const T* upstream, Rows rows, const T* weight,
                         const RowMoments<T>* moments, T* weight_sums, T* bias_sums, T* to) {
  std::fill_n(weight_sums, rows.columns, T{0});
  std::fill_n(bias_sums, rows.columns, T{0});
  for (Index r = 0; r < rows.count; ++r) {
    const Index at = r * rows.stride;
    const RowMoments<T> own = moments[r];
    Vector<T> sum = zeros<T>();
    Vector<T> products = zeros<T>();
    for_vectors<T>(rows.columns, [&](Index i, auto access) LAMINA_LAMBDA {
      const Vector<T> value = access.select(normalised(access.load(x + at + i), own), zeros<T>());
      const Vector<T> gradient = access.load(upstream + at + i);
      access.store(hn::MulAdd(gradient, value, access.load(weight_sums + i)), weight_sums + i);
      access.store(hn::Add(gradient, access.load(bias_sums + i)), bias_sums + i);
      const Vector<T> weighted = hn::Mul(gradient, access.load(weight + i));
      sum = hn::Add(sum, weighted);
      products = hn::MulAdd(weighted, value, products);
    });
    if (to == nullptr) continue;
    const Vector<T> mean = splat(sum_of<T>(sum) / static_cast<T>(rows.columns));
    const Vector<T> covariance = splat(sum_of<T>(products) / static_cast<T>(rows.columns));
    for_vectors<T>(rows.columns, [=](Index i, auto access) LAMINA_LAMBDA {
      const Vector<T> weighted = hn::Mul(access.load(upstream + at + i), access.load(weight + i));
      const Vector<T> centred = hn::NegMulAdd(normalised(access.load(x + at + i), own), covariance,
                                              hn::Sub(weighted, mean));
      access.store(hn::Mul(centred, splat(own.scale)), to + at + i);
    });
  }
}

template <class T>
void fill(Kernels<T>& table) {
  table.lstm = lstm<T>;
  table.lstm_backward = lstm_backward<T>;
  table.gru = gru<T>;
  table.gru_backward = gru_backward<T>;
  table.attend = attend<T>;
  table.attend_backward = attend_backward<T>;
  table.layer_norm = layer_norm<T>;
  table.layer_norm_backward = layer_norm_backward<T>;
}
