// A loss of your own: the pinball loss, whose minimum is a quantile of the targets.
#include <algorithm>
#include <iostream>
#include <random>

#include <lamina/lamina.hpp>

using namespace lamina;

struct Pinball {
  static constexpr std::string_view type = "pinball";
  double quantile = 0.5;

  void fields(FieldList& list) { list.optional("quantile", quantile, {.above = 0, .below = 1}); }

  template <class T>
  [[nodiscard]] T loss(std::span<const T> outputs, std::span<const T> targets) const {
    double sum = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const double shortfall = targets[i] - outputs[i];
      sum += std::max(quantile * shortfall, (quantile - 1) * shortfall);
    }
    return static_cast<T>(sum);
  }

  template <class T>
  void gradient(std::span<const T> outputs, std::span<const T> targets, std::span<T> result) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      result[i] = static_cast<T>(targets[i] > outputs[i] ? -quantile : 1 - quantile);
    }
  }
};

int main() try {
  register_loss<Pinball>();
  const bool is_sound = test_layer({.layer = Pinball{0.9}, .inputs = {{3}}}).passed();

  // y is 2x, and noise that grows with x.
  constexpr Index count = 4000;
  DataSet data{Tensor({count, 1}), Tensor({count})};
  std::mt19937 random(1);
  for (Index n = 0; n < count; ++n) {
    const float x = std::uniform_real_distribution<float>()(random);
    data.features.values<float>()[n] = x;
    data.labels.values<float>()[n] = 2 * x + x * std::normal_distribution<float>()(random);
  }

  // In JSON, the last layer is {"type": "pinball", "quantile": 0.9}.
  MultiLayerNetwork network(
      NetworkConfig::builder()
          .input({1})
          .updater(Adam{.learning_rate = CosineSchedule{.initial = 0.02, .length = 20}})
          .layer(Dense{.n_out = 16, .activation = Activation::relu})
          .layer(Dense{.n_out = 1})
          .layer(Pinball{.quantile = 0.9})
          .build());
  InMemoryIterator batches(data, {.batch_size = 100});
  network.fit(batches, /*epochs=*/20);

  const Tensor bounds = MultiLayerNetwork::from_bytes(network.to_bytes()).output(data.features);
  Index below = 0;
  for (Index n = 0; n < count; ++n) below += data.labels.at(n) < bounds.at(n) ? 1 : 0;
  const double share = static_cast<double>(below) / count;
  std::cout << "the share of targets below the prediction: " << share << "\n";
  return is_sound && share > 0.88 && share < 0.92 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
