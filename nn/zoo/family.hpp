#pragma once

// A family of published networks is a table of renames and a function that lists its layers.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/network_config.hpp>
#include "nn/zoo/published_config.hpp"
#include "nn/zoo/published_tensors.hpp"

namespace lamina {

/// The layers of a network, as they are added.
class LayerList {
 public:
  /// Without `inputs`, it reads the layer before. Returns its name.
  std::string add(LayerConfig layer, std::string name, std::vector<std::string> inputs = {});
  [[nodiscard]] std::string last() const { return network.layers.back().wiring.name; }

  NetworkConfig network;
};

/// What a family's function reads, and what it says beside the layers.
struct Backbone : LayerList {
  Backbone(const PublishedTensors& own_tensors, const PublishedConfig& own_config,
           std::string_view family);

  /// The first size of a layer's weight.
  [[nodiscard]] Index width(const std::string& layer) const;
  [[nodiscard]] bool has(const std::string& layer) const { return tensors.has(layer + ".weight"); }
  /// How many of the layers `<before>0<after>`, `<before>1<after>` and so on there are. It throws
  /// Difference if there is none.
  [[nodiscard]] Index count(std::string_view before, std::string_view after) const;
  /// Whether the config's name fits one of these patterns of a shell, which spaces part. A name
  /// that never does is refused, because equal tensors may go with other maths.
  bool is_named(std::string_view patterns);
  /// Whether the file has the names of transformers, and not those of timm.
  [[nodiscard]] bool is_from_transformers() const { return tensors.mentions("encoder."); }

  /// Takes the channels from the first layer, and the size from the config if that has one.
  void set_input(const std::string& first_layer, Size2D usual = usual_side);
  /// Throws Difference unless the config pools by the mean, or leaves that open.
  void require_mean_pooling() const;
  /// The classifier of that name. If the file has none, the network gives its features.
  void add_head(const std::string& name);

  const PublishedTensors& tensors;
  const PublishedConfig& config;
  /// As in "ResNet-18".
  std::string title;
  /// What the family's rule has chosen, which holds if there is no config: "swish", for example.
  std::string assumptions{};
  /// For an input of the usual size.
  ImagePreprocessing usual_images;
  bool knows_name = false;
  std::vector<std::string> notices{};
};

struct Family {
  std::string_view title;
  /// What its tensors' names are made of once they are renamed. This finds a file's family.
  std::string_view words;
  std::span<const Rename> renames;
  /// Takes depths and widths from the tensors. Throws Difference.
  void (*build)(Backbone& backbone);
};

[[nodiscard]] Family resnet_family();
[[nodiscard]] Family mobile_family();
[[nodiscard]] Family convnext_family();
[[nodiscard]] Family vit_family();

}  // namespace lamina
