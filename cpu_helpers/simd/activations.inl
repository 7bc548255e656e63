// Activations and softmax.

/// 1 / k!, as far as exp(r) needs to be right to the last bit where |r| <= log(2) / 2.
template <class T>
constexpr auto exp_series = [] {
  std::array<T, sizeof(T) == 4 ? 8 : 14> terms{};
  double factorial = 1;
  for (std::size_t k = 0; k < terms.size(); factorial *= static_cast<double>(++k)) {
    terms[k] = static_cast<T>(1 / factorial);
  }
  return terms;
}();

/// Computes exp(x) for x <= 0, as 2^n * exp(r). It takes half the steps of Highway's Exp, which
/// also serves large and denormal results, and which turns NaN into zero.
template <class T>
HWY_INLINE Vector<T> exp_of_negative(Vector<T> x) {
  constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  constexpr T bias = std::numeric_limits<T>::max_exponent - 1;
  // Its last bits are zero, so that multiplying it by n is exact.
  constexpr auto ln2_head = static_cast<T>(0x1.62e4p-1);
  constexpr auto ln2_tail = static_cast<T>(1.42860682030941723212e-6);
  const Vector<T> least = splat(-bias * std::numbers::ln2_v<T>);  // 2^n is then all zero bits
  x = hn::IfThenElse(hn::Lt(x, least), least, x);

  // Adding this rounds to a whole n, and leaves the exponent of 2^n in the lowest bits.
  const Vector<T> rounder = splat(static_cast<T>(std::uint64_t{1} << fraction_bits) + bias);
  const Vector<T> rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<T>), rounder);
  const Vector<T> n = hn::Sub(rounded, rounder);
  const Vector<T> r = hn::NegMulAdd(n, splat(ln2_tail), hn::NegMulAdd(n, splat(ln2_head), x));
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<T>>{}, rounded);
  const Vector<T> power = hn::BitCast(Tag<T>{}, hn::ShiftLeft<fraction_bits>(bits));

  // The even and the odd terms are two chains, which the core runs side by side.
  constexpr auto& series = exp_series<T>;
  const Vector<T> square = hn::Mul(r, r);
  Vector<T> even = splat(series[series.size() - 2]);
  Vector<T> odd = splat(series.back());
#pragma GCC unroll 8
  for (std::size_t k = series.size() - 4; k > 0; k -= 2) {
    even = hn::MulAdd(even, square, splat(series[k]));
    odd = hn::MulAdd(odd, square, splat(series[k + 1]));
  }
  const Vector<T> rest = hn::MulAdd(hn::MulAdd(odd, r, even), square, r);
  return hn::Mul(hn::Add(rest, splat<T>(1)), power);
}

template <class T>
HWY_INLINE Vector<T> sigmoid(Vector<T> x) {
  const Vector<T> one = splat<T>(1);
  const Vector<T> small = exp_of_negative<T>(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zeros<T>()), small, one), hn::Add(one, small));
}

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

/// The standard normal distribution's share below x, and its density there.
template <class T>
struct Normal {
  HWY_INLINE explicit Normal(Vector<T> x) {
    // The tail is bell * t * a polynomial in 2t - 1, where t = 1 / (1 + |x| / 4) runs from 1 to 0.
    const Vector<T> one = splat<T>(1);
    const Vector<T> bell = exp_of_negative<T>(hn::Mul(hn::Mul(x, x), splat<T>(-0.5)));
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
    return hn::Mul(x, sigmoid<T>(x));
  } else if constexpr (Kind == Activation::softplus) {
    return softplus<T>(x);
  } else if constexpr (Kind == Activation::tanh) {
    const Vector<T> bounded = hn::Clamp(x, splat<T>(-saturation), splat<T>(saturation));
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(Tag<T>{}, bounded));
  } else if constexpr (Kind == Activation::sigmoid) {
    return sigmoid<T>(x);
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
    const Vector<T> gate = sigmoid<T>(v);
    return hn::Mul(hn::Mul(upstream, gate), hn::MulAdd(v, hn::Sub(one, gate), one));
  } else if constexpr (Kind == Activation::softplus) {
    const Vector<T> slope = hn::Neg(expm1_of_negative<T>(hn::Neg(v)));
    return hn::Mul(upstream, hn::IfThenElse(hn::IsNaN(v), v, slope));
  } else if constexpr (Kind == Activation::tanh) {
    return hn::Mul(upstream, hn::NegMulAdd(v, v, one));
  } else if constexpr (Kind == Activation::sigmoid) {
    return hn::Mul(upstream, hn::Mul(v, hn::Sub(one, v)));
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

#include "cpu_helpers/simd/losses.inl"

template <class T>
void fill(Kernels<T>& table) {
  table.activate = activate<T>;
  table.activate_backward = activate_backward<T>;
  table.cross_entropy = cross_entropy<T>;
  table.cross_entropy_backward = cross_entropy_backward<T>;
  table.binary_cross_entropy = binary_cross_entropy<T>;
  table.squared_error = squared_error<T>;
  table.weigh_errors = weigh_errors<T>;
  table.huber = huber<T>;
  table.huber_backward = huber_backward<T>;
}
