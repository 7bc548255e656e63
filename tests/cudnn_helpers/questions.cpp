#include "tests/cudnn_helpers/questions.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "layers/contract/layer.hpp"

namespace lamina::test {
namespace {

/// A layer that comes first if the question's own reads it. Its output has the features' shape.
const std::string branch = "branch";

Question joining(std::string name, std::string claim, LayerConfig layer,
                 std::vector<std::string> inputs) {
  return {.name = std::move(name),
          .claim = std::move(claim),
          .layer = std::move(layer),
          .inputs = std::move(inputs)};
}

Question updating(std::string name, std::string claim, const Updater& updater) {
  return {.name = std::move(name),
          .claim = std::move(claim),
          .layer = Dense{.n_out = 6, .l2 = 0.1, .weight_decay = 0.2},
          .updater = updater};
}

/// Where libraries differ, or their documents leave a choice.
std::vector<Question> library_questions() {
  using enum Activation;
  const Padding same = Padding::same();
  return {
      {"conv", "a convolution is a cross-correlation, with rows before columns",
       Conv2D{.n_out = 4, .kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 0}}},
      {"conv_same", "`same` padding may be uneven",
       Conv2D{.n_out = 2, .kernel = {3, 2}, .stride = 2, .padding = same}},
      {"conv_dilated", "dilation with a stride has deterministic algorithms",
       Conv2D{.n_out = 2, .kernel = 2, .stride = 2, .padding = 3, .dilation = {2, 3}}},
      {"conv_relu", "an engine adds the bias before its ReLU",
       Conv2D{.n_out = 8, .kernel = 3, .padding = 1, .activation = relu}},
      {"conv_relu_nan", "NaN passes through an engine's ReLU",
       Conv2D{.n_out = 8, .kernel = 1, .activation = relu}, Features::one_nan},
      {"conv_grouped",
       "each group of filters reads its own run of channels",
       Conv2D{.n_out = 4, .kernel = {3, 2}, .stride = 2, .padding = same, .groups = 2},
       Features::uniform,
       {6, 6, 5}},
      {"depthwise", "a group for each channel has deterministic algorithms",
       DepthwiseConv2D{.kernel = 3, .stride = 2, .padding = 1}},
      {"depthwise_multiplied", "output channel k reads input channel k / multiplier",
       DepthwiseConv2D{.multiplier = 2, .kernel = {2, 3}, .dilation = {2, 1}}},
      {"transposed", "an input gradient is a transposed convolution, also with output padding",
       ConvTranspose2D{
           .n_out = 4, .kernel = {3, 4}, .stride = 2, .padding = 1, .output_padding = {1, 0}}},
      {"transposed_gaps", "it writes zeros where no tap lands",
       ConvTranspose2D{.n_out = 2, .kernel = {1, 2}, .stride = 3, .output_padding = 2}},
      {"conv_exact",
       "TF32 stays out unless it is asked for",
       Conv2D{.n_out = 32, .kernel = 1},
       Features::uniform,
       {32, 2, 2}},
      {"dense_exact",
       "cuBLAS uses no TF32 by default",
       Dense{.n_out = 32},
       Features::uniform,
       {32},
       16},
      {"max_ties", "the first maximum in row-major order takes the gradient",
       Pool2D{.kernel = 3, .stride = Size2D(2)}, Features::ties},
      {"max_tiled_ties", "so it does when windows do not overlap", Pool2D{.kernel = 2},
       Features::ties},
      {"max_padding", "padding never wins, even past half the kernel",
       Pool2D{.kernel = 3, .padding = 2}, Features::negative},
      {"max_same", "nor does uneven padding",
       Pool2D{.kernel = 3, .stride = Size2D(2), .padding = same}, Features::negative},
      {"max_nan", "NaN passes through a maximum", Pool2D{.kernel = 2}, Features::one_nan},
      {"avg", "a mean divides by the cells inside",
       Pool2D{.mode = PoolMode::avg, .kernel = 3, .padding = 2}},
      {"avg_counting", "or else by the whole window",
       Pool2D{.mode = PoolMode::avg, .kernel = 3, .padding = 1, .count_padding = true}},
      {"avg_same", "a mean leaves uneven padding out",
       Pool2D{.mode = PoolMode::avg, .kernel = 3, .stride = Size2D(2), .padding = same}},
      {"lrn",
       "alpha is divided by n, at the edges too, and the gradient is exact",
       LRN{.k = 1, .alpha = 0.5},
       Features::uniform,
       {7, 2, 2}},
      {"lrn_wide", "the window may be wider than the channels", LRN{.n = 15, .alpha = 0.5}},
      {"batch_norm",
       "the output uses the biased variance, and the running one is unbiased",
       BatchNorm{.eps = 1e-7},
       Features::uniform,
       {3, 2, 1},
       3},
      {"batch_norm_flat", "each flat feature is a channel", BatchNorm{}, Features::uniform, {5}, 6},
      {"batch_norm_single",
       "inference takes the plain variance",
       BatchNorm{},
       Features::uniform,
       {5},
       1},
      {"relu", "ReLU's slope at 0 is 0", ActivationLayer{relu}, Features::ties},
      {"relu_in_place", "ReLU may overwrite x, and take y for x in backward",
       Dense{.n_out = 6, .activation = relu}},
      {"relu_nan", "NaN passes through ReLU", ActivationLayer{relu}, Features::one_nan},
      {"elu_nan", "NaN passes through ELU", ActivationLayer{elu}, Features::one_nan},
      {"elu", "ELU's gradient may overwrite dy", Dense{.n_out = 6, .activation = elu}},
      {"tanh", "tanh's gradient may overwrite dy", Dense{.n_out = 6, .activation = tanh}},
      {"sigmoid", "the sigmoid's gradient may overwrite dy",
       Dense{.n_out = 6, .activation = sigmoid}},
      {"softmax", "softmax spans a pixel's channels, and its gradient may overwrite dy",
       Conv2D{.n_out = 4, .kernel = 2, .activation = softmax}},
  };
}

/// Whether our own kernels compute on a GPU what they do on the host.
std::vector<Question> kernel_questions() {
  using enum Activation;
  const std::vector<double> weights{2, 0.5, 1};
  return {
      {"global_avg", "the mean of each plane", GlobalPool{PoolMode::avg}},
      {"global_max", "the first maximum of each plane", GlobalPool{PoolMode::max}, Features::ties},
      {"global_max_nan", "NaN passes through it", GlobalPool{PoolMode::max}, Features::one_nan},
      joining("add", "a sum, and the gradient of a value that is read twice", Add{},
              {branch, "input", branch}),
      joining("concat", "channels are joined in order", Concat{}, {"input", branch}),
      joining("tiles", "tiles are laid out row by row", TileAssembly{2},
              {branch, "input", "input", branch}),
      joining("multiply", "a product, and the gradients of both factors", Multiply{},
              {"input", branch}),
      {"scale", "a factor for each channel", ScaleLayer{}},
      {"group_norm",
       "each example's groups have their own moments",
       GroupNorm{.groups = 2},
       Features::uniform,
       {6, 3, 5}},
      {"group_norm_nan", "NaN stays in its group", GroupNorm{.groups = 3}, Features::one_nan},
      {"nearest", "each pixel is repeated", Upsample2D{{2, 3}}},
      {"bilinear", "half-pixel centres", Upsample2D{{3, 2}, UpsampleMode::bilinear}},
      {"reflect", "a mirrored pixel gathers its copies' gradients",
       Pad2D{{1, 2, 4, 0}, PadMode::reflect}},
      {"crop", "what is cut off has no gradient", Crop2D{{1, 2, 0, 1}}},
      {"shuffle",
       "channels are dealt out in turn",
       ChannelShuffle{2},
       Features::uniform,
       {6, 3, 5}},
      {"reshape", "values keep their order", Reshape{{5, 18}}},
      {"class_token", "the tokens come first", ClassToken{2}, Features::uniform, {3, 5}},
      {"binary_cross_entropy", "with class weights and smoothing",
       Output{.n_out = 3,
              .activation = sigmoid,
              .loss = Loss::binary_cross_entropy,
              .label_smoothing = 0.1,
              .class_weights = weights}},
      {"mse", "with class weights, through an activation",
       Output{.n_out = 3, .activation = swish, .loss = Loss::mse, .class_weights = weights}},
      // With a tiny eps, these two would magnify the rounding of a gradient near zero.
      updating("adam", "Adam, and clipping by norm", Adam{.eps = 1e-3, .clip_norm = 0.1}),
      updating("rmsprop", "RMSProp, and clipping by value",
               RmsProp{.eps = 1e-3, .clip_value = 0.05}),
      {"dropout", "the GPU draws the host's mask", Dropout{}},
      {"update", "the penalty and the update match the host's",
       Dense{.n_out = 6, .l1 = 0.01, .l2 = 0.1, .weight_decay = 0.2}},
  };
}

/// With eight channels, a thread takes a pack of values. They follow a convolution, and so are
/// channels-last wherever it uses tensor cores.
std::vector<Question> packed_questions() {
  using enum Activation;
  std::vector<Question> all;
  const auto ask = [&](const std::string& name, const LayerConfig& layer) -> Question& {
    all.push_back(
        joining("packed_" + name, "the same in packs, after a convolution", layer, {branch}));
    all.back().input = {8, 4, 4};
    return all.back();
  };
  ask("conv",
      Conv2D{
          .n_out = 8, .kernel = 3, .stride = 2, .padding = Padding::same(), .activation = swish});
  ask("conv_residual", Conv2D{.n_out = 8, .kernel = 1}).is_residual = true;
  ask("depthwise", DepthwiseConv2D{.kernel = 3, .padding = 1, .activation = softmax});
  ask("batch_norm_residual", BatchNorm{}).is_residual = true;
  ask("transposed", ConvTranspose2D{.n_out = 8, .kernel = 2, .stride = 2, .activation = swish});
  ask("group_norm_residual", GroupNorm{.groups = 2}).is_residual = true;
  ask("scale_residual", ScaleLayer{}).is_residual = true;
  ask("multiply", Multiply{}).inputs = {branch, "input"};
  ask("bilinear", Upsample2D{2, UpsampleMode::bilinear, true});
  ask("replicate", Pad2D{{2, 0, 1, 1}, PadMode::replicate});
  ask("max", Pool2D{.kernel = 3, .stride = Size2D(2), .padding = 1});
  ask("avg", Pool2D{.mode = PoolMode::avg, .kernel = 3, .stride = Size2D(2), .padding = 1});
  ask("global_max", GlobalPool{PoolMode::max});
  ask("dropout", Dropout{});
  ask("lrn", LRN{.alpha = 0.1});
  ask("tiles", TileAssembly{2}).inputs = {branch, "input"};
  ask("concat", Concat{}).inputs = {"input", branch};
  return all;
}

Question over_steps(std::string name, std::string claim, LayerConfig layer,
                    Features features = Features::uniform) {
  return {.name = std::move(name),
          .claim = std::move(claim),
          .layer = std::move(layer),
          .features = features,
          .input = {8, 8},
          .batch = 3,
          .lengths = {3, 8, 5}};
}

/// What cuDNN's recurrent calls are taken to do.
std::vector<Question> recurrent_questions() {
  std::vector all{
      over_steps("lstm", "its gates are in PyTorch's order, and lengths need not be sorted",
                 LSTM{.n_out = 8}),
      over_steps("gru", "so are a GRU's, whose reset gate scales the second bias", GRU{.n_out = 8}),
      over_steps("lstm_reverse", "the reverse direction starts at each example's own end",
                 LSTM{.n_out = 5, .bidirectional = true}),
      over_steps("gru_last", "the final states are those at each example's own end, in its order",
                 GRU{.n_out = 5, .bidirectional = true, .keep = Keep::last}),
      over_steps("lstm_nan", "NaN passes through a cell, and stays in its example",
                 LSTM{.n_out = 8}, Features::one_nan)};
  all.push_back(over_steps("lstm_short", "no example need be as long as the padding",
                           LSTM{.n_out = 8, .bidirectional = true}));
  all.back().lengths = {2, 6, 1};
  for (const LayerConfig& layer :
       {LayerConfig(LSTM{.n_out = 8}), LayerConfig(GRU{.n_out = 8, .keep = Keep::last})}) {
    all.push_back(over_steps(std::string(layer.type()) + "_carried",
                             "both backward calls read the first state, and an example may end",
                             layer));
    all.back().truncated_backprop = 3;
  }
  return all;
}

std::vector<Question> sequence_questions() {
  std::vector all{
      over_steps("conv1d_causal", "all padding may be at the start",
                 Conv1D{.n_out = 8, .kernel = 3, .padding = Padding1D::causal(), .dilation = 2}),
      over_steps("conv1d_same", "a stride leaves no step that is not real",
                 Conv1D{.n_out = 4, .kernel = 4, .stride = 2, .padding = Padding1D::same()}),
      over_steps("attention", "a batch of products has a matrix for each head",
                 Attention{.heads = 2}),
      over_steps("attention_causal", "and may add to its results, over blocks of queries",
                 Attention{.heads = 2, .causal = true}),
      over_steps("embedding", "ids are sorted, and rows with no gradient are passed over",
                 Embedding{.vocabulary = 12, .n_out = 8, .lazy = true, .weight_decay = 0.2}),
      over_steps("positions", "each step takes its row", PositionEmbedding{}),
      over_steps("layer_norm", "over the channels of each step",
                 LayerNorm{.activation = Activation::tanh}),
      over_steps("batch_norm_steps", "its statistics leave the padding out", BatchNorm{}),
      over_steps("group_norm_steps", "so do a group's", GroupNorm{.groups = 2}),
      over_steps("max_steps", "so does a window", Pool1D{.kernel = 3, .stride = 2, .padding = 2},
                 Features::negative),
      over_steps("global_avg_steps", "and a mean", GlobalPool{PoolMode::avg}),
      over_steps("dropout_steps", "the mask counts step by step", Dropout{})};
  const auto named = [&](std::string_view name) -> Question& {
    return *std::ranges::find(all, name, &Question::name);
  };
  // A network with nothing to train would not run as a graph.
  for (const char* name : {"max_steps", "global_avg_steps", "dropout_steps"}) {
    named(name).inputs = {branch};
  }
  named("embedding").input = {8};
  named("attention_causal").input = {4, 130};
  named("attention_causal").batch = 1;
  named("attention_causal").lengths = {130};
  return all;
}

}  // namespace

