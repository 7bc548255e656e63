#pragma once

// The one row of all parameters, and that of the updater's state. Faults throw InputError.

#include <span>

#include "converters/dl4j/archive.hpp"
#include "converters/dl4j/layers.hpp"
#include "converters/draft.hpp"

namespace lamina::converters {

/// Also gives the network the precision of the file.
void read_parameters(const Archive& archive, std::span<const SavedLayer> layers, Draft& draft);

/// The draft must have its updater and its layers' rates.
void read_updater_state(const Archive& archive, std::span<const SavedLayer> layers, Draft& draft);

}  // namespace lamina::converters
