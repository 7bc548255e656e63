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
  const Shape image = is_sequence(input) ? Shape{input[0], 1, input[1]} : input;
  require_image(image);
  layer.geometry = slide_window(image, {image[1], image[2]}, 1, 0);
  layer.reach = StepReach::any_steps;
  layer.output_shape = {input[0]};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    for (Index o = 0; o < this->out_.size(); ++o) {
      const std::span plane = plane_of(step, o);
      step.output()[o] = is_max()
                             ? plane[winner(plane)]
                             : static_cast<T>(std::accumulate(plane.begin(), plane.end(), 0.0) /
                                              static_cast<double>(plane.size()));
    }
  }

  void backward(Operands<T> step) const override {
    for (Index o = 0; o < this->out_.size(); ++o) {
      const std::span plane = plane_of(step, o);
      const T upstream = step.output_gradient()[o];
      T* gradient = step.input_gradient() + o * this->in_.pixels;
      std::fill_n(gradient, plane.size(), is_max() ? 0 : upstream / static_cast<T>(plane.size()));
      if (is_max()) gradient[winner(plane)] = upstream;
    }
  }

  /// The real inputs of one output.
  [[nodiscard]] std::span<const T> plane_of(Operands<T> step, Index output) const {
    const Index length = input_lengths(this->layer_, step.lengths())[output / this->in_.channels];
    return {step.input() + output * this->in_.pixels, static_cast<std::size_t>(length)};
  }

  [[nodiscard]] bool is_max() const {
    return this->layer_.template settings<GlobalPool>().mode == PoolMode::max;
  }

  /// The first maximum, unless there is a NaN.
  [[nodiscard]] static Index winner(std::span<const T> plane) {
    Index best = 0;
    for (Index i = 1; i < std::ssize(plane); ++i) {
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
