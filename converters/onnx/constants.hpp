#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "converters/draft.hpp"
#include "converters/onnx/file.hpp"

namespace lamina::converters {

/// Stands for a batch size that the file leaves free. It is a prime, so products of sizes still
/// show it, and it is too large to be cast to a float.
constexpr Index batch_marker = (Index{1} << 24) + 43;

/// The values that do not depend on the input's numbers: weights, and sizes worked out from shapes.
/// Faults throw InputError.
class Constants {
 public:
  explicit Constants(NamedTensors initialisers);

  /// Null if it is not a constant.
  [[nodiscard]] const Tensor* find(std::string_view name) const;
  [[nodiscard]] const Tensor& at(std::string_view name) const;
  /// If it is a constant with one value.
  [[nodiscard]] std::optional<double> scalar(std::string_view name) const;
  /// A list that old opsets give as an attribute, and new ones as an input. Empty if it is neither.
  [[nodiscard]] Sizes list(const Node& node, std::string_view attribute, std::size_t input) const;

  void add(const std::string& name, Tensor values);
  [[nodiscard]] bool has_all_inputs(const Node& node) const;
  /// Computes the node's outputs. False if it is no operator that exporters use on constants.
  bool fold(const Node& node);
  /// Throws once folding has made far more than the file holds.
  void check_growth() const;

 private:
  void compute_outputs(const Node& node);

  std::map<std::string, std::shared_ptr<const Tensor>, std::less<>> values_;
  /// By the name of their source, and their order.
  std::map<std::pair<std::string, Sizes>, std::shared_ptr<const Tensor>> transposes_;
  WeightBudget budget_;
  std::size_t stored_bytes_ = 0;
  std::size_t computed_bytes_ = 0;
};

}  // namespace lamina::converters
