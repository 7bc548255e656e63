#pragma once

#include <algorithm>

#include <lamina/shape.hpp>

namespace lamina {

/// What float16 training multiplies the loss by, so that small gradients do not round to zero. It
/// stays near the largest that does not overflow. It is a power of two, which changes no bits but
/// the exponent's.
struct LossScale {
  static constexpr double floor = 1;
  static constexpr double ceiling = 0x1p24;
  /// How many steps in a row must fit before it tries twice the scale.
  static constexpr Index growth_interval = 2000;

  double value = 0x1p16;
  /// Since the value last changed.
  Index clean_steps = 0;
  Index skipped_steps = 0;

  void note_clean_step() {
    if (++clean_steps < growth_interval) return;
    value = std::min(2 * value, ceiling);
    clean_steps = 0;
  }

  /// Only above the floor.
  void note_overflow() {
    value /= 2;
    clean_steps = 0;
    ++skipped_steps;
  }

  friend bool operator==(const LossScale&, const LossScale&) = default;
};

}  // namespace lamina
