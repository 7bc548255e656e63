#include "core/random.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#include "core/dtype.hpp"

namespace lamina {
namespace {

/// std::log may differ in its last bit from one library to the next, so this sums atanh's series.
double portable_log(double value) {
  int exponent = 0;
  double mantissa = std::frexp(value, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int power = 21; power >= 1; power -= 2) series = series * (ratio * ratio) + 1.0 / power;
  return 2 * ratio * series + exponent * std::numbers::ln2;
}

template <class Draw>
Tensor drawn_tensor(const Shape& shape, DType dtype, const Draw& draw) {
  Tensor tensor(shape, dtype);
  with_type(dtype, [&]<class T>() {
    for (T& value : tensor.values<T>()) value = static_cast<T>(draw());
  });
  return tensor;
}

}  // namespace

// Marsaglia's polar method, which yields two numbers at a time.
double Random::normal() {
  if (const std::optional<double> spare = std::exchange(spare_normal_, std::nullopt)) return *spare;
  while (true) {
    const double x = 2 * uniform() - 1;
    const double y = 2 * uniform() - 1;
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double scale = std::sqrt(-2 * portable_log(square) / square);
    spare_normal_ = y * scale;
    return x * scale;
  }
}

void Random::shuffle(std::span<Index> values) {
  for (Index last = std::ssize(values) - 1; last > 0; --last) {
    std::swap(values[last], values[below(last + 1)]);
  }
}

Tensor Random::uniform_tensor(const Shape& shape, DType dtype, double low, double high) {
  return drawn_tensor(shape, dtype, [&] { return low + (high - low) * uniform(); });
}

Tensor Random::normal_tensor(const Shape& shape, DType dtype, double mean, double deviation) {
  return drawn_tensor(shape, dtype,
                      [&] { return deviation == 0 ? mean : mean + deviation * normal(); });
}

Tensor Random::class_ids(Index count, Index classes) {
  return drawn_tensor({count}, DType::int64, [&] { return below(classes); });
}

}  // namespace lamina
