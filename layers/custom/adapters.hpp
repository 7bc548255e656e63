#pragma once

// From the public interface of users' layers to the internal ones.

#include <fmt/core.h>

#include <exception>
#include <new>

#include <lamina/custom_loss.hpp>
#include "layers/contract/layer.hpp"

namespace lamina::custom {

/// `LayerType::fields`.
void transfer_settings(const detail::SettingsType& type, Object& object, LayerConfig& config);

/// `LayerType::resolve`.
void resolve(const detail::CustomType& type, Layer& layer, const Defaults& defaults);

/// A helper that runs `maths`, unless they decline. `is_fast` tells a user's helper from the
/// layer's own maths, in messages.
[[nodiscard]] HelperChoice adapt(const detail::Maths& maths, const HelperRequest& request,
                                 bool is_fast);

/// The same two for a loss.
void resolve_loss(const detail::SettingsType& type, Layer& layer, const Defaults& defaults);
[[nodiscard]] HelperChoice adapt_loss(const detail::LossMaths& maths, const HelperRequest& request);

/// Runs a user's code. What it throws is nested in an Error that names the layer.
template <class Action>
decltype(auto) run_user_code(const Layer& layer, std::string_view code, const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(Error(fmt::format("layer \"{}\" ({}), in {}: {}", layer.name,
                                             layer.config.type(), code, error.what())));
  }
}

/// Throws InputError unless `name` can stand in a JSON path and in a tensor's name.
void check_name(std::string_view kind, std::string_view name);

/// Throws InputError if `config` holds another struct that has this type's name.
void check_struct(const detail::SettingsType& type, const LayerConfig& config);

}  // namespace lamina::custom
