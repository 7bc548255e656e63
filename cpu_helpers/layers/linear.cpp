#include "cpu_helpers/layers/linear.hpp"

#include <optional>
#include <type_traits>
#include <utility>

#include "cpu_helpers/bfloat16/pair_passes.hpp"
#include "cpu_helpers/convolution/convolution_passes.hpp"
#include "cpu_helpers/matrix_product.hpp"

namespace lamina::cpu {
namespace {

/// The layer as a 1x1 convolution.
Sweep sweep_of_rows(const HelperRequest& request) {
  const Index inputs = request.layer->input_shape().elements();
  const SweepAxis point{
      .outputs = 1, .taps = 1, .corners = {0, 1, 1}, .kernel = {0, 1, 1}, .destination = {0, 1, 1}};
  return {.rows = point,
          .columns = point,
          .batch = request.batch,
          .source_channels = inputs,
          .destination_channels = request.layer->output_shape[0],
          .source_weight_stride = 1,
          .destination_weight_stride = inputs};
}

/// The sweep that gives the gradient of its input.
Sweep reversed(Sweep sweep) {
  std::swap(sweep.source_channels, sweep.destination_channels);
  std::swap(sweep.source_weight_stride, sweep.destination_weight_stride);
  return sweep;
}

/// Packs the weights once.
template <class T>
class InferenceLinear final : public Linear<T> {
 public:
  InferenceLinear(const HelperRequest& request, const Rounding<T>& rounding,
                  std::unique_ptr<Filter<T>> filter, Requirements& needs)
      : Linear<T>(request, rounding),
        filter_(std::move(filter)),
        packed_(needs.prepared_bytes, filter_->packed_size()) {
    needs.forward_scratch_bytes = filter_->scratch_bytes();
    operands_ = {rounding, request.batch * request.layer->input_shape().elements(), 0,
                 needs.forward_scratch_bytes};
  }

  void prepare(Operands<T> step) const override {
    filter_->pack(step.parameter(weight_name), nullptr, packed_.in(step.prepared()),
                  step.scratch());
  }

  void forward(Operands<T> step, const Finish<T>& finish) const override {
    filter_->run(operands_.input(step), packed_.in(step.prepared()), finish, step.scratch());
  }

 private:
  std::unique_ptr<Filter<T>> filter_;
  Slot<T> packed_;
  RoundedOperands<T> operands_;
};

/// A small batch computes the transpose, weight * x^T. The examples then lie across the vector
/// lanes, and the weights, which are far larger, are read in place and never packed.
template <class T>
class TrainingLinear final : public Linear<T> {
 public:
  TrainingLinear(const HelperRequest& request, const Rounding<T>& rounding,
                 const Kernels<T>& kernels, Requirements& needs)
      : Linear<T>(request, rounding),
        kernels_(kernels),
        batch_(request.batch),
        inputs_(request.layer->input_shape().elements()),
        outputs_(request.layer->output_shape[0]),
        has_weight_gradient_(request.parameter_gradients),
        is_transposed_(batch_ <= small_batch),
        transposed_(needs.forward_scratch_bytes, is_transposed_ ? outputs_ * batch_ : 0),
        forward_(kernels,
                 {.rows = is_transposed_ ? outputs_ : batch_,
                  .columns = is_transposed_ ? batch_ : outputs_,
                  .depth = inputs_,
                  .b_transposed = true},
                 request.threads, needs.forward_scratch_bytes),
        weight_gradient_(
            kernels, {.rows = outputs_, .columns = inputs_, .depth = batch_, .a_transposed = true},
            request.threads, needs.backward_scratch_bytes),
        input_gradient_(kernels, {.rows = batch_, .columns = inputs_, .depth = outputs_},
                        request.threads, needs.backward_scratch_bytes),
        forward_operands_(rounding, batch_ * inputs_, outputs_ * inputs_,
                          needs.forward_scratch_bytes),
        backward_operands_(rounding, has_weight_gradient_ ? batch_ * inputs_ : 0,
                           request.input_gradient ? outputs_ * inputs_ : 0,
                           needs.backward_scratch_bytes) {}

