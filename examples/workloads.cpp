#include "examples/workloads.hpp"

namespace workloads {
namespace {

using namespace lamina;

constexpr ActivationLayer identity{.activation = Activation::identity};
constexpr Pool2D max_pool{.mode = PoolMode::max, .kernel = 3, .stride = 2};

NetworkConfig::Builder start(const Shape& input, const LearningRate& rate) {
  return NetworkConfig::builder()
      .seed(42)
      .dtype(DType::float64)
      .input(input)
      .weight_init(WeightInit::xavier)
      .activation(Activation::elu)
      .updater(Nesterovs{.learning_rate = rate, .momentum = 0.9});
}

/// The first layers of AlexNet.
NetworkConfig::Builder start_on_large_images() {
  return start({3, 240, 240},
               StepSchedule{.unit = Unit::epoch, .initial = 1e-2, .decay = 0.1, .step = 20})
      .layer(Conv2D{.n_out = 96, .kernel = 11, .stride = 4})
      .layer(identity);
}

}  // namespace

NetworkConfig conv_pool() {
  return start({3, 64, 64}, 1e-3)
      .layer(Conv2D{.n_out = 16, .kernel = 4, .stride = 2})
      .layer(identity)
      .layer(max_pool)
      .layer(Conv2D{.n_out = 256, .kernel = 5, .padding = 2})
      .layer(identity)
      .layer(max_pool)
      .layer(Conv2D{.n_out = 16, .kernel = 3, .padding = 1})
      .layer(identity)
      .layer(Conv2D{.n_out = 16, .kernel = 3, .padding = 1})
      .layer(identity)
      .layer(max_pool)
      .layer(Dense{.n_out = 64})
      .layer(identity)
      .layer(Output{.n_out = 10})
      .build();
}

NetworkConfig conv_batchnorm() {
  return start_on_large_images()
      .layer(BatchNorm{})
      .layer(max_pool)
      .layer(Dense{.n_out = 128})
      .layer(identity)
      .layer(Output{.n_out = 10})
      .build();
}

NetworkConfig conv_lrn() {
  return start_on_large_images()
      .layer(LRN{.k = 2, .n = 5, .alpha = 1e-3, .beta = 0.75})
      .layer(max_pool)
      .layer(Conv2D{.n_out = 256, .kernel = 5, .padding = 2})
      .layer(identity)
      .layer(Output{.n_out = 10})
      .build();
}

}  // namespace workloads
