// A saliency map: how much each pixel moves the logit of the predicted class.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>

#include <lamina/lamina.hpp>

using namespace lamina;

constexpr Index side = 8;
constexpr Index corner = 2;

/// Noise, with a bright square in it (class 0) or without (class 1).
DataSet squares(Index count) {
  DataSet data{Tensor({count, 1, side, side}, DType::float64), Tensor({count}, DType::int64)};
  std::mt19937 random(1);
  const std::span<double> pixels = data.features.values<double>();
  std::ranges::generate(pixels, [&] { return std::uniform_real_distribution(0.0, 0.5)(random); });
  for (Index n = 0; n < count; ++n) {
    data.labels.values<Index>()[n] = n % 2;
    if (n % 2 == 1) continue;
    for (const Index row : {corner, corner + 1}) {
      for (const Index column : {corner, corner + 1}) pixels[(n * side + row) * side + column] = 1;
    }
  }
  return data;
}

int main() try {
  MultiLayerNetwork network(NetworkConfig::builder()
                                .dtype(DType::float64)
                                .input({1, side, side})
                                .l2(0.1)
                                .layer(Conv2D{.n_out = 4, .kernel = 3})
                                .layer(BatchNorm{.activation = Activation::tanh})
                                .layer(Dropout{.rate = 0.2})
                                .layer(Output{.n_out = 2, .activation = Activation::identity})
                                .build());
  InMemoryIterator batches(squares(256));
  network.fit(batches, /*epochs=*/40);

  // A gradient of 1 at one output, and of 0 at the others, asks for the slopes of that output.
  Tensor picture = squares(1).features;
  const Index predicted = network.task().best_classes(network.output(picture)).front().id;
  Tensor wanted({1, 2}, DType::float64);
  wanted.values<double>()[predicted] = 1;
  const Tensor saliency = network.backward(picture, wanted, Mode::inference).input_gradient;

  constexpr double step = 1e-5;
  const auto [lowest, highest] = std::ranges::minmax(saliency.values<double>());
  const double steepest = std::max(-lowest, highest);
  double worst = 0;
  for (Index i = 0; i < picture.size(); ++i) {
    const auto logit_after = [&](double change) {
      Tensor moved = picture;
      moved.values<double>()[i] += change;
      return network.output(moved).at(predicted);
    };
    const double slope = (logit_after(step) - logit_after(-step)) / (2 * step);
    worst = std::max(worst, std::abs(slope - saliency.at(i)));
    const double size = std::abs(saliency.at(i)) / steepest;
    std::cout << (size > 0.6   ? "##"
                  : size > 0.3 ? "++"
                               : ". ")
              << (i % side == side - 1 ? "\n" : "");
  }
  std::cout << "class: " << predicted << "\nlargest difference from finite differences: " << worst
            << "\n";
  return predicted == 0 && worst < 1e-7 && saliency.at(corner * side + corner) > 0.5 * steepest ? 0
                                                                                                : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
