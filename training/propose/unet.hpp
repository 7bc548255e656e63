#pragma once

// The layers of networks whose outputs are masks or pictures. Each list ends before the loss.

#include <nlohmann/json.hpp>

#include <lamina/network_config.hpp>
#include <lamina/preprocessing.hpp>
#include "core/json.hpp"
#include "loaders/images/picture.hpp"

namespace lamina::training {

/// The nearest size that `unet_layers` can halve as often as it wants to.
[[nodiscard]] Extent size_for_unet(Extent size);
/// Whether its first layer halves the picture, and its logits are enlarged again.
[[nodiscard]] bool has_strided_stem(Extent input);

[[nodiscard]] Json unet_layers(Extent input, Index classes);
/// A shallow U-Net. It learns what to add to its input, if that has as many channels and one factor
/// undoes its normalisation.
[[nodiscard]] Json denoiser_layers(const Shape& input, Index channels,
                                   const ImagePreprocessing& images);
/// It has no skips, and its narrowest layer is named "code".
[[nodiscard]] Json autoencoder_layers(const Shape& input);

struct PretrainedUnet {
  /// The model's own layers, up to its smallest maps, and then the decoder's.
  NetworkConfig encoder{};
  Json decoder{};
  /// The layers whose outputs the decoder reads.
  std::vector<std::string> skips{};
};
/// For an input whose sides are multiples of 32. A model whose outputs are pictures or masks gets
/// no decoder. Throws InputError unless any other halves a picture several times.
[[nodiscard]] PretrainedUnet unet_on(NetworkConfig model, Extent input, Index outputs);

}  // namespace lamina::training
