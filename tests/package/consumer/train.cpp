// Learns exclusive or, and saves the model for predict.cpp.

#include <iostream>

#include <lamina/lamina.hpp>

int main() try {
  using namespace lamina;
  const DataSet data{Tensor({4, 2}, std::vector<float>{0, 0, 0, 1, 1, 0, 1, 1}),
                     Tensor({4}, std::vector<Index>{0, 1, 1, 0})};
  MultiLayerNetwork network(NetworkConfig::builder()
                                .input({2})
                                .updater(Adam{.learning_rate = 0.05})
                                .layer(Dense{.n_out = 16, .activation = Activation::tanh})
                                .layer(Output{.n_out = 2})
                                .build());
  for (int step = 0; step < 300; ++step) network.fit(data);
  network.save("xor.safetensors");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
