#pragma once

#include <optional>
#include <string>
#include <vector>

#include <lamina/layers/depthwise_conv2d.hpp>
#include "converters/dl4j/settings.hpp"
#include "converters/findings.hpp"

namespace lamina::converters {

/// What becomes of a layer's output, beyond what its own settings do.
struct Afterwards {
  /// Unless it is 0, the two directions are added, and multiplied by it.
  double direction_factor = 0;
  /// Whether the last step of both directions is taken, where the reverse one has only begun.
  bool takes_last_step = false;
  /// What a deconvolution's padding cannot take off.
  Margins cropping{};
};

/// One entry of "confs", in our terms.
struct SavedLayer {
  Settings conf;
  /// The conf's "layer", or the one inside it if that is Bidirectional or LastTimeStep.
  Settings source;
  std::string name{};
  /// As in `layer 1 "hidden" (DenseLayer)`.
  std::string place{};
  LayerConfig config{};
  /// The image that a preprocessor before it makes or flattens.
  std::optional<Shape> image{};
  /// The share of its input that is dropped.
  double dropout = 0;
  /// Its index in the network, which also has the layers that dropout and the normaliser add.
  Index index = 0;
  /// The Java class of `source`.
  std::string kind{};
  Afterwards afterwards{};
  /// The first half of a separable convolution. It is the layer just before `index`, and `config`
  /// is the second.
  std::optional<DepthwiseConv2D> depthwise{};

  [[nodiscard]] bool is_rnn_output() const { return kind == "RnnOutputLayer"; }

  template <LayerSettings... Types>
  [[nodiscard]] bool is() const {
    return ((config.type() == Types::type) || ...);
  }
};

/// Reads all that decides the network's outputs. Layers that have no match are refused.
[[nodiscard]] std::vector<SavedLayer> read_layers(const Settings& network, Findings& findings);

/// It is the identity for a hard sigmoid, which becomes layers of its own.
[[nodiscard]] Activation saved_activation(const SavedLayer& layer);
[[nodiscard]] bool applies_hard_sigmoid(const SavedLayer& layer);
[[nodiscard]] bool is_convolution(const SavedLayer& layer);

/// The user's shape, where one number is the steps of a sequence. With none, it throws an
/// InputError that asks for it, unless the layers allow only one, or any number of steps will do:
/// then there are `usual_steps`, if that is not 0.
[[nodiscard]] Shape input_for(const std::vector<SavedLayer>& layers,
                              const std::optional<Shape>& given, Index usual_steps,
                              Findings& findings);

[[nodiscard]] inline bool has_embedding_bias(const SavedLayer& layer) {
  return layer.kind.starts_with("Embedding") &&
         layer.source.get_or("hasBias", layer.kind == "EmbeddingLayer");
}

/// Whether the file has a Convolution1DLayer's weight as [kernel, in, out].
[[nodiscard]] inline bool has_kernel_first(const SavedLayer& layer) {
  return layer.kind.starts_with("Convolution1D") && layer.source.has("rnnDataFormat");
}

}  // namespace lamina::converters
