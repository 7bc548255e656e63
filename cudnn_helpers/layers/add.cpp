#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class AddHelper final : public GpuHelper<T> {
 public:
  AddHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context),
        inputs_(request.layer->input_shapes.size()),
        values_(output_values(request)) {
    this->needs_.backward_in_place = true;
    this->needs_.algorithm = own_kernel;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    for (std::size_t k = 1; k < inputs_; ++k) {
      const T* so_far = k == 1 ? step.input(0) : step.output();
      queue.launch(values_, AddValues<T>{so_far, step.input(k), step.output()});
    }
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    for (std::size_t k = 0; k < inputs_; ++k) {
      T* gradient = step.input_gradient(k);
      if (gradient == nullptr || gradient == step.output_gradient()) continue;
      queue.gpu().copy(gradient, step.output_gradient(), values_ * sizeof(T));
    }
  }

  std::size_t inputs_;
  Index values_;
};

}  // namespace

HelperChoice make_add(const HelperRequest& request, const Context& context) {
  return make_helper<AddHelper>(request, context);
}

}  // namespace lamina::cudnn
