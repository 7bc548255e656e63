#pragma once

#include <any>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/layer_config.hpp>
#include "core/fields.hpp"
#include "layers/contract/helper.hpp"
#include "layers/contract/lengths.hpp"
#include "layers/contract/loss_spec.hpp"

namespace lamina {

/// Stands for the network's input among the indices of layers.
constexpr Index network_input = -1;

/// A layer in its place in a network, with its defaults applied and its shapes known. Shapes are
/// those of one example: [C, H, W], a sequence of [C, T], or [features].
struct Layer {
  std::string name;
  Index index = 0;
  LayerConfig config;
  std::vector<Index> inputs{};
  std::vector<std::string> input_names{};
  std::vector<Shape> input_shapes{};
  /// Neither its parameters nor its running statistics change.
  bool is_frozen = false;
  double learning_rate_factor = 1;
  /// Whether its type is a program's own, which may have the name of a built-in one.
  bool is_registered = false;

  // Its type's `resolve` fills in the rest.
  Shape output_shape{};
  Activation activation = Activation::identity;
  /// What the type works out from its shapes for its helpers, such as a convolution's Window.
  std::any geometry{};
  std::vector<ParameterSpec> parameters{};
  /// Multiplications and additions in one example's forward pass, by the direct method.
  double flops = 0;
  /// Set for a layer that ends a network.
  std::optional<LossSpec> loss{};
  /// Whether, in training mode, an example's result depends on the others in its batch.
  bool couples_examples = false;
  /// Whether its input is the network's, as [T] ids below `vocabulary`. 0 if it reads values.
  Index vocabulary = 0;
  StepReach reach = StepReach::fixed_steps;
  /// From the length of its input to that of its output.
  StepMap step_change{};
  /// The longest input that its parameters serve, if there is such a limit.
  std::optional<Index> most_steps{};
  /// Whether its state holds something for each earlier step, and so can run out of room.
  bool stores_steps = false;

  // The graph then finds these, from the network's input to each of the layer's inputs and to its
  // output. Each is empty unless that is a sequence whose lengths follow the input's.
  std::vector<std::optional<StepMap>> input_steps{};
  std::optional<StepMap> output_steps{};

  /// The name to look up in a table of the built-in types. It is empty for a program's own.
  [[nodiscard]] std::string_view built_in_type() const {
    return is_registered ? "" : config.type();
  }
  [[nodiscard]] bool reads_ids() const { return vocabulary > 0; }
  template <LayerSettings T>
  [[nodiscard]] const T& settings() const {
    return *config.get_if<T>();
  }
  /// Throws InputError unless there is exactly one input.
  [[nodiscard]] const Shape& input_shape() const;
  /// As in `"stem" [8, 4, 4]`, for errors.
  [[nodiscard]] std::string describe_input(std::size_t i) const;
  /// Throws InputError unless there are two or more.
  void require_several_inputs() const;
  /// Throws InputError unless that many equal groups make up the channels of its one input.
  void require_groups(Index groups) const;
  /// Throws Error if it has none of that name.
  [[nodiscard]] const ParameterSpec& parameter(std::string_view parameter_name) const;
};

// `lengths` are those of the network's input, as a StepMemory has them.
[[nodiscard]] Lengths input_lengths(const Layer& layer, const Index* lengths);
[[nodiscard]] Lengths output_lengths(const Layer& layer, const Index* lengths);

/// Everything that is particular to one type of layer, apart from the back ends' own helpers.
struct LayerType {
  /// Its text lasts as long as the program.
  std::string_view name;
  /// The field list. Unless writing, it first makes `config` a layer of this type.
  std::function<void(Object& object, LayerConfig& config)> fields;
  /// The shape rule and the parameters. Throws InputError.
  std::function<void(Layer& layer, const Defaults& defaults)> resolve;
  HelperFactory reference;
  /// For a type that a program has registered: what the `cpu` back end runs, if anything.
  HelperFactory cpu_helper{};
  bool is_registered = false;
};

/// From the layer list.
[[nodiscard]] std::vector<LayerType> built_in_layer_types();

// The registry, which starts with the built-in types. It is safe from many threads.
/// Throws InputError if the name is taken.
void register_layer_type(LayerType type);
/// It does nothing unless a program has registered the type.
void unregister_layer_type(std::string_view name);
/// Throws InputError unless a program has registered the type.
void register_cpu_helper(std::string_view type, HelperFactory factory);
[[nodiscard]] std::vector<std::string_view> layer_type_names();
/// Throws an InputError that gives the nearest name.
[[nodiscard]] LayerType layer_type(std::string_view name);

/// For a user's struct whose `type` is the name of a built-in layer.
[[noreturn]] void fail_as_impostor(const LayerConfig& config);

/// Adapts the field list of a settings struct to `LayerType::fields`.
template <LayerSettings T, void (*List)(Object&, T&)>
void settings_fields(Object& object, LayerConfig& config) {
  if (!object.writing()) config = T{};
  T* settings = config.get_if<T>();
  if (settings == nullptr) fail_as_impostor(config);
  List(object, *settings);
}

std::span<const std::string_view> names_of(Activation activation);
std::span<const std::string_view> names_of(WeightInit init);
std::span<const std::string_view> names_of(PoolMode mode);
std::span<const std::string_view> names_of(Keep keep);

/// The keys that `network.defaults` shares with every layer that has a weight.
template <class Settings>
void weight_fields(Object& object, Settings& settings) {
  object.optional("weight_init", settings.weight_init);
  object.optional("bias_init", settings.bias_init);
  object.optional("l1", settings.l1, non_negative);
  object.optional("l2", settings.l2, non_negative);
  object.optional("weight_decay", settings.weight_decay, non_negative);
}

/// The layer's own settings, laid over the defaults.
template <class Settings>
[[nodiscard]] Defaults weight_rules(const Settings& settings, const Defaults& defaults) {
  return {.weight_init = settings.weight_init.value_or(defaults.weight_init),
          .bias_init = settings.bias_init.value_or(defaults.bias_init),
          .l1 = settings.l1.value_or(defaults.l1),
          .l2 = settings.l2.value_or(defaults.l2),
          .weight_decay = settings.weight_decay.value_or(defaults.weight_decay)};
}

/// `shape` is [outputs, ...]. `sparsity` is how many times fewer outputs see each input than its
/// shape suggests: for a convolution, the product of its strides and its groups, and for matrices
/// that are stacked, their number.
[[nodiscard]] ParameterSpec weight_spec(std::string_view name, const Defaults& rules,
                                        const Shape& shape, double sparsity = 1);

void add_weight_and_bias(Layer& layer, const Defaults& rules, const Shape& weight, bool bias,
                         double sparsity);

template <class Settings>
void add_weight_and_bias(Layer& layer, const Settings& settings, const Defaults& defaults,
                         const Shape& weight, double sparsity = 1) {
  add_weight_and_bias(layer, weight_rules(settings, defaults), weight, settings.bias, sparsity);
}

}  // namespace lamina
