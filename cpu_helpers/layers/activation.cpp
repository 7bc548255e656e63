#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"
#include "layers/contract/activation_function.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class ActivationHelper final : public ChannelsLastHelper<T> {
 public:
  ActivationHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        activation_(request.layer->activation),
        tasks_(request.batch * pixels_of(request.layer->output_shape),
               request.layer->output_shape[0], request.threads) {
    this->needs_.backward_reads_input = slope_needs_input(activation_);
    this->needs_.backward_reads_output = !slope_needs_input(activation_);
    this->needs_.forward_in_place = this->needs_.backward_in_place = true;
    if (activation_ != Activation::softmax) {  // only softmax cares which values share a row
      this->needs_.input_layout = this->needs_.output_layout = request.input_layout;
    }
  }

 private:
  void forward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      this->kernels_.activate(activation_, step.input() + chunk.offset(), chunk.rows,
                              step.output() + chunk.offset());
    });
  }

  void backward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      const Index at = chunk.offset();
      const T* kept = slope_needs_input(activation_) ? step.input() : step.output();
      this->kernels_.activate_backward(activation_, kept + at, step.output_gradient() + at,
                                       chunk.rows, step.input_gradient() + at);
    });
  }

  Activation activation_;
  RowTasks tasks_;
};

}  // namespace

HelperChoice make_activation(const HelperRequest& request, const InstructionSet& set) {
  if (request.layer->activation == Activation::identity) return make_identity(request);
  return make_helper<ActivationHelper>(request, set);
}

}  // namespace lamina::cpu
