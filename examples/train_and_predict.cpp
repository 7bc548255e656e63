#include <iostream>

#include <lamina/lamina.hpp>

int main() try {
  using namespace lamina;
  const std::string folder = "/usr/share/datasets/fashion-mnist/";
  const DataSet data{read_idx(folder + "t10k-images-idx3-ubyte.gz"),
                     read_idx(folder + "t10k-labels-idx1-ubyte.gz")};

  MultiLayerNetwork network(NetworkConfig::builder()
                                .input({1, 28, 28})
                                .updater(Nesterovs{.learning_rate = 0.005})
                                .layer(Conv2D{.n_out = 16, .kernel = 5, .stride = 2})
                                .layer(BatchNorm{.activation = Activation::relu})
                                .layer(Pool2D{.kernel = 2})
                                .layer(Output{.n_out = 10})
                                .build());
  InMemoryIterator batches(data, {.batch_size = 64});
  network.fit(batches, /*epochs=*/2);
  network.save("small.safetensors");

  const auto model = MultiLayerNetwork::load("small.safetensors");
  const Tensor probabilities = model.output(data.features.rows(0, 1));
  std::cout << "training accuracy: " << model.evaluate(data).accuracy() << "\n"
            << "the first image is an ankle boot with probability " << probabilities.at(9) << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
