#pragma once

// What timm and transformers write beside a model's weights.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <lamina/data_config.hpp>
#include <lamina/layer_config.hpp>
#include <lamina/task.hpp>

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

  std::optional<Size2D> size{};
  std::optional<ImagePreprocessing> images{};
  std::vector<std::string> class_names{};
  std::optional<TaskKind> task{};
  /// Where `images` differs from what the files ask for.
  std::vector<std::string> notices{};
};

/// It passes over a config.json of any other kind, such as one of Lamina's own.
[[nodiscard]] PublishedConfig config_beside(const std::filesystem::path& weights);

}  // namespace lamina
