// The scale and multiply layers.

#include "cudnn_helpers/layers/conversion.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

/// The passes of a layer that multiplies its first input by a table of factors.
template <class T>
class FactorPasses {
 public:
  FactorPasses(const HelperRequest& request, Entries entries, Requirements& needs)
      : epilogue_(request, Fusion::Reach::add, needs),
        sums_(epilogue_.grid(), needs.backward_scratch_bytes, segments_of(request, entries)) {}

  [[nodiscard]] Index entries() const { return sums_.entries(); }

  void forward(const LockedQueue& queue, Operands<T> step, const T* factors) const {
    transform(queue, epilogue_.forward(step, step.input(), map_of(factors)));
  }

  /// `factors_gradient` is null if nobody reads it.
  void backward(const LockedQueue& queue, Operands<T> step, const T* factors,
                T* factors_gradient) const {
    T* upstream = epilogue_.gradient(step);
    const ActivateBackward<T> pass = epilogue_.backward(queue, step, upstream);
    if (factors_gradient == nullptr) {
      run_backward_pass(queue, pass);
    } else {
      const ColumnWalk walk = sums_.in(step.scratch());
      queue.launch(walk.warps(), SumGradients<T>{walk, pass, step.input()});
      queue.launch(entries(), FoldParts<T>{walk.parts, nullptr, factors_gradient});
    }
    if (step.input_gradient() == nullptr) return;
    transform(queue,
              Transform<T>{epilogue_.grid(), upstream, step.input_gradient(), map_of(factors)});
  }

 private:
  [[nodiscard]] ChannelMap<T> map_of(const T* factors) const {
    return {.scale = factors, .segment = sums_.segment()};
  }

  Epilogue<T> epilogue_;
  ColumnSums sums_;
};

template <class T>
class ScaleHelper final : public GpuHelper<T> {
 public:
  ScaleHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        trains_(request.parameter_gradients),
        passes_(request, Entries::channels, this->needs_) {
    this->needs_.backward_reads_input = trains_;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    passes_.forward(queue, step, step.parameter(weight_name));
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    passes_.backward(queue, step, step.parameter(weight_name),
                     trains_ ? step.gradient(weight_name) : nullptr);
  }

  bool trains_;
  FactorPasses<T> passes_;
};

/// A `multiply` whose second input has a factor for each plane. Tables are in full storage, so it
/// works on a copy of that.
template <class T>
class GateHelper final : public GpuHelper<T> {
 public:
  GateHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        passes_(request, Entries::planes, this->needs_),
        to_table_({1, passes_.entries()}, {}, this->needs_.input_storage, Storage::full),
        factors_(this->needs_.saved_bytes, passes_.entries()),
        gradient_(this->needs_.backward_scratch_bytes, passes_.entries()) {
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    to_table_.forward(queue, step.input(1), factors_.in(step.saved()));
    passes_.forward(queue, step, factors_.in(step.saved()));
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* gradient = step.input_gradient(1) != nullptr ? gradient_.in(step.scratch()) : nullptr;
    passes_.backward(queue, step, factors_.in(step.saved()), gradient);
    if (gradient != nullptr) to_table_.backward(queue, gradient, step.input_gradient(1));
  }

  FactorPasses<T> passes_;
  Converter<T> to_table_;
  Slot<T> factors_;
  Slot<T> gradient_;
};

/// A `multiply` of two inputs of one shape.
template <class T>
class ProductHelper final : public GpuHelper<T> {
 public:
  ProductHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        grid_(output_grid(request, this->needs_)) {
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(grid_.packs(),
                 MultiplyValues<T>{grid_, step.input(0), step.input(1), step.output()});
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    for (const std::size_t k : {0, 1}) {
      if (step.input_gradient(k) == nullptr) continue;
      queue.launch(grid_.packs(), MultiplyValues<T>{grid_, step.output_gradient(),
                                                    step.input(1 - k), step.input_gradient(k)});
    }
  }

  Grid grid_;
};

}  // namespace

HelperChoice make_scale(const HelperRequest& request, const Context& context) {
  return make_helper<ScaleHelper>(request, context);
}

HelperChoice make_multiply(const HelperRequest& request, const Context& context) {
  const std::vector<Shape>& inputs = request.layer->input_shapes;
  if (inputs[0] == inputs[1]) return make_helper<ProductHelper>(request, context);
  return make_helper<GateHelper>(request, context);
}

}  // namespace lamina::cudnn
