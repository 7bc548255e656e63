#include "tests/support/random_networks.hpp"

#include <initializer_list>
#include <string>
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

  Random random_;
  NetworkConfig::Builder builder_;
  bool is_causal_ = false;
  bool truncates_ = false;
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

DataSet random_sequences(const NetworkConfig& config, Index examples, Index longest,
                         std::uint64_t seed) {
  Random random(derive_key(seed, 0));
  return validation::with_random_lengths(Graph(config), random_data(config, examples, seed),
                                         longest, random);
}

}  // namespace lamina::test
