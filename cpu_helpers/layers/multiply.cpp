// The multiply and scale layers.

#include <algorithm>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"

namespace lamina::cpu {
namespace {

/// For two inputs of one shape, in whichever layout they arrive.
template <class T>
class ProductHelper final : public TypedHelper<T> {
 public:
  ProductHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        tasks_(request.batch * pixels_of(request.layer->output_shape),
               request.layer->output_shape[0], request.threads) {
    this->needs_.input_layout = this->needs_.output_layout = request.input_layout;
    this->needs_.backward_reads_input = true;
    this->needs_.forward_in_place = true;
    this->needs_.backward_in_place = true;
  }

 private:
  void forward(Operands<T> step) const override {
    tasks_.run(
        [&](const Chunk& chunk) { multiply(chunk, step.input(0), step.input(1), step.output()); });
  }

  /// The first input's gradient comes last, because it may replace the output's.
  void backward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      multiply(chunk, step.output_gradient(), step.input(0), step.input_gradient(1));
      multiply(chunk, step.output_gradient(), step.input(1), step.input_gradient(0));
    });
  }

  void multiply(const Chunk& chunk, const T* a, const T* b, T* to) const {
    if (to == nullptr) return;
    const Index at = chunk.offset();
    kernels_.scale_columns(a + at, nullptr, {1, chunk.size()}, b + at, to + at);
  }

  const Kernels<T>& kernels_;
  RowTasks tasks_;
};

/// For a factor on each channel: a parameter, or a second input that has them for each example. It
/// is one pass each way.
template <class T>
class ChannelFactorHelper final : public ChannelsLastHelper<T> {
 public:
  ChannelFactorHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        is_gate_(request.layer->inputs.size() == 2),
        epilogue_(request, this->kernels_, Fusion::Reach::add, this->needs_),
        tasks_(is_gate_ ? RowTasks::by_example(request.batch, request.layer->output_shape,
                                               request.threads)
                        : epilogue_.pixels()),
        totals_(tasks_, this->needs_.backward_scratch_bytes) {
    this->needs_.backward_reads_input = true;
    this->needs_.forward_in_place = true;
    this->needs_.backward_in_place = true;
  }

 private:
  void forward(Operands<T> step) const override {
    epilogue_.forward(step, nullptr, [&](const Finish<T>& finish) {
      tasks_.run([&](const Chunk& chunk) {
        const Index at = chunk.offset();
        this->kernels_.scale_columns(step.input() + at,
                                     finish.addend == nullptr ? nullptr : finish.addend + at,
                                     chunk.rows, factors(step, chunk), finish.sums + at);
        finish.activate(at, chunk.rows);
      });
    });
  }

  void backward(Operands<T> step) const override {
    const Scratch scratch = step.scratch();
    T* downstream = step.input_gradient();
    tasks_.run([&](const Chunk& chunk) {
      epilogue_.backward(step, chunk);
      in_short_sums(chunk, [&](const Chunk& part) {
        const Index at = part.offset();
        this->kernels_.scale_columns_backward(
            step.input() + at, step.output_gradient() + at, part.rows, factors(step, part),
            totals_.chunk_sums(part, scratch), downstream == nullptr ? nullptr : downstream + at);
        totals_.add(part, scratch);
      });
    });
    T* gradient = is_gate_ ? step.input_gradient(1) : step.gradient(weight_name);
    for (Index n = 0; gradient != nullptr && n < tasks_.examples(); ++n) {
      std::copy_n(totals_.finish(scratch, n), tasks_.columns(), gradient + n * tasks_.columns());
    }
  }

  [[nodiscard]] const T* factors(Operands<T> step, const Chunk& chunk) const {
    return is_gate_ ? step.input(1) + tasks_.example_of(chunk) * tasks_.columns()
                    : step.parameter(weight_name);
  }

  bool is_gate_;
  Epilogue<T> epilogue_;
  RowTasks tasks_;
  ColumnTotals<T> totals_;
};

}  // namespace

HelperChoice make_multiply(const HelperRequest& request, const InstructionSet& set) {
  const std::vector<Shape>& inputs = request.layer->input_shapes;
  return inputs[0].elements() == inputs[1].elements()
             ? make_helper<ProductHelper>(request, set)
             : make_helper<ChannelFactorHelper>(request, set);
}

HelperChoice make_scale(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<ChannelFactorHelper>(request, set);
}

}  // namespace lamina::cpu
