// Activations and softmax.

#include "cpu_helpers/simd/exponential.inl"

/// Past this, the functions that use it no longer change, and Highway's polynomials are in range.
constexpr int saturation = 40;

/// exp(x) - 1 where x is negative. Elsewhere it is 0.
template <class T>
HWY_INLINE Vector<T> expm1_of_negative(Vector<T> x) {
  const Vector<T> negative = hn::IfThenElseZero(hn::Lt(x, zeros<T>()), x);
  return hn::Expm1(Tag<T>{}, hn::Max(negative, splat<T>(-saturation)));
}

/// log(1 + exp(x))
template <class T>
HWY_INLINE Vector<T> softplus(Vector<T> x) {
  const Vector<T> rest = hn::Log1p(Tag<T>{}, exp_of_negative<T>(hn::Neg(hn::Abs(x))));
  return hn::Add(hn::IfThenZeroElse(hn::Lt(x, zeros<T>()), x), rest);
}

// Swish and gelu multiply x by a gate, so x itself passes a NaN on, and the gate need not.

template <class T>
HWY_INLINE Vector<T> swish_gate(Vector<T> x) {
  if constexpr (std::is_same_v<T, float>) {
    const Vector<T> odds = power_of_two(hn::Mul(x, splat(-std::numbers::log2e_v<T>)));
    return hn::Div(splat<T>(1), hn::Add(odds, splat<T>(1)));
  } else {
    return sigmoid<T>(x);
  }
}

/// exp(-x^2 / 2)
template <class T>
HWY_INLINE Vector<T> bell_of(Vector<T> x) {
  if constexpr (std::is_same_v<T, float>) {
    return power_of_two(hn::Mul(hn::Mul(x, x), splat(-std::numbers::log2e_v<T> / 2)));
  } else {
    return exp_of_negative<T>(hn::Mul(hn::Mul(x, x), splat<T>(-0.5)));
  }
}

/// The standard normal distribution's share below x, and its density there.
template <class T>
struct Normal {
  HWY_INLINE explicit Normal(Vector<T> x) {
    // The tail is bell * t * a polynomial in 2t - 1, where t = 1 / (1 + |x| / 4) runs from 1 to 0.
    const Vector<T> one = splat<T>(1);
    const Vector<T> bell = bell_of<T>(x);
    const Vector<T> t = hn::Div(one, hn::MulAdd(hn::Abs(x), splat<T>(0.25), one));
    const Vector<T> u = hn::MulSub(t, splat<T>(2), one);
    Vector<T> sum = zeros<T>();
#pragma GCC unroll 24
    for (const T coefficient : normal_tail_polynomial<T>) {
      sum = hn::MulAdd(sum, u, splat(coefficient));
    }
    const Vector<T> tail = hn::Mul(hn::Mul(bell, t), sum);
    share = hn::IfThenElse(hn::Lt(x, zeros<T>()), tail, hn::Sub(one, tail));
    density = hn::Mul(bell, splat(std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>));
  }

  Vector<T> share;
  Vector<T> density;
};

template <class T>
HWY_INLINE Vector<T> hard_sigmoid(Vector<T> x) {
  return clamped<T>(hn::Mul(hn::Add(x, splat<T>(3)), splat<T>(T{1} / 6)), {0, 1});
}

template <Activation Kind, class T>
HWY_INLINE Vector<T> function_of(Vector<T> x) {
  const auto negative = hn::Lt(x, zeros<T>());
  if constexpr (Kind == Activation::relu) {
    return hn::IfThenZeroElse(negative, x);
  } else if constexpr (Kind == Activation::relu6) {
    return hn::IfThenElse(hn::Gt(x, splat<T>(6)), splat<T>(6), hn::IfThenZeroElse(negative, x));
  } else if constexpr (Kind == Activation::leaky_relu) {
    return hn::IfThenElse(negative, hn::Mul(x, splat<T>(leaky_relu_slope)), x);
  } else if constexpr (Kind == Activation::elu) {
    return hn::IfThenElse(negative, expm1_of_negative<T>(x), x);
  } else if constexpr (Kind == Activation::selu) {
    const Vector<T> below = hn::Mul(expm1_of_negative<T>(x), splat<T>(selu_alpha));
    return hn::Mul(hn::IfThenElse(negative, below, x), splat<T>(selu_scale));
  } else if constexpr (Kind == Activation::gelu) {
    return hn::Mul(x, Normal<T>(x).share);
  } else if constexpr (Kind == Activation::swish) {
    return hn::Mul(x, swish_gate<T>(x));
  } else if constexpr (Kind == Activation::softplus) {
    return softplus<T>(x);
  } else if constexpr (Kind == Activation::tanh) {
    return hyperbolic_tangent<T>(x);
  } else if constexpr (Kind == Activation::sigmoid) {
    return sigmoid<T>(x);
  } else if constexpr (Kind == Activation::hard_sigmoid) {
    return hard_sigmoid<T>(x);
  } else if constexpr (Kind == Activation::hard_swish) {
    return hn::Mul(x, hard_sigmoid<T>(x));
  } else {
    return x;
  }
}

