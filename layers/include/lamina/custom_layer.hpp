#pragma once

// Layer types of your own. docs/layers.md is the guide, and examples/custom_layer.cpp the model.
//
// A layer is one copyable struct, which holds its settings and has these members:
//
//   static constexpr std::string_view type = "its_name_in_json";
//   void fields(FieldList& list);            // only if it has settings
//   Shape setup(LayerSetup& layer) const;    // adds parameters, and gives one example's output
//   template <class T> void forward(const ForwardPass<T>& pass) const;
//   template <class T> void backward(const BackwardPass<T>& pass) const;
//
// T is float or double. Several threads may run a layer at once, so it keeps no changing state.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <variant>
#include <vector>

#include <lamina/error.hpp>
#include <lamina/layer_config.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

namespace detail {
struct FieldState;
struct SetupState;
struct PassState;
[[noreturn]] void fail_as_outside(std::string_view tensor, const Shape& shape, Index position);
}  // namespace detail

/// The numbers that a setting accepts, as in `{.above = 0, .at_most = 1}`.
struct FieldLimits {
  std::optional<double> at_least{};
  std::optional<double> above{};
  std::optional<double> at_most{};
  std::optional<double> below{};
};

/// Names a layer's settings. The one list both reads and writes JSON, and checks builders' values.
class FieldList {
 public:
  explicit FieldList(detail::FieldState& state) : state_(&state) {}

  /// T is bool, int, Index, double, std::string, or a std::vector or std::optional of Index or
  /// double.
  template <class T>
  void required(std::string_view key, T& value, const FieldLimits& limits = {}) {
    visit(key, &value, limits, /*is_required=*/true);
  }
  /// If the key is absent, `value` keeps its default.
  template <class T>
  void optional(std::string_view key, T& value, const FieldLimits& limits = {}) {
    visit(key, &value, limits, /*is_required=*/false);
  }
  /// An optional enum, whose enumerators count from 0 in the order of `names`.
  template <class E>
    requires std::is_enum_v<E>
  void choice(std::string_view key, E& value, std::initializer_list<std::string_view> names) {
    value = static_cast<E>(visit_choice(key, static_cast<std::size_t>(value), names));
  }

 private:
  using Setting = std::variant<bool*, int*, Index*, double*, std::string*, std::vector<Index>*,
                               std::vector<double>*, std::optional<Index>*, std::optional<double>*>;

  void visit(std::string_view key, Setting setting, const FieldLimits& limits, bool is_required);
  std::size_t visit_choice(std::string_view key, std::size_t index,
                           std::span<const std::string_view> names);

  detail::FieldState* state_;
};

/// A parameter starts as seeded normal numbers, or as a constant if `deviation` is 0.
struct InitialValues {
  double mean = 0;
  double deviation = 0;
};

/// What `setup` learns and declares. Shapes are those of one example: [C, H, W], [C, T] or
/// [features]. To refuse its inputs, `setup` throws; the message gains the layer's place in the
/// network.
class LayerSetup {
 public:
  explicit LayerSetup(detail::SetupState& state) : state_(&state) {}

  /// Throws InputError unless there is exactly one input.
  [[nodiscard]] const Shape& input() const;
  [[nodiscard]] std::span<const Shape> inputs() const;
  /// This layer's copy of `network.defaults`. A change holds for the weights added after it.
  [[nodiscard]] Defaults& defaults();

  // Passes number the parameters from 0 in the order of these calls, and files name them
  // "<layer>.<name>".

  /// Takes `l1`, `l2` and `weight_decay` from the defaults. Without initial values it follows
  /// `weight_init`, for which its shape is [outputs, inputs, ...].
  void add_weight(std::string_view name, const Shape& shape,
                  const std::optional<InitialValues>& initial = {});
  /// Is trained, but has no penalty and no decay, like a bias.
  void add_parameter(std::string_view name, const Shape& shape, const InitialValues& initial = {});

  /// Says that in training mode an example's results depend on the rest of its batch.
  void couple_examples();
  /// The arithmetic of one example's forward pass, for summaries.
  void set_flops(double flops);

