// The attention layer: its two projections, with a task for each head of each example between them.

#include <algorithm>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/rounding.hpp"
#include "cpu_helpers/sequences/attention_head.hpp"
#include "cpu_helpers/sequences/projection.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class AttentionHelper final : public ChannelsLastHelper<T> {
 public:
  AttentionHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        request_(request),
        heads_(*request.layer),
        rows_(request.batch * heads_.steps),
        row_stride_(staggered<T>(3 * heads_.channels + this->kernels_.lanes)),
        mixed_stride_(staggered<T>(heads_.channels + this->kernels_.lanes)),
        rounding_(this->kernels_, request.precision, request.threads),
        epilogue_(request, this->kernels_, Fusion::Reach::add, this->needs_),
        in_(request, this->kernels_,
            {attention::in_weight, attention::in_bias, rows_, heads_.channels, row_stride_},
            this->needs_),
        out_(request, this->kernels_,
             {attention::out_weight, attention::out_bias, rows_, mixed_stride_, heads_.channels},
             this->needs_),
        head_(request, this->kernels_, row_stride_, mixed_stride_, this->needs_),
        rounded_input_(this->needs_.saved_bytes,
                       rounding_.is_active() ? rows_ * heads_.channels : 0),
        projected_(this->needs_.saved_bytes, rows_ * row_stride_),
        mixed_(this->needs_.saved_bytes, rows_ * mixed_stride_),
        forward_keys_(this->needs_.forward_scratch_bytes, head_keys()) {
    this->needs_.backward_reads_input = !rounding_.is_active();
    this->needs_.algorithm = rounding_.describe("scores in blocks");
    if (request.backward) {
      ScratchBytes& bytes = this->needs_.backward_scratch_bytes;
      backward_keys_ = WorkerSlot<T>(bytes, head_keys());
      mixed_gradient_ = Slot<T>(bytes, rows_ * mixed_stride_);
      projected_gradient_ = Slot<T>(bytes, rows_ * row_stride_);
    }
    if (request.state_steps > 0) {
      earlier_keys_ = Slot<T>(this->needs_.state_bytes, head_keys(), request.batch * heads_.count);
      earlier_values_ =
          Slot<T>(this->needs_.state_bytes, request.state_steps * mixed_stride_, request.batch);
    }
  }

 private:
  /// One task's head, and where it starts in rows of each width.
  struct Place {
    Index task;
    Index example;
    Index column;
    Index steps;
    Index in_projected;
    Index in_mixed;
    int worker;
  };

  void prepare(Operands<T> step) const override {
    in_.prepare(step);
    out_.prepare(step);
  }

  void forward(Operands<T> step) const override {
    T* projected = projected_.in(step.saved());
    T* mixed = mixed_.in(step.saved());
    in_.forward(
        step, rounding_.run(step.input(), rows_ * heads_.channels, rounded_input_.in(step.saved())),
        rows_, {.sums = projected});
    rounding_.run(projected, rows_ * row_stride_, projected);
    for_heads(step, [&](const Place& place) {
      const HeadOperands<T> head =
          step.state() == nullptr ? head_at(step, place, forward_keys_) : remember(step, place);
      head_.forward(head, mixed + place.in_mixed, step.scratch(), place.worker);
      clear_padding(place, mixed + place.in_mixed, mixed_stride_);
    });
    epilogue_.forward(step, nullptr,
                      [&](const Finish<T>& finish) { out_.forward(step, mixed, rows_, finish); });
  }

  void backward(Operands<T> step) const override {
    T* upstream = step.output_gradient();
    T* mixed = mixed_gradient_.in(step.scratch());
    T* projected = projected_gradient_.in(step.scratch());
    if (!epilogue_.is_empty()) {
      epilogue_.pixels().run([&](const Chunk& chunk) { epilogue_.backward(step, chunk); });
    }
    out_.sum_and_round(step, upstream, rows_);
    out_.find_weight_gradient(step, mixed_.in(step.saved()), upstream, rows_);
    out_.find_input_gradient(step, upstream, rows_, mixed);
    rounding_.run(mixed, rows_ * mixed_stride_, mixed);

    for_heads(step, [&](const Place& place) {
      T* gradients = projected + place.in_projected;
      head_.backward(head_at(step, place, backward_keys_), mixed + place.in_mixed, gradients,
                     step.scratch(), place.worker);
      for (Index part = 0; part < 3; ++part)
        clear_padding(place, gradients + part * heads_.channels, row_stride_);
    });
    in_.sum_and_round(step, projected, rows_);
    in_.find_weight_gradient(step,
                             rounding_.is_active() ? rounded_input_.in(step.saved()) : step.input(),
                             projected, rows_);
    if (step.input_gradient() != nullptr)
      in_.find_input_gradient(step, projected, rows_, step.input_gradient());
  }

  template <class Body>
  void for_heads(Operands<T> step, const Body& body) const {
    const Lengths lengths = input_lengths(*request_.layer, step.lengths());
    run_tasks(request_.threads, request_.batch * heads_.count, [&](Index task, int worker) {
      const Index example = task / heads_.count;
      const Index column = task % heads_.count * heads_.size;
      const Index row = example * heads_.steps;
      body(Place{task, example, column, lengths[example], row * row_stride_ + column,
                 row * mixed_stride_ + column, worker});
    });
  }

  [[nodiscard]] HeadOperands<T> head_at(Operands<T> step, const Place& place,
                                        const WorkerSlot<T>& room) const {
    const T* queries = projected_.in(step.saved()) + place.in_projected;
    T* keys = room.in(step.scratch(), place.worker);
    head_.transpose(queries + heads_.channels, place.steps, keys);
    return {place.steps, 0, queries, keys, queries + 2 * heads_.channels, row_stride_};
  }

  /// Appends the head's keys and values to those in the state.
  [[nodiscard]] HeadOperands<T> remember(Operands<T> step, const Place& place) const {
    const T* queries = projected_.in(step.saved()) + place.in_projected;
    T* keys = earlier_keys_.in(step.state(), place.task);
    T* values = earlier_values_.in(step.state(), place.example) + place.column;
    head_.transpose(queries + heads_.channels, place.steps, keys + step.first_step());
    for (Index t = 0; t < place.steps; ++t) {
      std::copy_n(queries + t * row_stride_ + 2 * heads_.channels, heads_.size,
                  values + (step.first_step() + t) * mixed_stride_);
    }
    return {place.steps, step.first_step(), queries, keys, values, mixed_stride_};
  }

  /// The projections multiply the padding's rows too.
  void clear_padding(const Place& place, T* head, Index stride) const {
    for (Index t = place.steps; t < heads_.steps; ++t)
      std::fill_n(head + t * stride, heads_.size, T{0});
  }

  [[nodiscard]] Index head_keys() const { return heads_.size * head_.key_stride(); }

  HelperRequest request_;
  attention::Heads heads_;
  Index rows_;
  // Both leave a vector spare, for a head's products to read past its end.
  Index row_stride_;
  Index mixed_stride_;
  Rounding<T> rounding_;
  Epilogue<T> epilogue_;
  Projection<T> in_;
  Projection<T> out_;
  AttentionHead<T> head_;
  Slot<T> rounded_input_;
  Slot<T> projected_;  ///< a row of queries, keys and values for each step
  Slot<T> mixed_;
  WorkerSlot<T> forward_keys_;
  WorkerSlot<T> backward_keys_;
  Slot<T> mixed_gradient_;
  Slot<T> projected_gradient_;
  Slot<T> earlier_keys_;
  Slot<T> earlier_values_;
};

}  // namespace

HelperChoice make_attention(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<AttentionHelper>(request, set);
}

}  // namespace lamina::cpu