/// `v` is the activation's output, or its input if `slope_needs_input`.
template <Activation Kind, class T>
HWY_INLINE Vector<T> gradient_of(Vector<T> v, Vector<T> upstream) {
  const Vector<T> one = splat<T>(1);
  const auto is_low = hn::Le(v, zeros<T>());
  if constexpr (Kind == Activation::relu) {
    return hn::IfThenZeroElse(is_low, upstream);
  } else if constexpr (Kind == Activation::relu6) {
    return hn::IfThenZeroElse(hn::Or(is_low, hn::Ge(v, splat<T>(6))), upstream);
  } else if constexpr (Kind == Activation::leaky_relu) {
    return hn::IfThenElse(hn::Gt(v, zeros<T>()), upstream,
                          hn::Mul(upstream, splat<T>(leaky_relu_slope)));
  } else if constexpr (Kind == Activation::elu) {
    return hn::IfThenElse(is_low, hn::Mul(upstream, hn::Add(v, one)), upstream);
  } else if constexpr (Kind == Activation::selu) {
    const Vector<T> below = hn::Add(v, splat<T>(selu_scale * selu_alpha));
    return hn::Mul(upstream, hn::IfThenElse(is_low, below, splat<T>(selu_scale)));
  } else if constexpr (Kind == Activation::gelu) {
    const Normal<T> normal(v);
    return hn::Mul(upstream, hn::MulAdd(v, normal.density, normal.share));
  } else if constexpr (Kind == Activation::swish) {
    const Vector<T> gate = swish_gate<T>(v);
    return hn::Mul(hn::Mul(upstream, gate), hn::MulAdd(v, hn::Sub(one, gate), one));
  } else if constexpr (Kind == Activation::softplus) {
    const Vector<T> slope = hn::Neg(expm1_of_negative<T>(hn::Neg(v)));
    return hn::Mul(upstream, hn::IfThenElse(hn::IsNaN(v), v, slope));
  } else if constexpr (Kind == Activation::tanh) {
    return hn::Mul(upstream, hn::NegMulAdd(v, v, one));
  } else if constexpr (Kind == Activation::sigmoid) {
    return hn::Mul(upstream, hn::Mul(v, hn::Sub(one, v)));
  } else if constexpr (Kind == Activation::hard_sigmoid) {
    return hn::IfThenZeroElse(hn::Or(is_low, hn::Ge(v, one)),
                              hn::Mul(upstream, splat<T>(T{1} / 6)));
  } else if constexpr (Kind == Activation::hard_swish) {
    const Vector<T> slope = hn::MulAdd(v, splat<T>(T{1} / 3), splat<T>(0.5));
    return hn::IfThenZeroElse(
        hn::Le(v, splat<T>(-3)),
        hn::IfThenElse(hn::Ge(v, splat<T>(3)), upstream, hn::Mul(upstream, slope)));
  } else {
    return upstream;
  }
}

