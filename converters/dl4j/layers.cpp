#include "converters/dl4j/layers.hpp"

#include <fmt/core.h>

#include <map>

#include <nlohmann/json.hpp>

#include <lamina/layers.hpp>
#include "converters/padding.hpp"
#include "layers/builtin/window.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::converters {
namespace {

Activation rectifier(const Settings& function) {
  function.require("threshold", 0.0);
  if (function.has("max")) {
    function.require("max", 6.0);
    function.require("negativeSlope", 0.0);
    return Activation::relu6;
  }
  if (function.get_or("negativeSlope", 0.0) == 0) return Activation::relu;
  function.require("negativeSlope", 0.01);
  return Activation::leaky_relu;
}

bool has_hard_sigmoid(const Settings& layer) {
  return layer.at("activationFn").kind("activations.impl") == "ActivationHardSigmoid";
}

// Deeplearning4j's GELU is missing here because both of its forms are approximations.
Activation activation_of(const Settings& layer) {
  static const std::map<std::string, Activation> plain{
      {"ActivationELU", Activation::elu},           {"ActivationIdentity", Activation::identity},
      {"ActivationLReLU", Activation::leaky_relu},  {"ActivationReLU6", Activation::relu6},
      {"ActivationSELU", Activation::selu},         {"ActivationSigmoid", Activation::sigmoid},
      {"ActivationSoftPlus", Activation::softplus}, {"ActivationSoftmax", Activation::softmax},
      {"ActivationSwish", Activation::swish},       {"ActivationTanH", Activation::tanh}};
  const Settings function = layer.at("activationFn");
  const std::string kind = function.kind("activations.impl");
  if (kind == "ActivationReLU") return rectifier(function);
  if (has_hard_sigmoid(layer)) return Activation::identity;
  const auto found = plain.find(kind);
  if (found == plain.end()) function.fail_as_unsupported("@class");
  function.require("alpha", found->second == Activation::leaky_relu ? 0.01 : 1.0);
  return found->second;
}

Padding padding_of(const Settings& layer) {
  const auto mode = layer.get_or<std::string>("convolutionMode", "Truncate");
  if (mode == "Same") return Padding::same();
  if (mode != "Truncate" && mode != "Strict") layer.fail_as_unsupported("convolutionMode");
  const auto size = layer.get_or<Size2D>("padding", 0, size_from_zero);
  return {size.rows, size.columns};
}

PoolMode pool_mode_of(const Settings& layer) {
  const auto type = layer.get<std::string>("poolingType");
  if (type != "MAX" && type != "AVG") layer.fail_as_unsupported("poolingType");
  return type == "MAX" ? PoolMode::max : PoolMode::avg;
}

Conv2D convolution(const Settings& layer) {
  return {.n_out = layer.get<Index>("nout", size_from_one),
          .kernel = layer.get<Size2D>("kernelSize"),
          .stride = layer.get_or<Size2D>("stride", 1),
          .padding = padding_of(layer),
          .dilation = layer.get_or<Size2D>("dilation", 1),
          .bias = layer.get_or("hasBias", true),
          .activation = activation_of(layer)};
}

DepthwiseConv2D depthwise_convolution(const Settings& layer) {
  const Conv2D window = convolution(layer);
  return {.multiplier = layer.get_or<Index>("depthMultiplier", 1, size_from_one),
          .kernel = window.kernel,
          .stride = window.stride,
          .padding = window.padding,
          .dilation = window.dilation,
          .bias = window.bias,
          .activation = window.activation};
}

/// Its bias and its activation belong to the second half.
void read_separable(SavedLayer& layer) {
  DepthwiseConv2D& first = layer.depthwise.emplace(depthwise_convolution(layer.source));
  layer.config = Conv2D{.n_out = layer.source.get<Index>("nout", size_from_one),
                        .kernel = 1,
                        .bias = std::exchange(first.bias, false),
                        .activation = std::exchange(first.activation, std::nullopt)};
}

void forbid_dilation(const Settings& layer) {
  const auto dilation = layer.get_or<Size2D>("dilation", 1);
  if (dilation.rows != 1 || dilation.columns != 1) layer.fail_as_unsupported("dilation");
}

void read_deconvolution(SavedLayer& layer) {
  forbid_dilation(layer.source);
  const Conv2D window = convolution(layer.source);
  ConvTranspose2D settings{.n_out = window.n_out,
                           .kernel = window.kernel,
                           .stride = window.stride,
                           .bias = window.bias,
                           .activation = window.activation};
  Margins trim(window.padding.size.rows, window.padding.size.columns);
  if (window.padding.is_same) {
    // The output is the input times the stride, and an odd cell comes off the end.
    const Index rows = window.kernel.rows - window.stride.rows;
    const Index columns = window.kernel.columns - window.stride.columns;
    trim = {rows / 2, rows - rows / 2, columns / 2, columns - columns / 2};
  }
  layer.afterwards.cropping = trim_output(settings, trim);
  layer.config = settings;
}

Margins margins_at(const Settings& layer, std::string_view key) {
  const auto sides = layer.get<std::vector<Index>>(key, size_from_zero);
  if (sides.size() != 4) layer.fail_as_unsupported(key);
  return {sides[0], sides[1], sides[2], sides[3]};
}

Pool2D subsampling(const Settings& layer) {
  forbid_dilation(layer);
  const PoolMode mode = pool_mode_of(layer);
  return {
      .mode = mode,
      .kernel = layer.get<Size2D>("kernelSize"),
      .stride = layer.get<Size2D>("stride"),
      .padding = padding_of(layer),
      .count_padding = mode == PoolMode::avg && layer.get_or("avgPoolIncludePadInDivisor", true)};
}

/// The 1-D layers are 2-D ones inside, and read the first size of each pair.
Index along_steps(const Settings& layer, std::string_view key, Index usual) {
  return layer.get_or(key, std::vector{usual}, usual == 0 ? size_from_zero : size_from_one).front();
}

/// `same` stands for Deeplearning4j's own until the number of steps is known.
Padding1D step_padding_of(const Settings& layer) {
  const auto mode = layer.get_or<std::string>("convolutionMode", "Truncate");
  if (mode == "Same") return Padding1D::same();
  if (mode == "Causal") return Padding1D::causal();
  if (mode != "Truncate" && mode != "Strict") layer.fail_as_unsupported("convolutionMode");
  return along_steps(layer, "padding", 0);
}

Conv1D convolution_1d(const Settings& layer) {
  return {.n_out = layer.get<Index>("nout", size_from_one),
          .kernel = along_steps(layer, "kernelSize", 1),
          .stride = along_steps(layer, "stride", 1),
          .padding = step_padding_of(layer),
          .dilation = along_steps(layer, "dilation", 1),
          .bias = layer.get_or("hasBias", true),
          .activation = activation_of(layer)};
}

Pool1D subsampling_1d(const Settings& layer) {
  if (along_steps(layer, "dilation", 1) != 1) layer.fail_as_unsupported("dilation");
  const Padding1D padding = step_padding_of(layer);
  if (padding.kind == Padding1D::Kind::causal) layer.fail_as_unsupported("convolutionMode");
  const PoolMode mode = pool_mode_of(layer);
  return {
      .mode = mode,
      .kernel = along_steps(layer, "kernelSize", 1),
      .stride = along_steps(layer, "stride", 1),
      .padding = padding,
      .count_padding = mode == PoolMode::avg && layer.get_or("avgPoolIncludePadInDivisor", true)};
}

LSTM long_short_term_memory(const Settings& layer) {
  if (activation_of(layer) != Activation::tanh) layer.fail_as_unsupported("activationFn");
  if (layer.has("gateActivationFn") &&
      layer.at("gateActivationFn").kind("activations.impl") != "ActivationSigmoid") {
    layer.fail_as_unsupported("gateActivationFn");
  }
  return {.n_out = layer.get<Index>("nout", size_from_one)};
}

Embedding embedding(const Settings& layer) {
  (void)activation_of(layer);  // it becomes a layer of its own, but is refused with the rest
  return {.vocabulary = layer.get<Index>("nin", size_from_one),
          .n_out = layer.get<Index>("nout", size_from_one)};
}

GlobalPool global_pooling(const Settings& layer) {
  const std::vector<Index> both{2, 3};
  const std::vector<Index> axes = layer.get_or("poolingDimensions", both, size_from_zero);
  if (axes != both && axes != std::vector<Index>{2}) layer.fail_as_unsupported("poolingDimensions");
  return {pool_mode_of(layer)};
}

// Deeplearning4j saves an activation for this layer too, but never applies it.
BatchNorm batch_normalization(const Settings& layer) {
  // With just one of these changed, Deeplearning4j applies both or neither, by back end.
  if (layer.get_or("lockGammaBeta", false) &&
      (layer.get_or("gamma", 1.0) == 1) != (layer.get_or("beta", 0.0) == 0)) {
    layer.fail_as_unsupported("lockGammaBeta");
  }
  const bool averages = layer.get_or("minibatch", true);
  return {.eps = layer.get_or("eps", 1e-5), .decay = averages ? layer.get_or("decay", 0.9) : 0};
}

LRN response_normalization(const Settings& layer) {
  const auto reach = static_cast<Index>(layer.get_or("n", 5.0, size_from_one)) / 2;
  return {.k = layer.get_or("k", 2.0),
          .n = 2 * reach + 1,
          .alpha = layer.get_or("alpha", 1e-4),
          .beta = layer.get_or("beta", 0.75)};
}

template <class T>
T fully_connected(const Settings& layer) {
  layer.require("hasLayerNorm", false);
  return {.n_out = layer.get<Index>("nout", size_from_one),
          .bias = layer.get_or("hasBias", true),
          .activation = activation_of(layer)};
}

/// The loss that goes with the activation, which serves until the training settings are read.
Loss usual_loss(const Settings& layer) {
  if (has_hard_sigmoid(layer)) layer.fail_as_unsupported("activationFn");
  const Activation activation = activation_of(layer);
  if (activation == Activation::softmax) return Loss::negative_log_likelihood;
  return activation == Activation::sigmoid ? Loss::binary_cross_entropy : Loss::mse;
}

Output output(const Settings& layer) {
  auto head = fully_connected<Output>(layer);
  head.loss = usual_loss(layer);
  return head;
}

std::optional<LayerConfig> image_config_of(const Settings& layer, const std::string& kind) {
  if (kind == "ConvolutionLayer" || kind == "Convolution2D") return convolution(layer);
  if (kind == "DepthwiseConvolution2D") return depthwise_convolution(layer);
  if (kind == "SubsamplingLayer" || kind == "Pooling2D") return subsampling(layer);
  if (kind == "Upsampling2D") return Upsample2D{layer.get<Size2D>("size")};
  if (kind == "ZeroPaddingLayer") return Pad2D{margins_at(layer, "padding")};
  if (kind == "convolutional.Cropping2D") return Crop2D{margins_at(layer, "cropping")};
  if (kind == "CnnLossLayer") return LossLayer{activation_of(layer), usual_loss(layer)};
  return std::nullopt;
}

std::optional<LayerConfig> sequence_config_of(const Settings& layer, const std::string& kind) {
  if (kind == "LSTM") return long_short_term_memory(layer);
  if (kind == "Convolution1DLayer" || kind == "Convolution1D") return convolution_1d(layer);
  if (kind == "Subsampling1DLayer" || kind == "Pooling1D") return subsampling_1d(layer);
  if (kind == "EmbeddingLayer" || kind == "EmbeddingSequenceLayer") return embedding(layer);
  if (kind == "RnnOutputLayer") return output(layer);
  if (kind.starts_with("Graves")) {
    throw InputError("it has peepholes, and Lamina's lstm has none; train it as an LSTM layer");
  }
  return std::nullopt;
}

void require_channels_first(const Settings& layer) {
  for (const std::string_view key : {"cnn2dDataFormat", "cnn2DFormat", "dataFormat", "format"}) {
    layer.require<std::string>(key, "NCHW");
  }
  for (const std::string_view key : {"rnnDataFormat", "outputFormat"}) {
    layer.require<std::string>(key, "NCW");
  }
}

LayerConfig config_of(const Settings& layer, const std::string& kind) {
  if (const std::optional<LayerConfig> config = sequence_config_of(layer, kind)) return *config;
  if (const std::optional<LayerConfig> config = image_config_of(layer, kind)) return *config;
  if (kind == "GlobalPoolingLayer") return global_pooling(layer);
  if (kind == "BatchNormalization") return batch_normalization(layer);
  if (kind == "LocalResponseNormalization") return response_normalization(layer);
  if (kind == "DenseLayer") return fully_connected<Dense>(layer);
  if (kind == "OutputLayer") return output(layer);
  if (kind == "ActivationLayer") return ActivationLayer{activation_of(layer)};
  if (kind == "DropoutLayer") return Dropout{0};
  throw InputError("Lamina has no such layer");
}

void read_config(SavedLayer& layer) {
  require_channels_first(layer.source);
  if (layer.kind == "SeparableConvolution2D") return read_separable(layer);
  if (layer.kind == "Deconvolution2D") return read_deconvolution(layer);
  layer.config = config_of(layer.source, layer.kind);
}

double direction_factor_of(const Settings& wrapper) {
  const auto mode = wrapper.get_or<std::string>("mode", "CONCAT");
  if (mode == "ADD") return 1;
  if (mode == "AVERAGE") return 0.5;
  if (mode != "CONCAT") wrapper.fail_as_unsupported("mode");
  return 0;
}

/// Reads the layer inside Bidirectional and LastTimeStep, which may wrap each other.
void unwrap_and_read(SavedLayer& layer) {
  bool is_bidirectional = false;
  bool keeps_last = false;
  for (;; layer.kind = layer.source.kind("conf.layers")) {
    if (layer.kind == "recurrent.LastTimeStep" && !std::exchange(keeps_last, true)) {
      layer.source = layer.source.at("underlying");
    } else if (layer.kind == "recurrent.Bidirectional" && !std::exchange(is_bidirectional, true)) {
      layer.afterwards = {direction_factor_of(layer.source), keeps_last};
      if (layer.source.at("bwd").json() != layer.source.at("fwd").json()) {
        throw InputError("the settings of its two directions differ");
      }
      layer.source = layer.source.at("fwd");
    } else {
      break;
    }
  }
  read_config(layer);
  if (auto* lstm = layer.config.get_if<LSTM>()) {
    lstm->bidirectional = is_bidirectional;
    lstm->keep = keeps_last && !layer.afterwards.takes_last_step ? Keep::last : Keep::sequence;
  } else if (is_bidirectional) {
    throw InputError("Lamina runs only an LSTM in both directions");
  } else if (keeps_last && layer.is<Output>()) {
    throw InputError("it takes a step of an output layer, which must be the last");
  } else {
    layer.afterwards.takes_last_step = keeps_last;
  }
}

std::optional<Shape> image_before(const Settings& network, std::size_t layer) {
  const std::string key = std::to_string(layer);
  if (!network.has("inputPreProcessors") || !network.at("inputPreProcessors").has(key)) return {};
  const Settings step = network.at("inputPreProcessors").at(key);
  const std::string kind = step.kind("conf.preprocessor");
  // These only fold the steps into the batch and out again, for a layer that acts at each step.
  if (kind == "RnnToFeedForwardPreProcessor" || kind == "FeedForwardToRnnPreProcessor") {
    step.require<std::string>("rnnDataFormat", "NCW");
    return {};
  }
  if (kind != "CnnToFeedForwardPreProcessor" && kind != "FeedForwardToCnnPreProcessor") {
    step.fail_as_unsupported("@class");
  }
  step.require<std::string>("format", "NCHW");
  return Shape{step.get<Index>("numChannels", size_from_one),
               step.get<Index>("inputHeight", size_from_one),
               step.get<Index>("inputWidth", size_from_one)};
}

}  // namespace

