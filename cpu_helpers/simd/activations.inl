// Activations, softmax and cross-entropy.

/// For x <= 0. Highway's own Exp turns NaN into zero.
template <class T>
HWY_INLINE Vector<T> exp_of_negative(Vector<T> x) {
  const Vector<T> underflow = splat<T>(sizeof(T) == 4 ? -200 : -2000);
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Tag<T>{}, hn::Max(x, underflow)));
}

template <Activation Kind, class T>
HWY_INLINE Vector<T> function_of(Vector<T> x) {
  const Tag<T> d;
  const Vector<T> one = splat<T>(1);
  const auto negative = hn::Lt(x, zeros<T>());
  // Past this, the results below no longer change, and Highway's polynomials are still in range.
  const Vector<T> saturation = splat<T>(40);
  if constexpr (Kind == Activation::relu) {
    return hn::IfThenZeroElse(negative, x);
  } else if constexpr (Kind == Activation::elu) {
    const Vector<T> bounded = hn::Max(hn::IfThenElseZero(negative, x), hn::Neg(saturation));
    return hn::IfThenElse(negative, hn::Expm1(d, bounded), x);
  } else if constexpr (Kind == Activation::tanh) {
    const Vector<T> bounded = hn::Clamp(x, hn::Neg(saturation), saturation);
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, bounded));
  } else if constexpr (Kind == Activation::sigmoid) {
    const Vector<T> small = exp_of_negative<T>(hn::Neg(hn::Abs(x)));
    return hn::Div(hn::IfThenElse(negative, small, one), hn::Add(one, small));
  } else {
    return x;
  }
}

template <Activation Kind, class T>
HWY_INLINE Vector<T> gradient_of(Vector<T> y, Vector<T> upstream) {
  if constexpr (Kind == Activation::relu) {
    return hn::IfThenZeroElse(hn::Le(y, zeros<T>()), upstream);
  } else if constexpr (Kind == Activation::elu) {
    return hn::IfThenElse(hn::Lt(y, zeros<T>()), hn::Mul(upstream, hn::Add(y, splat<T>(1))),
                          upstream);
  } else if constexpr (Kind == Activation::tanh) {
    return hn::Mul(upstream, hn::NegMulAdd(y, y, splat<T>(1)));
  } else if constexpr (Kind == Activation::sigmoid) {
    return hn::Mul(upstream, hn::Mul(y, hn::Sub(splat<T>(1), y)));
  } else {
    return upstream;
  }
}

/// Calls `body.operator()<Kind>()`, so that the choice is made outside the loop.
template <class Body>
HWY_INLINE void with_elementwise(Activation activation, const Body& body) {
  switch (activation) {
    case Activation::relu: return body.template operator()<Activation::relu>();
    case Activation::elu: return body.template operator()<Activation::elu>();
    case Activation::tanh: return body.template operator()<Activation::tanh>();
    case Activation::sigmoid: return body.template operator()<Activation::sigmoid>();
    default: return body.template operator()<Activation::identity>();
  }
}

template <class T>
Vector<T> largest_of(const T* values, Index count) {
  Vector<T> largest = splat(values[0]);
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    largest = hn::Max(largest, access.select(access.load(values + i), largest));
  });
  return hn::MaxOfLanes(Tag<T>{}, largest);
}

/// Returns the sum of exp(x - largest), and keeps its terms unless `terms` is null.
template <class T>
T sum_exponentials(const T* x, Index count, Vector<T> largest, T* terms) {
  Vector<T> sum = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    const Vector<T> shifted = access.select(hn::Sub(access.load(x + i), largest), zeros<T>());
    const Vector<T> term = exp_of_negative<T>(shifted);
    if (terms != nullptr) access.store(term, terms + i);
    sum = hn::Add(sum, access.select(term, zeros<T>()));
  });
  return sum_of<T>(sum);
}

template <class T>
void softmax(const T* x, Index count, T* to) {
  const Vector<T> sum = splat(sum_exponentials(x, count, largest_of(x, count), to));
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    access.store(hn::Div(access.load(to + i), sum), to + i);
  });
}

template <class T>
void softmax_backward(const T* y, const T* upstream, Index count, T* to) {
  Vector<T> products = zeros<T>();
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    products = hn::MulAdd(access.load(y + i), access.load(upstream + i), products);
  });
  const Vector<T> expected = splat(sum_of<T>(products));
  for_vectors<T>(count, [&](Index i, auto access) LAMINA_LAMBDA {
    access.store(hn::Mul(access.load(y + i), hn::Sub(access.load(upstream + i), expected)), to + i);
  });
}

template <class T>
void activate(Activation activation, const T* from, Rows rows, T* to) {
  if (activation == Activation::softmax) {
    for (Index r = 0; r < rows.count; ++r) {
      softmax(from + r * rows.stride, rows.columns, to + r * rows.stride);
    }
  } else if (activation != Activation::identity || from != to) {
    with_elementwise(activation, [&]<Activation Kind>() LAMINA_LAMBDA {
      for_block<T>(rows, [=](Index i, auto access) LAMINA_LAMBDA {
        access.store(function_of<Kind, T>(access.load(from + i)), to + i);
      });
    });
  }
}

template <class T>
void activate_backward(Activation activation, const T* output, const T* upstream, Rows rows,
                       T* to) {
  if (activation == Activation::softmax) {
    for (Index r = 0; r < rows.count; ++r) {
      const Index start = r * rows.stride;
      softmax_backward(output + start, upstream + start, rows.columns, to + start);
    }
  } else {
    with_elementwise(activation, [&]<Activation Kind>() LAMINA_LAMBDA {
      for_block<T>(rows, [=](Index i, auto access) LAMINA_LAMBDA {
        access.store(gradient_of<Kind, T>(access.load(output + i), access.load(upstream + i)),
                     to + i);
      });
    });
  }
}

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