 private:
  detail::SetupState* state_;
};

/// Row-major values that last for one call. `[]` checks its position, and `data()` does not.
template <class T>
class TensorSpan {
 public:
  TensorSpan(T* data, const Shape& shape, std::string_view name)
      : data_(data), shape_(&shape), size_(shape.elements()), name_(name) {}

  [[nodiscard]] const Shape& shape() const { return *shape_; }
  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] T* begin() const { return data_; }
  [[nodiscard]] T* end() const { return data_ + size_; }
  T& operator[](Index position) const {
    if (position < 0 || position >= size_) detail::fail_as_outside(name_, *shape_, position);
    return data_[position];
  }

 private:
  T* data_;
  const Shape* shape_;
  Index size_;
  std::string_view name_;
};

/// What both passes know. Inputs and outputs are whole batches, such as [N, C, H, W].
/// All that a pass writes starts as zeros, so it may add to it.
class LayerPass {
 public:
  explicit LayerPass(const detail::PassState& state) : state_(&state) {}

  [[nodiscard]] Index batch_size() const;
  [[nodiscard]] std::size_t input_count() const;
  [[nodiscard]] Mode mode() const;
  /// How many threads the layer may use.
  [[nodiscard]] int threads() const;
  /// For random layers. It depends on the network's seed, the layer and the iteration, so backward
  /// gets the same one as forward.
  [[nodiscard]] std::uint64_t seed() const;

 protected:
  enum class Role { input, parameter, output, input_gradient, parameter_gradient, output_gradient };

  template <class T>
  [[nodiscard]] TensorSpan<T> tensor(Role role, std::size_t index = 0) const {
    const Located found = locate(role, index);
    return {static_cast<T*>(found.data), *found.shape, found.name};
  }
  [[nodiscard]] bool is_read(std::size_t input) const;

 private:
  struct Located {
    void* data;
    const Shape* shape;
    std::string_view name;
  };
  [[nodiscard]] Located locate(Role role, std::size_t index) const;

  const detail::PassState* state_;
};

template <class T>
class ForwardPass : public LayerPass {
 public:
  using LayerPass::LayerPass;

  [[nodiscard]] TensorSpan<const T> input(std::size_t i = 0) const {
    return tensor<const T>(Role::input, i);
  }
  [[nodiscard]] TensorSpan<const T> parameter(std::size_t i = 0) const {
    return tensor<const T>(Role::parameter, i);
  }
  [[nodiscard]] TensorSpan<T> output() const { return tensor<T>(Role::output); }
};

/// A parameter's gradient is the sum over the batch: `output_gradient` holds the mean's 1 / N.
template <class T>
class BackwardPass : public LayerPass {
 public:
  using LayerPass::LayerPass;

  [[nodiscard]] TensorSpan<const T> input(std::size_t i = 0) const {
    return tensor<const T>(Role::input, i);
  }
  [[nodiscard]] TensorSpan<const T> parameter(std::size_t i = 0) const {
    return tensor<const T>(Role::parameter, i);
  }
  [[nodiscard]] TensorSpan<const T> output() const { return tensor<const T>(Role::output); }
  [[nodiscard]] TensorSpan<const T> output_gradient() const {
    return tensor<const T>(Role::output_gradient);
  }
  [[nodiscard]] TensorSpan<T> parameter_gradient(std::size_t i = 0) const {
    return tensor<T>(Role::parameter_gradient, i);
  }
  /// Always safe to write, even if nobody will read it.
  [[nodiscard]] TensorSpan<T> input_gradient(std::size_t i = 0) const {
    return tensor<T>(Role::input_gradient, i);
  }
  /// If not, as for the features, a layer may save itself the work.
  [[nodiscard]] bool needs_input_gradient(std::size_t i = 0) const { return is_read(i); }
};

/// What a helper may decline. It holds no batch size, because a layer keeps one helper for all.
struct HelperQuery {
  std::span<const Shape> inputs{};
  DType dtype = DType::float32;
};

