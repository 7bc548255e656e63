// The step that a plan adds to change a value's layout.

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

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
  static constexpr Index task_values = 16384;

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

std::unique_ptr<Helper> make_transpose(const ConversionRequest& request,
                                       const InstructionSet& set) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<Transpose<T>>(request, set);
  });
}

}  // namespace lamina::cpu
