// The lstm and gru layers, on cuDNN's recurrent calls.
//
// cuDNN works on copies in the network's own type. So in half precision the states, the gates and
// the gradients stay in float32, and the plan may clear or replace the step's own values.

#include <optional>
#include <vector>

#include "cudnn_helpers/layers/conversion.hpp"
#include "cudnn_helpers/layers/pass_workspace.hpp"
#include "cudnn_helpers/recurrent/weight_space.hpp"

namespace lamina::cudnn {
namespace {

/// cuDNN cannot round to bfloat16 by itself. TF32 has the same range, and holds it exactly.
RnnRounding rounding_of(const Context& context, DType dtype) {
  const Storage storage = context.storage_of(dtype);
  if (storage == Storage::float16) return RnnRounding::float16;
  return storage == Storage::bfloat16 || context.uses_tf32(dtype) ? RnnRounding::tf32
                                                                  : RnnRounding::none;
}

template <class T>
class RecurrentHelper final : public GpuHelper<T> {
 public:
  RecurrentHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, Layout::nhwc),
        request_(request),
        shape_(recurrence_of(*request.layer)),
        storage_(this->needs_.input_storage),
        states_{static_cast<Position>(shape_.directions), static_cast<Position>(request.batch),
                static_cast<Position>(shape_.units)},
        state_descriptor_(describe_states(shape_, request.dtype, request.batch)),
        full_sequences_(shape_, request.dtype, std::vector(request.batch, narrow(shape_.steps))),
        rnn_(describe_rnn(shape_, request.dtype, rounding_of(context, request.dtype))),
        space_(context.gpu, rnn_, shape_, request.dtype),
        input_to_full_({1, input_size()}, {}, storage_, Storage::full),
        output_to_full_({1, output_size()}, {}, storage_, Storage::full) {
    // Shorter sequences need less of both.
    check(cudnnGetRNNTempSpaceSizes(LockedQueue(context.gpu).cudnn(), rnn_, mode(),
                                    full_sequences_.x, &workspace_bytes_, &reserve_bytes_),
          "size a recurrent layer's memory");
    lay_out_memory(this->needs_);
    const bool uses_tf32 = rounding_of(context, request.dtype) == RnnRounding::tf32;
    this->needs_.algorithm = uses_tf32 ? "cuDNN, TF32" : "cuDNN";
  }

 private:
  void lay_out_memory(Requirements& needs) {
    needs.state_bytes = carries() ? all_states() * sizeof(T) : 0;
    lengths_ = Slot<std::int32_t>(needs.saved_bytes, request_.batch);
    weights_ = Slot<T>(needs.saved_bytes, space_.bytes / sizeof(T));
    x_ = Slot<T>(needs.saved_bytes, input_size());
    y_ = Slot<T>(needs.saved_bytes, output_size());
    first_states_ = Slot<T>(needs.saved_bytes, carries() ? all_states() : 0);
    reserve_ = Slot<std::byte>(needs.saved_bytes, static_cast<Index>(reserve_bytes_));
    last_states_ = Slot<T>(needs.forward_scratch_bytes, all_states());
    dx_ = Slot<T>(needs.backward_scratch_bytes, input_size());
    dy_ = Slot<T>(needs.backward_scratch_bytes, output_size());
    last_gradient_ = Slot<T>(needs.backward_scratch_bytes, states_.size());
    weight_gradients_ = Slot<T>(needs.backward_scratch_bytes, space_.bytes / sizeof(T));
    backward_reserve_ =
        Slot<std::byte>(needs.backward_scratch_bytes, static_cast<Index>(reserve_bytes_));
    workspace_ = {needs, workspace_bytes_, {workspace_bytes_}};
  }

