#pragma once

// The products of recurrent and attention layers with their weights. Lengths decide how many rows
// there are, so that is known only as they run.

#include <optional>
#include <string_view>
#include <vector>

#include "cpu_helpers/layers/fusion.hpp"
#include "cpu_helpers/sequences/weight_gradient.hpp"

namespace lamina::cpu {

/// A weight of [outputs, inputs] as the right operand of products. Packing also rounds it.
template <class T>
class PackedWeight {
 public:
  enum class Use { forward, input_gradient };

  /// For the forward pass of a helper that only predicts, it lies in the prepared memory. Otherwise
  /// it adds its size to the scratch memory of its pass.
  PackedWeight(const HelperRequest& request, const Kernels<T>& kernels, std::string_view name,
               Use use, Requirements& needs);

  void prepare(Operands<T> step) const;
  /// The packed values. It packs them, on all threads, unless they have been prepared.
  [[nodiscard]] const T* panels(Operands<T> step) const;

  /// `product` times some of the columns, on the calling thread. It fills in all about b.
  void multiply(const T* panels, Range columns, Product<T> product) const;
  [[nodiscard]] Index depth() const { return std::ssize(depth_); }
  [[nodiscard]] const Blocks& columns() const { return columns_; }

 private:
  void pack(Operands<T> step, T* to) const;

  const Kernels<T>& kernels_;
  std::string_view name_;
  Use use_;
  Precision precision_;
  int threads_;
  bool is_prepared_;
  std::vector<Index> depth_;
  Blocks columns_;  ///< by panel
  Slot<T> packed_;
};

/// Which parameters a projection has, and how its rows lie.
struct ProjectionShape {
  std::string_view weight;
  std::string_view bias;
  Index most_rows;
  Index input_stride;
  Index output_stride;
};

/// output = input * weight^T + bias, and its gradients, each on all threads. In half precision the
/// caller rounds the input.
template <class T>
class Projection {
 public:
  Projection(const HelperRequest& request, const Kernels<T>& kernels, const ProjectionShape& shape,
             Requirements& needs);

  void prepare(Operands<T> step) const { forward_.prepare(step); }
  [[nodiscard]] const PackedWeight<T>& forward_weight() const { return forward_; }
  [[nodiscard]] const PackedWeight<T>& backward_weight() const { return backward_; }

  /// It writes `finish.sums`, and adds its own bias.
  void forward(Operands<T> step, const T* input, Index rows, const Finish<T>& finish) const;

  /// Writes the bias's gradient, and then in half precision rounds `upstream` in place.
  void sum_and_round(Operands<T> step, T* upstream, Index rows) const;
  // These take a gradient that has been through that.
  void find_weight_gradient(Operands<T> step, const T* input, const T* upstream, Index rows) const;
  /// Row r goes to `to + places[r]`, or if that table is null, to where the input has it.
  void find_input_gradient(Operands<T> step, const T* upstream, Index rows, T* to,
                           const Index* places = nullptr, bool adds = false) const;

 private:
  /// Calls `body(rows, columns)` for the blocks of a product.
  template <class Body>
  void for_blocks(const PackedWeight<T>& weight, Index rows, const Body& body) const;

  const Kernels<T>& kernels_;
  ProjectionShape shape_;
  Precision precision_;
  int threads_;
  PackedWeight<T> forward_;
  PackedWeight<T> backward_;
  std::vector<Index> input_rows_;
  std::vector<Index> output_rows_;
  std::optional<WeightGradient<T>> weight_gradient_;
  Slot<double> bias_sums_;
};

}  // namespace lamina::cpu
