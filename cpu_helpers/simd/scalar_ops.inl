// A tensor with a scalar: one loop over memory, for any operation on a group of vectors.

template <class T>
constexpr Index group_values = lanes<T> * std::tuple_size_v<Group<T>>;

constexpr Index line_bytes = 64;

template <class T, class Operation>
HWY_NOINLINE void map_groups(const T* from, Index count, Stores stores, T* to,
                             const Operation& shared) {
  const Tag<T> tag;
  const Operation operation = shared;  // which the stores cannot alias
  // The hardware's prefetcher stops at each page. Addresses past the end are harmless to it.
  constexpr std::uintptr_t ahead = 2048;
  for (Index i = 0; i < count; i += group_values<T>) {
    for (std::uintptr_t byte = 0; byte < sizeof(Group<T>); byte += line_bytes) {
      hwy::Prefetch(
          reinterpret_cast<const T*>(std::bit_cast<std::uintptr_t>(from + i) + ahead + byte));
    }
    Group<T> group;
#pragma GCC unroll 4
    for (std::size_t v = 0; v < group.size(); ++v)
      group[v] = hn::LoadU(tag, from + i + v * lanes<T>);
    group = operation(group);
#pragma GCC unroll 4
    for (std::size_t v = 0; v < group.size(); ++v) {
      if (stores == Stores::streaming) {
        hn::Stream(group[v], tag, to + i + v * lanes<T>);
      } else {
        hn::StoreU(group[v], tag, to + i + v * lanes<T>);
      }
    }
  }
}

/// Handles fewer values than a group. They are padded with ones, for which no operation takes a
/// slow path.
template <class T, class Operation>
void map_few(const T* from, Index count, T* to, const Operation& operation) {
  if (count == 0) return;
  std::array<T, group_values<T>> values;
  values.fill(1);
  std::copy_n(from, count, values.data());
  map_groups(values.data(), group_values<T>, Stores::cached, values.data(), operation);
  std::copy_n(values.data(), count, to);
}

template <class T, class Operation>
void map(const T* from, Index count, Stores stores, T* to, const Operation& operation) {
  // Streaming stores must be aligned, and fill a cache line soonest if a group starts one.
  constexpr std::uintptr_t alignment = std::min<Index>(line_bytes, sizeof(Group<T>));
  const auto gap = static_cast<Index>(-std::bit_cast<std::uintptr_t>(to) % alignment / sizeof(T));
  const bool worth_aligning = stores == Stores::streaming || count > 32 * group_values<T>;
  const Index head = worth_aligning ? std::min(gap, count) : 0;
  const Index tail = count - (count - head) % group_values<T>;
  map_few(from, head, to, operation);
  map_groups(from + head, tail - head, stores, to + head, operation);
  map_few(from + tail, count - tail, to + tail, operation);
  if (stores == Stores::streaming) hwy::FlushStream();
}

/// The same for a function of one vector.
template <class T, class Function>
void map_vectors(const T* from, Index count, Stores stores, T* to, const Function& function) {
  map(from, count, stores, to, [function](const Group<T>& x) LAMINA_LAMBDA {
    return Group<T>{function(x[0]), function(x[1]), function(x[2]), function(x[3])};
  });
}

template <class T>
void raise(T exponent, const T* from, Index count, Stores stores, T* to) {
  const auto each = [&](const auto& function) { map_vectors(from, count, stores, to, function); };
  // The commonest exponents are one instruction, which is also correctly rounded.
  if (exponent == 2) return each([](Vector<T> x) LAMINA_LAMBDA { return hn::Mul(x, x); });
  if (exponent == -1) {
    return each([](Vector<T> x) LAMINA_LAMBDA { return hn::Div(splat<T>(1), x); });
  }
  if (exponent == T{0.5}) {
    return each([](Vector<T> x) LAMINA_LAMBDA {  // unlike the root, positive at -0.0 and -infinity
      const Vector<T> infinity = splat(std::numeric_limits<T>::infinity());
      return hn::IfThenElse(hn::Eq(x, hn::Neg(infinity)), infinity, hn::Abs(hn::Sqrt(x)));
    });
  }
  if (std::abs(exponent) <= Power<T>::largest_exponent) {
    return map(from, count, stores, to, Power<T>(exponent));
  }
  for (Index i = 0; i < count; ++i) to[i] = std::pow(from[i], exponent);
}

template <class T>
void apply_scalar(ScalarOp op, T scalar, const T* from, Index count, Stores stores, T* to) {
  const auto each = [&](const auto& function) { map_vectors(from, count, stores, to, function); };
  switch (op) {
    case ScalarOp::add:
      return each([scalar](Vector<T> x) LAMINA_LAMBDA { return hn::Add(x, splat(scalar)); });
    case ScalarOp::subtract:
      return each([scalar](Vector<T> x) LAMINA_LAMBDA { return hn::Sub(x, splat(scalar)); });
    case ScalarOp::multiply:
      return each([scalar](Vector<T> x) LAMINA_LAMBDA { return hn::Mul(x, splat(scalar)); });
    case ScalarOp::divide:
      return each([scalar](Vector<T> x) LAMINA_LAMBDA { return hn::Div(x, splat(scalar)); });
    case ScalarOp::power: return raise(scalar, from, count, stores, to);
  }
}