  void forward(const LockedQueue& queue, Operands<T> step) const override {
    void* saved = step.saved();
    gather_operands(queue, step);
    const std::optional<RnnSequences> padded = padded_sequences(step);
    const RnnSequences& sequences = padded ? *padded : full_sequences_;
    const T* first = first_states(step);
    T* last = last_states_.in(step.scratch());
    check(cudnnRNNForward(queue.cudnn(), rnn_, mode(), lengths_.in(saved), sequences.x,
                          x_.in(saved), sequences.y, y_.in(saved), state_descriptor_, first, last,
                          state_descriptor_, cells_of(first), cells_of(last), space_.bytes,
                          weights_.in(saved), workspace_bytes_, workspace_.forward(step.scratch()),
                          reserve_bytes_, request_.backward ? reserve_.in(saved) : nullptr),
          "run a recurrent layer");
    if (carries()) {
      T* carried = static_cast<T*>(step.state());
      for (Index part = 0; part < all_states(); part += states_stride()) {
        queue.launch(states_.size(),
                     CarryStates<T>{states_, lengths(step), last + part, carried + part});
      }
      last = carried;
    }
    if (shape_.keep == Keep::sequence) {
      return output_to_full_.backward(queue, y_.in(saved), step.output());
    }
    queue.launch(states_.size(), GiveLastStates<T>{states_, last, storage_, step.output()});
  }

  void gather_operands(const LockedQueue& queue, Operands<T> step) const {
    void* saved = step.saved();
    queue.launch(request_.batch, ListLengths{lengths(step), lengths_.in(saved)});
    for (const WeightSpace::Piece& piece : space_.pieces) {
      queue.launch(piece.size, CopyRounded<T>{step.parameter(piece.parameter) + piece.in_parameter,
                                              weights_.in(saved) + piece.in_space,
                                              piece.is_matrix ? storage_ : Storage::full});
    }
    input_to_full_.forward(queue, step.input(), x_.in(saved));
    if (carries())
      queue.gpu().copy(first_states_.in(saved), step.state(), all_states() * sizeof(T));
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    void* saved = step.saved();
    const Scratch scratch = step.scratch();
    const T* last_gradient = gather_upstream(queue, step);
    // cuDNN overwrites the reserve, and backward may be called again, as the validator does.
    queue.gpu().copy(backward_reserve_.in(scratch), reserve_.in(saved), reserve_bytes_);
    const std::optional<RnnSequences> padded = padded_sequences(step);
    const RnnSequences& sequences = padded ? *padded : full_sequences_;
    const T* first = first_states(step);
    // The weights' gradients need this call too, which cannot leave the input's out.
    check(cudnnRNNBackwardData_v8(
              queue.cudnn(), rnn_, lengths_.in(saved), sequences.y, y_.in(saved), dy_.in(scratch),
              sequences.x, dx_.in(scratch), state_descriptor_, first, last_gradient,
              /*dhx=*/nullptr, state_descriptor_, cells_of(first), /*dcy=*/nullptr,
              /*dcx=*/nullptr, space_.bytes, weights_.in(saved), workspace_bytes_,
              workspace_.backward(scratch), reserve_bytes_, backward_reserve_.in(scratch)),
          "compute a recurrent layer's input gradient");
    if (T* gradient = step.input_gradient()) {
      input_to_full_.backward(queue, dx_.in(scratch), gradient);
    }
    if (request_.parameter_gradients) find_weight_gradients(queue, step, sequences);
  }

  /// Fills `dy`, and returns the gradient of the last hidden states, or null for zeros.
  [[nodiscard]] const T* gather_upstream(const LockedQueue& queue, Operands<T> step) const {
    T* dy = dy_.in(step.scratch());
    if (shape_.keep == Keep::sequence) {
      output_to_full_.forward(queue, step.output_gradient(), dy);
      return nullptr;
    }
    queue.gpu().zero(dy, output_size() * sizeof(T));
    T* gradient = last_gradient_.in(step.scratch());
    queue.launch(states_.size(), GiveLastStatesBackward<T>{states_, lengths(step), storage_,
                                                           step.output_gradient(), gradient});
    return gradient;
  }

