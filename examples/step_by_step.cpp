// Trains an LSTM on long waves by truncated backpropagation, and then lets it continue one by
// itself, a step at a time.

#include <algorithm>
#include <cmath>
#include <iostream>

#include <lamina/lamina.hpp>

using namespace lamina;

namespace {

float wave(Index series, Index step) {
  return std::sin(0.3F * static_cast<float>(step) + static_cast<float>(series));
}

/// Each step's target is the next value.
DataSet waves(Index count, Index steps) {
  DataSet data{Tensor({count, 1, steps}), Tensor({count, 1, steps})};
  for (Index i = 0; i < count * steps; ++i) {
    data.features.values<float>()[i] = wave(i / steps, i % steps);
    data.labels.values<float>()[i] = wave(i / steps, i % steps + 1);
  }
  return data;
}

}  // namespace

int main() try {
  MultiLayerNetwork network(NetworkConfig::builder()
                                .input({1, 500})
                                .truncated_backprop(25)
                                .updater(Adam{.learning_rate = CosineSchedule{.initial = 0.02}})
                                .layer(LSTM{.n_out = 16})
                                .layer(Conv1D{.n_out = 1, .kernel = 1})
                                .layer(LossLayer{.loss = Loss::mse})
                                .build());
  InMemoryIterator batches(waves(16, 500), {.batch_size = 8});
  network.fit(batches, /*epochs=*/20);

  // The state hears 50 real values at once, and from then on only the network's own.
  SequenceState state = network.make_state();
  Tensor output;
  network.step(waves(1, 50).features, state, output);
  float next = output.values<float>().back();
  float worst = 0;
  while (state.steps() < 90) {
    worst = std::max(worst, std::abs(next - wave(0, state.steps())));
    network.step(TensorView({1, 1}, &next), state, output);
    next = output.values<float>()[0];
  }
  std::cout << "the largest error over 40 steps: " << worst << "\n";
  return worst < 0.2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
