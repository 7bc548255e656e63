#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

/// Row-major order is NCHW. But if the channels stay, the pixels keep their order in either layout.
Layout layout_for_reshape(const HelperRequest& request) {
  const Layer& layer = *request.layer;
  return layer.input_shape()[0] == layer.output_shape[0] ? request.input_layout : Layout::nchw;
}

template <class T>
class ReshapeHelper final : public GpuHelper<T> {
 public:
  ReshapeHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, layout_for_reshape(request)),
        bytes_(bytes_of(output_values(request), request.dtype, this->needs_.output_storage)) {
    this->needs_.forward_in_place = this->needs_.backward_in_place = true;
    this->needs_.algorithm = "copy, unless in place";
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    copy(queue, step.input(), step.output());
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    copy(queue, step.output_gradient(), step.input_gradient());
  }

  void copy(const LockedQueue& queue, const T* from, T* to) const {
    if (to != from) queue.gpu().copy(to, from, bytes_);
  }

  std::size_t bytes_;
};

}  // namespace

HelperChoice make_reshape(const HelperRequest& request, const Context& context) {
  return make_helper<ReshapeHelper>(request, context);
}

}  // namespace lamina::cudnn
