// Fails unless the model that train.cpp saved knows exclusive or.

#include <iostream>

#include <lamina/lamina.hpp>

int main() try {
  using namespace lamina;
  const Tensor output = MultiLayerNetwork::load("xor.safetensors")
                            .output(Tensor({2, 2}, std::vector<float>{0, 1, 1, 1}));
  return output.at(1) > 0.9 && output.at(3) < 0.1 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
