#include "layers/sequences/recurrent.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "layers/builtin/window.hpp"
#include "layers/sequences/cells.hpp"
#include "layers/sequences/projection.hpp"

namespace lamina {
namespace {

/// One direction of a recurrent layer. Its matrices have a row for each turn and example, where an
/// example's turns are its steps in the order of this direction. Rows past its end hold zeros, but
/// for its state, which stays as it was.
template <class T, class Unit>
class ReferenceDirection {
 public:
  ReferenceDirection(const HelperRequest& request, Index direction, Requirements& needs)
      : request_(request),
        shape_(recurrence_of(*request.layer)),
        direction_(direction),
        batch_(request.batch),
        rows_(shape_.steps * batch_),
        width_(shape_.gates() * shape_.units),
        of_input_(request, names().weight_ih, names().bias_ih, needs),
        of_hidden_(request, names().weight_hh, names().bias_hh, needs),
        inputs_(needs.saved_bytes, rows_ * shape_.inputs),
        operands_(needs.saved_bytes, rows_ * shape_.units),
        hidden_(needs.saved_bytes, (rows_ + batch_) * shape_.units),
        cells_(needs.saved_bytes, (rows_ + batch_) * shape_.units),
        input_sums_(needs.saved_bytes, rows_ * width_),
        hidden_sums_(needs.saved_bytes, rows_ * width_),
        input_sums_gradient_(needs.backward_scratch_bytes, rows_ * width_),
        hidden_sums_gradient_(needs.backward_scratch_bytes, rows_ * width_),
        one_turn_(needs.backward_scratch_bytes, batch_ * width_),
        hidden_gradient_(needs.backward_scratch_bytes, batch_ * shape_.units),
        cell_gradient_(needs.backward_scratch_bytes, batch_ * shape_.units),
        input_gradient_(needs.backward_scratch_bytes, rows_ * shape_.inputs),
        state_(needs.state_bytes, request.state_steps > 0 ? batch_ * shape_.units : 0, 2) {}

  void forward(Operands<T> step) const {
    void* saved = step.saved();
    of_input_.round_weight(step);
    of_hidden_.round_weight(step);
    std::fill_n(inputs_.in(saved), rows_ * shape_.inputs, T{0});
    for_inputs(step, [&](Index in_batch, Index in_rows) {
      inputs_.in(saved)[in_rows] = step.input()[in_batch];
    });
    of_input_.forward(step, inputs_.in(saved), rows_, input_sums_.in(saved));
    load_state(step);
    for (Index turn = 0; turn < shape_.steps; ++turn) take_turn(step, turn);
    store_state(step);
  }

  /// It adds to the input's gradient.
  void backward(Operands<T> step) const {
    void* saved = step.saved();
    const Scratch scratch = step.scratch();
    std::fill_n(hidden_gradient_.in(scratch), batch_ * shape_.units, T{0});
    std::fill_n(cell_gradient_.in(scratch), batch_ * shape_.units, T{0});
    std::fill_n(input_sums_gradient_.in(scratch), rows_ * width_, T{0});
    std::fill_n(hidden_sums_gradient_.in(scratch), rows_ * width_, T{0});
    for (Index turn = shape_.steps - 1; turn >= 0; --turn) undo_turn(step, turn);

    T* upstream = input_sums_gradient_.in(scratch);
    of_hidden_.find_parameter_gradients(step, operands_.in(saved), rows_,
                                        hidden_sums_gradient_.in(scratch));
    of_input_.find_parameter_gradients(step, inputs_.in(saved), rows_, upstream);
    if (!request_.input_gradient) return;
    of_input_.find_input_gradient(step, upstream, rows_, input_gradient_.in(scratch));
    for_inputs(step, [&](Index in_batch, Index in_rows) {
      step.input_gradient()[in_batch] += input_gradient_.in(scratch)[in_rows];
    });
  }

 private:
  void take_turn(Operands<T> step, Index turn) const {
    const Index size = batch_ * shape_.units;
    T* hidden = hidden_.in(step.saved()) + turn * size;
    T* cells = cells_.in(step.saved()) + turn * size;
    T* operand = operands_.in(step.saved()) + turn * size;
    std::copy_n(hidden, size, operand);
    of_hidden_.forward(step, operand, batch_,
                       hidden_sums_.in(step.saved()) + turn * batch_ * width_);
    std::copy_n(hidden, size, hidden + size);
    std::copy_n(cells, size, cells + size);
    for_units(step, turn, [&](Index n, Index j) {
      const reference::UnitState after = unit_at(step, turn, n, j).after();
      hidden[size + n * shape_.units + j] = static_cast<T>(after.hidden);
      cells[size + n * shape_.units + j] = static_cast<T>(after.cell);
    });
    for_outputs(step, turn,
                [&](Index output, Index unit) { step.output()[output] = hidden[size + unit]; });
  }

