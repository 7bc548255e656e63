// Vector types, and loops that write a body once for whole vectors and for the tail.

#undef LAMINA_LAMBDA
/// Lambdas do not inherit their function's instruction set on every compiler.
#define LAMINA_LAMBDA HWY_ATTR __attribute__((always_inline))

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
/// As many of `Value` as a vector of T has lanes.
template <class T, class Value>
using LanesOf = hn::Rebind<Value, Tag<T>>;
template <class T>
using IntTag = LanesOf<T, std::int32_t>;

template <class T>
constexpr Index lanes = hn::MaxLanes(Tag<T>{});

template <class T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(Tag<T>{}, value);
}

template <class T>
HWY_INLINE Vector<T> zeros() {
  return hn::Zero(Tag<T>{});
}

template <class T>
HWY_INLINE T sum_of(Vector<T> vector) {
  return hn::GetLane(hn::SumOfLanes(Tag<T>{}, vector));
}

template <class T>
HWY_INLINE Vector<T> from_integers(hn::Vec<IntTag<T>> integers) {
  if constexpr (sizeof(T) == sizeof(std::int32_t)) {
    return hn::ConvertTo(Tag<T>{}, integers);
  } else {
    return hn::PromoteTo(Tag<T>{}, integers);
  }
}

template <class T>
HWY_INLINE hn::Vec<IntTag<T>> to_integers(Vector<T> vector) {
  if constexpr (sizeof(T) == sizeof(std::int32_t)) {
    return hn::ConvertTo(IntTag<T>{}, vector);
  } else {
    return hn::DemoteTo(IntTag<T>{}, vector);
  }
}

template <class T>
HWY_INLINE Vector<double> widened(hn::Vec<LanesOf<double, T>> values) {
  if constexpr (sizeof(T) == sizeof(double)) {
    return values;
  } else {
    return hn::PromoteTo(Tag<double>{}, values);
  }
}

template <class T>
HWY_INLINE Vector<T> clamped(Vector<T> x, Clamp<T> clamp) {
  const Vector<T> raised = hn::IfThenElse(hn::Lt(x, splat(clamp.low)), splat(clamp.low), x);
  return hn::IfThenElse(hn::Gt(x, splat(clamp.high)), splat(clamp.high), raised);
}

/// Brings a line to the second-level cache. The address need not be valid.
HWY_INLINE void fetch_soon(const void* address) { __builtin_prefetch(address, 0, 2); }

/// Also takes the line from any other core, which a store would otherwise have to wait for.
template <class T>
HWY_INLINE void fetch_to_write(const T* address) {
#if HWY_ARCH_X86_64
  // The builtin would only read, since Highway's targets do not name this instruction. The
  // address is a register operand, which Clang takes too.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

template <class T>
HWY_INLINE void fetch_soon(const T* values, Index count) {
  for (Index i = 0; i < count; i += cache_line / sizeof(T)) fetch_soon(values + i);
}

/// For a loop that goes through memory in order, but computes so much that few loads are under way.
template <class T>
HWY_INLINE void fetch_ahead(const T* place) {
  fetch_soon(place + 4096 / sizeof(T));
}

/// Access to a whole vector of memory.
template <class T>
struct Whole {
  template <class Value>
  HWY_INLINE auto load(const Value* from) const {
    return hn::LoadU(LanesOf<T, Value>{}, from);
  }
  HWY_INLINE void store(Vector<T> vector, T* to) const { hn::StoreU(vector, Tag<T>{}, to); }
  HWY_INLINE Vector<T> select(Vector<T> inside, Vector<T> /*outside*/) const { return inside; }
};

/// Access to the first `count` lanes. It touches no memory past them, and loads zeros there.
template <class T>
struct Tail {
  Index count;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !HWY_IS_ASAN
  template <class Value>
  HWY_INLINE auto load(const Value* from) const {
    return hn::MaskedLoad(hn::FirstN(LanesOf<T, Value>{}, count), LanesOf<T, Value>{}, from);
  }
  HWY_INLINE void store(Vector<T> vector, T* to) const {
    hn::BlendedStore(vector, hn::FirstN(Tag<T>{}, count), Tag<T>{}, to);
  }
#else
  // There is no masked access, or none that AddressSanitizer can see. A copy of unknown length is
  // slow anyway, and inlined in every unrolled loop it would be most of the code.
  template <class Value>
  HWY_NOINLINE auto load(const Value* from) const {
    Value values[lanes<T>] = {};
    std::memcpy(values, from, std::min(count, lanes<T>) * sizeof(Value));
    return hn::LoadU(LanesOf<T, Value>{}, values);
  }
  HWY_NOINLINE void store(Vector<T> vector, T* to) const {
    T values[lanes<T>];
    hn::StoreU(vector, Tag<T>{}, values);
    std::memcpy(to, values, std::min(count, lanes<T>) * sizeof(T));
  }
#endif
  HWY_INLINE Vector<T> select(Vector<T> inside, Vector<T> outside) const {
    return hn::IfThenElse(hn::FirstN(Tag<T>{}, count), inside, outside);
  }
};

/// Calls `body(position, access)` for each vector of `count` values.
template <class T, class Body>
HWY_INLINE void for_vectors(Index count, const Body& body) {
  Index i = 0;
  for (; i + lanes<T> <= count; i += lanes<T>) body(i, Whole<T>{});
  if (i < count) body(i, Tail<T>{count - i});
}

/// Calls `body.operator()<Vectors>(position, access)`, with `Most` vectors at a time while it can.
template <class T, int Most, class Body>
HWY_INLINE void for_strips(Index count, const Body& body) {
  Index i = 0;
  for (; i + Most * lanes<T> <= count; i += Most * lanes<T>) {
    body.template operator()<Most>(i, Whole<T>{});
  }
  for_vectors<T>(count - i, [&](Index rest, auto access)
                                LAMINA_LAMBDA { body.template operator()<1>(i + rest, access); });
}

/// Calls `body(i)` for each i below `Count`, unrolled, so that arrays of vectors stay in registers.
template <int Count, class Body>
HWY_INLINE void unrolled(const Body& body) {
#pragma GCC unroll 64
  for (Index i = 0; i < Count; ++i) body(i);
}

/// The same as `for_vectors` over a block, for a body that does not care where rows end.
template <class T, class Body>
HWY_INLINE void for_block(Rows rows, const Body& body) {
  if (rows.stride == rows.columns) rows = {1, rows.count * rows.columns};
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<T>(rows.columns,
                   [&](Index c, auto access) LAMINA_LAMBDA { body(r * rows.stride + c, access); });
  }
}
