#include "training/propose/unet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include <lamina/layers/conv2d.hpp>
#include <lamina/layers/loss.hpp>
#include "nn/tasks/bottlenecks.hpp"

namespace lamina::training {
namespace {

/// By how often the picture has been halved.
constexpr std::array<Index, 6> unet_widths{16, 16, 32, 64, 96, 128};

/// An output of the encoder that the decoder reads.
struct Skip {
  std::string name;
  Index channels = 0;
  /// How many times smaller than the input it is.
  Index stride = 1;
  /// Of a pretrained model's layer.
  Index index = 0;
};

class UnetLayers {
 public:
  /// With batch norm and ReLU, whose output gets the name.
  void convolve(Index width, Index kernel, Index stride = 1, const std::string& name = "",
                const std::string& input = "") {
    Json layer{{"type", "conv2d"}, {"n_out", width}, {"kernel", kernel}};
    if (stride > 1) layer["stride"] = stride;
    if (kernel > 1) layer["padding"] = kernel / 2;
    layer["bias"] = false;
    if (!input.empty()) layer["inputs"] = {input};
    layers_.push_back(layer);
    add({{"type", "batch_norm"}, {"activation", "relu"}}, name);
  }

  void enlarge(Index scale, const std::string& name = "") {
    if (scale > 1) add({{"type", "upsample2d"}, {"scale", scale}, {"mode", "bilinear"}}, name);
  }

  void add(Json layer, const std::string& name = "") {
    if (!name.empty()) layer["name"] = name;
    layers_.push_back(std::move(layer));
  }

  /// Two convolutions at each size, of which the first gets there.
  std::vector<Skip> encode(Index first_level, Index last_level) {
    std::vector<Skip> skips;
    for (Index level = first_level; level <= last_level; ++level) {
      // A network that starts at the full size doubles its width from the first halving on.
      const Index width = unet_widths.at(first_level == 0 && level > 0 ? level + 1 : level);
      skips.push_back({fmt::format("down{}", level), width, Index{1} << level});
      convolve(width, 3, level == 0 ? 1 : 2);
      convolve(width, 3, 1, skips.back().name);
    }
    return skips;
  }

  /// From the last of the skips. Channels are narrowed before they are enlarged, where that is
  /// cheap.
  void decode(const std::vector<Skip>& skips, Index outputs, bool narrows_skips) {
    for (std::size_t i = skips.size() - 1; i-- > 0;) {
      Skip skip = skips[i];
      const auto level = std::countr_zero(static_cast<std::size_t>(skip.stride));
      const Index width = narrows_skips ? unet_widths[std::min(level, 5)] : skip.channels;
      const std::string enlarged = fmt::format("up{}", level);
      convolve(width, 1);
      enlarge(skips[i + 1].stride / skip.stride, enlarged);
      if (skip.channels > width) {
        skip.name = fmt::format("skip{}", level);
        convolve(width, 1, 1, skip.name, skips[i].name);
      }
      add({{"type", "concat"}, {"inputs", {skip.name, enlarged}}});
      convolve(width, 3);
    }
    add({{"type", "conv2d"}, {"n_out", outputs}, {"kernel", 1}}, "outputs");
    enlarge(skips.front().stride);
  }

  [[nodiscard]] Json finish() && { return std::move(layers_); }

