#include <lamina/layers/layer_norm.hpp>

#include <algorithm>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"

namespace lamina::cpu {
namespace {

/// One pass each way, because a row stays in the cache while it is measured and then mapped.
template <class T>
class LayerNormHelper final : public ChannelsLastHelper<T> {
 public:
  LayerNormHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        eps_(static_cast<T>(request.layer->settings<LayerNorm>().eps)),
        epilogue_(request, this->kernels_, Fusion::Reach::add, this->needs_),
        moments_(this->needs_.saved_bytes, epilogue_.pixels().rows()),
        weight_sums_(epilogue_.pixels(), this->needs_.backward_scratch_bytes),
        bias_sums_(epilogue_.pixels(), this->needs_.backward_scratch_bytes) {
    this->needs_.backward_reads_input = true;
    this->needs_.forward_in_place = !epilogue_.fusion().adds;
    this->needs_.backward_in_place = true;
  }

 private:
  void forward(Operands<T> step) const override {
    const T* weight = step.parameter(weight_name);
    const T* bias = step.parameter(bias_name);
    epilogue_.forward(step, nullptr, [&](const Finish<T>& finish) {
      epilogue_.pixels().run([&](const Chunk& chunk) {
        this->kernels_.layer_norm(step.input() + chunk.offset(), chunk.rows, weight, bias, eps_,
                                  moments_.in(step.saved()) + chunk.first_row,
                                  finish.sums + chunk.offset());
        finish(chunk.offset(), chunk.rows);
      });
    });
  }

  void backward(Operands<T> step) const override {
    const Scratch scratch = step.scratch();
    const T* weight = step.parameter(weight_name);
    T* downstream = step.input_gradient();
    epilogue_.pixels().run([&](const Chunk& chunk) {
      const Index at = chunk.offset();
      epilogue_.backward(step, chunk);
      this->kernels_.layer_norm_backward(
          step.input() + at, step.output_gradient() + at, chunk.rows, weight,
          moments_.in(step.saved()) + chunk.first_row, weight_sums_.chunk_sums(chunk, scratch),
          bias_sums_.chunk_sums(chunk, scratch), downstream == nullptr ? nullptr : downstream + at);
      weight_sums_.add(chunk, scratch);
      bias_sums_.add(chunk, scratch);
    });
    const Index channels = epilogue_.pixels().columns();
    std::copy_n(weight_sums_.finish(scratch), channels, step.gradient(weight_name));
    std::copy_n(bias_sums_.finish(scratch), channels, step.gradient(bias_name));
  }

  T eps_;
  Epilogue<T> epilogue_;
  Slot<RowMoments<T>> moments_;
  ColumnTotals<T> weight_sums_;
  ColumnTotals<T> bias_sums_;
};

}  // namespace

HelperChoice make_layer_norm(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<LayerNormHelper>(request, set);
}

}  // namespace lamina::cpu
