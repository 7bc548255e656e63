// The losses of one example. They are a part of activations.inl, whose softmax they use.

template <class T>
T cross_entropy(const T* logits, const T* targets, Index classes) {
  const Vector<T> largest = largest_of(logits, classes);
  const Vector<T> log_sum = splat(std::log(sum_exponentials<T>(logits, classes, largest, nullptr)));
  Vector<T> loss = zeros<T>();
  for_vectors<T>(classes, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> surprise = hn::Add(hn::Sub(largest, access.load(logits + i)), log_sum);
    loss = hn::MulAdd(access.load(targets + i), surprise, loss);
  });
  return sum_of<T>(loss);
}

template <class T>
void cross_entropy_backward(const T* logits, const T* targets, Index classes, T scale, T* to) {
  softmax(logits, classes, to);
  Vector<T> masses = zeros<T>();
  for_vectors<T>(classes, [&](Index i, auto access) LAMINA_LAMBDA {
    masses = hn::Add(masses, access.load(targets + i));
  });
  const Vector<T> mass = splat(sum_of<T>(masses));  // targets need not add up to 1
  for_vectors<T>(classes, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> error = hn::MulSub(access.load(to + i), mass, access.load(targets + i));
    access.store(hn::Mul(error, splat(scale)), to + i);
  });
}

/// softplus(z) - z * t, with the large parts cancelled first so that a small loss stays exact.
template <class T>
HWY_INLINE Vector<T> binary_term(Vector<T> z, Vector<T> target) {
  const Vector<T> large = hn::NegMulAdd(z, target, function_of<Activation::relu, T>(z));
  return hn::Add(large, softplus<T>(hn::Neg(hn::Abs(z))));
}

/// With the size capped at delta, one formula gives the parabola and the line beyond it.
template <class T>
HWY_INLINE Vector<T> huber_term(Vector<T> error, T delta) {
  const Vector<T> size = hn::Abs(error);
  const Vector<T> capped = hn::Min(size, splat(delta));
  return delta == 0 ? size : hn::Mul(capped, hn::NegMulAdd(capped, splat(T{0.5}), size));
}

/// The comparison is false for a NaN, so a NaN error gives a NaN slope.
template <class T>
HWY_INLINE Vector<T> huber_slope(Vector<T> error, T delta) {
  const Vector<T> steepest = hn::CopySign(splat(delta == 0 ? T{1} : delta), error);
  return hn::IfThenElse(hn::Gt(hn::Abs(error), splat(delta)), steepest, error);
}

template <class T>
T binary_cross_entropy(const T* logits, const T* targets, const T* weights, Index count) {
  Vector<T> loss = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> term = binary_term<T>(access.load(logits + i), access.load(targets + i));
    loss = hn::MulAdd(access.load(weights + i), term, loss);
  });
  return sum_of<T>(loss);
}

template <class T>
T squared_error(const T* outputs, const T* targets, const T* weights, Index count) {
  Vector<T> loss = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> error = hn::Sub(access.load(outputs + i), access.load(targets + i));
    loss = hn::MulAdd(hn::Mul(access.load(weights + i), error), error, loss);
  });
  return sum_of<T>(loss);
}

template <class T>
void weigh_errors(const T* outputs, const T* targets, const T* weights, Index count, T scale,
                  T* to) {
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> error = hn::Sub(access.load(outputs + i), access.load(targets + i));
    access.store(hn::Mul(hn::Mul(error, access.load(weights + i)), splat(scale)), to + i);
  });
}

template <class T>
T huber(const T* outputs, const T* targets, const T* weights, Index count, T delta) {
  Vector<T> loss = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> error = hn::Sub(access.load(outputs + i), access.load(targets + i));
    loss = hn::MulAdd(access.load(weights + i), huber_term(error, delta), loss);
  });
  return sum_of<T>(loss);
}

template <class T>
void huber_backward(const T* outputs, const T* targets, const T* weights, Index count, T delta,
                    T scale, T* to) {
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> error = hn::Sub(access.load(outputs + i), access.load(targets + i));
    const Vector<T> slope = huber_slope(error, delta);
    access.store(hn::Mul(hn::Mul(slope, access.load(weights + i)), splat(scale)), to + i);
  });
}
