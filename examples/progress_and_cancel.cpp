// Trains with a progress callback, cancels the run, and resumes it. It fails unless the result is
// that of a run that was never stopped.

#include <cmath>
#include <iostream>
#include <vector>

#include <lamina/lamina.hpp>
#include <lamina/training.hpp>

using namespace lamina;

class Progress final : public TrainingListener {
 public:
  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& step) override {
    if (step.iteration % 50 == 0) {
      std::cout << "iteration " << step.iteration << ": score " << step.score << "\n";
    }
    if (step.iteration == 123) cancel.request_stop();  // as a button would, from any thread
  }

  std::stop_source cancel;
};

/// Points of a square, labelled by whether they lie in a circle.
DataSet circle() {
  DataSet data{Tensor({400, 2}), Tensor({400}, DType::int64)};
  for (Index n = 0; n < 400; ++n) {
    const float x = data.features.values<float>()[2 * n] = std::sin(static_cast<float>(n));
    const float y = data.features.values<float>()[2 * n + 1] =
        std::sin(2.7F * static_cast<float>(n));
    data.labels.values<Index>()[n] = x * x + y * y < 0.8 ? 1 : 0;
  }
  return data;
}

TrainResult run(const TrainOptions& options) {
  MultiLayerNetwork network(NetworkConfig::builder()
                                .input({2})
                                .updater(Adam{.learning_rate = 0.02})
                                .layer(Dense{.n_out = 16, .activation = Activation::relu})
                                .layer(Output{.n_out = 2})
                                .build(),
                            {.helpers = Helpers::cpu});
  InMemoryIterator batches(circle(), {.batch_size = 20});
  return train(network, {.train = batches}, {.epochs = 15}, options);
}

int main() try {
  const auto progress = std::make_shared<Progress>();
  const TrainResult cancelled =
      run({.out = "run", .stop = progress->cancel.get_token(), .listeners = {progress}});
  std::cout << "cancelled after " << cancelled.iterations << " iterations\n";
  const TrainResult resumed = run({.out = "run", .resume = true, .listeners = {progress}});
  std::cout << resumed.to_text() << "\n";

  const auto model = MultiLayerNetwork::load(resumed.model);
  const auto unbroken = MultiLayerNetwork::load(run({.out = "unbroken"}).model);
  const DataSet data = circle();
  const bool is_right = !cancelled.finished && cancelled.iterations == 124 && resumed.finished &&
                        model.output(data.features) == unbroken.output(data.features) &&
                        model.evaluate(data).accuracy() > 0.9;
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
