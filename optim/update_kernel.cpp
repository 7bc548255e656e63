#include "optim/update_kernel.hpp"

#include <algorithm>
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

/// Moves a running mean towards `value`.
template <class T>
T blend(T& mean, double decay, T value) {
  return mean = static_cast<T>(decay) * mean + static_cast<T>(1 - decay) * value;
}

/// Updates the state at position i, and returns what the gradient `g` adds to the value.
template <class T>
T change_of(const UpdateRule& rule, const FlatParameters& flat, Index i, T g) {
  const auto state = [&](std::size_t slot) -> T& { return static_cast<T*>(flat.state[slot])[i]; };
  const auto rate = static_cast<T>(rule.rate);
  const auto momentum = static_cast<T>(rule.momentum);
  if (rule.kind == UpdateRule::Kind::sgd) return -rate * g;
  if (rule.kind == UpdateRule::Kind::nesterovs) {
    state(0) = momentum * state(0) - rate * g;
    return momentum * state(0) - rate * g;
  }
  const T root = std::sqrt(blend(state(0), rule.square_decay, g * g));
  const T mean = rule.kind == UpdateRule::Kind::adam ? blend(state(1), rule.momentum, g) : g;
  return static_cast<T>(-rule.rate * mean * rule.mean_correction /
                        (root * rule.root_correction + rule.eps));
}

template <class T>
void update_segment(UpdateRule rule, const Segment& segment, const FlatParameters& flat) {
  rule.rate *= segment.rate_factor;
  const auto decay = static_cast<T>(rule.rate * segment.weight_decay);
  T* values = static_cast<T*>(flat.values);
  const T* gradients = static_cast<const T*>(flat.gradients);
  const Index row = segment.lazy_row > 0 ? segment.lazy_row : segment.range.size();
  for (Index first = segment.range.begin; first < segment.range.end; first += row) {
    if (segment.lazy_row > 0 && std::count(gradients + first, gradients + first + row, 0) == row) {
      continue;
    }
    for (Index i = first; i < first + row; ++i) {
      const double gradient = rule.gradient_scale * gradients[i];
      const auto g =
          static_cast<T>(std::clamp(gradient, -rule.gradient_limit, rule.gradient_limit));
      values[i] += change_of(rule, flat, i, g) - decay * values[i];
    }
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

void UpdateKernel::scale_gradients(const FlatParameters& parameters, double factor) const {
  with_float_type(parameters.dtype, [&]<class T>() {
    for (const Segment& segment : parameters.segments) {
      T* gradients = advance<T>(parameters.gradients, segment.range.begin);
      for (T& gradient : std::span(gradients, segment.range.size()))
        gradient *= static_cast<T>(factor);
    }
  });
}

double UpdateKernel::squared_norm(const FlatParameters& parameters) const {
  double sum = 0;
  with_float_type(parameters.dtype, [&]<class T>() {
    for (const Segment& segment : parameters.segments) {
      for (Index i = segment.range.begin; i < segment.range.end; ++i) {
        const double gradient = static_cast<const T*>(parameters.gradients)[i];
        sum += gradient * gradient;
      }
    }
  });
  return sum;
}

void UpdateKernel::update(const UpdateRule& rule, const FlatParameters& parameters) const {
  for (const Segment& segment : parameters.segments) {
    with_float_type(parameters.dtype,
                    [&]<class T>() { update_segment<T>(rule, segment, parameters); });
  }
}

}  // namespace lamina
