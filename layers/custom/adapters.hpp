#pragma once

// From the public interface of users' layers to the internal ones.

#include <lamina/custom_layer.hpp>
#include "layers/contract/layer.hpp"

namespace lamina::custom {

/// `LayerType::fields`.
void transfer_settings(const detail::CustomType& type, Object& object, LayerConfig& config);

/// `LayerType::resolve`.
void resolve(const detail::CustomType& type, Layer& layer, const Defaults& defaults);

/// A helper that runs `maths`, unless they decline. `is_fast` tells a user's helper from the
/// layer's own maths, in messages.
[[nodiscard]] HelperChoice adapt(const detail::Maths& maths, const HelperRequest& request,
                                 bool is_fast);

/// Throws InputError unless `name` can stand in a JSON path and in a tensor's name.
void check_name(std::string_view kind, std::string_view name);

/// Throws InputError if `config` holds another struct that has this type's name.
void check_struct(const detail::CustomType& type, const LayerConfig& config);

}  // namespace lamina::custom
