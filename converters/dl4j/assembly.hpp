#pragma once

#include "converters/dl4j/layers.hpp"
#include "converters/draft.hpp"

namespace lamina::converters {

/// Appends the layer with all that goes around it, such as its dropout, and sets its index. Throws
/// InputError if it does not fit its input.
void add_saved_layer(SavedLayer& layer, Draft& draft, Findings& findings);

}  // namespace lamina::converters