  void undo_turn(Operands<T> step, Index turn) const {
    const Scratch scratch = step.scratch();
    T* hidden = hidden_gradient_.in(scratch);
    T* cells = cell_gradient_.in(scratch);
    T* of_input = input_sums_gradient_.in(scratch) + turn * batch_ * width_;
    T* of_hidden = hidden_sums_gradient_.in(scratch) + turn * batch_ * width_;
    for_outputs(step, turn,
                [&](Index output, Index unit) { hidden[unit] += step.output_gradient()[output]; });
    for_units(step, turn, [&](Index n, Index j) {
      const Index unit = n * shape_.units + j;
      const auto [sums, before] = unit_at(step, turn, n, j).backward({hidden[unit], cells[unit]});
      hidden[unit] = static_cast<T>(before.hidden);
      cells[unit] = static_cast<T>(before.cell);
      for (Index gate = 0; gate < shape_.gates(); ++gate) {
        of_input[n * width_ + gate * shape_.units + j] = static_cast<T>(sums.of_input[gate]);
        of_hidden[n * width_ + gate * shape_.units + j] = static_cast<T>(sums.of_hidden[gate]);
      }
    });
    std::copy_n(of_hidden, batch_ * width_, one_turn_.in(scratch));
    of_hidden_.find_input_gradient(step, one_turn_.in(scratch), batch_, hidden,
                                   reference::Write::add);
  }

  [[nodiscard]] Unit unit_at(Operands<T> step, Index turn, Index example, Index unit) const {
    void* saved = step.saved();
    const Index row = turn * batch_ + example;
    reference::GateSums sums;
    for (Index gate = 0; gate < shape_.gates(); ++gate) {
      sums.of_input[gate] = input_sums_.in(saved)[row * width_ + gate * shape_.units + unit];
      sums.of_hidden[gate] = hidden_sums_.in(saved)[row * width_ + gate * shape_.units + unit];
    }
    const Index before = row * shape_.units + unit;
    return {sums, {hidden_.in(saved)[before], cells_.in(saved)[before]}};
  }

  void load_state(Operands<T> step) const {
    const Index size = batch_ * shape_.units;
    if (step.state() == nullptr) {
      std::fill_n(hidden_.in(step.saved()), size, T{0});
      std::fill_n(cells_.in(step.saved()), size, T{0});
    } else {
      std::copy_n(state_.in(step.state(), 0), size, hidden_.in(step.saved()));
      std::copy_n(state_.in(step.state(), 1), size, cells_.in(step.saved()));
    }
  }

  void store_state(Operands<T> step) const {
    if (step.state() == nullptr) return;
    const Index size = batch_ * shape_.units;
    std::copy_n(hidden_.in(step.saved()) + shape_.steps * size, size, state_.in(step.state(), 0));
    std::copy_n(cells_.in(step.saved()) + shape_.steps * size, size, state_.in(step.state(), 1));
  }

  /// Calls `visit(example, unit)` in parallel, for the examples that have this turn.
  template <class Visit>
  void for_units(Operands<T> step, Index turn, const Visit& visit) const {
    constexpr Index work_per_unit = 32;
    reference::in_parallel(request_.threads, batch_, shape_.units * work_per_unit, [&](Index n) {
      if (turn >= length_of(step, n)) return;
      for (Index j = 0; j < shape_.units; ++j) visit(n, j);
    });
  }

  /// Calls `visit(position in the output, position in the state)` for what a turn gives.
  template <class Visit>
  void for_outputs(Operands<T> step, Index turn, const Visit& visit) const {
    const reference::Extent out(batch_, request_.layer->output_shape);
    const bool keeps_all = shape_.keep == Keep::sequence;
    for (Index n = 0; n < batch_; ++n) {
      if (keeps_all ? turn >= length_of(step, n) : turn + 1 < shape_.steps) continue;
      const Index t = keeps_all ? step_of(step, n, turn) : 0;
      for (Index j = 0; j < shape_.units; ++j) {
        visit(out.at(n, direction_ * shape_.units + j, t), n * shape_.units + j);
      }
    }
  }

