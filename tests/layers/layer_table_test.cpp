// One row for each case of each layer. A row runs on the layer tester, and then inside a network:
// on each instruction set, fused with its followers, at several thread counts, in both workspace
// modes and with NaN. A row for sequences does so with lengths too.

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <optional>
#include <set>
#include <utility>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/random_networks.hpp"
#include "validation/random_lengths.hpp"

namespace lamina::test {
namespace {

struct Row {
  std::string name;
  Shape input;
  /// The layer under test, and any that follow it.
  std::vector<LayerConfig> layers;
  Index batch = 3;
  /// Each makes a further input of that layer from its first.
  std::vector<LayerConfig> branches{};
  /// An `add` among the followers adds the features, or what this makes of them.
  std::optional<LayerConfig> shortcut{};

  [[nodiscard]] Index index_under_test() const { return std::ssize(branches) + (shortcut ? 1 : 0); }
};

using enum Activation;

std::vector<Row> rows_for_images_and_features() {
  return {
      {"conv",
       {3, 7, 6},
       {Conv2D{.n_out = 5, .kernel = 3, .activation = elu, .l1 = 0.01, .l2 = 0.1}}},
      {"conv, oblong, strided and dilated",
       {5, 9, 11},
       {Conv2D{.n_out = 19, .kernel = {2, 3}, .stride = {3, 2}, .padding = {2, 1}, .dilation = 2}}},
      {"conv, uneven same",
       {17, 6, 8},
       {Conv2D{
           .n_out = 4, .kernel = {4, 3}, .stride = 2, .padding = Padding::same(), .bias = false}}},
      {"conv, stride past the kernel", {2, 8, 7}, {Conv2D{.n_out = 3, .kernel = 1, .stride = 3}}},
      {"conv, padding past the kernel", {1, 3, 4}, {Conv2D{.n_out = 2, .kernel = 2, .padding = 3}}},
      {"conv, softmax", {2, 4, 4}, {Conv2D{.n_out = 70, .kernel = 2, .activation = softmax}}},
      {"conv, many bands", {2, 23, 29}, {Conv2D{.n_out = 9, .kernel = 3, .padding = 1}}, 7},
      {"conv, many tiles", {100, 4, 5}, {Conv2D{.n_out = 210, .kernel = 3, .padding = 1}}, 30},
      {"conv, fused activation",
       {4, 5, 5},
       {Conv2D{.n_out = 6, .kernel = 3}, ActivationLayer{tanh}}},
      {"conv, groups",
       {12, 6, 5},
       {Conv2D{.n_out = 21,
               .kernel = 3,
               .stride = {2, 1},
               .padding = 1,
               .groups = 3,
               .activation = relu6}}},
      {"conv, a group for each channel",
       {5, 6, 6},
       {Conv2D{.n_out = 10, .kernel = 2, .dilation = 2, .groups = 5, .bias = false}}},
      {"conv, an activation that needs its input",
       {4, 5, 5},
       {Conv2D{.n_out = 6, .kernel = 3, .activation = gelu}}},
      {"depthwise",
       {19, 7, 6},
       {DepthwiseConv2D{.kernel = 3, .padding = Padding::same(), .activation = relu}}},
      {"depthwise, multiplied and strided",
       {3, 9, 8},
       {DepthwiseConv2D{.multiplier = 7, .kernel = 3, .stride = 2, .padding = Padding::same()},
        ActivationLayer{swish}}},
      {"depthwise, oblong and dilated",
       {6, 8, 9},
       {DepthwiseConv2D{.multiplier = 2,
                        .kernel = {2, 3},
                        .stride = {1, 3},
                        .padding = {0, 2},
                        .dilation = 2,
                        .bias = false}}},
      {"global average", {19, 5, 3}, {GlobalPool{}}},
      {"global maximum", {19, 17, 16}, {GlobalPool{PoolMode::max}}},
      {"add", {19, 3, 4}, {Add{}}, 3, {Conv2D{.n_out = 19, .kernel = 1}}},
      {"add, three flat inputs and an activation",
       {11},
       {Add{}, ActivationLayer{relu}},
       3,
       {Dense{.n_out = 11}, ActivationLayer{tanh}}},
      {"concat",
       {3, 4, 5},
       {Concat{}},
       3,
       {Conv2D{.n_out = 18, .kernel = 1}, Conv2D{.n_out = 1, .kernel = 1}}},
      {"concat, flat", {7}, {Concat{}}, 3, {Dense{.n_out = 20}}},
      {"tiles",
       {5, 4, 6},
       {TileAssembly{.columns = 2}},
       3,
       {Pool2D{.kernel = {1, 2}}, Pool2D{.kernel = {2, 1}}, Pool2D{.kernel = 2}}},
      {"tiles, one column",
       {19, 4, 3},
       {TileAssembly{.columns = 1}},
       3,
       {Pool2D{.kernel = {4, 1}}}},
      {"max pool", {19, 7, 8}, {Pool2D{.kernel = 3, .stride = 2, .padding = 1}}},
      {"max pool, gaps", {3, 9, 9}, {Pool2D{.kernel = {1, 2}, .stride = 3}}},
      {"max pool, past 256 cells", {5, 18, 19}, {Pool2D{.kernel = 17, .stride = 1}}},
      {"average pool",
       {19, 6, 7},
       {Pool2D{.mode = PoolMode::avg, .kernel = {3, 2}, .stride = 2, .padding = Padding::same()}}},
      {"average pool, counting padding",
       {4, 5, 5},
       {Pool2D{
           .mode = PoolMode::avg, .kernel = 3, .stride = 1, .padding = 2, .count_padding = true}}},
      {"batch norm", {19, 3, 4}, {BatchNorm{.decay = 0.7, .activation = relu}}},
      {"batch norm, many rows", {5, 40, 41}, {BatchNorm{}, ActivationLayer{sigmoid}}, 6},
      {"batch norm, flat", {37}, {BatchNorm{.eps = 1e-3}}, 5},
      {"batch norm, one value per channel", {9}, {BatchNorm{}}, 1},
      {"batch norm, an activation that needs its input",
       {6, 3, 3},
       {BatchNorm{.activation = swish}}},
      {"layer norm", {19, 3, 4}, {LayerNorm{.activation = relu}}},
      {"layer norm, flat", {37}, {LayerNorm{.eps = 1e-3}, ActivationLayer{gelu}}},
      {"lrn", {19, 3, 2}, {LRN{.alpha = 0.5}}},
      {"lrn, any power and a wide window",
       {3, 2, 2},
       {LRN{.k = 1, .n = 9, .alpha = 2, .beta = 0.6}}},
      {"lrn, flat", {11}, {LRN{.n = 3, .alpha = 0.5}}},
      {"dense", {3, 4, 5}, {Dense{.n_out = 13, .activation = sigmoid, .l2 = 0.05}}},
      {"dense, deep", {5000}, {Dense{.n_out = 7, .bias = false}}, 19},
      {"dense, wide", {9}, {Dense{.n_out = 530}, ActivationLayer{softmax}}, 270},
      {"dense, an activation that needs its input", {9}, {Dense{.n_out = 19, .activation = swish}}},
      {"identity", {3, 4, 5}, {ActivationLayer{identity}}},
      {"relu", {3, 4, 5}, {ActivationLayer{relu}}},
      {"elu", {3, 4, 5}, {ActivationLayer{elu}}},
      {"tanh", {3, 4, 5}, {ActivationLayer{tanh}}},
      {"sigmoid", {3, 4, 5}, {ActivationLayer{sigmoid}}},
      {"relu6", {3, 4, 5}, {ActivationLayer{relu6}}},
      {"leaky_relu", {3, 4, 5}, {ActivationLayer{leaky_relu}}},
      {"selu", {3, 4, 5}, {ActivationLayer{selu}}},
      {"gelu", {3, 4, 5}, {ActivationLayer{gelu}}},
      {"swish", {3, 4, 5}, {ActivationLayer{swish}}},
      {"softplus", {3, 4, 5}, {ActivationLayer{softplus}}},
      {"hard_sigmoid", {3, 4, 5}, {ActivationLayer{hard_sigmoid}}},
      {"hard_swish", {3, 4, 5}, {ActivationLayer{hard_swish}}},
      {"softmax", {19, 2, 3}, {ActivationLayer{softmax}}},
      {"dropout", {3, 4, 5}, {Dropout{.rate = 0.4}}},
      {"dropout, channels-last", {19, 31, 30}, {Pool2D{.kernel = 1}, Dropout{.rate = 0.4}}},
      {"output", {2, 3, 4}, {Output{.n_out = 21, .l1 = 0.01}}},
      {"output, logits", {6}, {Output{.n_out = 4, .bias = false, .activation = identity}}},
      {"output, smoothed and weighted",
       {6},
       {Output{.n_out = 3, .label_smoothing = 0.1, .class_weights = {2, 0.5, 1}}}},
      {"binary cross-entropy",
       {2, 3, 4},
       {Output{.n_out = 19, .activation = sigmoid, .loss = Loss::binary_cross_entropy}}},
      {"binary cross-entropy, logits, smoothed and weighted",
       {6},
       {Output{.n_out = 2,
               .activation = identity,
               .loss = Loss::binary_cross_entropy,
               .label_smoothing = 0.2,
               .class_weights = {3, 0.5}}}},
      {"mse", {2, 3, 4}, {Output{.n_out = 19, .activation = identity, .loss = Loss::mse}}},
      {"mse, softmax", {6}, {Output{.n_out = 5, .loss = Loss::mse}}},
      {"mse, gelu and weighted",
       {6},
       {Output{.n_out = 2, .activation = gelu, .loss = Loss::mse, .class_weights = {3, 0.5}}}},
      {"mae", {6}, {Output{.n_out = 19, .loss = Loss::mae}}},
      {"huber, tanh and weighted",
       {6},
       {Output{.n_out = 2,
               .activation = tanh,
               .loss = Loss::huber,
               .class_weights = {3, 0.5},
               .delta = 0.3}}},
      {"loss", {19, 3, 4}, {LossLayer{}}},
      {"loss, flat", {5}, {LossLayer{}}},
      {"loss, many pixels, smoothed and weighted",
       {3, 50, 61},
       {LossLayer{.activation = identity, .label_smoothing = 0.1, .class_weights = {2, 0.5, 1}}}},
      {"loss, binary", {1, 3, 4}, {LossLayer{.loss = Loss::binary_cross_entropy}}},
      {"loss, mse and softmax", {5, 2, 3}, {LossLayer{.activation = softmax, .loss = Loss::mse}}},
      {"loss, mae", {19, 2, 3}, {LossLayer{.loss = Loss::mae}}},
      {"loss, huber and swish",
       {3, 2, 3},
       {LossLayer{.activation = swish, .loss = Loss::huber, .delta = 0.4}}},
  };
}

/// A factor of this size takes the features past both kinks of a hard activation.
constexpr double past_the_kinks = 6;

std::vector<Row> rows_for_factors_and_norms() {
  const Conv2D pointwise{.n_out = 19, .kernel = 1};
  return {
      {"multiply", {19, 3, 4}, {Multiply{}}, 3, {pointwise}},
      {"multiply, flat", {11}, {Multiply{}, ActivationLayer{relu}}, 3, {Dense{.n_out = 11}}},
      {"multiply, a factor for each channel", {19, 5, 3}, {Multiply{}}, 3, {GlobalPool{}}},
      {"multiply, factors of one pixel, and a sum",
       {19, 2, 3},
       {Multiply{}, Add{}, ActivationLayer{relu}},
       3,
       {Conv2D{.n_out = 19, .kernel = {2, 3}, .activation = hard_sigmoid}}},
      {"multiply, many pixels", {5, 40, 41}, {Multiply{}}, 5, {GlobalPool{PoolMode::max}}},
      {"scale", {19, 3, 4}, {ScaleLayer{}}},
      {"scale, flat and tiny", {37}, {ScaleLayer{1e-6}}},
      {"scale, many pixels and a sum", {5, 40, 41}, {ScaleLayer{}, Add{}, ActivationLayer{gelu}}},
      {"scale, into hard_swish",
       {19, 3, 4},
       {ScaleLayer{past_the_kinks}, ActivationLayer{hard_swish}}},
      {"scale, into hard_sigmoid",
       {19, 3, 4},
       {ScaleLayer{past_the_kinks}, ActivationLayer{hard_sigmoid}}},
      {"conv, scale and a sum", {19, 3, 4}, {pointwise, ScaleLayer{}, Add{}}},
      {"conv, hard_swish",
       {4, 5, 5},
       {Conv2D{.n_out = 19, .kernel = 3, .activation = hard_swish, .bias_init = 3}}},
      {"depthwise, batch norm and hard_swish",
       {19, 5, 4},
       {DepthwiseConv2D{.kernel = 3, .padding = 1}, BatchNorm{.activation = hard_swish}}},
      {"dense, hard_sigmoid",
       {9},
       {Dense{.n_out = 19, .activation = hard_sigmoid, .bias_init = -3}}},
      {"batch norm, hard_swish", {19, 9, 7}, {BatchNorm{.activation = hard_swish}}},
      {"batch norm, a sum and swish", {19, 3, 4}, {BatchNorm{}, Add{}, ActivationLayer{swish}}},
      {"group norm", {18, 3, 5}, {GroupNorm{.groups = 3, .activation = relu}}},
      {"group norm, one group", {19, 2, 3}, {GroupNorm{.groups = 1}, ActivationLayer{hard_swish}}},
      {"group norm, a group for each channel",
       {19, 4, 3},
       {GroupNorm{.groups = 19, .eps = 1e-3, .activation = swish}},
       1},
      {"group norm, many pixels and a sum",
       {6, 40, 41},
       {GroupNorm{.groups = 2}, Add{}, ActivationLayer{relu}},
       5},
      {"group norm, flat", {35}, {GroupNorm{.groups = 5}}},
      {"layer norm, a sum", {19, 3, 4}, {LayerNorm{}, Add{}}},
  };
}

std::vector<Row> rows_for_transposed_convolutions() {
  using Spread = ConvTranspose2D;
  return {
      {"transposed",
       {5, 3, 4},
       {Spread{.n_out = 19, .kernel = 2, .stride = 2, .l1 = 0.01, .l2 = 0.1}}},
      {"transposed, overlapping",
       {17, 5, 3},
       {Spread{.n_out = 5, .kernel = 4, .stride = 2, .padding = 1, .activation = elu}}},
      {"transposed, oblong with output padding",
       {3, 4, 5},
       {Spread{.n_out = 7,
               .kernel = {3, 5},
               .stride = {2, 3},
               .padding = {1, 0},
               .output_padding = {1, 2},
               .bias = false}}},
      {"transposed, stride past the kernel",
       {2, 3, 4},
       {Spread{
           .n_out = 3, .kernel = {1, 2}, .stride = 3, .output_padding = 1, .activation = gelu}}},
      {"transposed, padding past the kernel",
       {2, 3, 5},
       {Spread{.n_out = 3, .kernel = 2, .stride = {1, 3}, .padding = {0, 3}}}},
      {"transposed, one pixel", {19, 1, 1}, {Spread{.n_out = 1, .kernel = 3}}, 1},
      {"transposed, softmax", {2, 2, 3}, {Spread{.n_out = 21, .kernel = 2, .activation = softmax}}},
      {"transposed, many tiles", {70, 6, 7}, {Spread{.n_out = 40, .kernel = 3, .stride = 2}}, 7},
      {"transposed, batch norm and an activation",
       {4, 3, 3},
       {Spread{.n_out = 19, .kernel = 3, .stride = 2}, BatchNorm{}, ActivationLayer{hard_swish}}},
      {"transposed, batch norm and a sum",
       {19, 3, 4},
       {Spread{.n_out = 19, .kernel = 2, .stride = 2}, BatchNorm{}, Add{}, ActivationLayer{relu}},
       3,
       {},
       Upsample2D{2}},
      {"transposed, a sum",
       {5, 4, 3},
       {Spread{.n_out = 5, .kernel = 4, .stride = 2, .padding = 1}, Add{}, ActivationLayer{swish}},
       3,
       {},
       Upsample2D{2}},
  };
}

/// The layers that move values, or blend them. Each takes the layout in which its input arrives.
std::vector<Row> rows_for_moves() {
  constexpr UpsampleMode bilinear = UpsampleMode::bilinear;
  std::vector<Row> rows{
      {"upsample", {19, 3, 4}, {Upsample2D{{2, 3}}}},
      {"upsample, bilinear", {19, 3, 4}, {Upsample2D{2, bilinear}}},
      {"upsample, bilinear by odd factors", {3, 5, 4}, {Upsample2D{{3, 1}, bilinear}}},
      {"upsample, bilinear from one row", {3, 1, 4}, {Upsample2D{{4, 5}, bilinear}}},
      {"upsample, aligned corners", {5, 4, 3}, {Upsample2D{{2, 3}, bilinear, true}}},
      {"upsample, aligned corners of one column", {5, 3, 1}, {Upsample2D{{3, 2}, bilinear, true}}},
      {"pad", {19, 3, 4}, {Pad2D{{0, 1, 3, 2}}}},
      {"pad, reflected as far as it goes", {5, 3, 4}, {Pad2D{{2, 2, 1, 3}, PadMode::reflect}}},
      {"pad, replicated past its size", {5, 1, 3}, {Pad2D{{2, 1, 0, 4}, PadMode::replicate}}},
      {"crop", {19, 5, 7}, {Crop2D{{1, 0, 2, 3}}}},
      {"crop, to one pixel", {5, 3, 3}, {Crop2D{1}}},
      {"slice of channels", {19, 3, 4}, {Slice{.start = 2, .size = 16}}},
      {"slice of rows", {5, 6, 3}, {Slice{.axis = 1, .start = 2}}},
      {"slice of columns", {5, 3, 6}, {Slice{.axis = 2, .start = 1, .size = 3}}},
      {"shuffle", {21, 3, 2}, {ChannelShuffle{3}}},
      {"reshape, other channels", {6, 3, 4}, {Reshape{{4, 2, 9}}}},
      {"reshape, into a sequence", {19, 3, 4}, {Reshape{{19, 12}}, ClassToken{}}},
      {"reshape, flat", {3, 4, 5}, {Reshape{{60}}}},
  };
  for (Row row : std::vector(rows)) {
    row.name += ", channels-last";
    row.layers.insert(row.layers.begin(), Pool2D{.kernel = 1});
    rows.push_back(std::move(row));
  }
  rows.insert(
      rows.end(),
      {{"slice, flat", {11}, {Slice{.start = 3, .size = 5}}},
       {"shuffle, flat", {10}, {ChannelShuffle{5}}},
       {"reshape, into an image", {24}, {Reshape{{2, 3, 4}}, Conv2D{.n_out = 3, .kernel = 2}}}});
  return rows;
}

std::vector<Row> rows_for_sequences() {
  constexpr Padding1D same = Padding1D::same();
  constexpr Padding1D causal = Padding1D::causal();
  return {
      {"conv1d", {3, 23}, {Conv1D{.n_out = 5, .kernel = 3, .activation = elu, .l2 = 0.1}}},
      {"conv1d, strided and dilated",
       {17, 30},
       {Conv1D{.n_out = 19, .kernel = 4, .stride = 3, .padding = same, .dilation = 2}}},
      {"conv1d, causal groups",
       {12, 19},
       {Conv1D{.n_out = 21, .kernel = 3, .padding = causal, .dilation = 2, .groups = 3},
        ActivationLayer{tanh}}},
      {"conv1d, at each step", {9, 11}, {Conv1D{.n_out = 70, .kernel = 1, .activation = gelu}}},
      {"conv1d, many tiles", {64, 70}, {Conv1D{.n_out = 64, .kernel = 5, .padding = same}}, 5},
      {"pool1d", {19, 23}, {Pool1D{.kernel = 3, .stride = 2, .padding = 1}}},
      {"pool1d, average",
       {19, 17},
       {Pool1D{.mode = PoolMode::avg, .kernel = 4, .stride = 1, .padding = same}}},
      {"pool1d, counting padding",
       {3, 17},
       {Pool1D{.mode = PoolMode::avg, .kernel = 3, .padding = 2, .count_padding = true}}},
      {"embedding", {13}, {Embedding{.vocabulary = 7, .n_out = 19, .l2 = 0.1}}},
      {"embedding, large and lazy", {9}, {Embedding{.vocabulary = 900, .n_out = 1, .lazy = true}}},
      {"position embedding", {19, 21}, {PositionEmbedding{}}},
      {"lstm", {5, 13}, {LSTM{.n_out = 19, .l1 = 0.01}}},
      {"lstm, both ways", {17, 11}, {LSTM{.n_out = 3, .bidirectional = true}}, 5},
      {"lstm, last of many examples", {1, 9}, {LSTM{.n_out = 8, .keep = Keep::last}}, 53},
      {"lstm, last both ways",
       {3, 9},
       {LSTM{.n_out = 5, .bidirectional = true, .keep = Keep::last}}},
      {"gru", {5, 13}, {GRU{.n_out = 19, .l2 = 0.1}}},
      {"gru, both ways", {17, 11}, {GRU{.n_out = 3, .bidirectional = true}}, 5},
      {"gru, last of one example", {2, 9}, {GRU{.n_out = 33, .keep = Keep::last}}, 1},
      {"gru, last both ways", {3, 9}, {GRU{.n_out = 5, .bidirectional = true, .keep = Keep::last}}},
      {"attention", {18, 13}, {Attention{.heads = 3, .l2 = 0.1}}},
      {"attention, many blocks", {5, 70}, {Attention{.heads = 1}}},
      {"attention, causal in many blocks", {8, 70}, {Attention{.heads = 2, .causal = true}}},
      {"attention, a head for each channel",
       {4, 9},
       {Attention{.heads = 4, .causal = true}, ActivationLayer{tanh}}},
      {"layer norm of sequences", {19, 11}, {LayerNorm{.activation = swish}}},
      {"batch norm of sequences", {19, 11}, {BatchNorm{.decay = 0.7, .activation = relu}}},
      {"batch norm of long sequences", {5, 1700}, {BatchNorm{}}, 6},
      {"global average of sequences", {19, 13}, {GlobalPool{}}},
      {"global maximum of sequences", {19, 300}, {GlobalPool{PoolMode::max}}},
      {"sigmoid of sequences", {3, 11}, {ActivationLayer{sigmoid}}},
      {"softmax of sequences", {19, 11}, {ActivationLayer{softmax}}},
      {"dropout of sequences", {19, 11}, {Dropout{.rate = 0.4}}},
      {"add of sequences", {19, 11}, {Add{}}, 3, {Conv1D{.n_out = 19, .kernel = 1}}},
      {"concat of sequences", {3, 11}, {Concat{}}, 3, {GRU{.n_out = 18}}},
      {"multiply of sequences", {19, 11}, {Multiply{}}, 3, {Conv1D{.n_out = 19, .kernel = 1}}},
      {"multiply of sequences by their means", {19, 11}, {Multiply{}}, 3, {GlobalPool{}}},
      {"multiply of sequences by a last state",
       {5, 11},
       {Multiply{}},
       3,
       {GRU{.n_out = 5, .keep = Keep::last}}},
      {"scale of sequences", {19, 11}, {ScaleLayer{}, Add{}, ActivationLayer{sigmoid}}},
      {"attention, scale and a sum", {6, 9}, {Attention{.heads = 2}, ScaleLayer{}, Add{}}},
      {"group norm of sequences", {18, 11}, {GroupNorm{.groups = 6, .activation = hard_swish}}},
      {"group norm of long sequences", {4, 1700}, {GroupNorm{.groups = 2}, Add{}}, 5},
      {"hard_sigmoid of sequences", {3, 11}, {ActivationLayer{hard_sigmoid}}},
      {"slice of a sequence's channels", {19, 11}, {Slice{.start = 1, .size = 17}}},
      {"slice of steps", {19, 11}, {Slice{.axis = 1, .size = 1}, Reshape{{19}}}},
      {"shuffle of sequences", {10, 11}, {ChannelShuffle{2}}},
      {"reshape of a sequence", {19, 12}, {Reshape{{19, 4, 3}}, Pool2D{.kernel = 2}}},
      {"class token", {19, 7}, {ClassToken{}, PositionEmbedding{}}},
      {"class tokens of one channel", {1, 5}, {ClassToken{3}}},
      {"dense on a whole sequence", {3, 11}, {Dense{.n_out = 5}}},
      {"loss at each step", {19, 11}, {LossLayer{.label_smoothing = 0.1}}},
      {"loss at each step, mse", {3, 11}, {LossLayer{.loss = Loss::mse}}},
  };
}

const std::vector<Row>& layer_table() {
  static const std::vector<Row> rows = [] {
    std::vector<Row> all;
    for (const auto part : {rows_for_images_and_features, rows_for_factors_and_norms,
                            rows_for_transposed_convolutions, rows_for_moves, rows_for_sequences}) {
      std::ranges::move(part(), std::back_inserter(all));
    }
    return all;
  }();
  return rows;
}

/// The branches, the shortcut, and then the row's layers.
NetworkConfig network_for(const Row& row, DType dtype = DType::float64) {
  auto builder = NetworkConfig::builder().seed(7).dtype(dtype).input(row.input);
  Wiring wiring{.inputs = {"input"}};
  for (const LayerConfig& branch : row.branches) {
    wiring.inputs.push_back(std::to_string(wiring.inputs.size() - 1));
    builder.layer(branch, {.inputs = {"input"}});
  }
  if (row.shortcut) builder.layer(*row.shortcut, {.name = "shortcut", .inputs = {"input"}});
  for (Index i = 0; i < std::ssize(row.layers); ++i) {
    if (i > 0 && row.layers[i].type() == Add::type) {
      wiring.inputs = {std::to_string(row.index_under_test() + i - 1),
                       row.shortcut ? "shortcut" : "input"};
    }
    builder.layer(row.layers[i], std::exchange(wiring, {}));
  }
  const std::string_view last = row.layers.back().type();
  if (last == Output::type || last == LossLayer::type) return builder.build();
  NetworkConfig flat = NetworkConfig::Builder(builder).layer(Output{.n_out = 3}).build();
  // An output layer would need every step of a sequence, and so refuse lengths.
  if (!Graph(flat).layers().back().input_steps.front()) return flat;
  return builder.layer(Conv1D{.n_out = 3, .kernel = 1}).layer(LossLayer{}).build();
}

/// One with no lengths and, if the network takes them, one with all sorts and one with short ones.
std::vector<DataSet> batches_for(const NetworkConfig& config, Index examples) {
  const Graph graph(config);
  if (!validation::takes_lengths(graph)) return {random_data(config, examples)};
  return {random_data(config, examples), random_sequences(config, examples, graph.steps()),
          random_sequences(config, examples, validation::short_length(graph))};
}

Layer layer_under_test(const Row& row) {
  return Graph(network_for(row)).layers()[row.index_under_test()];
}

/// A letter for each output of the layer under test: NaN, infinite or neither.
std::string kinds_of_output(const Row& row, const Backend& backend, const Tensor& features,
                            DType dtype) {
  Tensor output(layer_under_test(row).output_shape.batched(features.shape()[0]), dtype);
  make_engine(network_for(row, dtype), backend)
      ->infer({.batch = {features}, .output = output.bytes().data()},
              {.fuse = false, .last_layer = row.index_under_test()});
  std::string kinds;
  for (const double x : values_of(output)) {
    kinds += std::isnan(x) ? 'n' : std::isinf(x) ? 'i' : '.';
  }
  return kinds;
}

NamedTensors trace_on(const Backend& backend, const NetworkConfig& config, const DataSet& batch,
                      const RuntimeConfig& runtime = {}) {
  return trace(*make_engine(config, backend, runtime), batch);
}

void check_agreement(const NetworkConfig& config, Index examples, double tolerance) {
  for (const DataSet& batch : batches_for(config, examples)) {
    const NamedTensors expected = trace_on(reference_backend(), config, batch);
    for (const Backend* backend : host_backends()) {
      INFO("on " << label_of(*backend) << (batch.lengths.size() > 0 ? ", with lengths" : ""));
      CHECK_THAT(mismatch(trace_on(*backend, config, batch), expected, tolerance),
                 Catch::Equals(""));
    }
  }
}

double tolerance_of(DType dtype) { return dtype == DType::float64 ? 1e-11 : 2e-4; }

TEST_CASE("every type of layer and every activation has a row in the table") {
  const std::string catalogue = read_file(source_path("docs/layer-catalogue.md"));
  std::set<std::string_view> types;
  std::set<Activation> activations;
  for (const Row& row : layer_table()) {
    types.insert(row.layers.front().type());
    activations.insert(layer_under_test(row).activation);
  }
  for (const std::string_view type : layer_type_names()) {
    INFO(type);
    CHECK(types.contains(type));
    CHECK(catalogue.find("\n| `" + std::string(type) + "` (") != std::string::npos);
  }
  CHECK(activations.size() == names_of(Activation{}).size());
}

TEST_CASE("every row passes every module of the layer tester") {
  for (const Row& row : layer_table()) {
    const LayerTestReport report = test_layer({.layer = row.layers.front(),
                                               .inputs = layer_under_test(row).input_shapes,
                                               .batch_size = row.batch,
                                               .trials = 1,
                                               .helpers = Helpers::cpu});
    INFO(row.name << "\n" << report.to_text());
    for (const ModuleResult& result : report.modules) CHECK(result.verdict() == Verdict::passed);
    // A row whose helper declined, or whose gradient is zero, would test less than it seems to.
    for (const TestModule module : {TestModule::gradients, TestModule::helpers}) {
      const std::vector<LayerCheck>& checks = report.result_of(module).checks;
      CHECK(std::ranges::count(checks, Verdict::skipped, &LayerCheck::verdict) == 0);
    }
  }
}

// The tester sees neither the penalties nor the plan's wiring.
TEST_CASE("a whole network's gradient is the slope of its score") {
  constexpr double step = 1e-6;
  for (const Row& row : layer_table()) {
    NetworkConfig config = network_for(row);
    if (row.layers.front().type() == LossLayer::type) {  // it needs a parameter before it
      config.layers.front().wiring.inputs.clear();
      config.layers.insert(config.layers.begin(), {BatchNorm{}});
    }
    const auto engine = make_engine(config, *host_backends()[1]);
    const DataSet batch = batches_for(config, std::min<Index>(row.batch, 3)).back();
    const NamedTensors analytic = trace(*engine, batch);
    Parameters& parameters = engine->parameters();
    const Parameters::Entry& first = parameters.entries().front();
    const std::vector<double> slopes = values_of(analytic.at(first.name + ".grad"));
    const auto steepest = std::ranges::max_element(slopes, {}, [](double x) { return x * x; });
    const auto score_after = [&](double change) {
      Tensor values = parameters.value(first);
      values.values<double>()[steepest - slopes.begin()] += change;
      parameters.set_value(first, values);
      return parameters.penalty() +
             engine->run({.batch = batch.size(), .mode = Mode::training, .loss = true}, {batch});
    };
    const double above = score_after(step);
    const double below = score_after(-2 * step);
    INFO(row.name << ", " << first.name);
    CHECK(*steepest == Approx((above - below) / (2 * step)).epsilon(1e-6).margin(2e-8));
  }
}

TEST_CASE("the CPU helpers agree with the reference on each instruction set") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  REQUIRE(host_backends().size() >= 2);
  for (const Row& row : layer_table()) {
    INFO(row.name << " in " << to_string(dtype));
    check_agreement(network_for(row, dtype), row.batch, tolerance_of(dtype));
  }
}

TEST_CASE("random networks agree with the reference on each instruction set") {
  const auto draw = GENERATE(&random_network, &random_sequence_network, &random_block_network);
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const NetworkConfig config = draw(seed, DType::float64);
    INFO("seed " << seed << ": " << config.to_json());
    CHECK(NetworkConfig::from_json(config.to_json()) == config);
    check_agreement(config, 5, 1e-9);
  }
}

