#include <lamina/layers/lrn.hpp>

#include <algorithm>
#include <cmath>

#include "layers/builtin/reference_maths.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, LRN& settings) {
  object.optional("k", settings.k, positive);
  object.optional("n", settings.n, size_from_one);
  object.optional("alpha", settings.alpha, non_negative);
  object.optional("beta", settings.beta, non_negative);
  if (object.reading() && settings.n % 2 == 0) {
    object.field().member("n").expected("an odd number, so that the window has a centre");
  }
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.output_shape = layer.input_shape();
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    this->in_.each_value([&](Index i) {
      const double scale = std::pow(base(step.input(), i), -settings_.beta);
      step.output()[i] = static_cast<T>(step.input()[i] * scale);
    });
  }

  void backward(Operands<T> step) const override {
    this->in_.each_example([&](Index n) {
      backward_example(step, {this->in_.at(n, 0, 0), this->in_.at(n + 1, 0, 0)});
    });
  }

  // Each output depends on its own input directly, and on all of its window through the base.
  void backward_example(Operands<T> step, Range positions) const {
    const T* x = step.input();
    T* gradient = step.input_gradient();
    std::fill_n(gradient + positions.begin, positions.size(), T{0});
    for (Index i = positions.begin; i < positions.end; ++i) {
      const double own_base = base(x, i);
      const double direct = step.output_gradient()[i] * std::pow(own_base, -settings_.beta);
      const double base_gradient = -settings_.beta * direct * x[i] / own_base;
      gradient[i] += static_cast<T>(direct);
      for_window(i, [&](Index j) {
        gradient[j] += static_cast<T>(base_gradient * 2 * settings_.alpha * x[j]);
      });
    }
  }

  /// Calls `visit(position)` for the same pixel in the channels around that of `position`.
  template <class Visit>
  void for_window(Index position, const Visit& visit) const {
    const auto& in = this->in_;
    const Index channel = position / in.pixels % in.channels;
    const Index reach = settings_.n / 2;
    const Index last = std::min(channel + reach, in.channels - 1);
    for (Index c = std::max<Index>(channel - reach, 0); c <= last; ++c) {
      visit(position + (c - channel) * in.pixels);
    }
  }

  [[nodiscard]] double base(const T* x, Index position) const {
    double squares = 0;
    for_window(position, [&](Index j) { squares += static_cast<double>(x[j]) * x[j]; });
    return settings_.k + settings_.alpha * squares;
  }

  const LRN& settings_ = this->layer_.template settings<LRN>();
};

}  // namespace

LayerType lrn_type() {
  return {LRN::type, settings_fields<LRN, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
