// Trains on the folder of photos that photos.json names, and classifies a picture in memory.

#include <iostream>

#include <lamina/training.hpp>

int main() try {
  const std::vector<std::uint8_t> frame(std::size_t{640} * 480 * 3, 100);
  const std::uint8_t* rgb = frame.data();

  const lamina::Config config = lamina::Config::load("photos.json");
  lamina::train(config, {.out = "run"});
  const auto model = lamina::MultiLayerNetwork::load("run/model.safetensors");
  const lamina::Tensor p =
      lamina::predict_pixels(model, {.data = rgb, .width = 640, .height = 480, .channels = 3});

  double sum = 0;
  for (lamina::Index id = 0; id < p.size(); ++id) sum += p.at(id);
  return p.shape() == lamina::Shape{1, 10} && sum > 0.999 && sum < 1.001 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
