#include <lamina/network_config.hpp>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "layers/contract/layer.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/layer_json.hpp"
#include "nn/plan/graph.hpp"
#include "optim/updater.hpp"

namespace lamina {

static void fields(Object& object, Defaults& defaults) {
  object.optional("activation", defaults.activation);
  weight_fields(object, defaults);
}

void fields(Object& object, NetworkConfig& config) {
  object.optional("seed", config.seed);
  object.optional("dtype", config.dtype);
  object.optional_if("input", !leaves_input_out(config), config.input);
  object.optional("defaults", config.defaults);
  object.optional("updater", config.updater);
  object.optional_if("frozen_through", !config.frozen_through.empty(), config.frozen_through);
  object.optional_if("truncated_backprop", config.truncated_backprop != 0,
                     config.truncated_backprop, size_from_zero);
  if (object.reading() && object.field().has("layers")) {
    check_layer_count(object.field().member("layers").size());  // before they cost memory
  }
  object.required("layers", config.layers);
}

NetworkConfig NetworkConfig::from_json(std::string_view text) {
  return Graph(read_fields<NetworkConfig>(parse_json(text), "network")).config();
}

std::string NetworkConfig::to_json() const {
  Json json;
  write_fields(*this, json);
  return dump_json(json);
}

NetworkConfig NetworkConfig::Builder::build() const { return Graph(config_).config(); }

}  // namespace lamina
