#include "optim/update_kernel.hpp"

#include <cmath>

#include "core/dtype.hpp"

namespace lamina {
namespace {

template <class T>
double regularize_segment(const Segment& segment, const T* values, T* gradients) {
  if (!segment.is_penalised()) return 0;
  double penalty = 0;
  for (Index i = segment.range.begin; i < segment.range.end; ++i) {
    const double w = values[i];
    const double sign = w == 0 ? 0 : std::copysign(1.0, w);
    penalty += segment.l1 * std::abs(w) + segment.l2 * w * w / 2;
    if (gradients != nullptr) gradients[i] += static_cast<T>(segment.l1 * sign + segment.l2 * w);
  }
  return penalty;
}

template <class T>
void update_segment(const UpdateRule& rule, const Segment& segment, const FlatParameters& flat) {
  const auto rate = static_cast<T>(rule.rate);
  const auto momentum = static_cast<T>(rule.momentum);
  const auto decay = static_cast<T>(rule.rate * segment.weight_decay);
  T* values = static_cast<T*>(flat.values);
  for (Index i = segment.range.begin; i < segment.range.end; ++i) {
    T change = -rate * static_cast<const T*>(flat.gradients)[i];
    if (rule.kind == UpdateRule::Kind::nesterovs) {
      T& velocity = static_cast<T*>(flat.state[0])[i];
      velocity = momentum * velocity + change;
      change += momentum * velocity;
    }
    values[i] += change - decay * values[i];
  }
}

}  // namespace

double UpdateKernel::regularize(const FlatParameters& parameters) const {
  double penalty = 0;
  for (const Segment& segment : parameters.segments) {
    penalty += with_float_type(parameters.dtype, [&]<class T>() {
      return regularize_segment(segment, static_cast<const T*>(parameters.values),
                                static_cast<T*>(parameters.gradients));
    });
  }
  return penalty;
}

void UpdateKernel::update(const UpdateRule& rule, const FlatParameters& parameters) const {
  for (const Segment& segment : parameters.segments) {
    with_float_type(parameters.dtype,
                    [&]<class T>() { update_segment<T>(rule, segment, parameters); });
  }
}

}  // namespace lamina
