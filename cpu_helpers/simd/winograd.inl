// Winograd's transforms along one axis, with channels across the lanes. The matrices are constants,
// so their zeros and ones cost nothing once the loops are unrolled.

/// A sum of constant multiples of vectors.
template <class T>
class Combination {
 public:
  HWY_INLINE Combination() : sum_(zeros<T>()) {}

  HWY_INLINE void add(double factor, Vector<T> term) {
    if (factor == 0) return;
    const Vector<T> weight = splat(static_cast<T>(factor));
    if (factor == 1) {
      sum_ = is_empty_ ? term : hn::Add(sum_, term);
    } else {
      sum_ = is_empty_ ? hn::Mul(term, weight) : hn::MulAdd(term, weight, sum_);
    }
    is_empty_ = false;
  }
  [[nodiscard]] HWY_INLINE Vector<T> sum() const { return sum_; }

 private:
  Vector<T> sum_;
  bool is_empty_ = true;
};

/// out = matrix * in
template <class T, int Points, int N>
HWY_INLINE void to_points(const winograd::Matrix<Points, N>& matrix, const Vector<T> (&in)[N],
                          Vector<T> (&out)[Points]) {
  const auto terms = [&](Index row, Index first, Index step) LAMINA_LAMBDA {
    Combination<T> total;
    unrolled<N>([&](Index j) LAMINA_LAMBDA {
      if (j % step == first) total.add(matrix[row][j], in[j]);
    });
    return total.sum();
  };
  out[0] = terms(0, 0, 1);
  unrolled<(Points - 1) / 2>([&](Index pair) LAMINA_LAMBDA {
    const Vector<T> even = terms(2 * pair + 1, 0, 2);
    const Vector<T> odd = terms(2 * pair + 1, 1, 2);
    out[2 * pair + 1] = hn::Add(even, odd);
    out[2 * pair + 2] = hn::Sub(even, odd);
  });
  out[Points - 1] = terms(Points - 1, 0, 1);
}

/// out = the matrix's transpose * in
template <class T, int Points, int N>
HWY_INLINE void from_points(const winograd::Matrix<Points, N>& matrix,
                            const Vector<T> (&in)[Points], Vector<T> (&out)[N]) {
  unrolled<N>([&](Index j) LAMINA_LAMBDA {
    Combination<T> total;
    if (Points > 1) total.add(matrix[0][j], in[0]);
    total.add(matrix[Points - 1][j], in[Points - 1]);
    unrolled<(Points - 1) / 2>([&](Index pair) LAMINA_LAMBDA {
      const Vector<T> plus = in[2 * pair + 1];
      const Vector<T> minus = in[2 * pair + 2];
      total.add(matrix[2 * pair + 1][j], j % 2 == 0 ? hn::Add(plus, minus) : hn::Sub(plus, minus));
    });
    out[j] = total.sum();
  });
}

/// Calls `apply(in, out, position, access)` for each vector of each repeat.
template <class T, int Inputs, int Outputs, class Apply>
HWY_INLINE void for_lines(const LineTransform<T>& lines, const Apply& apply) {
  const Lines<const T> from = lines.from;
  const Lines<T> to = lines.to;
  const auto run = [&](Range inputs, Range outputs, Index first, Index count,
                       auto access) LAMINA_LAMBDA {
    for (Index repeat = 0; repeat < lines.repeats; ++repeat) {
      const T* source = from.first + repeat * from.next;
      T* destination = to.first + repeat * to.next;
      for (Index i = first; i < count; i += lanes<T>) {
        Vector<T> in[Inputs];
        Vector<T> out[Outputs];
        unrolled<Inputs>([&](Index j) LAMINA_LAMBDA {
          const bool is_present = j >= inputs.begin && j < inputs.end;
          in[j] =
              is_present ? access.load(source + i + (j - inputs.begin) * from.step) : zeros<T>();
        });
        apply(in, out, i, access);
        unrolled<Outputs>([&](Index j) LAMINA_LAMBDA {
          if (j < outputs.end) access.store(out[j], destination + i + j * to.step);
        });
      }
    }
  };
  const Index count = lines.count;
  const Index whole = count / lanes<T> * lanes<T>;
  if (from.present.begin == 0 && from.present.end >= Inputs && to.present.end >= Outputs) {
    run({0, Inputs}, {0, Outputs}, 0, whole, Whole<T>{});
  } else {
    run(from.present, to.present, 0, whole, Whole<T>{});
  }
  if (whole < count) run(from.present, to.present, whole, count, Tail<T>{count - whole});
}

template <class T, int Points>
bool spread(const LineTransform<T>& lines) {
  for_lines<T, Points, Points>(lines, [](const auto& in, auto& out, Index, auto) LAMINA_LAMBDA {
    to_points<T, Points, Points>(winograd::spreading<Points>, in, out);
  });
  return true;
}

template <class T, int Points, int N>
bool evaluate(const LineTransform<T>& lines) {
  for_lines<T, N, Points>(lines, [](const auto& in, auto& out, Index, auto) LAMINA_LAMBDA {
    to_points<T, Points, N>(winograd::evaluation<Points, N>, in, out);
  });
  return true;
}

template <class T, int Points, int N>
bool collect(const LineTransform<T>& lines) {
  const T* bias = lines.bias;
  Vector<T> witness = zeros<T>();
  for_lines<T, Points, N>(
      lines, [&](const auto& in, auto& out, Index i, auto access) LAMINA_LAMBDA {
        from_points<T, Points, N>(winograd::evaluation<Points, N>, in, out);
        // Every point is a term of one of these two outputs, and zero times NaN or infinity is NaN.
        // So this finds any value that is not finite.
        witness = hn::MulAdd(hn::Add(out[0], out[N - 1]), zeros<T>(), witness);
        if (bias == nullptr) return;
        const Vector<T> offset = access.load(bias + i);
        unrolled<N>([&](Index j) LAMINA_LAMBDA { out[j] = hn::Add(out[j], offset); });
      });
  return hn::AllFalse(Tag<T>{}, hn::IsNaN(witness));
}

template <class T, int Points, int N = std::max(Points - 1, 1)>
TransformKernel<T> kernel_of(Transform transform) {
  if (transform.kind == Transform::Kind::spread) return spread<T, Points>;
  if constexpr (N > 2) {
    if (transform.n < N) return kernel_of<T, Points, N - 1>(transform);
  }
  return transform.kind == Transform::Kind::evaluate ? evaluate<T, Points, N>
                                                     : collect<T, Points, N>;
}

template <class T>
TransformKernel<T> transform_kernel(Transform transform) {
  if (transform.points == 8) return kernel_of<T, 8>(transform);
  if (transform.points == 6) return kernel_of<T, 6>(transform);
  return transform.points == 4 ? kernel_of<T, 4>(transform) : kernel_of<T, 1>(transform);
}

template <class T>
void fill(Kernels<T>& table) {
  table.transform_kernel = transform_kernel<T>;
}
