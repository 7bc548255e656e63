#include "tests/support/random_networks.hpp"

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "tests/support/networks.hpp"
#include "validation/random_lengths.hpp"

namespace lamina::test {
namespace {

class NetworkDice {
 public:
  explicit NetworkDice(std::uint64_t seed) : random_(derive_key(seed, 0)) {}

  NetworkConfig::Builder roll() {
    builder_ = NetworkConfig::builder();
    builder_.seed(random_.bits()).input({pick({1, 3, 5, 17}), between(6, 17), between(6, 17)});
    set_training();
    for (Index blocks = between(1, 4); blocks > 0; --blocks) add_image_block(blocks);
    if (chance(0.2)) builder_.layer(GlobalPool{pick({PoolMode::avg, PoolMode::max})});
    if (chance(0.5)) {
      builder_.layer(Dense{.n_out = between(2, 40), .activation = activation()});
      if (chance(0.4)) builder_.layer(BatchNorm{});
      if (chance(0.3)) builder_.layer(Dropout{.rate = 0.2});
    }
    return builder_.layer(output());
  }

  NetworkConfig::Builder roll_sequences() {
    builder_ = NetworkConfig::builder();
    builder_.seed(random_.bits());
    set_training();
    is_causal_ = chance(0.35);
    truncates_ = is_causal_ && chance(0.4);
    if (truncates_) builder_.truncated_backprop(between(1, 12));
    const Index steps = chance(0.1) ? between(60, 100) : between(3, 40);
    if (chance(0.4)) {
      builder_.input({steps}).layer(
          Embedding{.vocabulary = pick({2, 7, 300}), .n_out = width(), .lazy = chance(0.4)});
    } else {
      builder_.input({pick({1, 3, 5, 17}), steps});
    }
    for (Index blocks = between(1, 3); blocks > 0; --blocks) add_sequence_block(blocks);
    if (chance(0.5)) {
      using enum Loss;
      return builder_.layer(Conv1D{.n_out = between(2, 11), .kernel = 1})
          .layer(LossLayer{.loss = pick({negative_log_likelihood, binary_cross_entropy, mse})});
    }
    builder_.layer(is_causal_ || chance(0.5) ? recurrent(Keep::last)
                                             : GlobalPool{pick({PoolMode::avg, PoolMode::max})});
    return builder_.layer(output());
  }

  NetworkConfig::Builder roll_blocks() {
    builder_ = NetworkConfig::builder();
    builder_.seed(random_.bits());
    set_training();
    layers_ = 0;
    has_steps_ = chance(0.2);
    has_grown_ = false;
    channels_ = pick({4, 6, 8, 12, 16, 34});
    builder_.input(has_steps_ ? Shape{pick({1, 3}), between(3, 24)}
                              : Shape{pick({1, 3, 5}), between(2, 8), between(2, 8)});
    std::string last = append(mixing(channels_, any_activation()));
    for (Index blocks = between(1, 3); blocks > 0; --blocks) {
      last = has_steps_ || chance(0.55) ? add_channel_block(last) : add_spatial_block(last);
    }
    if (chance(0.35)) {
      using enum Loss;
      append(mixing(between(2, 5)));
      return builder_.layer(
          LossLayer{.loss = pick({negative_log_likelihood, binary_cross_entropy, mse})});
    }
    if (!has_steps_ && chance(0.45)) {
      add_vision_transformer();
    } else {
      append(GlobalPool{});
    }
    if (chance(0.2))
      append(pick<LayerConfig>({ScaleLayer{}, ChannelShuffle{2}, Slice{.start = 1}}));
    return builder_.layer(output());
  }

 private:
  Index between(Index low, Index high) { return low + random_.below(high - low + 1); }
  bool chance(double probability) { return random_.uniform() < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(std::ssize(choices))];
  }

  void set_training() {
    builder_.weight_init(pick({WeightInit::xavier, WeightInit::he}))
        .bias_init(pick({0.0, 0.1}))
        .l1(pick({0.0, 0.0, 1e-4}))
        .l2(pick({0.0, 1e-3}))
        .weight_decay(pick({0.0, 0.01}));
    builder_.updater(updater());
  }

  Updater updater() {
    const StepSchedule steps{.unit = Unit::iteration, .initial = 1e-3, .decay = 0.5, .step = 2};
    const CosineSchedule cosine{
        .unit = Unit::iteration, .initial = 1e-3, .length = 5, .warmup_iterations = 2};
    return pick<Updater>({Nesterovs{steps}, Nesterovs{1e-3, 0.5}, Sgd{steps},
                          Nesterovs{.learning_rate = 1e-3, .clip_norm = 0.5}, Adam{cosine},
                          RmsProp{.learning_rate = 1e-4, .clip_value = 0.05}});
  }

