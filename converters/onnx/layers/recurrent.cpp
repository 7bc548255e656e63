// `lstm` and `gru`. ONNX stacks the two directions' tensors, joins the two biases, and has the
// gates in another order.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers/gru.hpp>
#include <lamina/layers/lstm.hpp>
#include "converters/onnx/folding.hpp"
#include "converters/onnx/gates.hpp"
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"
#include "layers/sequences/recurrent.hpp"

namespace lamina::converters {
namespace {

enum RecurrentInput : std::size_t {
  input_weights = 1,
  state_weights,
  both_biases,
  given_lengths,
  first_state,
  first_memory,
  peephole_weights
};

/// Runtimes work this out once, as they load the graph.
std::string write_stacked(LayerWriter& writer, std::string_view op,
                          std::initializer_list<std::string_view RecurrentNames::*> tensors,
                          const Sizes& shape) {
  const Recurrence& recurrence = recurrence_of(writer.layer());
  const std::string rows = writer.list(rows_of_blocks(onnx_gate_order(op), recurrence.units));
  Names parts;
  for (const RecurrentNames& names : std::span(recurrent_names).first(recurrence.directions)) {
    for (const auto tensor : tensors) {
      parts.push_back(writer.node("Gather", {writer.parameter(names.*tensor), rows}));
    }
  }
  const std::string all = writer.node("Concat", parts, {{"axis", Index{0}}});
  return writer.node("Reshape", {all, writer.list(shape)});
}

std::string write_recurrent(LayerWriter& writer) {
  const Recurrence& recurrence = recurrence_of(writer.layer());
  const Index directions = recurrence.directions;
  const std::string op = recurrence.cell == CellKind::lstm ? "LSTM" : "GRU";
  Attributes attributes{{"direction", directions == 2 ? "bidirectional" : "forward"},
                        {"hidden_size", recurrence.units}};
  if (op == "GRU") attributes["linear_before_reset"] = Index{1};
  const Names inputs{
      writer.transpose(writer.input(), {2, 0, 1}),
      write_stacked(writer, op, {&RecurrentNames::weight_ih}, {directions, -1, recurrence.inputs}),
      write_stacked(writer, op, {&RecurrentNames::weight_hh}, {directions, -1, recurrence.units}),
      write_stacked(writer, op, {&RecurrentNames::bias_ih, &RecurrentNames::bias_hh},
                    {directions, -1})};
  if (recurrence.keep == Keep::last) {
    const std::string states = writer.node(op, inputs, attributes, /*output=*/1);
    return writer.node("Flatten", {writer.transpose(states, {1, 0, 2})});
  }
  const std::string states = writer.transpose(writer.node(op, inputs, attributes), {2, 1, 3, 0});
  return writer.node("Reshape", {states, writer.list({0, directions * recurrence.units, -1})});
}

bool is_zero(const Tensor& tensor) {
  return std::ranges::all_of(numbers_of(tensor), [](double value) { return value == 0; });
}

void check_equations(const Node& node, Index directions) {
  const std::string usual = node.op == "LSTM" ? "Sigmoid,Tanh,Tanh" : "Sigmoid,Tanh";
  const std::string all = directions == 2 ? usual + "," + usual : usual;
  require(node.get("activations", all) == all,
          fmt::format("its activations are {}, and Lamina's are {}", node.get("activations", all),
                      all));
  require(!node.attributes.contains("clip"), "it clips its gates' sums");
  require(node.get<Index>("input_forget", 0) == 0, "it couples its input and forget gates");
  require(node.op == "LSTM" || node.get<Index>("linear_before_reset", 0) != 0,
          "its linear_before_reset is 0, and Lamina resets after the product, as PyTorch does");
}

void check_first_states(const Translation& state, const Node& node, Index directions, Index units) {
  for (const std::size_t i : {first_state, first_memory}) {
    if (node.input(i).empty()) continue;
    require(!state.flows.contains(node.input(i)),
            "its first state is computed, and Lamina's starts at zero");
    const Tensor& values = state.parameter(node, i);
    require(is_zero(values), "its first state is not zero, and Lamina's starts at zero");
    const Shape& shape = values.shape();
    require(shape.rank() == 3 && shape[2] == units &&
                shape[node.get<Index>("layout", 0) == 0 ? 0 : 1] == directions,
            fmt::format("its first state of {} does not fit its weights", to_string(shape)));
  }
  require(node.input(peephole_weights).empty() || is_zero(state.parameter(node, peephole_weights)),
          "it has peepholes");
}

Index sequence_for(Translation& state, const Node& node, bool is_batch_first) {
  const Flow x = state.by_channel(node, {-1});
  const Index sequence = as_sequence(state, x.layer);
  const Shape shape = state.draft.shape_of(sequence);
  const std::vector<Loops> axes = x.view.axes();
  require_axes(
      axes.size() == 3 && runs_over(axes[is_batch_first ? 0 : 1], Role::batch, state.batch) &&
          runs_over(axes[is_batch_first ? 1 : 0], Role::position, shape[1]),
      "it does not run along the steps of each example; check the model's batch_first, or give "
      "the input shape C,T");
  if (!node.input(given_lengths).empty()) {
    state.require_inputs(node, given_lengths);
    for (const Index length : integers_of(state.constants.at(node.input(given_lengths)))) {
      require(length == shape[1],
              fmt::format("it is made for {} steps, but its input has {}", length, shape[1]));
    }
  }
  return sequence;
}

/// Gives direction `to` of the layer the tensors of the node's direction `from`.
void set_direction(Translation& state, const Node& node, Index layer, Index from, Index to) {
  const Sizes theirs = onnx_gate_order(node.op);
  Sizes order(theirs.size());
  for (Index i = 0; i < std::ssize(order); ++i) order[theirs[i]] = i;
  const auto set = [&](std::string_view name, TensorView stacked, Index index) {
    state.draft.set(
        layer, name,
        with_blocks_in(reshaped(stacked.rows(index, 1), stacked.shape().example()), order));
  };
  const RecurrentNames& names = recurrent_names[to];
  set(names.weight_ih, state.parameter(node, input_weights), from);
  set(names.weight_hh, state.parameter(node, state_weights), from);
  if (node.input(both_biases).empty()) return;
  const Tensor& stored = state.parameter(node, both_biases);
  const Tensor biases = reshaped(stored, {2 * stored.shape()[0], stored.shape()[1] / 2});
  set(names.bias_ih, biases, 2 * from);
  set(names.bias_hh, biases, 2 * from + 1);
}

/// Returns the size of one direction's state.
Index check_weights(Translation& state, const Node& node, Index directions) {
  const Shape& of_input = state.weight(node).shape();
  const Shape& of_state = state.parameter(node, state_weights).shape();
  require(of_input.rank() == 3 && of_state.rank() == 3, "its weights do not have three axes");
  const Index units = of_state[2];
  const Index rows = units * std::ssize(onnx_gate_order(node.op));
  require(of_state == Shape{directions, rows, units} && node.get("hidden_size", units) == units &&
              of_input[0] == directions && of_input[1] == rows && of_input.elements() > 0 &&
              (node.input(both_biases).empty() ||
               state.parameter(node, both_biases).shape() == Shape{directions, 2 * rows}),
          "its weights do not fit its direction and its hidden_size");
  return units;
}

/// The states at each step, and the final ones. A layer that runs only in reverse becomes the
/// second half of a bidirectional one.
std::vector<Flow> import_recurrent(Translation& state, const Node& node) {
  const auto direction = node.get<std::string>("direction", "forward");
  const bool is_reverse = direction == "reverse";
  const Index directions = direction == "bidirectional" ? 2 : 1;
  require(directions == 2 || is_reverse || direction == "forward", "its direction is unknown");
  check_equations(node, directions);
  const Index units = check_weights(state, node, directions);
  check_first_states(state, node, directions, units);
  const bool is_batch_first = node.get<Index>("layout", 0) != 0;
  const Index input = sequence_for(state, node, is_batch_first);
  require(state.draft.shape_of(input)[0] == state.parameter(node, input_weights).shape()[2],
          fmt::format("its weights do not fit its input of {}",
                      to_string(state.draft.shape_of(input))));

  const bool has_both = direction != "forward";
  LayerConfig settings = LSTM{.n_out = units, .bidirectional = has_both};
  if (node.op == "GRU") settings = GRU{.n_out = units, .bidirectional = has_both};
  const Index layer = state.add(node, settings, {input});
  for (const ParameterSpec& spec : state.draft.layer(layer).parameters) {
    state.draft.set(layer, spec.name, Tensor(spec.shape));
  }
  for (Index i = 0; i < directions; ++i) set_direction(state, node, layer, i, is_reverse ? 1 : i);

  const Loops batch{{Role::batch, state.batch}};
  const Loops steps{{Role::position, state.draft.shape_of(layer)[1]}};
  const Loops halves{{Role::channel, directions, units}};
  const Loops channels{{Role::channel, units}};
  View all = View::of_axes(std::vector{steps, halves, batch, channels});
  View last = View::of_axes(std::vector{halves, batch, channels});
  all.first_channel = last.first_channel = is_reverse ? units : 0;
  return {{layer, is_batch_first ? all.transposed({2, 0, 1, 3}) : all},
          {final_states_of(state, layer), is_batch_first ? last.transposed({1, 0, 2}) : last}};
}

}  // namespace

void add_recurrent(OnnxTable& table) {
  table.add_layer<LSTM>(write_recurrent);
  table.add_layer<GRU>(write_recurrent);
  table.add_operator(
      "GRU", import_recurrent, 2,
      {"activations", "clip", "direction", "hidden_size", "layout", "linear_before_reset"});
  table.add_operator("LSTM", import_recurrent, 2,
                     {"activations", "clip", "direction", "hidden_size", "input_forget", "layout"});
}

}  // namespace lamina::converters
