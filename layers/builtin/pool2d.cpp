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

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    for (Index o = 0; o < this->out_.size(); ++o) {
      if (settings().mode == PoolMode::max) {
        step.output()[o] = step.input()[winner(step.input(), o)];
      } else {
        double sum = 0;
        for_window(o, [&](Index i) { sum += step.input()[i]; });
        step.output()[o] = static_cast<T>(sum) / divisor(o);
      }
    }
  }

  void backward(Operands<T> step) const override {
    std::fill_n(step.input_gradient(), this->in_.size(), T{0});
    for (Index o = 0; o < this->out_.size(); ++o) {
      if (settings().mode == PoolMode::max) {
        step.input_gradient()[winner(step.input(), o)] += step.output_gradient()[o];
      } else {
        const T share = step.output_gradient()[o] / divisor(o);
        for_window(o, [&](Index i) { step.input_gradient()[i] += share; });
      }
    }
  }

  [[nodiscard]] const Pool2D& settings() const { return this->layer_.template settings<Pool2D>(); }

  /// Calls `visit(input position)` for the cells of one output's window, in row-major order.
  template <class Visit>
  void for_window(Index output, const Visit& visit) const {
    const auto& [rows, columns] = window_of(this->layer_);
    const Index plane = output / this->out_.pixels;
    const Index top = output / columns.output % rows.output * rows.stride - rows.before;
    const Index left = output % columns.output * columns.stride - columns.before;
    for (Index y = std::max<Index>(top, 0); y < std::min(top + rows.kernel, rows.input); ++y) {
      for (Index x = std::max<Index>(left, 0); x < std::min(left + columns.kernel, columns.input);
           ++x) {
        visit((plane * rows.input + y) * columns.input + x);
      }
    }
  }

  /// The first maximum, unless there is a NaN.
  [[nodiscard]] Index winner(const T* input, Index output) const {
    Index best = -1;
    for_window(output, [&](Index i) {
      if (best < 0 || input[i] > input[best] || std::isnan(input[i])) best = i;
    });
    return best;
  }

  [[nodiscard]] T divisor(Index output) const {
    if (settings().count_padding) return static_cast<T>(window_of(this->layer_).taps());
    T cells = 0;
    for_window(output, [&](Index /*i*/) { ++cells; });
    return cells;
  }
};

}  // namespace

LayerType pool2d_type() {
  return {Pool2D::type, settings_fields<Pool2D, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
