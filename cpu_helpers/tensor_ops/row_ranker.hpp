#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <numeric>
#include <type_traits>
#include <utility>

#include "core/arithmetic.hpp"
#include "cpu_helpers/tensor_ops/tensor_kernels.hpp"

namespace lamina::cpu {

/// Finds the top k of one row after another, in time that is linear in the row's length whatever
/// its values. It holds the scratch memory of one thread.
template <class T>
class RowRanker {
 public:
  RowRanker(const TensorKernels<T>& kernels, Index length, Index k)
      : kernels_(kernels),
        length_(length),
        k_(k),
        keys_(std::make_unique_for_overwrite<Key[]>(length + key_padding + groups())),
        positions_(std::make_unique_for_overwrite<Position[]>(2 * length)),
        entries_(length > most_compared ? std::make_unique_for_overwrite<Entry[]>(2 * length)
                                        : nullptr) {}

  void rank(const T* row, T* values, Index* indices) {
    Key* keys = keys_.get();
    kernels_.make_keys(row, length_, keys);
    if (2 * groups() > length_) {
      std::copy_n(sort(keys, length_), k_, indices);
    } else {
      Position* candidates = positions_.get() + length_;
      const Index count = kernels_.find_at_least(keys, length_, least_candidate(), candidates);
      for (Index i = 0; i < count; ++i) keys[i] = keys[candidates[i]];
      const Position* order = sort(keys, count);
      for (Index i = 0; i < k_; ++i) indices[i] = candidates[order[i]];
    }
    for (Index i = 0; i < k_; ++i) values[i] = row[indices[i]];
  }

 private:
  using Key = OrderKey<T>;
  using Digits = std::make_unsigned_t<Key>;

  struct Entry {
    Digits digits;  // ascending where keys descend
    Position position;
  };

  static constexpr Index most_compared = 160;  // for more, a radix sort beats comparing all pairs
  static constexpr Index most_with_byte_digits = 2048;

  [[nodiscard]] Index groups() const { return round_up(2 * k_, kernels_.lanes); }

  /// Gives a threshold that rules most keys out: the k-th largest of the groups' maxima. At least k
  /// keys reach it. With 2k groups and values in no special order, only about 1.4k do.
  Key least_candidate() {
    Key* maxima = keys_.get() + length_ + key_padding;
    kernels_.group_maxima(keys_.get(), length_, groups(), maxima);
    return maxima[sort(maxima, groups())[k_ - 1]];
  }

  /// Positions from the largest key down, with ties in order. They last until the next call.
  const Position* sort(const Key* keys, Index count) {
    if (count <= most_compared) {
      kernels_.sort_few(keys, count, positions_.get());
    } else if (count <= most_with_byte_digits) {
      radix_sort<8>(keys, count);
    } else {
      radix_sort<11>(keys, count);
    }
    return positions_.get();
  }

  /// A radix sort from the lowest digit up. Each pass is stable, which keeps ties in order.
  template <int DigitBits>
  void radix_sort(const Key* keys, Index count) {
    constexpr int passes = ceil_div(8 * sizeof(Key), DigitBits);
    constexpr Digits radix = Digits{1} << DigitBits;
    const auto digit = [](Entry entry, int pass) {
      return (entry.digits >> (pass * DigitBits)) % radix;
    };
    Entry* from = entries_.get();
    Entry* to = from + count;
    std::array<std::array<Position, radix>, passes> places{};
    for (Position i = 0; i < count; ++i) {
      const Entry entry{static_cast<Digits>(keys[i]) ^ (~Digits{0} >> 1U), i};
      from[i] = entry;
#pragma GCC unroll 8
      for (int pass = 0; pass < passes; ++pass) ++places[pass][digit(entry, pass)];
    }
    for (auto& place : places) std::exclusive_scan(place.begin(), place.end(), place.begin(), 0);
    for (int pass = 0; pass < passes - 1; ++pass) {
      for (Index i = 0; i < count; ++i) to[places[pass][digit(from[i], pass)]++] = from[i];
      std::swap(from, to);
    }
    Position* order = positions_.get();
    for (Index i = 0; i < count; ++i) {
      order[places.back()[digit(from[i], passes - 1)]++] = from[i].position;
    }
  }

  const TensorKernels<T>& kernels_;
  Index length_;
  Index k_;
  std::unique_ptr<Key[]> keys_;            // the row's, then the groups' maxima
  std::unique_ptr<Position[]> positions_;  // a sort's result, then the candidates
  std::unique_ptr<Entry[]> entries_;       // both sides of a radix pass
};

}  // namespace lamina::cpu