/// Calls `body.operator()<Kind>()`, so that the choice is made outside the loop.
template <class Body>
HWY_INLINE void with_elementwise(Activation activation, const Body& body) {
  switch (activation) {
    case Activation::relu: return body.template operator()<Activation::relu>();
    case Activation::relu6: return body.template operator()<Activation::relu6>();
    case Activation::leaky_relu: return body.template operator()<Activation::leaky_relu>();
    case Activation::elu: return body.template operator()<Activation::elu>();
    case Activation::selu: return body.template operator()<Activation::selu>();
    case Activation::gelu: return body.template operator()<Activation::gelu>();
    case Activation::swish: return body.template operator()<Activation::swish>();
    case Activation::softplus: return body.template operator()<Activation::softplus>();
    case Activation::tanh: return body.template operator()<Activation::tanh>();
    case Activation::sigmoid: return body.template operator()<Activation::sigmoid>();
    case Activation::hard_sigmoid: return body.template operator()<Activation::hard_sigmoid>();
    case Activation::hard_swish: return body.template operator()<Activation::hard_swish>();
    default: return body.template operator()<Activation::identity>();
  }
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
void activate_backward(Activation activation, const T* kept, const T* upstream, Rows rows, T* to) {
  if (activation == Activation::softmax) {
    for (Index r = 0; r < rows.count; ++r) {
      const Index start = r * rows.stride;
      softmax_backward(kept + start, upstream + start, rows.columns, to + start);
    }
  } else {
    with_elementwise(activation, [&]<Activation Kind>() LAMINA_LAMBDA {
      for_block<T>(rows, [=](Index i, auto access) LAMINA_LAMBDA {
        access.store(gradient_of<Kind, T>(access.load(kept + i), access.load(upstream + i)),
                     to + i);
      });
    });
  }
}

template <class T>
void activate_with_slopes(Activation activation, T* x, Rows rows, T* to) {
  with_elementwise(activation, [&]<Activation Kind>() LAMINA_LAMBDA {
    if constexpr (slope_needs_input(Kind)) {
      for_block<T>(rows, [=](Index i, auto access) LAMINA_LAMBDA {
        const Vector<T> value = access.load(x + i);
        access.store(function_of<Kind, T>(value), to + i);
        access.store(gradient_of<Kind, T>(value, splat<T>(1)), x + i);
      });
    }
  });
}

/// Calls `body.operator()<Kind>(position, mapped value, access)`.
template <class T, class Body>
HWY_INLINE void for_mapped(Activation activation, const T* x, Rows rows, const ColumnMap<T> map,
                           const Body& body) {
  with_elementwise(activation, [&]<Activation Kind>() LAMINA_LAMBDA {
    if constexpr (has_slope_from_input(Kind)) {
      for (Index r = 0; r < rows.count; ++r) {
        for_vectors<T>(rows.columns, [&](Index c, auto access) LAMINA_LAMBDA {
          const Index i = r * rows.stride + c;
          fetch_ahead(x + i);
          const Vector<T> d = hn::Sub(access.load(x + i), access.load(map.centre + c));
          body.template operator()<Kind>(
              i, hn::MulAdd(d, access.load(map.slope + c), access.load(map.offset + c)), access);
        });
      }
    }
  });
}

template <class T>
void map_and_activate(Activation activation, const T* x, Rows rows, const ColumnMap<T>& map,
                      T* to) {
  for_mapped(activation, x, rows, map,
             [=]<Activation Kind>(Index i, Vector<T> mapped, auto access) LAMINA_LAMBDA {
               fetch_ahead(to + i);
               access.store(function_of<Kind, T>(mapped), to + i);
             });
}

template <class T>
void map_and_activate_backward(Activation activation, const T* x, Rows rows,
                               const ColumnMap<T>& map, T* gradient) {
  for_mapped(activation, x, rows, map,
             [=]<Activation Kind>(Index i, Vector<T> mapped, auto access) LAMINA_LAMBDA {
               fetch_ahead(gradient + i);
               access.store(gradient_of<Kind, T>(mapped, access.load(gradient + i)), gradient + i);
             });
}

#include "cpu_helpers/simd/losses.inl"
#include "cpu_helpers/simd/plane_losses.inl"

template <class T>
void fill(Kernels<T>& table) {
  table.activate = activate<T>;
  table.activate_backward = activate_backward<T>;
  table.activate_with_slopes = activate_with_slopes<T>;
  table.map_and_activate = map_and_activate<T>;
  table.map_and_activate_backward = map_and_activate_backward<T>;
  table.cross_entropy = cross_entropy<T>;
  table.cross_entropy_backward = cross_entropy_backward<T>;
  table.binary_cross_entropy = binary_cross_entropy<T>;
  table.squared_error = squared_error<T>;
  table.weigh_errors = weigh_errors<T>;
  table.huber = huber<T>;
  table.huber_backward = huber_backward<T>;
  table.softmax_planes = softmax_planes<T>;
  table.loss_of_planes = loss_of_planes<T>;
  table.loss_of_planes_backward = loss_of_planes_backward<T>;
}
