#include <initializer_list>

#include "core/random.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

class NetworkDice {
 public:
  explicit NetworkDice(std::uint64_t seed) : random_(derive_key(seed, 0)) {}

  NetworkConfig::Builder roll() {
    builder_ = NetworkConfig::builder();
    builder_.seed(random_.bits())
        .input({pick({1, 3, 5, 17}), between(6, 17), between(6, 17)})
        .weight_init(pick({WeightInit::xavier, WeightInit::he}))
        .bias_init(pick({0.0, 0.1}))
        .l1(pick({0.0, 0.0, 1e-4}))
        .l2(pick({0.0, 1e-3}))
        .weight_decay(pick({0.0, 0.01}));
    const StepSchedule rate{.unit = Unit::iteration, .initial = 1e-3, .decay = 0.5, .step = 2};
    builder_.updater(pick<Updater>({Nesterovs{rate}, Nesterovs{1e-3, 0.5}, Sgd{rate}}));
    for (Index blocks = between(1, 4); blocks > 0; --blocks) add_image_block();
    if (chance(0.5)) {
      builder_.layer(Dense{.n_out = between(2, 40), .activation = activation()});
      if (chance(0.4)) builder_.layer(BatchNorm{});
      if (chance(0.3)) builder_.layer(Dropout{.rate = 0.2});
    }
    return builder_.layer(Output{.n_out = between(2, 11)});
  }

 private:
  Index between(Index low, Index high) { return low + random_.below(high - low + 1); }
  bool chance(double probability) { return random_.uniform() < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(std::ssize(choices))];
  }

  Activation activation() {
    return pick({Activation::identity, Activation::relu, Activation::elu, Activation::tanh,
                 Activation::sigmoid});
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

  void add_image_block() {
    switch (between(0, 7)) {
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
      default: builder_.layer(convolution());
    }
  }

  Random random_;
  NetworkConfig::Builder builder_;
};

}  // namespace

NetworkConfig random_network(std::uint64_t seed, DType dtype) {
  NetworkDice dice(seed);
  while (true) {
    try {
      return dice.roll().dtype(dtype).build();
    } catch (const InputError&) {
      continue;  // a window outgrew its input
    }
  }
}

}  // namespace lamina::test
