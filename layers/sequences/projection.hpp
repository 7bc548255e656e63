#pragma once

#include <string_view>

#include "layers/builtin/reference_maths.hpp"

namespace lamina::reference {

/// One of a layer's matrices with its bias, applied to rows. In half precision it rounds the rows
/// and their gradients where they are, so the caller hands it copies.
template <class T>
class Projection {
 public:
  Projection(const HelperRequest& request, std::string_view weight, std::string_view bias,
             Requirements& needs)
      : request_(request),
        weight_name_(weight),
        bias_name_(bias),
        outputs_(request.layer->parameter(weight).shape[0]),
        inputs_(request.layer->parameter(weight).shape[1]),
        rounded_(needs.saved_bytes, is_half() ? outputs_ * inputs_ : 0) {}

  /// It comes first in a forward pass.
  void round_weight(Operands<T> step) const {
    if (!is_half()) return;
    round_values(step.parameter(weight_name_), outputs_ * inputs_, request_.precision,
                 rounded_.in(step.saved()));
  }

  void forward(Operands<T> step, T* rows, Index count, T* results) const {
    round_values(rows, count * inputs_, request_.precision, rows);
    matmul(Matrix<T>{rows, count, inputs_}, weight(step).transposed(), results, Write::overwrite,
           request_.threads);
    add_bias({count, {outputs_}}, step.parameter(bias_name_), results);
  }

  /// `rows` are as `forward` left them.
  void find_parameter_gradients(Operands<T> step, const T* rows, Index count, T* upstream) const {
    bias_gradient({count, {outputs_}}, upstream, step.gradient(bias_name_));
    round_values(upstream, count * outputs_, request_.precision, upstream);
    matmul(Matrix<T>{upstream, count, outputs_}.transposed(), Matrix<T>{rows, count, inputs_},
           step.gradient(weight_name_), Write::overwrite, request_.threads);
  }

  void find_input_gradient(Operands<T> step, T* upstream, Index count, T* gradient,
                           Write write = Write::overwrite) const {
    round_values(upstream, count * outputs_, request_.precision, upstream);
    matmul(Matrix<T>{upstream, count, outputs_}, weight(step), gradient, write, request_.threads);
  }

 private:
  [[nodiscard]] bool is_half() const { return request_.precision != Precision::full; }
  [[nodiscard]] Matrix<T> weight(Operands<T> step) const {
    return {is_half() ? rounded_.in(step.saved()) : step.parameter(weight_name_), outputs_,
            inputs_};
  }

  HelperRequest request_;
  std::string_view weight_name_;
  std::string_view bias_name_;
  Index outputs_;
  Index inputs_;
  Slot<T> rounded_;
};

}  // namespace lamina::reference
