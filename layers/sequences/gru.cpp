#include <lamina/layers/gru.hpp>

#include "layers/sequences/recurrent.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, GRU& settings) { recurrent_fields(object, settings); }

void resolve(Layer& layer, const Defaults& defaults) {
  resolve_recurrent(layer, CellKind::gru, layer.settings<GRU>(), defaults);
}

}  // namespace

LayerType gru_type() {
  return {GRU::type, settings_fields<GRU, list_fields>, resolve, make_reference_recurrent};
}

}  // namespace lamina