 private:
  Json layers_ = Json::array();
};

/// Until the shorter side has five to ten pixels.
Index halvings_for(Extent size) {
  const auto side = static_cast<std::size_t>(std::min(size.height, size.width));
  return std::clamp<Index>(static_cast<Index>(std::bit_width(side / 5)) - 1, 1,
                           has_strided_stem(size) ? 5 : 4);
}

/// As many of them as the sides allow.
Index even_halvings(Extent size, Index most) {
  return std::min<Index>(most,
                         std::countr_zero(static_cast<std::size_t>(size.height | size.width)));
}

void slow_down(NetworkConfig& pretrained) {
  pretrained.frozen_through.clear();
  for (LayerEntry& layer : pretrained.layers) layer.wiring.learning_rate_factor = 0.1;
}

/// The layers up to the model's smallest maps, which need no input of a fixed size.
NetworkConfig encoder_of(NetworkConfig model) {
  const Graph graph(model);
  const std::vector<bool> is_bottleneck = bottlenecks_of(graph);
  Index count = 0;
  for (const Layer& layer : graph.layers()) {
    const Shape& shape = layer.output_shape;
    if (shape.rank() == 2 || layer.loss) break;
    if (is_bottleneck[layer.index] && shape.rank() == 3 && shape[1] * shape[2] > 1) {
      count = layer.index + 1;
    }
  }
  model.layers.resize(count);
  for (LayerEntry& layer : model.layers) layer.wiring.frozen = false;
  slow_down(model);
  return model;
}

/// At each size that divides the input's, the last output that nothing goes round.
std::vector<Skip> skips_of(NetworkConfig encoder) {
  encoder.layers.push_back({LossLayer{.loss = Loss::mse}});
  const Graph graph(encoder);
  const std::vector<bool> is_bottleneck = bottlenecks_of(graph);
  const Shape& input = encoder.input;
  std::vector<Skip> skips;
  for (const Layer& layer : graph.layers()) {
    const Shape& shape = layer.output_shape;
    if (layer.loss || !is_bottleneck[layer.index] || shape.rank() != 3) continue;
    const Index stride = input[1] / shape[1];
    if (!std::has_single_bit(static_cast<std::size_t>(stride)) || stride * shape[1] != input[1] ||
        stride * shape[2] != input[2]) {
      continue;
    }
    while (!skips.empty() && skips.back().stride >= stride) skips.pop_back();
    skips.push_back({layer.name, shape[0], stride, layer.index});
  }
  return skips;
}

/// All but its loss. For another number of outputs, its last convolution starts afresh.
NetworkConfig whole_unet(const Graph& graph, NetworkConfig model, Index outputs) {
  model.layers.pop_back();
  slow_down(model);
  if (graph.layers().back().output_shape[0] == outputs) return model;
  Index last = std::ssize(model.layers) - 1;
  while (last > 0 && graph.layers()[last].parameters.empty()) --last;
  const auto* trained = model.layers[last].config.get_if<Conv2D>();
  if (trained == nullptr) {
    throw InputError(fmt::format(
        "it has {} outputs at each pixel, where {} are needed, and ends in no convolution to "
        "replace; give another model, or do without a pretrained model",
        graph.layers().back().output_shape[0], outputs));
  }
  Conv2D head = *trained;
  head.n_out = outputs;
  const std::string& old_name = graph.layers()[last].name;
  const std::string name = "new_" + old_name;  // so that the file's tensors are passed over
  model.layers[last] = {head, {.name = name, .inputs = model.layers[last].wiring.inputs}};
  for (LayerEntry& layer : model.layers) std::ranges::replace(layer.wiring.inputs, old_name, name);
  return model;
}

}  // namespace

bool has_strided_stem(Extent input) { return input.height * input.width > Index{96} * 96; }

Extent size_for_unet(Extent size) {
  const Index unit = Index{1} << halvings_for(size);
  const auto nearest = [&](Index side) {
    return std::max((side + unit / 2) / unit, Index{1}) * unit;
  };
  return {nearest(size.height), nearest(size.width)};
}

Json unet_layers(Extent input, Index classes) {
  UnetLayers layers;
  const Index halvings = even_halvings(input, halvings_for(input));
  layers.decode(layers.encode(has_strided_stem(input) && halvings > 1 ? 1 : 0, halvings), classes,
                /*narrows_skips=*/false);
  return std::move(layers).finish();
}

Json denoiser_layers(const Shape& input, Index channels, const ImagePreprocessing& images) {
  UnetLayers layers;
  layers.decode(layers.encode(0, even_halvings({input[1], input[2]}, 2)), channels,
                /*narrows_skips=*/false);
  const double unit = images.std.empty() ? 1 : images.std.front();
  const bool can_undo_scaling = std::ranges::count(images.mean, 0.0) == std::ssize(images.mean) &&
                                std::ranges::count(images.std, unit) == std::ssize(images.std);
  if (channels != input[0] || !can_undo_scaling) return std::move(layers).finish();
  // The small factor lets it start from the input as it is.
  layers.add({{"type", "scale"}, {"initial", 0.05}}, "change");
  layers.add({{"type", "add"}, {"inputs", {"input", "change"}}});
  if (unit != 1) layers.add({{"type", "scale"}, {"initial", unit}, {"frozen", true}}, "levels");
  return std::move(layers).finish();
}

Json autoencoder_layers(const Shape& input) {
  const Index halvings =
      even_halvings({input[1], input[2]}, std::min(input[1], input[2]) > 32 ? 3 : 2);
  UnetLayers layers;
  for (Index level = 0; level < halvings; ++level) layers.convolve(16 << level, 3, 2);
  // An eighth as many values as the picture has.
  const Index width = std::max<Index>((input[0] << (2 * halvings)) / 8, 1);
  layers.add({{"type", "conv2d"}, {"n_out", width}, {"kernel", 1}}, "code");
  for (Index level = halvings; level-- > 0;) {
    layers.convolve(16 << level, 3);
    layers.enlarge(2);
  }
  layers.convolve(16, 3);
  layers.add({{"type", "conv2d"}, {"n_out", input[0]}, {"kernel", 1}, {"activation", "sigmoid"}});
  return std::move(layers).finish();
}

PretrainedUnet unet_on(NetworkConfig model, Extent input, Index outputs) {
  const Graph graph(model);
  const Shape& given = graph.layers().back().output_shape;
  const bool is_unet =
      given.rank() == 3 && given[1] == model.input[1] && given[2] == model.input[2];
  PretrainedUnet unet{is_unet ? whole_unet(graph, std::move(model), outputs)
                              : encoder_of(std::move(model))};
  unet.encoder.input = {unet.encoder.input[0], input.height, input.width};
  if (is_unet) return unet;
  std::vector<Skip> skips;
  if (!unet.encoder.layers.empty()) skips = skips_of(unet.encoder);
  // What the first layers do at the full size, such as normalising, is no feature yet.
  if (skips.size() > 2 && skips.front().stride == 1) skips.erase(skips.begin());
  if (skips.size() < 2) {
    throw InputError(
        "a U-Net needs an encoder that halves a picture several times, as a ResNet, a MobileNet or "
        "a ConvNeXt does, and a vision transformer does not; give such a model, or do without a "
        "pretrained model");
  }
  unet.encoder.layers.resize(skips.back().index + 1);
  for (const Skip& skip : skips) unet.skips.push_back(skip.name);
  UnetLayers layers;
  layers.decode(skips, outputs, /*narrows_skips=*/true);
  unet.decoder = std::move(layers).finish();
  // No tensor of the model's file may pass for one of the decoder's.
  for (std::size_t i = 0; i < unet.decoder.size(); ++i) {
    Json& layer = unet.decoder[i];
    const bool has_weights = layer["type"] == "conv2d" || layer["type"] == "batch_norm";
    if (has_weights && !layer.contains("name")) layer["name"] = fmt::format("decoder{}", i);
  }
  return unet;
}

}  // namespace lamina::training
