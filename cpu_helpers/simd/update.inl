// The updater, in one pass over values, gradients and velocities.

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
void update(const UpdateRule& rule, double weight_decay, const T* gradients, Index count, T* values,
            T* velocities) {
  const bool nesterovs = rule.kind == UpdateRule::Kind::nesterovs;
  const Vector<T> descent = splat(static_cast<T>(-rule.rate));
  const Vector<T> momentum = splat(static_cast<T>(rule.momentum));
  const Vector<T> decay = splat(static_cast<T>(rule.rate * weight_decay));
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    Vector<T> change = hn::Mul(descent, access.load(gradients + i));
    if (nesterovs) {
      const Vector<T> velocity = hn::MulAdd(momentum, access.load(velocities + i), change);
      access.store(velocity, velocities + i);
      change = hn::MulAdd(momentum, velocity, change);
    }
    const Vector<T> w = access.load(values + i);
    access.store(hn::Add(w, hn::NegMulAdd(decay, w, change)), values + i);
  });
}
