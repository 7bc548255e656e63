#pragma once

// Moving tensors into and out of a network, by name.

#include <string>
#include <string_view>

#include "nn/model/model_file.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina {

/// As in "updater.0.weight.velocity".
[[nodiscard]] std::string state_name(const Parameters::Entry& entry, std::string_view slot);

[[nodiscard]] NamedTensors tensors_of(const Engine& engine);
[[nodiscard]] NamedTensors extract_updater_state(NamedTensors& tensors);
/// A parameter or its state. It passes over a tensor that the network has no place for.
void restore_tensor(Parameters& parameters, std::string_view name, TensorView tensor);
/// Throws InputError if a parameter is missing or has the wrong shape.
void restore_tensors(Engine& engine, const NamedTensors& tensors);

/// What happens to an output layer whose tensors are for another number of classes.
enum class Head { must_fit, stays_fresh };

/// Takes tensors by name. If one has the wrong shape, or none matches, it throws InputError and
/// changes nothing.
WeightReport take_weights(Engine& engine, const NamedTensors& tensors, Head head);

/// The model's treatment of images, for a network that goes on from it with this input. The scaling
/// before a crop changes only if it does not suit that.
[[nodiscard]] std::optional<ImagePreprocessing> images_for(const Model& model, const Shape& input);

}  // namespace lamina