  Output output() {
    Output head{.n_out = between(2, 11)};
    if (chance(0.2)) {
      head.class_weights.assign(head.n_out, 0.5);
      head.class_weights.front() = 2;
    }
    if (chance(0.2)) {
      head.loss = Loss::mse;
      head.activation = activation();
      return head;
    }
    if (chance(0.25)) {
      head.loss = Loss::binary_cross_entropy;
      head.activation = Activation::sigmoid;
    }
    head.label_smoothing = pick({0.0, 0.0, 0.1});
    return head;
  }

  Activation activation() {
    using enum Activation;
    return pick({identity, identity, relu, relu, relu6, leaky_relu, elu, selu, gelu, swish,
                 softplus, tanh, sigmoid});
  }
  Size2D kernel(Index largest) { return {between(1, largest), between(1, largest)}; }
  Size2D stride() { return {pick({1, 1, 1, 2, 3}), pick({1, 1, 1, 2, 3})}; }
  Padding padding(Size2D most) {
    return pick<Padding>({0, Padding::same(), {between(0, most.rows), between(0, most.columns)}});
  }

  Conv2D convolution() {
    const Size2D size = kernel(5);
    return {.n_out = pick({1, 3, 4, 7, 8, 16, 17, 24, 33, 70}),
            .kernel = size,
            .stride = stride(),
            .padding = padding(size),
            .dilation = pick<Size2D>({1, 1, 1, 2, {1, 3}}),
            .bias = chance(0.8),
            .activation = activation()};
  }

  Pool2D pooling() {
    const Size2D size = kernel(4);
    return {.mode = pick({PoolMode::max, PoolMode::max, PoolMode::avg}),
            .kernel = size,
            .stride = stride(),
            .padding = padding({size.rows - 1, size.columns - 1}),
            .count_padding = chance(0.5)};
  }

  void add_separated_convolution() {
    Conv2D settings = convolution();
    if (chance(0.5)) {
      builder_.layer(DepthwiseConv2D{.multiplier = pick({1, 1, 2, 5}),
                                     .kernel = settings.kernel,
                                     .stride = settings.stride,
                                     .padding = settings.padding,
                                     .dilation = settings.dilation,
                                     .bias = settings.bias,
                                     .activation = settings.activation});
      return;
    }
    settings.n_out = 18;
    settings.groups = pick({2, 3, 6});
    builder_.layer(Conv2D{.n_out = pick({6, 12}), .kernel = 1}).layer(settings);
  }

  /// Two branches of one shape, and a layer that joins them.
  void add_branches(const std::string& name) {
    const std::string trunk = name + "trunk";
    const std::string branch = name + "branch";
    const Conv2D same{
        .n_out = pick({3, 8, 17}), .kernel = pick({1, 3}), .padding = Padding::same()};
    builder_.layer(same, {trunk});
    if (chance(0.5)) builder_.layer(same);
    builder_.layer(pick<LayerConfig>({BatchNorm{}, same, ActivationLayer{activation()}}), {branch});
    switch (between(0, 3)) {
      case 0: builder_.layer(Concat{}, {.inputs = {trunk, branch, trunk}}); break;
      case 1: builder_.layer(TileAssembly{2}, {.inputs = {trunk, branch, branch, trunk}}); break;
      default:
        builder_.layer(Add{}, {.inputs = pick<std::vector<std::string>>(
                                   {{branch, trunk}, {trunk, branch}, {trunk, branch, trunk}})});
        builder_.layer(ActivationLayer{activation()});
    }
  }

  void add_image_block(Index number) {
    switch (between(0, 10)) {
      case 0:
        builder_.layer(Conv2D{.n_out = pick({4, 9, 32}), .kernel = 3, .padding = Padding::same()})
            .layer(BatchNorm{.decay = 0.8})
            .layer(ActivationLayer{activation()});
        break;
      case 1:
      case 2: builder_.layer(pooling()); break;
      case 3:
        builder_.layer(
            LRN{.k = 1.5, .n = pick({1, 3, 5, 7}), .alpha = 0.3, .beta = pick({0.75, 0.6})});
        break;
      case 4:
        builder_.layer(pick<LayerConfig>({Dropout{.rate = 0.3}, ActivationLayer{activation()}}));
        break;
      case 5: add_separated_convolution(); break;
      case 6:
      case 7: add_branches(std::to_string(number)); break;
      default: builder_.layer(convolution());
    }
  }

  Index width() { return pick({1, 3, 4, 7, 8, 17, 33}); }

  LayerConfig recurrent(Keep keep) {
    const Index units = width();
    const bool both = !is_causal_ && chance(0.5);
    if (chance(0.5)) return GRU{.n_out = units, .bidirectional = both, .keep = keep};
    return LSTM{.n_out = units, .bidirectional = both, .keep = keep};
  }

