// Rounding to the half types, and the copies that feed the bfloat16 instructions.

using BitsTag = LanesOf<float, std::uint32_t>;
using Bits = hn::Vec<BitsTag>;

HWY_INLINE Bits bits_of(Vector<float> x) { return hn::BitCast(BitsTag{}, x); }
HWY_INLINE Vector<float> from_bits(Bits bits) { return hn::BitCast(Tag<float>{}, bits); }
HWY_INLINE Bits splat_bits(std::uint32_t bits) { return hn::Set(BitsTag{}, bits); }

/// The upper half of each lane is x as bfloat16, and the lower half is left over. A NaN is made
/// quiet, since its payload may lie in the lower half alone.
HWY_INLINE Bits with_bfloat16_above(Vector<float> x) {
  const Bits bits = bits_of(x);
  const Bits is_odd = hn::And(hn::ShiftRight<16>(bits), splat_bits(1));
  return hn::IfThenElse(hn::RebindMask(BitsTag{}, hn::IsNaN(x)), hn::Or(bits, splat_bits(0x400000)),
                        hn::Add(hn::Add(bits, splat_bits(0x7FFF)), is_odd));
}

HWY_INLINE Vector<float> to_bfloat16(Vector<float> x) {
  return from_bits(hn::And(with_bfloat16_above(x), splat_bits(0xFFFF0000)));
}

/// Next to a number that is 2^13 times as large, a value keeps just the bits that float16 has. Its
/// subnormals are normal in float32, so they survive a region that flushes denormals.
HWY_INLINE Vector<float> to_float16(Vector<float> x) {
  constexpr float least_normal = 0x1p-14F;
  constexpr float least_overflow = 65520;
  const Vector<float> infinity = splat(std::numeric_limits<float>::infinity());
  const Vector<float> size = hn::Abs(x);
  const Vector<float> power = hn::Max(hn::And(size, infinity), splat(least_normal));
  const Vector<float> large = hn::Mul(power, splat(0x1p13F));
  const Vector<float> near = hn::Sub(hn::Add(size, large), large);
  return hn::CopySignToAbs(hn::IfThenElse(hn::Ge(size, splat(least_overflow)), infinity, near), x);
}

void round_to_half(Precision precision, const float* from, Index count, float* to) {
  const auto run = [=](const auto& round) LAMINA_LAMBDA {
    for_vectors<float>(count, [=](Index i, auto access) LAMINA_LAMBDA {
      access.store(round(access.load(from + i)), to + i);
    });
  };
  if (precision == Precision::bfloat16) {
    run([](Vector<float> x) LAMINA_LAMBDA { return to_bfloat16(x); });
  } else {
    run([](Vector<float> x) LAMINA_LAMBDA { return to_float16(x); });
  }
}

HWY_INLINE Vector<float> paired(Vector<float> low, Vector<float> high) {
  return from_bits(
      hn::Or(hn::ShiftRight<16>(with_bfloat16_above(low)), bits_of(to_bfloat16(high))));
}

/// The values of two vectors, in order, as one vector of pairs.
HWY_INLINE Vector<float> narrowed(Vector<float> first, Vector<float> second) {
#if HWY_TARGET == HWY_SCALAR
  return paired(first, second);
#else
  const hn::Repartition<std::uint16_t, BitsTag> halves;
  return hn::BitCast(Tag<float>{},
                     hn::ConcatOdd(halves, hn::BitCast(halves, with_bfloat16_above(second)),
                                   hn::BitCast(halves, with_bfloat16_above(first))));
#endif
}

void pair_columns(const float* from, Rows rows, Pair* to, Index to_stride) {
  constexpr Index width = lanes<float>;
  if (rows.stride == rows.columns && rows.columns == 2 * to_stride) {
    rows = {1, rows.count * rows.columns};
  }
  const Whole<float> whole;
  const Index rest = rows.columns % (2 * width);
  const Index end = rows.columns - rest;
  for (Index r = 0; r < rows.count; ++r) {
    const float* row = from + r * rows.stride;
    Pair* pairs = to + r * to_stride;
    for (Index c = 0; c < end; c += 2 * width) {
      whole.store(narrowed(whole.load(row + c), whole.load(row + c + width)), pairs + c / 2);
    }
    if (rest == 0) continue;
    const Vector<float> first = Tail<float>{std::min(rest, width)}.load(row + end);
    const Vector<float> second =
        rest > width ? Tail<float>{rest - width}.load(row + end + width) : zeros<float>();
    Tail<float>{ceil_div(rest, 2)}.store(narrowed(first, second), pairs + end / 2);
  }
}

void pair_rows(const float* low, const float* high, Rows rows, Pair* to, Index to_stride) {
  if (rows.stride == rows.columns && rows.columns == to_stride) {
    rows = {1, rows.count * rows.columns};
  }
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<float>(rows.columns, [=](Index c, auto access) LAMINA_LAMBDA {
      const Index i = r * rows.stride + c;
      const Vector<float> above = high == nullptr ? zeros<float>() : access.load(high + i);
      access.store(paired(access.load(low + i), above), to + r * to_stride + c);
    });
  }
}

void store_sums(const float* sums, Rows rows, SumsMap<float> map, float* to, Index to_stride) {
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<float>(rows.columns, [=](Index c, auto access) LAMINA_LAMBDA {
      Vector<float> sum = access.load(sums + r * rows.stride + c);
      if (map.scale != nullptr) sum = hn::Mul(sum, access.load(map.scale + c));
      if (map.bias != nullptr) sum = hn::Add(sum, access.load(map.bias + c));
      access.store(clamped<float>(sum, map.clamp), to + r * to_stride + c);
    });
  }
}

void fill(Kernels<float>& table) {
  table.round_to_half = round_to_half;
  table.pair_columns = pair_columns;
  table.pair_rows = pair_rows;
  table.store_sums = store_sums;
}
