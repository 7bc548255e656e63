#pragma once

#include "cudnn_helpers/layers/conversion.hpp"
#include "cudnn_helpers/layers/products.hpp"

namespace lamina::cudnn {

/// x * weight^T and its gradients, where x has a row for each pixel of the layer's output. All
/// factors are in the context's storage.
template <class T>
class Linear {
 public:
  Linear(const HelperRequest& request, const Context& context, Requirements& needs,
         std::string_view name = weight_name)
      : name_(name),
        multiply_(context, request.dtype),
        trains_(request.parameter_gradients),
        rows_(narrow(request.batch * pixels_of(request.layer->output_shape))),
        inputs_(narrow(request.layer->parameter(name).shape[1])),
        outputs_(narrow(request.layer->parameter(name).shape[0])),
        weights_(request, needs, name) {
    needs.backward_reads_input = trains_;
    needs.algorithm = multiply_.name();
  }

  void forward(const LockedQueue& queue, Operands<T> step, const void* x, void* result,
               Storage storage) const {
    weights_.convert(queue, step);
    multiply_(queue, {x, rows_, inputs_}, weight(step).transposed(), {result, storage});
  }

  /// `dx` is null if nobody reads it.
  void backward(const LockedQueue& queue, Operands<T> step, const void* x,
                const void* result_gradient, void* dx) const {
    const Factor upstream{result_gradient, rows_, outputs_};
    if (trains_) {
      multiply_(queue, upstream.transposed(), {x, rows_, inputs_},
                {step.gradient(name_), Storage::full});
    }
    if (dx != nullptr) multiply_(queue, upstream, weight(step), {dx, multiply_.storage()});
  }

 private:
  [[nodiscard]] Factor weight(Operands<T> step) const {
    return {weights_.in(step), outputs_, inputs_};
  }

  std::string_view name_;
  Multiplier multiply_;
  bool trains_;
  int rows_;
  int inputs_;
  int outputs_;
  OperandWeights<T> weights_;
};

}  // namespace lamina::cudnn