namespace detail {

template <class T>
struct Passes {
  void (*forward)(const LayerConfig&, const ForwardPass<T>&);
  void (*backward)(const LayerConfig&, const BackwardPass<T>&);
};

struct Maths {
  Passes<float> float32;
  Passes<double> float64;
  std::string (*decline)(const LayerConfig&, const HelperQuery&);
};

struct SettingsType {
  std::string_view name;
  const std::type_info* settings;
  LayerConfig (*make)();
  bool (*holds)(const LayerConfig&);
  void (*fields)(LayerConfig&, FieldList&);
};

struct CustomType : SettingsType {
  Shape (*setup)(const LayerConfig&, LayerSetup&);
  Maths maths;
};

void add_custom_type(const CustomType& type);
void add_custom_helper(std::string_view name, const std::type_info& settings, const Maths& maths);
void remove_custom_type(std::string_view name, const std::type_info& settings);

/// Gives a layer's own maths the form of a helper's.
struct OwnMaths {
  static void forward(const auto& layer, const auto& pass) { layer.forward(pass); }
  static void backward(const auto& layer, const auto& pass) { layer.backward(pass); }
};

template <class L, class H, class T>
constexpr Passes<T> passes_of() {
  return {[](const LayerConfig& config, const ForwardPass<T>& pass) {
            H::forward(*config.get_if<L>(), pass);
          },
          [](const LayerConfig& config, const BackwardPass<T>& pass) {
            H::backward(*config.get_if<L>(), pass);
          }};
}

template <class L, class H>
std::string reason_to_decline([[maybe_unused]] const LayerConfig& config,
                              [[maybe_unused]] const HelperQuery& query) {
  // Tested by name, so that a wrong signature is a compile error and not silence.
  if constexpr (requires { &H::decline; }) {
    return H::decline(*config.get_if<L>(), query);
  } else {
    return {};
  }
}

template <class L, class H>
constexpr Maths maths_of() {
  return {passes_of<L, H, float>(), passes_of<L, H, double>(), reason_to_decline<L, H>};
}

template <class L>
void list_fields_of([[maybe_unused]] LayerConfig& config, [[maybe_unused]] FieldList& list) {
  if constexpr (!std::is_empty_v<L>) config.get_if<L>()->fields(list);
}

template <class L>
SettingsType settings_type_of() {
  return {L::type, &typeid(L), [] { return LayerConfig(L{}); },
          [](const LayerConfig& config) { return config.get_if<L>() != nullptr; },
          list_fields_of<L>};
}

}  // namespace detail

/// Makes L a layer type like any other, until `unregister_layer`. Call it before any
/// config or model that holds an L is built or read. Throws InputError if the name is taken.
template <LayerSettings L>
void register_layer() {
  detail::add_custom_type({detail::settings_type_of<L>(),
                           [](const LayerConfig& config, LayerSetup& layer) -> Shape {
                             return config.get_if<L>()->setup(layer);
                           },
                           detail::maths_of<L, detail::OwnMaths>()});
}

/// Makes H the `cpu` helper of L, in networks that are made from now on. H has these members:
///
///   template <class T> static void forward(const L& layer, const ForwardPass<T>& pass);
///   template <class T> static void backward(const L& layer, const BackwardPass<T>& pass);
///   static std::string decline(const L& layer, const HelperQuery& query);  // optional
///
/// `decline` gives the reason why L's own maths must run instead, or an empty string. Throws
/// InputError unless L is registered and has no helper yet.
template <LayerSettings L, class H>
void register_helper() {
  detail::add_custom_helper(L::type, typeid(L), detail::maths_of<L, H>());
}

/// Forgets the layer or loss L and its helper, so that they can be registered again, as a plugin
/// does that `dlclose` has left loaded. No network that holds an L may be in use. It does nothing
/// if L is not registered.
template <LayerSettings L>
void unregister_layer() {
  detail::remove_custom_type(L::type, typeid(L));
}

}  // namespace lamina
