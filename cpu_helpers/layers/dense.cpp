#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"
#include "cpu_helpers/layers/linear.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class DenseHelper final : public TypedHelper<T> {
 public:
  DenseHelper(const HelperRequest& request, const InstructionSet& set)
      : linear_(Linear<T>::make(request, set, this->needs_)),
        epilogue_(request, set.kernels<T>(), Fusion::Reach::add, this->needs_),
        bias_backward_(set.kernels<T>(), epilogue_, linear_->rounding(),
                       this->needs_.backward_scratch_bytes) {}

 private:
  void prepare(Operands<T> step) const override { linear_->prepare(step); }

  void forward(Operands<T> step) const override {
    epilogue_.forward(step, step.parameter(bias_name),
                      [&](const Finish<T>& finish) { linear_->forward(step, finish); });
  }

  void backward(Operands<T> step) const override {
    bias_backward_.run(step);
    linear_->backward(step, step.output_gradient());
  }

  std::unique_ptr<Linear<T>> linear_;
  Epilogue<T> epilogue_;
  BiasBackward<T> bias_backward_;
};

}  // namespace

HelperChoice make_dense(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<DenseHelper>(request, set);
}

}  // namespace lamina::cpu