  void forward(Operands<T> step, const Finish<T>& finish) const override {
    const T* input = forward_operands_.input(step);
    const T* weight = forward_operands_.weight(step);
    T* transposed = transposed_.in(step.scratch());
    if (is_transposed_) {
      forward_.run(weight, input, transposed, step.scratch());
    } else {
      forward_.run(input, weight, finish.sums, step.scratch());
    }
    this->examples().run([&](const Chunk& chunk) {
      T* rows = finish.sums + chunk.offset();
      if (is_transposed_) {
        kernels_.transpose(transposed + chunk.first_row, {outputs_, chunk.rows.count, batch_}, rows,
                           outputs_);
      }
      for (Index r = 0; finish.bias != nullptr && r < chunk.rows.count; ++r) {
        kernels_.add(rows + r * outputs_, finish.bias, outputs_, rows + r * outputs_);
      }
      finish(chunk.offset(), chunk.rows);
    });
  }

  void backward(Operands<T> step, const T* upstream) const override {
    if (has_weight_gradient_) {
      weight_gradient_.run(upstream, backward_operands_.input(step), step.gradient(weight_name),
                           step.scratch());
    }
    if (T* gradient = step.input_gradient()) {
      input_gradient_.run(upstream, backward_operands_.weight(step), gradient, step.scratch());
    }
  }

 private:
  static constexpr Index small_batch = 48;

  const Kernels<T>& kernels_;
  Index batch_;
  Index inputs_;
  Index outputs_;
  bool has_weight_gradient_;
  bool is_transposed_;
  Slot<T> transposed_;
  MatrixProduct<T> forward_;
  MatrixProduct<T> weight_gradient_;
  MatrixProduct<T> input_gradient_;
  RoundedOperands<T> forward_operands_;
  RoundedOperands<T> backward_operands_;
};

/// Training on the instructions for bfloat16, whose passes round their own operands.
class PairLinear final : public Linear<float> {
 public:
  PairLinear(const HelperRequest& request, const PassRequest<float>& pass, const Bfloat16Unit& unit,
             Requirements& needs)
      : Linear(request, {}), forward_(make_pair_filter(pass, unit), needs.forward_scratch_bytes) {
    if (request.parameter_gradients) {
      weight_gradient_ = make_pair_gradient(pass, unit);
      needs.backward_scratch_bytes = weight_gradient_->scratch_bytes();
    }
    if (request.input_gradient) {
      input_gradient_.emplace(
          make_pair_filter({pass.kernels, reversed(pass.sweep), pass.threads}, unit),
          needs.backward_scratch_bytes);
    }
  }

  void forward(Operands<float> step, const Finish<float>& finish) const override {
    forward_.run(step.input(), step.parameter(weight_name), nullptr, finish, step.scratch());
  }

  void backward(Operands<float> step, const float* upstream) const override {
    if (weight_gradient_) {
      weight_gradient_->run(step.input(), upstream, step.gradient(weight_name), step.scratch());
    }
    if (input_gradient_) {
      input_gradient_->run(upstream, step.parameter(weight_name), nullptr,
                           {.sums = step.input_gradient()}, step.scratch());
    }
  }

 private:
  PackingFilter<float> forward_;
  std::unique_ptr<FilterGradient<float>> weight_gradient_;
  std::optional<PackingFilter<float>> input_gradient_;
};

}  // namespace

template <class T>
std::unique_ptr<Linear<T>> Linear<T>::make(const HelperRequest& request, const InstructionSet& set,
                                           Requirements& needs) {
  const PassRequest<T> pass{set.kernels<T>(), sweep_of_rows(request), request.threads,
                            request.only_predicts(), request.precision};
  needs.backward_reads_input = true;
  if constexpr (std::is_same_v<T, float>) {
    if (const Bfloat16Unit* unit = unit_for(request, set, pass.sweep)) {
      needs.algorithm = unit->name;
      if (!request.only_predicts())
        return std::make_unique<PairLinear>(request, pass, *unit, needs);
      return std::make_unique<InferenceLinear<T>>(request, Rounding<T>(),
                                                  make_pair_filter(pass, *unit), needs);
    }
  }
  const Rounding<T> rounding(pass.kernels, request.precision, request.threads);
  needs.algorithm = rounding.describe("");
  if (request.only_predicts()) {
    return std::make_unique<InferenceLinear<T>>(request, rounding, make_direct_filter(pass), needs);
  }
  return std::make_unique<TrainingLinear<T>>(request, rounding, pass.kernels, needs);
}

template class Linear<float>;
template class Linear<double>;

}  // namespace lamina::cpu