NetworkConfig network_for(const Question& question, DType dtype) {
  auto builder = NetworkConfig::builder().seed(7).dtype(dtype).input(question.input);
  builder.updater(question.updater).truncated_backprop(question.truncated_backprop);
  if (!question.lengths.empty()) {
    if (!question.inputs.empty()) builder.layer(PositionEmbedding{}, {branch});
    return builder.layer(question.layer).layer(LossLayer{}).build();
  }
  if (!question.inputs.empty())
    builder.layer(Conv2D{.n_out = question.input[0], .kernel = 1}, {branch});
  builder.layer(question.layer,
                {.name = question.is_residual ? "path" : "", .inputs = question.inputs});
  if (question.is_residual) {
    builder.layer(Add{}, {.inputs = {"path", branch}}).layer(ActivationLayer{Activation::relu});
  }
  if (question.layer.type() != Output::type) builder.layer(Output{.n_out = 3});
  return builder.build();
}

std::vector<Question> questions() {
  std::vector<Question> all = library_questions();
  std::ranges::move(kernel_questions(), std::back_inserter(all));
  std::ranges::move(packed_questions(), std::back_inserter(all));
  std::ranges::move(recurrent_questions(), std::back_inserter(all));
  std::ranges::move(sequence_questions(), std::back_inserter(all));
  using enum Activation;
  for (const Activation activation :
       {relu6, leaky_relu, selu, gelu, swish, softplus, hard_sigmoid, hard_swish}) {
    const std::string name(name_of(activation));
    const ActivationLayer layer{activation};
    all.push_back({name, "its values and slopes, within a layer",
                   Dense{.n_out = 6, .activation = activation}});
    all.push_back({name + "_corners", "its slopes at multiples of 3", layer, Features::corners});
    all.push_back({name + "_nan", "NaN passes through it", layer, Features::one_nan});
  }
  return all;
}

double feature(Features kind, double uniform, Index position) {
  switch (kind) {
    case Features::negative: return uniform - 2;
    case Features::ties: return std::round(uniform);
    case Features::corners: return 3 * std::round(3 * uniform);
    case Features::one_nan:
      return position == 1 ? std::numeric_limits<double>::quiet_NaN() : uniform;
    default: return uniform;
  }
}

}  // namespace lamina::test
