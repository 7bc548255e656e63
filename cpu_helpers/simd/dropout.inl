// DropoutMask's hash, a vector at a time.

template <class D>
HWY_INLINE hn::Vec<D> mix_bits(D d, hn::Vec<D> bits) {
  bits =
      hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(d, DropoutMask::first_multiplier));
  bits =
      hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), hn::Set(d, DropoutMask::second_multiplier));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

template <class T>
void dropout(const MaskBlock& mask, const T* from, Rows rows, T* to) {
  const hn::RebindToUnsigned<IntTag<T>> d;
  const auto wrapped = [&](auto value)
                           LAMINA_LAMBDA { return hn::Set(d, static_cast<std::uint32_t>(value)); };
  const auto low_key = wrapped(mask.key);
  const auto high_key = wrapped(mask.key >> 32U);
  const auto lane_positions = hn::Mul(hn::Iota(d, 0), wrapped(mask.column_step));
  const Vector<T> threshold = splat(static_cast<T>(mask.threshold));
  const Vector<T> scale = splat(static_cast<T>(mask.scale));
  for (Index r = 0; r < rows.count; ++r) {
    for_vectors<T>(rows.columns, [&](Index c, auto access) LAMINA_LAMBDA {
      const auto positions =
          hn::Add(lane_positions, wrapped(mask.first + r + c * mask.column_step));
      const auto hash = mix_bits(d, hn::Add(mix_bits(d, hn::Xor(positions, low_key)), high_key));
      const Vector<T> draw = from_integers<T>(
          hn::BitCast(IntTag<T>{}, hn::ShiftRight<DropoutMask::unused_bits>(hash)));
      const Vector<T> factor = hn::IfThenElseZero(hn::Ge(draw, threshold), scale);
      const Index i = r * rows.stride + c;
      access.store(hn::Mul(access.load(from + i), factor), to + i);
    });
  }
}

template <class T>
void fill(Kernels<T>& table) {
  table.dropout = dropout<T>;
}
