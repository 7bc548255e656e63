#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/layer_config.hpp>
#include <lamina/tensor.hpp>
#include <lamina/updater.hpp>

namespace lamina {

/// A layer's place in a network, and how it takes part in training.
struct Wiring {
  /// Its index, if empty.
  std::string name{};
  /// Names of earlier layers, or "input". The layer before it, if empty.
  std::vector<std::string> inputs{};
  /// Training leaves its parameters and running statistics as they are.
  bool frozen = false;
  /// Multiplies its learning rate, and so its weight decay.
  double learning_rate_factor = 1;
};

struct LayerEntry {
  LayerConfig config{};
  Wiring wiring{};
};

/// The `network` section of a config.
struct NetworkConfig {
  class Builder;

  std::uint64_t seed = 0;
  DType dtype = DType::float32;
  /// One example: [C, H, W], [features], a sequence of [C, T], or [T] ids for an embedding. In a
  /// Config it may be empty, if a table or an array decides it; `train` and `with_input_from_data`
  /// of <lamina/input_shape.hpp> then fill it in.
  Shape input{};
  Defaults defaults{};
  Updater updater{};
  std::vector<LayerEntry> layers{};
  /// Unless it is empty, the layer of this name and all before it are frozen.
  std::string frozen_through{};
  /// Unless it is 0, training cuts each batch of sequences into parts of this many steps. Each part
  /// starts from the state that the one before left, and makes an update of its own.
  Index truncated_backprop = 0;

  [[nodiscard]] static Builder builder();
  /// Throws an InputError that gives the JSON path of the fault.
  [[nodiscard]] static NetworkConfig from_json(std::string_view text);
  [[nodiscard]] std::string to_json() const;

  /// Whether both give the same JSON.
  friend bool operator==(const NetworkConfig& left, const NetworkConfig& right) {
    return left.to_json() == right.to_json();
  }
};

class NetworkConfig::Builder {
 public:
  Builder& seed(std::uint64_t value) { return set(config_.seed, value); }
  Builder& dtype(DType value) { return set(config_.dtype, value); }
  Builder& input(const Shape& value) { return set(config_.input, value); }
  Builder& updater(const Updater& value) { return set(config_.updater, value); }
  Builder& frozen_through(const std::string& name) { return set(config_.frozen_through, name); }
  Builder& truncated_backprop(Index steps) { return set(config_.truncated_backprop, steps); }

  // The defaults, which hold for layers added before and after.
  Builder& activation(Activation value) { return set(config_.defaults.activation, value); }
  Builder& weight_init(WeightInit value) { return set(config_.defaults.weight_init, value); }
  Builder& bias_init(double value) { return set(config_.defaults.bias_init, value); }
  Builder& l1(double value) { return set(config_.defaults.l1, value); }
  Builder& l2(double value) { return set(config_.defaults.l2, value); }
  Builder& weight_decay(double value) { return set(config_.defaults.weight_decay, value); }

  Builder& layer(LayerConfig config, Wiring wiring = {}) {
    config_.layers.push_back({std::move(config), std::move(wiring)});
    return *this;
  }

  /// Checks values and shapes, and throws the InputError that the same network in JSON would.
  [[nodiscard]] NetworkConfig build() const;

 private:
  template <class T>
  Builder& set(T& field, const T& value) {
    field = value;
    return *this;
  }

  NetworkConfig config_;
};

inline NetworkConfig::Builder NetworkConfig::builder() { return {}; }

/// ResNet-18, -34, -50, -101 or -152, with the tensor names of timm and torchvision.
[[nodiscard]] NetworkConfig resnet(Index depth, Index classes = 1000);

}  // namespace lamina
