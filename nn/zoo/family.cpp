#include "nn/zoo/family.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <sstream>
#include <utility>

#include <lamina/layers/loss.hpp>
#include <lamina/layers/output.hpp>
#include "core/text.hpp"
#include "nn/zoo/resnet.hpp"

namespace lamina {

std::string LayerList::add(LayerConfig layer, std::string name, std::vector<std::string> inputs) {
  network.layers.push_back({std::move(layer), {std::move(name), std::move(inputs)}});
  return last();
}

Backbone::Backbone(const PublishedTensors& own_tensors, const PublishedConfig& own_config,
                   std::string_view family)
    : tensors(own_tensors),
      config(own_config),
      title(family),
      usual_images(imagenet_preprocessing()) {}

Index Backbone::width(const std::string& layer) const { return tensors.size(layer + ".weight", 0); }

Index Backbone::count(std::string_view before, std::string_view after) const {
  const auto layer = [&](Index number) { return fmt::format("{}{}{}", before, number, after); };
  (void)width(layer(0));
  Index found = 1;
  while (has(layer(found))) ++found;
  return found;
}

bool Backbone::is_named(std::string_view patterns) {
  std::istringstream list{std::string(patterns)};
  for (std::string pattern; list >> pattern;) {
    if (fnmatch(pattern.c_str(), config.name.c_str(), 0) != 0) continue;
    knows_name = true;
    return true;
  }
  return false;
}

void Backbone::set_input(const std::string& first_layer, Size2D usual) {
  const Size2D size = config.size.value_or(usual);
  network.input = {tensors.size(first_layer + ".weight", 1), size.rows, size.columns};
}

void Backbone::require_mean_pooling() const {
  if (config.pooling.empty() || config.pooling == "avg") return;
  throw Difference{fmt::format("its global_pool is \"{}\"", printable(config.pooling))};
}

void Backbone::add_head(const std::string& name) {
  if (!has(name)) {
    add(LossLayer{.activation = Activation::identity, .loss = Loss::mse}, "features");
    return;
  }
  Output head{.n_out = width(name)};
  if (config.task == TaskKind::multi_label) {
    head.activation = Activation::sigmoid;
    head.loss = Loss::binary_cross_entropy;
  } else if (config.task == TaskKind::regression || head.n_out == 1) {
    head.activation = Activation::identity;
    head.loss = Loss::mse;
  }
  add(head, name);
}

}  // namespace lamina
