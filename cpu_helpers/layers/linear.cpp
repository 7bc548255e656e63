#include "cpu_helpers/layers/linear.hpp"

namespace lamina::cpu {
namespace {

constexpr Index small_batch = 48;

Sweep sweep_of_rows(Index batch, Index inputs, Index outputs) {
  const SweepAxis point{
      .outputs = 1, .taps = 1, .corners = {0, 1, 1}, .kernel = {0, 1, 1}, .destination = {0, 1, 1}};
  return {.rows = point,
          .columns = point,
          .batch = batch,
          .source_channels = inputs,
          .destination_channels = outputs,
          .source_weight_stride = 1,
          .destination_weight_stride = inputs};
}

}  // namespace

template <class T>
Linear<T>::Linear(const HelperRequest& request, const Kernels<T>& kernels, Requirements& needs)
    : kernels_(kernels),
      batch_(request.batch),
      inputs_(request.layer->input_shape().elements()),
      outputs_(request.layer->output_shape[0]),
      examples_(batch_, outputs_, request.threads),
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
                      request.threads, needs.backward_scratch_bytes) {
  needs.backward_reads_input = true;
  if (!request.only_predicts()) return;
  filter_ = make_direct_filter<T>(
      {kernels, sweep_of_rows(batch_, inputs_, outputs_), request.threads, /*packs_once=*/true});
  packed_ = Slot<T>(needs.prepared_bytes, filter_->packed_size());
  needs.forward_scratch_bytes = filter_->scratch_bytes();
}

template <class T>
void Linear<T>::prepare(Operands<T> step) const {
  filter_->pack(step.parameter(weight_name), nullptr, packed_.in(step.prepared()), step.scratch());
}

template <class T>
void Linear<T>::forward(Operands<T> step, const Finish<T>& finish) const {
  if (filter_) {
    filter_->run(step.input(), packed_.in(step.prepared()), finish, step.scratch());
    return;
  }
  T* transposed = transposed_.in(step.scratch());
  if (is_transposed_) {
    forward_.run(step.parameter(weight_name), step.input(), transposed, step.scratch());
  } else {
    forward_.run(step.input(), step.parameter(weight_name), finish.sums, step.scratch());
  }
  examples_.run([&](const Chunk& chunk) {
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

template <class T>
void Linear<T>::backward(Operands<T> step, const T* upstream) const {
  if (has_weight_gradient_) {
    weight_gradient_.run(upstream, step.input(), step.gradient(weight_name), step.scratch());
  }
  if (T* gradient = step.input_gradient()) {
    input_gradient_.run(upstream, step.parameter(weight_name), gradient, step.scratch());
  }
}

template class Linear<float>;
template class Linear<double>;

}  // namespace lamina::cpu
