// The updater, in one pass over values, gradients and state.

template <class T>
T regularize(const T* values, Index count, T l1, T l2, T* gradients) {
  Vector<T> penalty = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> w = access.load(values + i);
    const Vector<T> size = hn::Abs(w);
    penalty = hn::MulAdd(size, hn::MulAdd(size, splat(l2 / 2), splat(l1)), penalty);
    if (gradients == nullptr) return;
    const Vector<T> pull = hn::IfThenZeroElse(hn::Eq(w, zeros<T>()), hn::CopySign(splat(l1), w));
    access.store(hn::Add(access.load(gradients + i), hn::MulAdd(w, splat(l2), pull)),
                 gradients + i);
  });
  return sum_of<T>(penalty);
}

template <class T>
T sum_of_squares(const T* values, Index count) {
  Vector<T> sum = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    sum = hn::MulAdd(access.load(values + i), access.load(values + i), sum);
  });
  return sum_of<T>(sum);
}

/// Moves a running mean towards `value`.
template <class T, class Access>
HWY_INLINE Vector<T> blend(Access access, T* mean, double decay, Vector<T> value) {
  const Vector<T> next = hn::MulAdd(splat(static_cast<T>(decay)), access.load(mean),
                                    hn::Mul(splat(static_cast<T>(1 - decay)), value));
  access.store(next, mean);
  return next;
}

/// Adds `change_of(position, access, clipped gradient)` to each value, less its decay.
template <class T, class Change>
HWY_INLINE void descend(const UpdateRule& rule, const UpdatePiece<T>& piece,
                        const Change& change_of) {
  const Vector<T> decay = splat(static_cast<T>(rule.rate * piece.weight_decay));
  const Vector<T> scale = splat(static_cast<T>(rule.gradient_scale));
  const Vector<T> limit = splat(static_cast<T>(rule.gradient_limit));
  for_vectors<T>(piece.count, [=](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> scaled = hn::Mul(access.load(piece.gradients + i), scale);
    const Vector<T> g =
        hn::IfThenElse(hn::Gt(hn::Abs(scaled), limit), hn::CopySign(limit, scaled), scaled);
    const Vector<T> w = access.load(piece.values + i);
    access.store(hn::Add(w, hn::NegMulAdd(decay, w, change_of(i, access, g))), piece.values + i);
  });
}

template <class T>
void update(UpdateRule rule, UpdatePiece<T> piece) {
  using Kind = UpdateRule::Kind;
  const Vector<T> descent = splat(static_cast<T>(-rule.rate * rule.mean_correction));
  if (rule.kind == Kind::sgd) {
    descend(rule, piece,
            [=](Index, auto, Vector<T> g) LAMINA_LAMBDA { return hn::Mul(descent, g); });
  } else if (rule.kind == Kind::nesterovs) {
    const Vector<T> momentum = splat(static_cast<T>(rule.momentum));
    descend(rule, piece, [=](Index i, auto access, Vector<T> g) LAMINA_LAMBDA {
      const Vector<T> change = hn::Mul(descent, g);
      const Vector<T> velocity = hn::MulAdd(momentum, access.load(piece.state[0] + i), change);
      access.store(velocity, piece.state[0] + i);
      return hn::MulAdd(momentum, velocity, change);
    });
  } else {
    const Vector<T> correction = splat(static_cast<T>(rule.root_correction));
    const Vector<T> eps = splat(static_cast<T>(rule.eps));
    descend(rule, piece, [=](Index i, auto access, Vector<T> g) LAMINA_LAMBDA {
      const Vector<T> square = blend(access, piece.state[0] + i, rule.square_decay, hn::Mul(g, g));
      const Vector<T> mean =
          rule.kind == Kind::adam ? blend(access, piece.state[1] + i, rule.momentum, g) : g;
      return hn::Div(hn::Mul(descent, mean), hn::MulAdd(hn::Sqrt(square), correction, eps));
    });
  }
}

template <class T>
void fill(Kernels<T>& table) {
  table.regularize = regularize<T>;
  table.sum_of_squares = sum_of_squares<T>;
  table.update = update<T>;
}
