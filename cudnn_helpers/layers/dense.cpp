#include "cudnn_helpers/layers/linear.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class DenseHelper final : public CardHelper<T> {
 public:
  DenseHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context),
        linear_(request, context, this->needs_),
        activation_(request, this->needs_) {}

 private:
  void forward(const Turn& turn, Operands<T> step) const override {
    linear_.forward(turn, step, activation_.input(step));
    activation_.forward(turn, step);
  }
  void backward(const Turn& turn, Operands<T> step) const override {
    linear_.backward(turn, step, activation_.backward(turn, step));
  }

  Linear<T> linear_;
  FinalActivation<T> activation_;
};

}  // namespace

HelperChoice make_dense(const HelperRequest& request, const Context& context) {
  return make_helper<DenseHelper>(request, context);
}

}  // namespace lamina::cudnn
