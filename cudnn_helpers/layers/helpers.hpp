#pragma once

// What the helpers share. All of them use NCHW, in which cuDNN has every operation in float64 too.

#include <memory>

#include <lamina/cudnn_options.hpp>
#include "cudnn_helpers/runtime/card.hpp"
#include "cudnn_helpers/runtime/descriptors.hpp"
#include "layers/contract/backend.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::cudnn {

struct Context {
  const Card& card;
  CudnnOptions options;
};

/// The `algorithm` of a helper that calls no library.
inline constexpr const char* own_kernel = "own kernel";

/// Runs each call within a turn on the card.
template <class T>
class CardHelper : public Helper {
 public:
  explicit CardHelper(const Context& context) : card_(context.card) {}

  void run_forward(const StepMemory& memory) const final {
    forward(Turn(card_), Operands<T>(memory));
  }
  void run_backward(const StepMemory& memory) const final {
    backward(Turn(card_), Operands<T>(memory));
  }

 private:
  virtual void forward(const Turn& turn, Operands<T> step) const = 0;
  virtual void backward(const Turn& turn, Operands<T> step) const = 0;

  const Card& card_;
};

[[nodiscard]] inline Index output_values(const HelperRequest& request) {
  return request.layer->output_shape.batched(request.batch).elements();
}

[[nodiscard]] inline TensorDescriptor describe_output(const HelperRequest& request) {
  return describe_batch(request.dtype, request.batch, request.layer->output_shape);
}

// Each declines by throwing Unsupported.
HelperChoice make_activation(const HelperRequest& request, const Context& context);
HelperChoice make_add(const HelperRequest& request, const Context& context);
HelperChoice make_assembly(const HelperRequest& request, const Context& context);
HelperChoice make_batch_norm(const HelperRequest& request, const Context& context);
HelperChoice make_conv2d(const HelperRequest& request, const Context& context);
HelperChoice make_dense(const HelperRequest& request, const Context& context);
HelperChoice make_dropout(const HelperRequest& request, const Context& context);
HelperChoice make_global_pool(const HelperRequest& request, const Context& context);
HelperChoice make_loss(const HelperRequest& request, const Context& context);
HelperChoice make_lrn(const HelperRequest& request, const Context& context);
HelperChoice make_output(const HelperRequest& request, const Context& context);
HelperChoice make_pool2d(const HelperRequest& request, const Context& context);
HelperChoice make_shared_batch_norm(const HelperRequest& request, const Context& context);

[[nodiscard]] std::unique_ptr<Helper> make_fork(const ConversionRequest& request,
                                                const Context& context);

}  // namespace lamina::cudnn
