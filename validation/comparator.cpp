#include "validation/comparator.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/threads.hpp"

namespace lamina::validation {
namespace {

/// The first NaN is worse than anything.
bool is_worse(double error, double than) { return !(error <= than) && !std::isnan(than); }

template <class Measure>
Difference worst_of(Index count, int threads, const Measure& measure) {
  const Blocks parts(count, Index{1} << 16);
  std::vector<Difference> worst(parts.count());
  parallel_for(threads, parts.count(), Denormals::keep, [&](Index part, int /*worker*/) {
    const Range range = parts[part];
    Difference found{0, range.begin};
    for (Index i = range.begin; i < range.end; ++i) {
      if (const double error = measure(i); is_worse(error, found.error)) found = {error, i};
    }
    worst[part] = found;
  });
  Difference overall;
  for (const Difference& found : worst) {
    if (is_worse(found.error, overall.error)) overall = found;
  }
  return overall;
}

template <class A, class B>
Difference compare_values(std::span<const A> actual, std::span<const B> expected, double scale,
                          const std::optional<ElementwiseLimits>& elementwise, int threads) {
  const auto distance = [=](Index i) {
    return std::abs(static_cast<double>(actual[i]) - expected[i]);
  };
  if (elementwise) {
    return worst_of(
        std::ssize(actual), threads, [&, least = elementwise->min_absolute_error](Index i) {
          if (distance(i) == 0 || distance(i) < least) return 0.0;
          return distance(i) / (std::abs(static_cast<double>(actual[i])) + std::abs(expected[i]));
        });
  }
  Difference worst = worst_of(std::ssize(actual), threads, distance);
  if (worst.error != 0) worst.error /= scale;
  return worst;
}

}  // namespace

double worse(double left, double right) { return is_worse(right, left) ? right : left; }

double largest_magnitude(TensorView tensor, int threads) {
  return with_float_type(tensor.dtype(), [&]<class T>() {
    const std::span<const T> values = tensor.values<T>();
    return worst_of(tensor.size(), threads, [=](Index i) -> double { return std::abs(values[i]); })
        .error;
  });
}

bool is_nearly_all_zero(TensorView tensor, double real_share) {
  const auto real = static_cast<Index>(real_share * static_cast<double>(tensor.size()));
  return with_float_type(tensor.dtype(), [&]<class T>() {
    Index others = 0;
    return std::ranges::none_of(tensor.values<T>(),
                                [&](T value) { return value != 0 && ++others * 100 >= real; });
  });
}

Difference compare(TensorView actual, TensorView expected, double scale,
                   const std::optional<ElementwiseLimits>& elementwise, int threads) {
  return with_float_type(actual.dtype(), [&]<class A>() {
    return with_float_type(expected.dtype(), [&]<class B>() {
      return compare_values(actual.values<A>(), expected.values<B>(), scale, elementwise, threads);
    });
  });
}

}  // namespace lamina::validation
