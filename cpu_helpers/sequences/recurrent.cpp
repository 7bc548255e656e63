// The lstm and gru layers. The products with the input, and all of the weights' gradients, take
// every step at once. What is left must go a step at a time, but examples are independent, so a
// task takes some of them through all their steps, and threads never wait for each other between.

#include "layers/sequences/recurrent.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/rounding.hpp"
#include "cpu_helpers/sequences/projection.hpp"
#include "cpu_helpers/sequences/turns.hpp"

namespace lamina::cpu {
namespace {

/// The places of one task: `first`, and every `step`-th after it, which shares the long examples
/// out evenly. A row's sums do not depend on its neighbours, so this may depend on the threads.
struct ExampleGroup {
  Index first;
  Index step;
  Index size;  ///< over the whole batch
  int worker;

  [[nodiscard]] Index place(Index member) const { return first + member * step; }
  [[nodiscard]] Index running(const Turns& turns, Index turn) const {
    return ceil_div(turns.places(turn) - first, step);
  }
};

template <class T>
class RecurrentDirection {
 public:
  RecurrentDirection(const HelperRequest& request, const Kernels<T>& kernels, Index direction,
                     Index groups, Requirements& needs)
      : kernels_(kernels),
        request_(request),
        shape_(recurrence_of(*request.layer)),
        direction_(direction),
        units_(shape_.units),
        most_rows_(request.batch * shape_.steps),
        most_members_(ceil_div(request.batch, groups)),
        gate_stride_(staggered<T>(shape_.gates() * units_)),
        unit_stride_(staggered<T>(units_)),
        of_input_(request, kernels,
                  {names().weight_ih, names().bias_ih, most_rows_, shape_.inputs, gate_stride_},
                  needs),
        of_hidden_(request, kernels,
                   {names().weight_hh, names().bias_hh, most_rows_, unit_stride_, gate_stride_},
                   needs),
        group_gates_(strided_offsets(most_members_, groups * gate_stride_)),
        group_units_(strided_offsets(most_members_, groups * unit_stride_)),
        own_gates_(strided_offsets(most_members_, gate_stride_)),
        own_units_(strided_offsets(most_members_, unit_stride_)),
        inputs_(needs.saved_bytes, most_rows_ * shape_.inputs),
        gates_(needs.saved_bytes, most_rows_ * gate_stride_),
        operands_(needs.saved_bytes, most_rows_ * unit_stride_),
        kept_(needs.saved_bytes, most_rows_ * unit_stride_),
        before_(is_lstm() || is_half()
                    ? Slot<T>(needs.saved_bytes,
                              (is_lstm() ? request.batch : most_rows_) * unit_stride_)
                    : operands_),
        hidden_sums_(needs.forward_scratch_bytes, most_members_ * gate_stride_),
        hidden_(needs.forward_scratch_bytes, units_),
        state_(needs.state_bytes, request.state_steps > 0 ? request.batch * units_ : 0, 2) {
    if (request.backward) plan_backward(needs.backward_scratch_bytes);
  }

  void prepare(Operands<T> step) const {
    of_input_.prepare(step);
    of_hidden_.prepare(step);
  }

  /// Takes the input's sums, and returns the packed weight for `run_turns`.
  [[nodiscard]] const T* start_forward(Operands<T> step, const Turns& turns) const {
    T* inputs = inputs_.in(step.saved());
    for_rows(turns, [&](Index row, Index position) {
      take_operand(step.input() + position * shape_.inputs, shape_.inputs,
                   inputs + row * shape_.inputs);
    });
    of_input_.forward(step, inputs, turns.rows(), {.sums = gates_.in(step.saved())});
    return of_hidden_.forward_weight().panels(step);
  }

  void run_turns(Operands<T> step, const Turns& turns, const ExampleGroup& group,
                 const T* panels) const {
    for (Index member = 0; member < group.size; ++member)
      load_state(step, turns, group.place(member));
    T* sums = hidden_sums_.in(step.scratch(), group.worker);
    const T* bias = step.parameter(names().bias_hh);
    for (Index turn = 0; turn < turns.length(group.first); ++turn) {
      const Index members = group.running(turns, turn);
      of_hidden_.forward_weight().multiply(
          panels, {0, shape_.gates() * units_},
          {.a = operands_.in(step.saved()) + turns.row(turn, group.first) * unit_stride_,
           .a_rows = std::span(group_units_).first(members),
           .c = sums,
           .c_rows = own_gates_.data(),
           .bias = bias});
      for (Index member = 0; member < members; ++member) {
        T* hidden = hidden_.in(step.scratch(), group.worker);
        const CellRow<T> row = cell_row(step, turns, turn, group.place(member));
        (is_lstm() ? kernels_.lstm : kernels_.gru)(row, sums + own_gates_[member], hidden);
        hand_on(step, turns, turn, group.place(member), hidden);
      }
    }
  }