  void find_weight_gradients(const LockedQueue& queue, Operands<T> step,
                             const RnnSequences& sequences) const {
    void* saved = step.saved();
    const Scratch scratch = step.scratch();
    T* gradients = weight_gradients_.in(scratch);
    queue.gpu().zero(gradients, space_.bytes);  // cuDNN can only add to them
    check(cudnnRNNBackwardWeights_v8(queue.cudnn(), rnn_, CUDNN_WGRAD_MODE_ADD, lengths_.in(saved),
                                     sequences.x, x_.in(saved), state_descriptor_,
                                     first_states(step), sequences.y, y_.in(saved), space_.bytes,
                                     gradients, workspace_bytes_, workspace_.backward(scratch),
                                     reserve_bytes_, backward_reserve_.in(scratch)),
          "compute a recurrent layer's weight gradients");
    for (const WeightSpace::Piece& piece : space_.pieces) {
      queue.gpu().copy(step.gradient(piece.parameter) + piece.in_parameter,
                       gradients + piece.in_space, piece.size * sizeof(T));
    }
  }

  /// Empty if no example is padded.
  [[nodiscard]] std::optional<RnnSequences> padded_sequences(Operands<T> step) const {
    const Lengths own = input_lengths(*request_.layer, step.lengths());
    if (own.are_full()) return {};
    std::vector<int> list(request_.batch);
    for (Index n = 0; n < request_.batch; ++n) list[n] = length_for_cudnn(own[n]);
    return RnnSequences(shape_, request_.dtype, list);
  }

  /// Null stands for zeros.
  [[nodiscard]] const T* first_states(Operands<T> step) const {
    return carries() ? first_states_.in(step.saved()) : nullptr;
  }
  template <class Value>
  [[nodiscard]] Value* cells_of(Value* states) const {
    return states != nullptr && has_cells() ? states + states_stride() : nullptr;
  }

  [[nodiscard]] GpuLengths lengths(Operands<T> step) const {
    return gpu_lengths(*request_.layer, step);
  }
  [[nodiscard]] cudnnForwardMode_t mode() const {
    return request_.backward ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
  }
  [[nodiscard]] bool carries() const { return request_.state_steps > 0; }
  [[nodiscard]] bool has_cells() const { return shape_.cell == CellKind::lstm; }
  /// From the hidden states to the cells, which are aligned as all of cuDNN's operands are.
  [[nodiscard]] Index states_stride() const {
    return aligned(states_.size() * sizeof(T)) / sizeof(T);
  }
  [[nodiscard]] Index all_states() const { return states_stride() * (has_cells() ? 2 : 1); }
  [[nodiscard]] Index input_size() const { return request_.batch * shape_.steps * shape_.inputs; }
  /// With every step.
  [[nodiscard]] Index output_size() const { return shape_.steps * states_.size(); }

  HelperRequest request_;
  Recurrence shape_;
  Storage storage_;
  StateShape states_;
  TensorDescriptor state_descriptor_;
  RnnSequences full_sequences_;
  RnnDescriptor rnn_;
  WeightSpace space_;
  Converter<T> input_to_full_;
  Converter<T> output_to_full_;
  std::size_t workspace_bytes_ = 0;
  std::size_t reserve_bytes_ = 0;
  Slot<std::int32_t> lengths_;
  Slot<T> weights_;
  Slot<T> x_;
  Slot<T> y_;
  Slot<T> first_states_;
  /// What cuDNN keeps from forward to backward.
  Slot<std::byte> reserve_;
  Slot<T> last_states_;
  Slot<T> dx_;
  Slot<T> dy_;
  Slot<T> last_gradient_;
  Slot<T> weight_gradients_;
  Slot<std::byte> backward_reserve_;
  PassWorkspace workspace_;
};

}  // namespace

HelperChoice make_lstm(const HelperRequest& request, const Context& context) {
  return make_helper<RecurrentHelper>(request, context);
}

HelperChoice make_gru(const HelperRequest& request, const Context& context) {
  return make_helper<RecurrentHelper>(request, context);
}

}  // namespace lamina::cudnn
