// A user's plugin: a shared library with Lamina linked in, and a layer and a loss of its own.

#include <algorithm>
#include <numeric>

#include <lamina/custom_loss.hpp>
#include <lamina/layers/dense.hpp>
#include <lamina/network.hpp>

// With default visibility, `type` is a GNU unique symbol, which keeps the plugin loaded.
namespace plugin {

struct Negate {
  static constexpr std::string_view type = "negate";

  static lamina::Shape setup(lamina::LayerSetup& layer) { return layer.input(); }
  template <class T>
  static void forward(const lamina::ForwardPass<T>& pass) {
    std::ranges::transform(pass.input(), pass.output().data(), std::negate{});
  }
  template <class T>
  static void backward(const lamina::BackwardPass<T>& pass) {
    std::ranges::transform(pass.output_gradient(), pass.input_gradient().data(), std::negate{});
  }
};

struct NegateHelper {
  static void forward(const Negate& /*layer*/, const auto& pass) { Negate::forward(pass); }
  static void backward(const Negate& /*layer*/, const auto& pass) { Negate::backward(pass); }
};

struct Agreement {
  static constexpr std::string_view type = "agreement";

  template <class T>
  static T loss(std::span<const T> outputs, std::span<const T> targets) {
    return -std::inner_product(outputs.begin(), outputs.end(), targets.begin(), T{0});
  }
  template <class T>
  static void gradient(std::span<const T> /*outputs*/, std::span<const T> targets,
                       std::span<T> result) {
    std::ranges::transform(targets, result.begin(), std::negate{});
  }
};

}  // namespace plugin

#pragma GCC visibility push(default)

/// Returns false if Lamina refuses.
extern "C" bool plugin_register() {
  try {
    lamina::register_layer<plugin::Negate>();
    lamina::register_helper<plugin::Negate, plugin::NegateHelper>();
    lamina::register_loss<plugin::Agreement>();
    return true;
  } catch (const lamina::InputError&) {
    return false;
  }
}

extern "C" void plugin_unregister() {
  lamina::unregister_layer<plugin::Negate>();
  lamina::unregister_layer<plugin::Agreement>();
}

/// Takes a step on two threads, and returns the score after it.
extern "C" double plugin_train() {
  using namespace lamina;
  constexpr Index examples = 32;
  const NetworkConfig config = NetworkConfig::builder()
                                   .input({64})
                                   .layer(Dense{.n_out = 600})
                                   .layer(plugin::Negate{})
                                   .layer(plugin::Agreement{})
                                   .build();
  MultiLayerNetwork network(config, {.helpers = Helpers::cpu, .threads = 2});
  const DataSet batch{Tensor({examples, 64}), Tensor({examples}, DType::int64)};
  network.fit(batch);
  return network.score(batch);
}

#pragma GCC visibility pop
