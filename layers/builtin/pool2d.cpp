#include <lamina/layers/pool2d.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "layers/builtin/reference_maths.hpp"
#include "layers/builtin/window.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {

namespace {

void list_fields(Object& object, Pool2D& settings) {
  object.optional("mode", settings.mode);
  object.required("kernel", settings.kernel);
  object.optional("stride", static_cast<std::optional<Size2D>&>(settings.stride));
  object.optional("padding", settings.padding);
  object.optional("count_padding", settings.count_padding);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& settings = layer.settings<Pool2D>();
  const Size2D kernel = settings.kernel;
  const Size2D padding = settings.padding.size;
  if (padding.rows >= kernel.rows || padding.columns >= kernel.columns) {
    throw InputError(fmt::format(
        "the padding [{}, {}] leaves windows with no input in them; make it less than the kernel "
        "[{}, {}]",
        padding.rows, padding.columns, kernel.rows, kernel.columns));
  }
  layer.geometry =
      slide_window(layer.input_shape(), kernel, settings.stride.value_or(kernel), settings.padding);
  layer.output_shape = window_of(layer).output_shape(layer.input_shape()[0]);
}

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
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    this->out_.each_plane([&](Index plane) {
      for_outputs(plane, [&](Index o, const Cells& window) {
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
      for_outputs(plane, [&](Index o, const Cells& window) {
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
  void for_outputs(Index plane, const Visit& visit) const {
    const auto& [rows, columns] = window_;
    for (Index i = 0; i < rows.output; ++i) {
      for (Index j = 0; j < columns.output; ++j) {
        visit((plane * rows.output + i) * columns.output + j,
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

  const Pool2D& settings_ = this->layer_.template settings<Pool2D>();
  const Window& window_ = window_of(this->layer_);
};

}  // namespace

LayerType pool2d_type() {
  return {Pool2D::type, settings_fields<Pool2D, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
