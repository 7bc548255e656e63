#include "layers/builtin/pooling.hpp"

#include <algorithm>
#include <cmath>

#include <lamina/layers/global_pool.hpp>
#include <lamina/layers/pool1d.hpp>
#include <lamina/layers/pool2d.hpp>
#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

/// The part of a window that is not padding.
struct Cells {
  Index plane;
  Range rows;
  Range columns;
};

Range reach_of(const WindowAxis& axis, Index output) {
  const Index first = output * axis.stride - axis.before;
  return {std::max<Index>(first, 0), std::min(first + axis.kernel, axis.input)};
}

template <class T>
class PoolingReference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    this->out_.each_plane([&](Index plane) {
      for_outputs(step, plane, [&](Index o, const Cells& window) {
        if (settings_.mode == PoolMode::max) {
          step.output()[o] = step.input()[winner(step.input(), window)];
        } else {
          double sum = 0;
          for_window(window, [&](Index i) { sum += step.input()[i]; });
          step.output()[o] = static_cast<T>(sum) / divisor(window);
        }
      });
    });
  }

  void backward(Operands<T> step) const override {
    T* gradient = step.input_gradient();
    this->in_.each_plane([&](Index plane) {
      std::fill_n(gradient + plane * this->in_.pixels, this->in_.pixels, T{0});
      for_outputs(step, plane, [&](Index o, const Cells& window) {
        if (settings_.mode == PoolMode::max) {
          gradient[winner(step.input(), window)] += step.output_gradient()[o];
        } else {
          const T share = step.output_gradient()[o] / divisor(window);
          for_window(window, [&](Index i) { gradient[i] += share; });
        }
      });
    });
  }

  /// Calls `visit(output position, its window)` for each output of one plane.
  template <class Visit>
  void for_outputs(Operands<T> step, Index plane, const Visit& visit) const {
    const auto [rows, columns] =
        window_of_example(this->layer_, step.lengths(), plane / this->in_.channels);
    for (Index i = 0; i < rows.output; ++i) {
      for (Index j = 0; j < columns.output; ++j) {
        visit((plane * rows.output + i) * window_.columns.output + j,
              Cells{plane, reach_of(rows, i), reach_of(columns, j)});
      }
    }
  }

  /// Calls `visit(input position)` for the cells of a window, in row-major order.
  template <class Visit>
  void for_window(const Cells& window, const Visit& visit) const {
    for (Index y = window.rows.begin; y < window.rows.end; ++y) {
      for (Index x = window.columns.begin; x < window.columns.end; ++x) {
        visit((window.plane * window_.rows.input + y) * window_.columns.input + x);
      }
    }
  }

  /// The first maximum, unless there is a NaN.
  [[nodiscard]] Index winner(const T* input, const Cells& window) const {
    Index best = -1;
    for_window(window, [&](Index i) {
      if (best < 0 || input[i] > input[best] || std::isnan(input[i])) best = i;
    });
    return best;
  }

  [[nodiscard]] T divisor(const Cells& window) const {
    return static_cast<T>(settings_.count_padding ? window_.taps()
                                                  : window.rows.size() * window.columns.size());
  }

  PoolRule settings_ = pool_rule_of(this->layer_);
  const Window& window_ = window_of(this->layer_);
};

}  // namespace

PoolRule pool_rule_of(const Layer& layer) {
  if (const auto* pool = layer.config.get_if<Pool1D>()) return {pool->mode, pool->count_padding};
  if (const auto* pool = layer.config.get_if<Pool2D>()) return {pool->mode, pool->count_padding};
  return {layer.settings<GlobalPool>().mode};
}

Window window_of_example(const Layer& layer, const Index* lengths, Index example) {
  Window window = window_of(layer);
  if (lengths == nullptr) return window;
  window.columns.input = input_lengths(layer, lengths)[example];
  window.columns.output = output_lengths(layer, lengths)[example];
  if (!is_sequence(layer.output_shape)) window.columns.kernel = window.columns.input;
  return window;
}

HelperChoice make_reference_pooling(const HelperRequest& request) {
  return make_helper<PoolingReference>(request);
}

}  // namespace lamina
