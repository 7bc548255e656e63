// The steps that make one plain pass over their values: activation, dropout and a change of layout.

#include <lamina/layers/dropout.hpp>
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"
#include "layers/builtin/dropout_mask.hpp"
#include "layers/contract/activation_function.hpp"

namespace lamina::cpu {
namespace {

constexpr Index task_values = 16384;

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

template <class T>
class DropoutHelper final : public TypedHelper<T> {
 public:
  DropoutHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        mask_(request.seed, request.layer->index, request.layer->settings<Dropout>().rate),
        channels_last_(request.input_layout == Layout::nhwc &&
                       layout_matters(request.layer->output_shape)),
        size_(request.layer->output_shape.elements()),
        columns_(channels_last_ ? request.layer->output_shape[0] : 1),
        parts_(Blocks::up_to(size_ / columns_, task_values / columns_)),
        examples_(Blocks::up_to(request.batch, task_values / size_)),
        threads_(request.threads) {
    this->needs_.input_layout = this->needs_.output_layout = request.input_layout;
    this->needs_.forward_in_place = this->needs_.backward_in_place = true;
  }

 private:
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
                          .first = part.begin,
                          .column_step = channels_last_ ? parts_.total() : 1},
                         from + at, rows, to + at);
      }
    });
  }

  const Kernels<T>& kernels_;
  DropoutMask mask_;
  bool channels_last_;
  Index size_;
  Index columns_;
  Blocks parts_;  ///< of one example: its pixels if channels-last, else its values
  Blocks examples_;
  int threads_;
};

template <class T>
class Transpose final : public TypedHelper<T> {
 public:
  Transpose(const ConversionRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        to_channels_last_(request.to == Layout::nhwc),
        channels_(request.example[0]),
        pixels_(Blocks::up_to(pixels_of(request.example), task_values / channels_,
                              cache_line / sizeof(T))),
        examples_(Blocks::up_to(request.batch, task_values / request.example.elements())),
        threads_(request.threads) {}

 private:
  void forward(Operands<T> step) const override {
    convert(to_channels_last_, step.input(), step.output());
  }
  void backward(Operands<T> step) const override {
    convert(!to_channels_last_, step.output_gradient(), step.input_gradient());
  }

  void convert(bool to_channels_last, const T* from, T* to) const {
    const Index area = pixels_.total();
    run_tasks(threads_, examples_.count() * pixels_.count(), [&](Index task, int /*worker*/) {
      const Range examples = examples_[task / pixels_.count()];
      const Range pixels = pixels_[task % pixels_.count()];
      for (Index n = examples.begin; n < examples.end; ++n) {
        const Index planar = n * channels_ * area + pixels.begin;
        const Index interleaved = (n * area + pixels.begin) * channels_;
        if (to_channels_last) {
          kernels_.transpose(from + planar, {channels_, pixels.size(), area}, to + interleaved,
                             channels_);
        } else {
          kernels_.transpose(from + interleaved, {pixels.size(), channels_}, to + planar, area);
        }
      }
    });
  }

  const Kernels<T>& kernels_;
  bool to_channels_last_;
  Index channels_;
  Blocks pixels_;
  Blocks examples_;
  int threads_;
};

}  // namespace

HelperChoice make_activation(const HelperRequest& request, const InstructionSet& set) {
  if (request.layer->activation == Activation::identity) return make_identity(request);
  return make_helper<ActivationHelper>(request, set);
}

HelperChoice make_dropout(const HelperRequest& request, const InstructionSet& set) {
  if (request.mode == Mode::inference || request.layer->settings<Dropout>().rate == 0) {
    return make_identity(request);
  }
  return make_helper<DropoutHelper>(request, set);
}

std::unique_ptr<Helper> make_transpose(const ConversionRequest& request,
                                       const InstructionSet& set) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<Transpose<T>>(request, set);
  });
}

}  // namespace lamina::cpu
