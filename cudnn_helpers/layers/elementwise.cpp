// The activation and dropout layers.

#include <lamina/layers/dropout.hpp>
#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ActivationHelper final : public CardHelper<T> {
 public:
  ActivationHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context), function_(request) {
    this->needs_.backward_reads_input = function_.backward_reads_x();
    this->needs_.backward_reads_output = function_.backward_reads_y();
  }

 private:
  void forward(const Turn& turn, Operands<T> step) const override {
    function_.forward(turn, step.input(), step.output());
  }
  void backward(const Turn& turn, Operands<T> step) const override {
    function_.backward(turn, step.input(), step.output(), step.output_gradient(),
                       step.input_gradient());
  }

  ActivationFunction<T> function_;
};

/// cuDNN's own dropout has a generator that no other helper could reproduce.
template <class T>
class DropoutHelper final : public CardHelper<T> {
 public:
  DropoutHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context),
        mask_(request.seed, request.layer->index, request.layer->settings<Dropout>().rate),
        values_(output_values(request)),
        example_size_(request.layer->output_shape.elements()) {
    this->needs_.algorithm = own_kernel;
  }

 private:
  void forward(const Turn& turn, Operands<T> step) const override {
    apply(turn, step, step.input(), step.output());
  }
  void backward(const Turn& turn, Operands<T> step) const override {
    apply(turn, step, step.output_gradient(), step.input_gradient());
  }

  void apply(const Turn& turn, Operands<T> step, const T* from, T* to) const {
    turn.launch(values_, ApplyDropout<T>{from, to, mask_, step.iteration(), example_size_,
                                         turn.captured_state(), step.first_example()});
  }

  DropoutMask mask_;
  Index values_;
  Index example_size_;
};

}  // namespace

HelperChoice make_activation(const HelperRequest& request, const Context& context) {
  if (request.layer->activation == Activation::identity) return make_identity(request);
  return make_helper<ActivationHelper>(request, context);
}

HelperChoice make_dropout(const HelperRequest& request, const Context& context) {
  const bool drops = request.mode == Mode::training && request.layer->settings<Dropout>().rate > 0;
  return drops ? make_helper<DropoutHelper>(request, context) : make_identity(request);
}

}  // namespace lamina::cudnn
