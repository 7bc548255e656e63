#include <lamina/layers/dropout.hpp>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"
#include "layers/builtin/dropout_mask.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class DropoutHelper final : public TypedHelper<T> {
 public:
  DropoutHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        mask_(request.seed, request.layer->index, request.layer->settings<Dropout>().rate),
        step_values_(is_sequence(request.layer->output_shape) ? request.layer->output_shape[0] : 0),
        channels_last_(request.input_layout == Layout::nhwc && step_values_ == 0 &&
                       layout_matters(request.layer->output_shape)),
        size_(request.layer->output_shape.elements()),
        columns_(channels_last_ ? request.layer->output_shape[0] : 1),
        parts_(Blocks::up_to(size_ / columns_, task_values / columns_)),
        examples_(Blocks::up_to(request.batch, task_values / size_)),
        threads_(request.threads) {
    this->needs_.input_layout = this->needs_.output_layout =
        step_values_ > 0 ? Layout::nhwc : request.input_layout;
    this->needs_.forward_in_place = this->needs_.backward_in_place = true;
  }

 private:
  static constexpr Index task_values = 16384;

  void forward(Operands<T> step) const override { apply_mask(step, step.input(), step.output()); }
  void backward(Operands<T> step) const override {
    apply_mask(step, step.output_gradient(), step.input_gradient());
  }

  void apply_mask(Operands<T> step, const T* from, T* to) const {
    run_tasks(threads_, examples_.count() * parts_.count(), [&](Index task, int /*worker*/) {
      const Range examples = examples_[task / parts_.count()];
      const Range part = parts_[task % parts_.count()];
      // The mask counts positions in C, H, W order, so channels-last steps through it by planes.
      const Rows rows = channels_last_ ? Rows{part.size(), columns_} : Rows{1, part.size()};
      for (Index n = examples.begin; n < examples.end; ++n) {
        const Index at = n * size_ + part.begin * columns_;
        kernels_.dropout({.key = mask_.key(step.iteration(), step.first_example() + n),
                          .threshold = mask_.threshold(),
                          .scale = mask_.scale(),
                          .first = step.first_step() * step_values_ + part.begin,
                          .column_step = channels_last_ ? parts_.total() : 1},
                         from + at, rows, to + at);
      }
    });
  }

  const Kernels<T>& kernels_;
  DropoutMask mask_;
  /// The channels of a sequence, whose mask counts in the order of channels-last. Else it is 0.
  Index step_values_;
  bool channels_last_;
  Index size_;
  Index columns_;
  Blocks parts_;  ///< of one example: its pixels if channels-last, else its values
  Blocks examples_;
  int threads_;
};

}  // namespace

HelperChoice make_dropout(const HelperRequest& request, const InstructionSet& set) {
  if (request.mode == Mode::inference || request.layer->settings<Dropout>().rate == 0) {
    return make_identity(request);
  }
  return make_helper<DropoutHelper>(request, set);
}

}  // namespace lamina::cpu