  Conv1D convolution_over_steps() {
    Conv1D settings{.n_out = width(),
                    .kernel = between(1, 7),
                    .padding = Padding1D::causal(),
                    .dilation = pick({1, 1, 3}),
                    .bias = chance(0.8),
                    .activation = activation()};
    if (is_causal_) return settings;
    settings.stride = pick({1, 1, 2, 3});
    settings.padding = pick<Padding1D>({0, between(0, 4), Padding1D::same(), Padding1D::causal()});
    return settings;
  }

  Pool1D pooling_over_steps() {
    const Index size = between(1, 5);
    return {.mode = pick({PoolMode::max, PoolMode::avg}),
            .kernel = size,
            .stride = between(1, 3),
            .padding = pick<Padding1D>({0, size / 2, Padding1D::same()}),
            .count_padding = chance(0.5)};
  }

  /// A block of a transformer, or with a recurrent layer in its attention's place.
  void add_residual_block(const std::string& name) {
    const std::string trunk = name + "trunk";
    const std::string branch = name + "branch";
    const Index channels = 6 * between(1, 4);
    builder_.layer(Conv1D{.n_out = channels, .kernel = 1})
        .layer(PositionEmbedding{}, {trunk})
        .layer(LayerNorm{});
    const Attention attention{.heads = between(1, 3), .causal = is_causal_ || chance(0.5)};
    builder_.layer(truncates_ ? LayerConfig(GRU{.n_out = channels}) : attention, {branch});
    builder_.layer(pick<LayerConfig>({Add{}, Add{}, Concat{}}), {.inputs = {trunk, branch}});
  }

  void add_sequence_block(Index number) {
    switch (between(0, 8)) {
      case 0:
        builder_.layer(convolution_over_steps()).layer(BatchNorm{.activation = activation()});
        break;
      case 1:
        builder_.layer(is_causal_ ? LayerConfig(convolution_over_steps()) : pooling_over_steps());
        break;
      case 2:
        builder_.layer(pick<LayerConfig>({Dropout{.rate = 0.3}, ActivationLayer{activation()},
                                          LayerNorm{.activation = activation()}}));
        break;
      case 3:
      case 4: add_residual_block(std::to_string(number)); break;
      case 5:
      case 6: builder_.layer(recurrent(Keep::sequence)); break;
      default: builder_.layer(convolution_over_steps());
    }
  }

  // Each block below keeps the channels, reads the last layer, and returns the name of its own
  // last.

  std::string append(const LayerConfig& layer, std::vector<std::string> inputs = {}) {
    builder_.layer(layer, {.inputs = std::move(inputs)});
    return std::to_string(layers_++);
  }

  Activation any_activation() {
    return chance(0.3) ? pick({Activation::hard_swish, Activation::hard_sigmoid}) : activation();
  }
  Margins margins(Index most) {
    return {between(0, most), between(0, most), between(0, most), between(0, most)};
  }

  /// A convolution that keeps the positions.
  LayerConfig mixing(Index n_out, Activation function = Activation::identity) {
    const Index size = pick({1, 1, 3});
    if (has_steps_) {
      return Conv1D{.n_out = n_out, .kernel = size, .padding = size / 2, .activation = function};
    }
    return Conv2D{.n_out = n_out, .kernel = size, .padding = size / 2, .activation = function};
  }

  /// Perhaps a sum and perhaps an activation, which a helper may fuse.
  std::string end_block(std::string last, const std::string& shortcut) {
    if (chance(0.6)) {
      last = append(Add{}, pick<std::vector<std::string>>({{last, shortcut}, {shortcut, last}}));
    }
    return chance(0.5) ? append(ActivationLayer{any_activation()}) : last;
  }

  /// A factor for each channel, or for each value.
  std::string add_gate() {
    const Activation squash = pick({Activation::sigmoid, Activation::hard_sigmoid});
    if (chance(0.3)) return append(mixing(channels_, squash));
    append(GlobalPool{});
    const std::string gate = append(Dense{.n_out = channels_, .activation = squash});
    return has_steps_ || chance(0.5) ? gate : append(Reshape{{channels_, 1, 1}});
  }

  std::string add_shuffle_unit(const std::string& trunk) {
    const Index kept = pick({channels_ / 2, between(1, channels_ - 1)});
    const std::string left = append(Slice{.size = kept});
    append(Slice{.start = kept}, {trunk});
    const std::string right = append(mixing(channels_ - kept, any_activation()));
    append(Concat{}, {left, right});
    return append(ChannelShuffle{pick<Index>({2, channels_ / 2})});
  }

