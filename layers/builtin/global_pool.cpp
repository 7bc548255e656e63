#include <lamina/layers/global_pool.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "layers/builtin/reference_maths.hpp"
#include "layers/builtin/window.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, GlobalPool& settings) { object.optional("mode", settings.mode); }

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const Shape& input = layer.input_shape();
  require_image(input);
  layer.geometry = slide_window(input, {input[1], input[2]}, 1, 0);
  layer.output_shape = {input[0]};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    const Index pixels = this->in_.pixels;
    for (Index o = 0; o < this->out_.size(); ++o) {
      const T* plane = step.input() + o * pixels;
      step.output()[o] = is_max() ? plane[winner(plane)]
                                  : static_cast<T>(std::accumulate(plane, plane + pixels, 0.0) /
                                                   static_cast<double>(pixels));
    }
  }

  void backward(Operands<T> step) const override {
    const Index pixels = this->in_.pixels;
    for (Index o = 0; o < this->out_.size(); ++o) {
      const T upstream = step.output_gradient()[o];
      T* plane = step.input_gradient() + o * pixels;
      std::fill_n(plane, pixels, is_max() ? 0 : upstream / static_cast<T>(pixels));
      if (is_max()) plane[winner(step.input() + o * pixels)] = upstream;
    }
  }

  [[nodiscard]] bool is_max() const {
    return this->layer_.template settings<GlobalPool>().mode == PoolMode::max;
  }

  /// The first maximum, unless there is a NaN.
  [[nodiscard]] Index winner(const T* plane) const {
    Index best = 0;
    for (Index i = 1; i < this->in_.pixels; ++i) {
      if (plane[i] > plane[best] || std::isnan(plane[i])) best = i;
    }
    return best;
  }
};

}  // namespace

LayerType global_pool_type() {
  return {GlobalPool::type, settings_fields<GlobalPool, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