  /// Calls `visit(position in the input, position in this direction's rows)` for the real steps.
  template <class Visit>
  void for_inputs(Operands<T> step, const Visit& visit) const {
    const reference::Extent in(batch_, request_.layer->input_shape());
    for (Index n = 0; n < batch_; ++n) {
      for (Index turn = 0; turn < length_of(step, n); ++turn) {
        const Index t = step_of(step, n, turn);
        for (Index c = 0; c < in.channels; ++c) {
          visit(in.at(n, c, t), (turn * batch_ + n) * in.channels + c);
        }
      }
    }
  }

  [[nodiscard]] Index length_of(Operands<T> step, Index example) const {
    return input_lengths(*request_.layer, step.lengths())[example];
  }
  [[nodiscard]] Index step_of(Operands<T> step, Index example, Index turn) const {
    return direction_ == 0 ? turn : length_of(step, example) - 1 - turn;
  }
  [[nodiscard]] const RecurrentNames& names() const { return recurrent_names[direction_]; }

  HelperRequest request_;
  Recurrence shape_;
  Index direction_;
  Index batch_;
  Index rows_;
  Index width_;  ///< of all gates
  reference::Projection<T> of_input_;
  reference::Projection<T> of_hidden_;
  Slot<T> inputs_;
  Slot<T> operands_;  ///< the hidden state before each turn, as its product reads it
  Slot<T> hidden_;    ///< before the first turn, and after each
  Slot<T> cells_;
  Slot<T> input_sums_;
  Slot<T> hidden_sums_;
  Slot<T> input_sums_gradient_;
  Slot<T> hidden_sums_gradient_;
  Slot<T> one_turn_;
  Slot<T> hidden_gradient_;
  Slot<T> cell_gradient_;
  Slot<T> input_gradient_;
  Slot<T> state_;
};

template <class T, class Unit>
class RecurrentReference final : public reference::ReferenceHelper<T> {
 public:
  explicit RecurrentReference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request) {
    for (Index direction = 0; direction < recurrence_of(this->layer_).directions; ++direction) {
      directions_.emplace_back(request, direction, this->needs_);
    }
  }

 private:
  void forward(Operands<T> step) const override {
    for (const auto& direction : directions_) direction.forward(step);
  }

  void backward(Operands<T> step) const override {
    if (this->request_.input_gradient) std::fill_n(step.input_gradient(), this->in_.size(), T{0});
    for (const auto& direction : directions_) direction.backward(step);
  }

  std::vector<ReferenceDirection<T, Unit>> directions_;
};

template <class T>
using LstmReference = RecurrentReference<T, reference::LstmUnit<T>>;
template <class T>
using GruReference = RecurrentReference<T, reference::GruUnit<T>>;

}  // namespace

const Recurrence& recurrence_of(const Layer& layer) {
  return std::any_cast<const Recurrence&>(layer.geometry);
}

void resolve_recurrent(Layer& layer, Recurrence recurrence, const Defaults& rules) {
  require_sequence(layer.input_shape());
  recurrence.inputs = layer.input_shape()[0];
  recurrence.steps = layer.input_shape()[1];
  if (std::max(recurrence.inputs, recurrence.units) > limits::step_channels) {
    throw InputError(fmt::format("n_out or its input is past the limit of {} channels; use fewer",
                                 limits::step_channels));
  }
  layer.geometry = recurrence;
  const Index channels = recurrence.directions * recurrence.units;
  layer.output_shape =
      recurrence.keep == Keep::last ? Shape{channels} : Shape{channels, recurrence.steps};
  layer.reach = recurrence.directions == 1 ? StepReach::earlier_steps : StepReach::any_steps;

  const Index rows = recurrence.gates() * recurrence.units;
  const auto gates = static_cast<double>(recurrence.gates());
  for (const RecurrentNames& names : std::span(recurrent_names).first(recurrence.directions)) {
    layer.parameters.insert(
        layer.parameters.end(),
        {weight_spec(names.weight_ih, rules, {rows, recurrence.inputs}, gates),
         weight_spec(names.weight_hh, rules, {rows, recurrence.units}, gates),
         {.name = std::string(names.bias_ih), .shape = {rows}, .mean = rules.bias_init},
         {.name = std::string(names.bias_hh), .shape = {rows}}});
  }
  layer.flops = 2 * gates * static_cast<double>(channels) * static_cast<double>(recurrence.steps) *
                static_cast<double>(recurrence.inputs + recurrence.units);
}

HelperChoice make_reference_recurrent(const HelperRequest& request) {
  return recurrence_of(*request.layer).cell == CellKind::lstm ? make_helper<LstmReference>(request)
                                                              : make_helper<GruReference>(request);
}

}  // namespace lamina
