#pragma once

// One entry of `network.layers`, of any type in the registry.

#include <lamina/network_config.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, LayerEntry& entry);

}  // namespace lamina
