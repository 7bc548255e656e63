// The exponential function, and what several families build on it.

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

/// exp(x) = power * (1 + rest), where the power is one of two.
template <class T>
struct Exponential {
  Vector<T> power;
  Vector<T> rest;
};

/// For x <= 0. It takes half the steps of Highway's Exp, which also serves large and denormal
/// results, and which turns NaN into zero.
template <class T>
HWY_INLINE Exponential<T> split_exp(Vector<T> x) {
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
  return {power, hn::MulAdd(hn::MulAdd(odd, r, even), square, r)};
}

template <class T>
HWY_INLINE Vector<T> exp_of_negative(Vector<T> x) {
  const auto [power, rest] = split_exp<T>(x);
  return hn::Mul(hn::Add(rest, splat<T>(1)), power);
}

/// 2^y within 2e-7, in half the steps of the above. It overflows to infinity and underflows to
/// zero, but may lose a NaN.
HWY_INLINE Vector<float> power_of_two(Vector<float> y) {
  y = hn::Min(hn::Max(y, splat(-127.0F)), splat(128.0F));
  const Vector<float> rounder = splat(0x1p23F + 127);
  const Vector<float> rounded = hn::Add(y, rounder);
  const Vector<float> r = hn::Sub(y, hn::Sub(rounded, rounder));
  // The polynomial of this degree that has the least relative error where |r| <= 1/2.
  Vector<float> sum = splat(0.00132647273F);
#pragma GCC unroll 5
  for (const float term : {0.00967151299F, 0.0555073358F, 0.240222424F, 0.693147004F, 1.0F}) {
    sum = hn::MulAdd(sum, r, splat(term));
  }
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<float>>{}, rounded);
  return hn::Mul(sum, hn::BitCast(Tag<float>{}, hn::ShiftLeft<23>(bits)));
}

template <class T>
HWY_INLINE Vector<T> sigmoid(Vector<T> x) {
  const Vector<T> one = splat<T>(1);
  const Vector<T> small = exp_of_negative<T>(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zeros<T>()), small, one), hn::Add(one, small));
}

/// From exp(-2|x|) - 1, which keeps its precision near 0.
template <class T>
HWY_INLINE Vector<T> hyperbolic_tangent(Vector<T> x) {
  const auto [power, rest] = split_exp<T>(hn::Mul(hn::Abs(x), splat<T>(-2)));
  const Vector<T> below_one = hn::MulAdd(power, rest, hn::Sub(power, splat<T>(1)));
  return hn::CopySign(hn::Div(below_one, hn::Add(below_one, splat<T>(2))), x);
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
