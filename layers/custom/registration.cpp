#include <fmt/core.h>

#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "core/text.hpp"
#include "layers/custom/adapters.hpp"

namespace lamina {
namespace {

/// What the registry of all layers does not know about users' types.
struct UserTypes {
  struct Entry {
    const std::type_info* settings;
    bool is_loss = false;
    bool has_helper = false;
  };

  std::mutex mutex;
  std::map<std::string_view, Entry> entries;
};

UserTypes& user_types() {
  static UserTypes one;
  return one;
}

HelperFactory factory_of(const detail::Maths& maths, bool is_fast) {
  return [=](const HelperRequest& request) { return custom::adapt(maths, request, is_fast); };
}

void check_type_name(std::string_view name) {
  custom::check_name("layer type", name);
  if (name == "default") {
    throw InputError("\"default\" is a key of runtime.helpers; give the layer type another name");
  }
}

}  // namespace

void custom::check_name(std::string_view kind, std::string_view name) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  if (!name.empty() && name.find_first_not_of(allowed) == std::string_view::npos) return;
  throw InputError(fmt::format("\"{}\" cannot name a {}; use ASCII letters, digits, _ and -",
                               printable(name), kind));
}

void custom::check_struct(const detail::SettingsType& type, const LayerConfig& config) {
  if (type.holds(config)) return;
  throw InputError(fmt::format(
      "another struct is registered as the layer type \"{}\"; give each its own name", type.name));
}

void detail::add_custom_type(const CustomType& type) {
  check_type_name(type.name);
  const std::scoped_lock lock(user_types().mutex);
  register_layer_type({.name = type.name,
                       .fields = std::bind_front(custom::transfer_settings, type),
                       .resolve = std::bind_front(custom::resolve, type),
                       .reference = factory_of(type.maths, /*is_fast=*/false)});
  user_types().entries[type.name] = {type.settings};
}

void detail::add_custom_loss(const SettingsType& type, const LossMaths& maths) {
  check_type_name(type.name);
  const std::scoped_lock lock(user_types().mutex);
  register_layer_type({.name = type.name,
                       .fields = std::bind_front(custom::transfer_settings, type),
                       .resolve = std::bind_front(custom::resolve_loss, type),
                       .reference = std::bind_front(custom::adapt_loss, maths)});
  user_types().entries[type.name] = {.settings = type.settings, .is_loss = true};
}

void detail::remove_custom_type(std::string_view name, const std::type_info& settings) {
  const std::scoped_lock lock(user_types().mutex);
  const auto found = user_types().entries.find(name);
  if (found == user_types().entries.end() || *found->second.settings != settings) return;
  unregister_layer_type(name);
  user_types().entries.erase(found);
}

void detail::add_custom_helper(std::string_view name, const std::type_info& settings,
                               const Maths& maths) {
  const std::scoped_lock lock(user_types().mutex);
  const auto found = user_types().entries.find(name);
  if (found == user_types().entries.end() || *found->second.settings != settings ||
      found->second.is_loss) {
    throw InputError(fmt::format(
        "cannot register a helper for \"{}\": helpers are for your own layer types, and "
        "this struct is not one; call lamina::register_layer for it first",
        name));
  }
  if (std::exchange(found->second.has_helper, true)) {
    throw InputError(
        fmt::format("the layer type \"{}\" already has a helper; register only one", name));
  }
  register_cpu_helper(name, factory_of(maths, /*is_fast=*/true));
}

}  // namespace lamina
