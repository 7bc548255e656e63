#include "nn/config/layer_json.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

/// A name that is unknown here may be a slip, or another program's own type.
void require_registered(const Field& field, std::span<const std::string_view> names) {
  std::string name;
  field.transfer(name);
  if (std::ranges::find(names, name) != names.end()) return;
  field.fail(fmt::format(
      "{}. If it is a program's own type, only a program that has called lamina::register_layer "
      "for it can use this layer",
      unknown_name("layer type", name, names)));
}

}  // namespace

void fields(Object& object, LayerEntry& entry) {
  const std::vector<std::string_view> names = layer_type_names();
  std::size_t type = std::ranges::find(names, entry.config.type()) - names.begin();
  if (object.writing() && type == names.size()) {
    std::string name(entry.config.type());
    object.required("type", name);  // reading it back gives the error
    return;
  }
  if (object.reading() && object.field().has("type")) {
    require_registered(object.field().member("type"), names);
  }
  object.type(type, names, "layer type");
  Wiring& wiring = entry.wiring;
  object.optional_if("name", !wiring.name.empty(), wiring.name);
  object.optional_if("inputs", !wiring.inputs.empty(), wiring.inputs);
  object.optional_if("frozen", wiring.frozen, wiring.frozen);
  object.optional_if("learning_rate_factor", wiring.learning_rate_factor != 1,
                     wiring.learning_rate_factor, non_negative);
  layer_type(names[type]).fields(object, entry.config);
}

}  // namespace lamina
