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

template <class T>
T binary_cross_entropy(const T* logits, const T* targets, const T* weights, Index count) {
  Vector<T> loss = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    // softplus(z) - z * t, with the large parts cancelled first so that a small loss stays exact.
    const Vector<T> z = access.load(logits + i);
    const Vector<T> large =
        hn::NegMulAdd(z, access.load(targets + i), function_of<Activation::relu, T>(z));
    const Vector<T> term = hn::Add(large, softplus<T>(hn::Neg(hn::Abs(z))));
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
    const Vector<T> size = hn::Abs(hn::Sub(access.load(outputs + i), access.load(targets + i)));
    // With the size capped at delta, one formula gives the parabola and the line beyond it.
    const Vector<T> capped = hn::Min(size, splat(delta));
    const Vector<T> term =
        delta == 0 ? size : hn::Mul(capped, hn::NegMulAdd(capped, splat(T{0.5}), size));
    loss = hn::MulAdd(access.load(weights + i), term, loss);
  });
  return sum_of<T>(loss);
}

template <class T>
void huber_backward(const T* outputs, const T* targets, const T* weights, Index count, T delta,
                    T scale, T* to) {
  const Vector<T> steepest = splat(delta == 0 ? T{1} : delta);
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> error = hn::Sub(access.load(outputs + i), access.load(targets + i));
    // The comparison is false for a NaN, so a NaN error gives a NaN slope.
    const Vector<T> slope =
        hn::IfThenElse(hn::Gt(hn::Abs(error), splat(delta)), hn::CopySign(steepest, error), error);
    access.store(hn::Mul(hn::Mul(slope, access.load(weights + i)), splat(scale)), to + i);
  });
}
