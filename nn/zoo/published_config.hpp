#pragma once

// What timm and transformers write beside a model's weights.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <lamina/layer_config.hpp>
#include <lamina/task.hpp>
#include "nn/zoo/published_images.hpp"

namespace lamina {

/// From config.json and preprocessor_config.json. Whatever they do not say is unset.
struct PublishedConfig {
  /// timm's `architecture`, such as "convnext_atto", or transformers' `model_type`, such as "vit".
  std::string name{};
  std::optional<Index> heads{};
  std::optional<double> eps{};
  std::optional<Activation> activation{};
  /// timm's `global_pool`.
  std::string pooling{};
  /// These two move the strides of transformers' ResNet.
  bool downsamples_in_first_stage = false;
  bool downsamples_in_bottleneck = false;
  /// Unless it is empty: a setting that changes the maths in a way that Lamina does not follow.
  std::string obstacle{};

  /// What the network was built for, and so a ViT's table of positions.
  std::optional<Size2D> own_size{};
  /// What its input is to be.
  std::optional<Size2D> size{};
  StatedImages images{};
  std::vector<std::string> class_names{};
  std::optional<TaskKind> task{};

  /// Whether the weights have the name that they have in a model's folder. Any others may merely
  /// lie beside some other model's files.
  bool is_surely_own = false;
  /// Unless it is empty: why config.json cannot be read.
  std::string damage{};
  /// If there is no `name`, why.
  std::string absence = "it comes with no config.json";
};

/// It passes over a config.json of any other kind, such as one of Lamina's own.
[[nodiscard]] PublishedConfig config_beside(const std::filesystem::path& weights);

/// Whether the file holds the settings of a model or a processor, and not Lamina's.
[[nodiscard]] bool is_published_config(const std::filesystem::path& path);

}  // namespace lamina