  std::string add_channel_block(const std::string& trunk) {
    const Index kind = between(0, 6);
    if (kind < 2) return end_block(append(Multiply{}, {trunk, add_gate()}), trunk);
    if (kind == 2) return add_shuffle_unit(trunk);
    if (chance(0.7)) append(mixing(channels_));
    if (kind == 3) return end_block(append(ScaleLayer{pick({1.0, 0.1})}), trunk);
    const Activation own = chance(0.5) ? Activation::identity : any_activation();
    if (kind == 4) return end_block(append(BatchNorm{.activation = own}), trunk);
    return end_block(
        append(GroupNorm{.groups = pick<Index>({1, 2, channels_ / 2}), .activation = own}), trunk);
  }

  Upsample2D upsampling(Size2D scale) {
    const UpsampleMode mode = pick({UpsampleMode::nearest, UpsampleMode::bilinear});
    return {scale, mode, mode == UpsampleMode::bilinear && chance(0.4)};
  }

  ConvTranspose2D spreading(Size2D step) {
    return {.n_out = channels_,
            .kernel = kernel(4),
            .stride = step,
            .padding = {between(0, 2), between(0, 1)},
            .output_padding = {between(0, step.rows - 1), between(0, step.columns - 1)},
            .bias = chance(0.8),
            .activation = chance(0.5) ? Activation::identity : any_activation()};
  }

  std::string add_spatial_block(const std::string& trunk) {
    const Index kind = between(0, has_grown_ ? 1 : 5);
    if (kind == 0) return append(Crop2D{margins(1)});
    if (kind == 1) {
      using enum PadMode;
      append(Pad2D{margins(3), pick({zeros, reflect, replicate})});
      return append(Conv2D{.n_out = channels_, .kernel = 3, .stride = stride()});
    }
    has_grown_ = true;
    const Size2D factor{between(1, 3), pick({1, 2, 2, 3})};
    if (kind == 2) return append(upsampling(factor));
    if (kind > 3) {
      const std::string spread = append(spreading(factor));
      return chance(0.5) ? append(BatchNorm{.activation = any_activation()}) : spread;
    }
    const std::string shortcut = append(upsampling(factor));
    const std::string spread =
        append(ConvTranspose2D{.n_out = channels_, .kernel = factor, .stride = factor}, {trunk});
    append(Add{}, {chance(0.5) ? append(BatchNorm{}) : spread, shortcut});
    return append(ActivationLayer{any_activation()});
  }

  void add_vision_transformer() {
    NetworkConfig::Builder so_far = builder_;
    const Shape image = Graph(so_far.layer(LossLayer{}).build()).output();
    const Size2D patch{(image[1] + 3) / 4, (image[2] + 3) / 4};
    append(Conv2D{.n_out = channels_, .kernel = patch, .stride = patch});
    append(Reshape{{channels_, image[1] / patch.rows * (image[2] / patch.columns)}});
    append(ClassToken{pick({1, 1, 3})});
    const std::string trunk = append(PositionEmbedding{});
    append(LayerNorm{});
    append(Attention{.heads = between(1, 2)});
    append(Add{}, {append(ScaleLayer{0.5}), trunk});
    append(Slice{.axis = 1, .size = 1});
    append(Reshape{{channels_}});
  }

  Random random_;
  NetworkConfig::Builder builder_;
  bool is_causal_ = false;
  bool truncates_ = false;
  // Of a network of blocks.
  Index layers_ = 0;
  Index channels_ = 0;
  bool has_steps_ = false;
  bool has_grown_ = false;
};

NetworkConfig first_that_fits(std::uint64_t seed, DType dtype,
                              NetworkConfig::Builder (NetworkDice::*roll)()) {
  NetworkDice dice(seed);
  while (true) {
    try {
      return (dice.*roll)().dtype(dtype).build();
    } catch (const InputError&) {
      continue;  // a window outgrew its input
    }
  }
}

}  // namespace

NetworkConfig random_network(std::uint64_t seed, DType dtype) {
  return first_that_fits(seed, dtype, &NetworkDice::roll);
}

NetworkConfig random_sequence_network(std::uint64_t seed, DType dtype) {
  return first_that_fits(seed, dtype, &NetworkDice::roll_sequences);
}

NetworkConfig random_block_network(std::uint64_t seed, DType dtype) {
  return first_that_fits(seed, dtype, &NetworkDice::roll_blocks);
}

DataSet random_sequences(const NetworkConfig& config, Index examples, Index longest,
                         std::uint64_t seed) {
  Random random(derive_key(seed, 0));
  return validation::with_random_lengths(Graph(config), random_data(config, examples, seed),
                                         longest, random);
}

}  // namespace lamina::test
