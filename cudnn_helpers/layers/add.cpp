#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class AddHelper final : public GpuHelper<T> {
 public:
  AddHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        inputs_(request.layer->input_shapes.size()),
        epilogue_(request, Fusion::Reach::activation, this->needs_),
        bytes_(bytes_of(output_values(request), request.dtype, this->needs_.output_storage)) {
    this->needs_.backward_in_place = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    for (std::size_t k = 1; k < inputs_; ++k) {
      const T* so_far = k == 1 ? step.input(0) : step.output();
      Transform<T> pass = k + 1 == inputs_ ? epilogue_.forward(step, so_far)
                                           : Transform<T>{epilogue_.grid(), so_far, step.output()};
      pass.addend = step.input(k);
      transform(queue, pass);
    }
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* upstream = step.output_gradient();
    run_backward_pass(queue, epilogue_.backward(queue, step, upstream));
    for (std::size_t k = 0; k < inputs_; ++k) {
      T* gradient = step.input_gradient(k);
      if (gradient != nullptr && gradient != upstream) queue.gpu().copy(gradient, upstream, bytes_);
    }
  }

  std::size_t inputs_;
  Epilogue<T> epilogue_;
  std::size_t bytes_;
};

}  // namespace

HelperChoice make_add(const HelperRequest& request, const Context& context) {
  return make_helper<AddHelper>(request, context);
}

}  // namespace lamina::cudnn
