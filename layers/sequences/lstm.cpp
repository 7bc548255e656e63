#include <lamina/layers/lstm.hpp>

#include <algorithm>

#include "layers/sequences/recurrent.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, LSTM& settings) {
  recurrent_fields(object, settings);
  object.optional("forget_bias", settings.forget_bias);
}

Tensor draw_bias(const ParameterSpec& spec, DType dtype, double forget_bias) {
  Tensor bias(spec.shape, DType::float64);
  const std::span values = bias.values<double>();
  std::ranges::fill(values, spec.mean);
  std::ranges::fill(values.subspan(values.size() / 4, values.size() / 4), spec.mean + forget_bias);
  return {bias, dtype};
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<LSTM>();
  resolve_recurrent(layer, CellKind::lstm, settings, defaults);
  for (ParameterSpec& parameter : layer.parameters) {
    if (!parameter.name.starts_with(recurrent_names[0].bias_ih)) continue;
    parameter.draw = [forget_bias = settings.forget_bias](const ParameterSpec& spec, DType dtype,
                                                          Random& /*random*/) {
      return draw_bias(spec, dtype, forget_bias);
    };
  }
}

}  // namespace

LayerType lstm_type() {
  return {LSTM::type, settings_fields<LSTM, list_fields>, resolve, make_reference_recurrent};
}

}  // namespace lamina
