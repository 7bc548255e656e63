#include "cudnn_helpers/layers/linear.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class DenseHelper final : public GpuHelper<T> {
 public:
  DenseHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context),
        linear_(request, context, this->needs_),
        activation_(request, this->needs_) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    linear_.forward(queue, step, activation_.input(step));
    activation_.forward(queue, step);
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    linear_.backward(queue, step, activation_.backward(queue, step));
  }

  Linear<T> linear_;
  FinalActivation<T> activation_;
};

}  // namespace

HelperChoice make_dense(const HelperRequest& request, const Context& context) {
  return make_helper<DenseHelper>(request, context);
}

}  // namespace lamina::cudnn
