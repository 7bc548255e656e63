#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include <lamina/error.hpp>
#include "core/text.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<LayerType> types = built_in_layer_types();
  std::ptrdiff_t built_in = std::ssize(types);

  [[nodiscard]] auto find(std::string_view name) {
    return std::ranges::find(types, name, &LayerType::name);
  }
};

Registry& registry() {
  static Registry one;
  return one;
}

}  // namespace

void register_layer_type(LayerType type) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  if (all.find(type.name) != all.types.end()) {
    throw InputError(
        fmt::format("there is already a layer type \"{}\"; register it once, or under another name",
                    type.name));
  }
  all.types.push_back(std::move(type));
}

void unregister_layer_type(std::string_view name) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.find(name);
  if (found != all.types.end() && found - all.types.begin() >= all.built_in) all.types.erase(found);
}

void register_cpu_helper(std::string_view type, HelperFactory factory) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.find(type);
  if (found == all.types.end() || found - all.types.begin() < all.built_in) {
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
  std::vector<std::string_view> names(all.types.size());
  std::ranges::transform(all.types, names.begin(), &LayerType::name);
  return names;
}

LayerType layer_type(std::string_view name) {
  Registry& all = registry();
  if (const std::scoped_lock lock(all.mutex); all.find(name) != all.types.end()) {
    return *all.find(name);
  }
  throw InputError(unknown_name("layer type", name, layer_type_names()));
}

}  // namespace lamina
