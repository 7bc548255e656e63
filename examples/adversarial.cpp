// A generative adversarial pair, in a loop of your own. The generator learns a ring in the plane.
#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <numbers>
#include <random>

#include <lamina/lamina.hpp>

using namespace lamina;

constexpr Index batch = 128;
constexpr Index steps = 4000;
constexpr double radius = 2;

Tensor noise(Index count, std::mt19937& random) {
  Tensor values({count, 2});
  std::ranges::generate(values.values<float>(),
                        [&] { return std::normal_distribution<float>()(random); });
  return values;
}

/// Moves the first `count` points of normal noise onto the ring, which is 0.1 wide.
void put_on_ring(std::span<float> points, Index count, std::mt19937& random) {
  for (Index n = 0; n < count; ++n) {
    const std::span<float> point = points.subspan(2 * n, 2);
    const double scale =
        std::normal_distribution(radius, 0.1)(random) / std::hypot(point[0], point[1]);
    for (float& coordinate : point) coordinate *= static_cast<float>(scale);
  }
}

MultiLayerNetwork make_network(std::uint64_t seed, const Output& output) {
  const CosineSchedule rate{.unit = Unit::iteration, .initial = 0.002, .length = steps};
  return MultiLayerNetwork(NetworkConfig::builder()
                               .seed(seed)
                               .input({2})
                               .updater(Adam{.learning_rate = rate, .beta1 = 0.5})
                               .activation(Activation::leaky_relu)
                               .layer(Dense{.n_out = 64})
                               .layer(Dense{.n_out = 64})
                               .layer(output)
                               .build(),
                           {.threads = 1});
}

/// Whether the points lie on the ring, and all round it.
bool looks_like_the_ring(const Tensor& points) {
  const Index count = points.shape()[0];
  std::array<Index, 8> sectors{};
  double distance = 0;
  for (Index n = 0; n < count; ++n) {
    const double x = points.at(2 * n);
    const double y = points.at(2 * n + 1);
    distance += std::abs(std::hypot(x, y) - radius) / static_cast<double>(count);
    ++sectors[static_cast<std::size_t>(4 + 4 * std::atan2(y, x) / std::numbers::pi) % 8];
  }
  const double emptiest =
      static_cast<double>(std::ranges::min(sectors)) / static_cast<double>(count);
  std::cout << "mean distance from the ring: " << distance
            << "\nshare of the emptiest eighth: " << emptiest << "\n";
  return distance < 0.2 && emptiest > 0.06;
}

int main() try {
  // The generator's own loss is never used: its gradient comes from the discriminator.
  MultiLayerNetwork generator =
      make_network(1, {.n_out = 2, .activation = Activation::identity, .loss = Loss::mse});
  MultiLayerNetwork discriminator =
      make_network(2, {.n_out = 1, .loss = Loss::binary_cross_entropy});

  std::mt19937 random(1);
  DataSet mixed{.labels = Tensor({2 * batch})};  // real points, labelled 1, and then generated ones
  std::ranges::fill(mixed.labels.values<float>().first(batch), 1.0F);
  const Tensor all_real(mixed.labels.rows(0, batch));
  for (Index step = 0; step < steps; ++step) {
    const Tensor seeds = noise(batch, random);
    const Tensor generated = generator.output(seeds, Mode::training);
    mixed.features = noise(2 * batch, random);
    put_on_ring(mixed.features.values<float>(), batch, random);
    std::ranges::copy(generated.values<float>(),
                      mixed.features.values<float>().begin() + 2 * batch);
    discriminator.fit(mixed);

    // How should the points move for the discriminator to take them for real?
    const Tensor pull = discriminator.backward({generated, all_real}).input_gradient;
    const BackwardResult result = generator.backward(seeds, pull);
    generator.apply_gradients(result.gradients, result.statistics);
  }
  return looks_like_the_ring(generator.output(noise(4000, random))) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