  [[nodiscard]] const T* start_backward(Operands<T> step) const {
    return of_hidden_.backward_weight().panels(step);
  }

  void undo_turns(Operands<T> step, const Turns& turns, const ExampleGroup& group,
                  const T* panels) const {
    const Scratch scratch = step.scratch();
    T* hidden = group_gradients_.in(scratch, group.worker);
    T* carried = hidden + most_members_ * unit_stride_;
    const T* zeros = carried + most_members_ * unit_stride_;
    std::fill_n(hidden, (2 * most_members_ + 1) * unit_stride_, T{0});
    for (Index turn = turns.length(group.first) - 1; turn >= 0; --turn) {
      const Index members = group.running(turns, turn);
      for (Index member = 0; member < members; ++member) {
        const Index place = group.place(member);
        const Index at = turns.row(turn, place) * gate_stride_;
        const Index output = output_offset(turns, turn, place);
        (is_lstm() ? kernels_.lstm_backward : kernels_.gru_backward)(
            cell_row(step, turns, turn, place),
            {output < 0 ? zeros : step.output_gradient() + output, hidden + own_units_[member],
             carried + own_units_[member], input_sums_gradient_.in(scratch) + at,
             hidden_sums_gradient_.in(scratch) + at});
      }
      if (turn == 0) break;
      find_hidden_gradient(
          step, hidden_sums_gradient_.in(scratch) + turns.row(turn, group.first) * gate_stride_,
          members, group.worker, panels);
    }
  }

  void finish_backward(Operands<T> step, const Turns& turns) const {
    T* of_input = input_sums_gradient_.in(step.scratch());
    T* of_hidden = hidden_sums_gradient_.in(step.scratch());
    of_input_.sum_and_round(step, of_input, turns.rows());
    if (is_lstm()) {
      std::copy_n(step.gradient(names().bias_ih), 4 * units_, step.gradient(names().bias_hh));
    } else {
      of_hidden_.sum_and_round(step, of_hidden, turns.rows());
    }
    of_hidden_.find_weight_gradient(step, operands_.in(step.saved()), of_hidden, turns.rows());
    of_input_.find_weight_gradient(step, inputs_.in(step.saved()), of_input, turns.rows());
    if (step.input_gradient() == nullptr) return;
    Index* places = input_places_.in(step.scratch());
    for_rows(turns, [&](Index row, Index position) { places[row] = position * shape_.inputs; });
    of_input_.find_input_gradient(step, of_input, turns.rows(), step.input_gradient(), places,
                                  /*adds=*/direction_ > 0);
  }

 private:
  void plan_backward(ScratchBytes& bytes) {
    input_sums_gradient_ = Slot<T>(bytes, most_rows_ * gate_stride_);
    hidden_sums_gradient_ =
        is_lstm() ? input_sums_gradient_ : Slot<T>(bytes, most_rows_ * gate_stride_);
    group_gradients_ = WorkerSlot<T>(bytes, (2 * most_members_ + 1) * unit_stride_);
    rounded_turn_ = WorkerSlot<T>(bytes, is_half() ? most_members_ * gate_stride_ : 0);
    input_places_ = Slot<Index>(bytes, most_rows_);
  }

  /// Gives an example's first turn its state. One with no turn still gives its last state.
  void load_state(Operands<T> step, const Turns& turns, Index place) const {
    const auto load = [&](Index part, T* to) {
      if (step.state() == nullptr) return void(std::fill_n(to, units_, T{0}));
      std::copy_n(state_.in(step.state(), part) + turns.example(place) * units_, units_, to);
    };
    if (turns.length(place) == 0) {
      if (shape_.keep == Keep::last) load(0, step.output() + output_offset(turns, -1, place));
      return;
    }
    T* operand = operands_.in(step.saved()) + place * unit_stride_;
    load(is_lstm() ? 1 : 0, before_.in(step.saved()) + place * unit_stride_);
    load(0, operand);
    take_operand(operand, units_, operand);
  }

