#pragma once

// What ONNX export and import know about layers and operators. Each file in layers/ fills in its
// own rows, and the list in converters/CMakeLists.txt names those files.

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/layer_config.hpp>
#include "converters/onnx/layer_writer.hpp"
#include "converters/onnx/translation.hpp"

namespace lamina::converters {

/// Writes a layer's nodes, apart from its activation, and returns the name of their result.
using LayerExport = std::string (*)(LayerWriter& writer);
/// Adds the layers that stand for a node. It checks the node's attributes before it asks for the
/// input, so that a node is refused for them even where an earlier one was.
using OperatorImport = Flow (*)(Translation& state, const Node& node);
/// The same for an operator with several outputs.
using OutputsImport = std::vector<Flow> (*)(Translation& state, const Node& node);
/// Folds a scaling of a layer's output into its parameters, or returns false.
using ScalingImport = bool (*)(Translation& state, Index layer, const FixedScaling& scaling);

struct LayerRow {
  LayerExport write = nullptr;
  /// An import folds an activation or a bias into the layer before it. Each is null if the type has
  /// no such setting. `add_bias` returns false if there is one already.
  void (*set_activation)(LayerConfig& config, Activation activation) = nullptr;
  bool (*add_bias)(LayerConfig& config) = nullptr;
  ScalingImport absorb = nullptr;
};

struct OperatorRow {
  std::function<std::vector<Flow>(Translation&, const Node&)> translate{};
  /// The attributes that `translate` knows. A node with any other is refused.
  std::vector<std::string_view> attributes{};
  /// The graph may read only this many of its outputs.
  std::size_t outputs = 1;
};

class OnnxTable {
 public:
  template <LayerSettings T>
  void add_layer(LayerExport write, ScalingImport absorb = nullptr) {
    LayerRow& row = layers_[T::type] = {.write = write, .absorb = absorb};
    if constexpr (requires(T settings) { settings.activation; }) {
      row.set_activation = [](LayerConfig& config, Activation activation) {
        config.get_if<T>()->activation = activation;
      };
    }
    if constexpr (requires(T settings) { settings.bias; }) {
      row.add_bias = [](LayerConfig& config) {
        return !std::exchange(config.get_if<T>()->bias, true);
      };
    }
  }
  void add_operator(std::string_view op, OperatorImport translate,
                    std::vector<std::string_view> attributes = {});
  void add_operator(std::string_view op, OutputsImport translate, std::size_t outputs,
                    std::vector<std::string_view> attributes) {
    operators_[op] = {translate, std::move(attributes), outputs};
  }

  /// Takes a layer's `built_in_type`. All of the row is null for a type that has none, such as a
  /// program's own.
  [[nodiscard]] LayerRow layer(std::string_view type) const;
  /// Null if the operator has no row. Throws InputError for an attribute that its row lacks.
  [[nodiscard]] const OperatorRow* import_for(const Node& node) const;

 private:
  std::map<std::string_view, LayerRow> layers_;
  std::map<std::string_view, OperatorRow> operators_;
};

[[nodiscard]] const OnnxTable& onnx_table();

/// Calls `add_<name>` of each file in layers/. CMake generates it.
void add_listed_layers(OnnxTable& table);

}  // namespace lamina::converters
