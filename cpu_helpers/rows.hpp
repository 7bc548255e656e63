#pragma once

#include "core/arithmetic.hpp"

namespace lamina::cpu {

constexpr Index cache_line = 64;
template <class T>
constexpr Index line_values = cache_line / sizeof(T);

/// A stride of at least `values` that is an odd number of cache lines, so that consecutive rows
/// fall in different sets of the cache.
template <class T>
[[nodiscard]] Index staggered(Index values) {
  return (ceil_div(values, line_values<T>) | 1) * line_values<T>;
}

/// A block of a row-major matrix. A channels-last batch is one of [pixels, channels].
struct Rows {
  Index count = 0;
  Index columns = 0;
  Index stride = columns;
};

}  // namespace lamina::cpu