Activation saved_activation(const SavedLayer& layer) { return activation_of(layer.source); }

bool applies_hard_sigmoid(const SavedLayer& layer) {
  return (is_convolution(layer) || layer.is<Dense, Embedding, ActivationLayer>()) &&
         has_hard_sigmoid(layer.source);
}

bool is_convolution(const SavedLayer& layer) {
  return layer.is<Conv1D, Conv2D, ConvTranspose2D, DepthwiseConv2D>();
}

std::vector<SavedLayer> read_layers(const Settings& network, Findings& findings) {
  if (network.has("vertices")) {
    throw InputError("it is a ComputationGraph, and only a MultiLayerNetwork can be converted");
  }
  const std::vector<Settings> confs = network.list("confs");
  check_layer_count(confs.size());
  if (confs.empty()) throw InputError("its configuration has no layers; save the model again");
  std::vector<SavedLayer> layers;
  layers.reserve(confs.size());
  for (const Settings& conf : confs) {
    const std::size_t position = layers.size();
    SavedLayer& layer = layers.emplace_back(SavedLayer{conf, conf.at("layer")});
    if (!layer.source.has("@class")) {
      throw InputError(
          "it is in the old format of Deeplearning4j 1.0.0-alpha, 0.9, 0.8 and earlier; load it in "
          "1.0.0-beta3 or later and save it again");
    }
    layer.kind = layer.source.kind("conf.layers");
    layer.name = layer.source.get_or("layerName", fmt::format("layer{}", position));
    layer.place =
        fmt::format("layer {} \"{}\" ({})", position, printable(layer.name), printable(layer.kind));
    findings.attempt(layer.place, [&] { unwrap_and_read(layer); });
    findings.attempt(layer.place, [&] { layer.image = image_before(network, position); });
  }
  return layers;
}

}  // namespace lamina::converters