  /// Copies a row's new hidden values to the output, and to its next turn or the state.
  void hand_on(Operands<T> step, const Turns& turns, Index turn, Index place,
               const T* hidden) const {
    if (const Index output = output_offset(turns, turn, place); output >= 0) {
      std::copy_n(hidden, units_, step.output() + output);
    }
    if (turn + 1 < turns.length(place)) {
      const Index next = turns.row(turn + 1, place) * unit_stride_;
      take_operand(hidden, units_, operands_.in(step.saved()) + next);
      if (!is_lstm() && is_half()) std::copy_n(hidden, units_, before_.in(step.saved()) + next);
    } else if (step.state() != nullptr) {
      const Index example = turns.example(place) * units_;
      std::copy_n(hidden, units_, state_.in(step.state(), 0) + example);
      std::copy_n(cell_row(step, turns, turn, place).kept, units_,
                  state_.in(step.state(), 1) + example);
    }
  }

  /// `sums` is the gradient of a group's first row of hidden sums in some turn.
  void find_hidden_gradient(Operands<T> step, const T* sums, Index members, int worker,
                            const T* panels) const {
    T* rounded = rounded_turn_.in(step.scratch(), worker);
    for (Index member = 0; member < members && is_half(); ++member) {
      take_operand(sums + group_gates_[member], shape_.gates() * units_,
                   rounded + own_gates_[member]);
    }
    of_hidden_.backward_weight().multiply(
        panels, {0, units_},
        {.a = is_half() ? rounded : sums,
         .a_rows = std::span(is_half() ? own_gates_ : group_gates_).first(members),
         .c = group_gradients_.in(step.scratch(), worker),
         .c_rows = own_units_.data()});
  }

  [[nodiscard]] CellRow<T> cell_row(Operands<T> step, const Turns& turns, Index turn,
                                    Index place) const {
    void* saved = step.saved();
    const Index row = turns.row(turn, place);
    const T* before = is_lstm() && turn > 0
                          ? kept_.in(saved) + turns.row(turn - 1, place) * unit_stride_
                          : before_.in(saved) + row * unit_stride_;
    return {units_, gates_.in(saved) + row * gate_stride_, before,
            kept_.in(saved) + row * unit_stride_};
  }

  /// Where the output holds a row's hidden values. It is negative if it does not.
  [[nodiscard]] Index output_offset(const Turns& turns, Index turn, Index place) const {
    if (shape_.keep == Keep::last && turn + 1 < turns.length(place)) return -1;
    const Index position =
        shape_.keep == Keep::last ? turns.example(place) : turns.position(turn, place, direction_);
    return (position * shape_.directions + direction_) * units_;
  }

  /// Calls `visit(row, position in the padded batch)` on all threads.
  template <class Visit>
  void for_rows(const Turns& turns, const Visit& visit) const {
    RowTasks(turns.length(0), request_.batch * shape_.inputs, request_.threads)
        .run([&](const Chunk& chunk) {
          for (Index turn = chunk.first_row; turn < chunk.first_row + chunk.rows.count; ++turn) {
            for (Index place = 0; place < turns.places(turn); ++place) {
              visit(turns.row(turn, place), turns.position(turn, place, direction_));
            }
          }
        });
  }

  void take_operand(const T* from, Index count, T* to) const {
    if (is_half()) {
      kernels_.round_to_half(request_.precision, from, count, to);
    } else if (from != to) {
      std::copy_n(from, count, to);
    }
  }

  [[nodiscard]] bool is_lstm() const { return shape_.cell == CellKind::lstm; }
  [[nodiscard]] bool is_half() const { return request_.precision != Precision::full; }
  [[nodiscard]] const RecurrentNames& names() const { return recurrent_names[direction_]; }

