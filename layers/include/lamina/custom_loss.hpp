#pragma once

// Losses of your own. docs/layers.md is the guide, and examples/custom_loss.cpp the model.
//
// A loss is a layer that ends a network, whose outputs are then this layer's input. It is one
// copyable struct, which holds its settings and has these members:
//
//   static constexpr std::string_view type = "its_name_in_json";
//   void fields(FieldList& list);  // only if it has settings
//   template <class T> T loss(std::span<const T> outputs, std::span<const T> targets) const;
//   template <class T> void gradient(std::span<const T> outputs, std::span<const T> targets,
//                                    std::span<T> result) const;
//
// T is float or double. Each call is for the channels at one position of one example, and class ids
// arrive as one-hot targets. Lamina applies the examples' weights and takes the means.

#include <span>
#include <type_traits>

#include <lamina/custom_layer.hpp>

namespace lamina {
namespace detail {

template <class T>
struct LossFunctions {
  T (*loss)(const LayerConfig&, std::span<const T>, std::span<const T>);
  void (*gradient)(const LayerConfig&, std::span<const T>, std::span<const T>, std::span<T>);
};

struct LossMaths {
  LossFunctions<float> float32;
  LossFunctions<double> float64;
};

void add_custom_loss(const SettingsType& type, const LossMaths& maths);

template <class L, class T>
constexpr LossFunctions<T> loss_functions_of() {
  using Values = std::span<const T>;
  return {[](const LayerConfig& config, Values outputs, Values targets) -> T {
            return config.get_if<L>()->loss(outputs, targets);
          },
          [](const LayerConfig& config, Values outputs, Values targets, std::span<T> result) {
            config.get_if<L>()->gradient(outputs, targets, result);
          }};
}

}  // namespace detail

/// As `register_layer`, for a loss.
template <LayerSettings L>
void register_loss() {
  detail::add_custom_loss(detail::settings_type_of<L>(), {detail::loss_functions_of<L, float>(),
                                                          detail::loss_functions_of<L, double>()});
}

}  // namespace lamina