TEST_CASE("threads and the workspace mode change no bit") {
  const RuntimeConfig other{.workspace = {WorkspaceMode::none, WorkspaceMode::none}, .threads = 3};
  for (const Row& row : layer_table()) {
    const NetworkConfig config = network_for(row, DType::float32);
    for (const DataSet& batch : batches_for(config, row.batch)) {
      for (const Backend* backend : host_backends()) {
        INFO(row.name << " on " << label_of(*backend));
        CHECK(trace_on(*backend, config, batch, {.threads = 1}) ==
              trace_on(*backend, config, batch, other));
      }
    }
  }
}

TEST_CASE("NaN and infinity pass through every helper as through the reference") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const double odd_value = GENERATE(std::nan(""), std::numeric_limits<double>::infinity(),
                                    -std::numeric_limits<double>::infinity());
  for (const Row& row : layer_table()) {
    const NetworkConfig config = network_for(row, dtype);
    if (layer_under_test(row).reads_ids()) continue;
    Tensor features(random_data(config, 2).features, DType::float64);
    std::ranges::fill(features.values<double>().first(2), odd_value);  // a stride may skip one
    const std::string_view type = row.layers.front().type();
    if (type == Crop2D::type || type == Slice::type) {  // which may drop both
      for (Index i = 0; i < features.size(); i += 2) features.values<double>()[i] = odd_value;
    }
    const std::string expected = kinds_of_output(row, reference_backend(), features, dtype);
    INFO(row.name);
    if (std::isnan(odd_value)) CHECK(expected.find('n') != std::string::npos);
    for (const Backend* backend : host_backends()) {
      INFO("with " << odd_value << " on " << label_of(*backend));
      CHECK((kinds_of_output(row, *backend, features, dtype) == expected));
    }
  }
}

}  // namespace
}  // namespace lamina::test