  const Kernels<T>& kernels_;
  HelperRequest request_;
  Recurrence shape_;
  Index direction_;
  Index units_;
  Index most_rows_;
  Index most_members_;
  Index gate_stride_;
  Index unit_stride_;
  Projection<T> of_input_;
  Projection<T> of_hidden_;
  // Where a group's rows lie in a turn, and in a worker's own memory.
  std::vector<Index> group_gates_;
  std::vector<Index> group_units_;
  std::vector<Index> own_gates_;
  std::vector<Index> own_units_;
  // Each has a row for each real step.
  Slot<T> inputs_;
  Slot<T> gates_;
  Slot<T> operands_;  ///< the hidden values before it, as its product reads them
  Slot<T> kept_;
  Slot<T> before_;  ///< an LSTM needs it only for the first turn
  WorkerSlot<T> hidden_sums_;
  WorkerSlot<T> hidden_;
  Slot<T> state_;  ///< the hidden values, and then an LSTM's cells
  Slot<T> input_sums_gradient_;
  Slot<T> hidden_sums_gradient_;
  /// A group's gradients of the hidden values, then the carried ones, and then a row of zeros.
  WorkerSlot<T> group_gradients_;
  WorkerSlot<T> rounded_turn_;
  Slot<Index> input_places_;
};

template <class T>
class RecurrentHelper final : public ChannelsLastHelper<T> {
 public:
  RecurrentHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        request_(request),
        shape_(recurrence_of(*request.layer)),
        groups_(count_groups()),
        turns_(this->needs_.saved_bytes, Turns::size_for(request.batch, shape_.steps)) {
    for (Index direction = 0; direction < shape_.directions; ++direction) {
      directions_.emplace_back(request, this->kernels_, direction, groups_, this->needs_);
    }
    this->needs_.algorithm =
        Rounding<T>(this->kernels_, request.precision, request.threads).describe("fused gates");
  }

 private:
  /// A group reads the whole weight at each turn, so it should be large. But its rows of sums
  /// should also stay in the cache, and each thread should have one.
  [[nodiscard]] Index count_groups() const {
    constexpr Index most_members = 48;
    const Index one_each = ceil_div(request_.threads, shape_.directions);
    return std::min(round_up(ceil_div(request_.batch, most_members), one_each),
                    ceil_div(request_.batch, 2));
  }

  void prepare(Operands<T> step) const override {
    for (const auto& direction : directions_) direction.prepare(step);
  }

  void forward(Operands<T> step) const override {
    const Turns turns = turns_of(step);
    turns.arrange(input_lengths(*request_.layer, step.lengths()));
    std::array<const T*, 2> panels{};
    for (Index d = 0; d < shape_.directions && turns.rows() > 0; ++d) {
      panels[d] = directions_[d].start_forward(step, turns);
    }
    for_groups([&](Index d, const ExampleGroup& group) {
      directions_[d].run_turns(step, turns, group, panels[d]);
    });
  }

  void backward(Operands<T> step) const override {
    const Turns turns = turns_of(step);
    if (turns.rows() == 0) return clear_gradients(step);
    std::array<const T*, 2> panels{};
    for (Index d = 0; d < shape_.directions; ++d) panels[d] = directions_[d].start_backward(step);
    for_groups([&](Index d, const ExampleGroup& group) {
      directions_[d].undo_turns(step, turns, group, panels[d]);
    });
    for (const auto& direction : directions_) direction.finish_backward(step, turns);
  }

  /// All of one rank's examples may have ended in an earlier part of a batch.
  void clear_gradients(Operands<T> step) const {
    for (const ParameterSpec& spec : request_.layer->parameters) {
      std::fill_n(step.gradient(spec.name), spec.shape.elements(), T{0});
    }
  }

  /// Calls `body(direction, group)` on all threads.
  template <class Body>
  void for_groups(const Body& body) const {
    run_tasks(request_.threads, shape_.directions * groups_, [&](Index task, int worker) {
      const Index first = task % groups_;
      body(task / groups_,
           ExampleGroup{first, groups_, ceil_div(request_.batch - first, groups_), worker});
    });
  }

  [[nodiscard]] Turns turns_of(Operands<T> step) const {
    return {turns_.in(step.saved()), request_.batch, shape_.steps};
  }

  HelperRequest request_;
  Recurrence shape_;
  Index groups_;  ///< for each direction
  Slot<Index> turns_;
  std::vector<RecurrentDirection<T>> directions_;
};

}  // namespace

HelperChoice make_lstm(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<RecurrentHelper>(request, set);
}

HelperChoice make_gru(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<RecurrentHelper>(request, set);
}

}  // namespace lamina::cpu
