#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include <lamina/error.hpp>
#include "core/text.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

/// The built-in types of the first release that let programs register their own. A program may have
/// used any other name before Lamina did, so its type then takes the place of ours.
constexpr std::string_view reserved_names[] = {
    "activation",       "add",     "batch_norm",  "concat", "conv2d", "dense",
    "depthwise_conv2d", "dropout", "global_pool", "lrn",    "output", "pool2d",
    "tile_assembly"};

struct Registry {
  std::mutex mutex;
  std::vector<LayerType> built_in = built_in_layer_types();
  std::vector<LayerType> registered;
};

LayerType* find_type(std::vector<LayerType>& types, std::string_view name) {
  const auto found = std::ranges::find(types, name, &LayerType::name);
  return found == types.end() ? nullptr : &*found;
}

Registry& registry() {
  static Registry one;
  return one;
}

}  // namespace

void register_layer_type(LayerType type) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  if (find_type(all.registered, type.name) != nullptr ||
      std::ranges::count(reserved_names, type.name) > 0) {
    throw InputError(
        fmt::format("there is already a layer type \"{}\"; register it once, or under another name",
                    type.name));
  }
  type.is_registered = true;
  all.registered.push_back(std::move(type));
}

void unregister_layer_type(std::string_view name) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  std::erase_if(all.registered, [&](const LayerType& type) { return type.name == name; });
}

void register_cpu_helper(std::string_view type, HelperFactory factory) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  LayerType* found = find_type(all.registered, type);
  if (found == nullptr) {
    throw InputError(
        fmt::format("\"{}\" is not a layer type that this program has registered; register it "
                    "before its helper",
                    type));
  }
  found->cpu_helper = std::move(factory);
}

std::vector<std::string_view> layer_type_names() {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  std::vector<std::string_view> names;
  for (const LayerType& type : all.built_in) {
    if (find_type(all.registered, type.name) == nullptr) names.push_back(type.name);
  }
  for (const LayerType& type : all.registered) names.push_back(type.name);
  return names;
}

LayerType layer_type(std::string_view name) {
  Registry& all = registry();
  for (std::vector<LayerType>* types : {&all.registered, &all.built_in}) {
    const std::scoped_lock lock(all.mutex);
    if (const LayerType* type = find_type(*types, name)) return *type;
  }
  throw InputError(unknown_name("layer type", name, layer_type_names()));
}

}  // namespace lamina
