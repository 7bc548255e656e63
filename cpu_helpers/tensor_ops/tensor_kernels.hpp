#pragma once

// The vector code behind <lamina/tensor_ops.hpp>, as a table for each instruction set.

#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>

#include <lamina/tensor_ops.hpp>

namespace lamina::cpu {

/// An integer that orders the values of T as top-k does.
template <class T>
using OrderKey = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
/// A place in a row.
using Position = std::int32_t;

/// The kernels read and write whole vectors of keys, so their arrays need this much spare room.
constexpr Index key_padding = 16;

/// `streaming` stores bypass the cache, and so do not first read what they overwrite.
enum class Stores { cached, streaming };

template <class T>
struct TensorKernels {
  using Key = OrderKey<T>;

  Index lanes;

  /// `to` may be `from`.
  void (*apply_scalar)(ScalarOp op, T scalar, const T* from, Index count, Stores stores, T* to);

  /// Fills the last vector up with a key that is below that of any value.
  void (*make_keys)(const T* values, Index count, Key* keys);
  /// maxima[g] is the largest of keys[g], keys[g + groups] and so on. `groups` is a multiple of
  /// `lanes`, and at most `count`.
  void (*group_maxima)(const Key* keys, Index count, Index groups, Key* maxima);
  /// Lists the positions of the keys that reach `least`, in order, and returns how many there are.
  Index (*find_at_least)(const Key* keys, Index count, Key least, Position* positions);
  /// Lists the positions from the largest key down, with ties in order. It compares all pairs.
  void (*sort_few)(const Key* keys, Index count, Position* order);
};

struct TensorKernelSet {
  std::string_view name;
  std::tuple<TensorKernels<float>, TensorKernels<double>> tables;

  template <class T>
  [[nodiscard]] const TensorKernels<T>& kernels() const {
    return std::get<TensorKernels<T>>(tables);
  }
};

/// Those that this machine can run, best first. There is always one.
[[nodiscard]] std::span<const TensorKernelSet> tensor_kernel_sets();

}  // namespace lamina::cpu
