#include <lamina/layers/upsample2d.hpp>

#include <algorithm>
#include <array>

#include <lamina/error.hpp>
#include "layers/builtin/reference_maths.hpp"
#include "layers/builtin/window.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(UpsampleMode /*mode*/) {
  static constexpr std::string_view names[] = {"nearest", "bilinear"};
  return names;
}

namespace {

void list_fields(Object& object, Upsample2D& settings) {
  object.required("scale", settings.scale);
  object.optional("mode", settings.mode);
  object.optional("align_corners", settings.align_corners);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& settings = layer.settings<Upsample2D>();
  const Shape& input = layer.input_shape();
  require_image(input);
  if (settings.align_corners && settings.mode != UpsampleMode::bilinear) {
    throw InputError(R"(align_corners is for "mode": "bilinear"; set that, or leave it out)");
  }
  layer.output_shape = {input[0], input[1] * settings.scale.rows,
                        input[2] * settings.scale.columns};
}

/// An input along one axis, and its share of an output.
struct Neighbour {
  Index position = 0;
  double share = 0;
};

std::array<Neighbour, 2> neighbours(const Upsample2D& settings, Index output, Index inputs,
                                    Index scale) {
  if (settings.mode == UpsampleMode::nearest) return {{{output / scale, 1}, {}}};
  const auto real = [](Index value) { return static_cast<double>(value); };
  const double wanted = settings.align_corners ? real(output * (inputs - 1)) /
                                                     real(std::max<Index>(inputs * scale - 1, 1))
                                               : (real(output) + 0.5) / real(scale) - 0.5;
  const double place = std::clamp(wanted, 0.0, real(inputs - 1));
  const auto before = static_cast<Index>(place);
  return {{{before, 1 - (place - real(before))}, {before + 1, place - real(before)}}};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    this->out_.each_value([&](Index i) {
      double sum = 0;
      for_sources(i, [&](Index source, double share) { sum += share * step.input()[source]; });
      step.output()[i] = static_cast<T>(sum);
    });
  }

  void backward(Operands<T> step) const override {
    const auto& out = this->out_;
    std::fill_n(step.input_gradient(), this->in_.size(), T{0});
    out.each_plane([&](Index plane) {
      for (Index i = plane * out.pixels; i < (plane + 1) * out.pixels; ++i) {
        for_sources(i, [&](Index source, double share) {
          step.input_gradient()[source] += static_cast<T>(share * step.output_gradient()[i]);
        });
      }
    });
  }

  /// Calls `visit(position in the input, share)` for each value that has a share in output `i`.
  template <class Visit>
  void for_sources(Index i, const Visit& visit) const {
    const auto& settings = this->layer_.template settings<Upsample2D>();
    const Shape& input = this->layer_.input_shape();
    const Index width = this->layer_.output_shape[2];
    const Index plane = i / this->out_.pixels;
    const Index row = i % this->out_.pixels / width;
    for (const Neighbour y : neighbours(settings, row, input[1], settings.scale.rows)) {
      for (const Neighbour x : neighbours(settings, i % width, input[2], settings.scale.columns)) {
        if (y.share == 0 || x.share == 0) continue;
        visit((plane * input[1] + y.position) * input[2] + x.position, y.share * x.share);
      }
    }
  }
};

}  // namespace

LayerType upsample2d_type() {
  return {Upsample2D::type, settings_fields<Upsample2D, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
