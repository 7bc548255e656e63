#include "converters/onnx/unrolled.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "converters/onnx/gates.hpp"
#include "converters/onnx/patterns.hpp"

namespace lamina::converters {
namespace {

/// input * weight + bias. The weight is null if the match failed, and the bias if there is none.
struct Affine {
  ValueName input{};
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
};

bool hold_the_same(const Tensor* left, const Tensor* right) {
  return left == right || (left != nullptr && right != nullptr && *left == *right);
}

/// One step of one direction.
struct Cell {
  std::string_view op{};
  /// The step of the projected sequence that it reads.
  ValueName step{};
  /// Of the state before it.
  Affine recurrence{};
  /// An LSTM's other state, before and after.
  ValueName memory_before{};
  ValueName memory{};
};

/// The steps of one direction, in the order that they are computed.
struct Chain {
  Cell first;
  /// The projected sequence, once it is in that order.
  ValueName sequence;
  Affine projection;
  bool is_reversed = false;
  std::vector<Node*> states{};
  ValueName memory{};
};

class CellMatcher : public Producers {
 public:
  using Producers::Producers;

  [[nodiscard]] std::optional<Cell> cell(ValueName state) const {
    const std::optional<Cell> found = lstm(state);
    return found ? found : gru(state);
  }

  /// The sequence, if `step` is its entry of that index.
  [[nodiscard]] ValueName sequence_of(ValueName step, Index index) const {
    if (const Node* gather = node_of("Gather", step)) {
      const Tensor* chosen = constants().find(gather->input(1));
      const bool matches = gather->get<Index>("axis", 0) == 0 && chosen != nullptr &&
                           *chosen == Tensor(TensorView({}, &index));
      return matches ? gather->input(0) : "";
    }
    const Node* split = node_of("Split", input_of("Squeeze", step));
    const bool matches = split != nullptr && split->get<Index>("axis", 0) == 0 &&
                         list(node_of("Squeeze", step), "axes", 1) == Sizes{0} &&
                         index < std::ssize(split->outputs) &&
                         split->outputs[index] == input_of("Squeeze", step);
    return matches ? split->input(0) : "";
  }

  [[nodiscard]] bool reverses_steps(ValueName y) const {
    const Node* slice = node_of("Slice", y);
    const Sizes ends = list(slice, "ends", 2);
    return list(slice, "starts", 1) == Sizes{-1} && list(slice, "axes", 3) == Sizes{0} &&
           list(slice, "steps", 4) == Sizes{-1} && ends.size() == 1 &&
           ends[0] <= -std::numeric_limits<int>::max();
  }

  [[nodiscard]] Affine affine(ValueName y) const {
    const Tensor* bias = constants().find(input_of("Add", y, 1));
    if (bias != nullptr) y = input_of("Add", y);
    const Tensor* weight = constants().find(input_of("MatMul", y, 1));
    if (weight == nullptr || weight->shape().rank() != 2 ||
        (bias != nullptr && bias->shape() != Shape{weight->shape()[1]})) {
      return {};
    }
    return {input_of("MatMul", y), weight, bias};
  }

 private:
  /// Whether y is that one of some equal pieces of `size` along the last axis.
  [[nodiscard]] bool is_piece(const Node& node, ValueName y, Index piece, Index pieces, Index size,
                              Index last_axis) const {
    if (node.op == "Slice") {
      const Sizes axes = list(&node, "axes", 3);
      return (axes == Sizes{-1} || axes == Sizes{last_axis}) && node.input(4).empty() &&
             list(&node, "starts", 1) == Sizes{piece * size} &&
             list(&node, "ends", 2) == Sizes{(piece + 1) * size};
    }
    const Index axis = node.get<Index>("axis", 0);
    const bool is_even = (node.input(1).empty() && !node.attributes.contains("split")) ||
                         list(&node, "split", 1) == Sizes(pieces, size);
    return (axis == -1 || axis == last_axis) && is_even && std::ssize(node.outputs) == pieces &&
           node.outputs[piece] == y;
  }

  [[nodiscard]] const Node* cutter_of(ValueName y) const {
    const Node* split = node_of("Split", y);
    return split != nullptr ? split : node_of("Slice", y);
  }

  [[nodiscard]] ValueName source_of(ValueName piece) const {
    return cutter_of(piece) == nullptr ? "" : cutter_of(piece)->input(0);
  }

  /// Whether the gates are the pieces of one value, in order, and as wide as the recurrence needs.
  [[nodiscard]] bool are_gates(const std::vector<ValueName>& gates, const Affine& recurrence,
                               Index last_axis) const {
    if (recurrence.weight == nullptr) return false;
    const Index units = recurrence.weight->shape()[0];
    const Index count = std::ssize(gates);
    bool matches = recurrence.weight->shape()[1] == count * units;
    for (Index i = 0; i < count; ++i) {
      const Node* node = cutter_of(gates[i]);
      matches = matches && node != nullptr && node->input(0) == source_of(gates[0]) &&
                is_piece(*node, gates[i], i, count, units, last_axis);
    }
    return matches;
  }

  /// c = f * c + i * g, and h = o * tanh(c).
  [[nodiscard]] std::optional<Cell> lstm(ValueName h) const {
    const ValueName memory = input_of("Tanh", input_of("Mul", h, 1));
    const ValueName kept = input_of("Add", memory, 0);
    const ValueName added = input_of("Add", memory, 1);
    const std::vector gates{
        input_of("Sigmoid", input_of("Mul", added)), input_of("Sigmoid", input_of("Mul", kept)),
        input_of("Tanh", input_of("Mul", added, 1)), input_of("Sigmoid", input_of("Mul", h))};
    const ValueName sums = source_of(gates[0]);
    const Affine recurrence = affine(input_of("Add", sums));
    if (!are_gates(gates, recurrence, 2)) return std::nullopt;
    return Cell{"LSTM", input_of("Add", sums, 1), recurrence, input_of("Mul", kept, 1), memory};
  }

  /// n = tanh(x_n + h_n * r), and h = (h - n) * z + n.
  [[nodiscard]] std::optional<Cell> gru(ValueName h) const {
    const ValueName fresh = input_of("Add", h, 1);
    const ValueName kept = input_of("Add", h, 0);
    const ValueName change = input_of("Mul", kept);
    const ValueName sum = input_of("Tanh", fresh);
    const ValueName gated = input_of("Add", sum, 1);
    const ValueName reset = input_of("Sigmoid", input_of("Mul", gated, 1));
    const ValueName update = input_of("Sigmoid", input_of("Mul", kept, 1));
    const std::vector of_state{input_of("Add", reset), input_of("Add", update),
                               input_of("Mul", gated)};
    const std::vector of_step{input_of("Add", reset, 1), input_of("Add", update, 1),
                              input_of("Add", sum)};
    const Affine recurrence = affine(source_of(of_state[0]));
    if (!are_gates(of_state, recurrence, 2) || !are_gates(of_step, recurrence, 1) ||
        input_of("Sub", change) != recurrence.input || input_of("Sub", change, 1) != fresh) {
      return std::nullopt;
    }
    return Cell{"GRU", source_of(of_step[0]), recurrence};
  }
};

bool continues(const Chain& chain, const Cell& cell, const CellMatcher& matcher) {
  return cell.op == chain.first.op && cell.memory_before == chain.memory &&
         hold_the_same(cell.recurrence.weight, chain.first.recurrence.weight) &&
         hold_the_same(cell.recurrence.bias, chain.first.recurrence.bias) &&
         matcher.sequence_of(cell.step, std::ssize(chain.states)) == chain.sequence;
}

std::optional<Chain> chain_from(const Cell& cell, const CellMatcher& matcher) {
  const ValueName sequence = matcher.sequence_of(cell.step, 0);
  const bool is_reversed = matcher.reverses_steps(sequence);
  const Affine projection =
      matcher.affine(is_reversed ? matcher.input_of("Slice", sequence) : sequence);
  if (projection.weight == nullptr ||
      projection.weight->shape()[1] != cell.recurrence.weight->shape()[1]) {
    return std::nullopt;
  }
  return Chain{cell, sequence, projection, is_reversed};
}

/// The directions of a layer follow each other, so only the latest chain can go on.
std::vector<Chain> find_chains(std::vector<Node>& nodes, CellMatcher& matcher) {
  std::vector<Chain> chains;
  for (Node& node : nodes) {
    matcher.add(node);
    const std::optional<Cell> cell = matcher.cell(node.outputs.front());
    if (!cell) continue;
    if (std::optional<Chain> chain = chain_from(*cell, matcher)) {
      chains.push_back(std::move(*chain));
    } else if (chains.empty() ||
               chains.back().states.back()->outputs[0] != cell->recurrence.input ||
               !continues(chains.back(), *cell, matcher)) {
      continue;
    }
    chains.back().states.push_back(&node);
    chains.back().memory = cell->memory;
  }
  return chains;
}

bool are_one_layer(const Chain& first, const Chain& second) {
  return !first.is_reversed && second.is_reversed && first.first.op == second.first.op &&
         first.projection.input == second.projection.input &&
         first.projection.weight->shape() == second.projection.weight->shape() &&
         first.states.size() == second.states.size();
}

/// Writes the nodes of one layer. The import checks its first states and its number of steps.
class Roller {
 public:
  Roller(std::span<const Chain> directions, std::string name, Constants& constants)
      : directions_(directions), name_(std::move(name)), constants_(constants) {}

  std::vector<Node> write() && {
    const Chain& chain = directions_.front();
    Node layer{.op = std::string(chain.first.op), .outputs = {name_}, .name = name_};
    layer.inputs = {
        std::string(chain.projection.input),
        stack(".weight", [&](const Chain& c) { return matrix(c.projection); }),
        stack("/R", [&](const Chain& c) { return matrix(c.first.recurrence); }),
        stack("/B", [&](const Chain& c) { return biases(c); }),
        constant("/steps", list_of({std::ssize(chain.states)})),
        stack("/h", [&](const Chain& c) { return std::string(c.first.recurrence.input); })};
    if (layer.op == "LSTM") {
      layer.inputs.push_back(
          stack("/c", [&](const Chain& c) { return std::string(c.first.memory_before); }));
    } else {
      layer.attributes["linear_before_reset"] = Index{1};
    }
    layer.attributes["direction"] = directions_.size() == 2 ? "bidirectional"
                                    : chain.is_reversed     ? "reverse"
                                                            : "forward";
    nodes_.push_back(std::move(layer));
    for (Index i = 0; i < std::ssize(directions_); ++i) {
      const std::string index = constant("/direction", Tensor(TensorView({}, &i)));
      nodes_.push_back({"Gather", {name_, index}, {states_of(name_, i)}, {{"axis", Index{1}}}});
    }
    return std::move(nodes_);
  }

  /// Of [T, N, H].
  static std::string states_of(const std::string& name, Index direction) {
    return fmt::format("{}/states{}", name, direction);
  }

 private:
  std::string constant(std::string_view role, Tensor values) {
    std::string name = fmt::format("{}{}{}", name_, role, ++constant_count_);
    constants_.add(name, std::move(values));
    return name;
  }

  template <class Part>
  std::string stack(std::string_view role, const Part& part_of) {
    Node node{"Concat", {}, {name_ + std::string(role)}, {{"axis", Index{0}}}};
    for (const Chain& chain : directions_) node.inputs.push_back(part_of(chain));
    return nodes_.emplace_back(std::move(node)).outputs.front();
  }

  [[nodiscard]] Tensor in_gate_order(const Tensor& rows) const {
    return with_blocks_in(rows, onnx_gate_order(directions_.front().first.op));
  }

  std::string matrix(const Affine& affine) {
    Tensor rows = in_gate_order(transposed(*affine.weight, {1, 0}));
    rows.reshape(rows.shape().batched(1));
    return constant("/matrix", std::move(rows));
  }

  std::string biases(const Chain& chain) {
    const auto bias_of = [&](const Affine& affine) {
      return affine.bias != nullptr ? in_gate_order(*affine.bias)
                                    : Tensor({affine.weight->shape()[1]}, affine.weight->dtype());
    };
    const Tensor of_input = bias_of(chain.projection);
    const Tensor of_state = bias_of(chain.first.recurrence);
    return constant("/biases",
                    joined(std::vector{&of_input, &of_state}, 0).reshape({1, 2 * of_input.size()}));
  }

  std::span<const Chain> directions_;
  std::string name_;
  Constants& constants_;
  std::vector<Node> nodes_;
  Index constant_count_ = 0;
};

/// What the nodes that gave a direction's states become.
class StateReaders {
 public:
  void take_over(const Chain& chain, const std::string& states) {
    std::vector<Node*> in_time = chain.states;
    if (chain.is_reversed) std::ranges::reverse(in_time);
    std::vector<std::string> names;
    for (Node* node : in_time) {
      const Index t = std::ssize(names);
      steps_[node] = {"Slice",
                      {states},
                      node->outputs,
                      {{"starts", Sizes{t}}, {"ends", Sizes{t + 1}}, {"axes", Sizes{0}}},
                      node->name};
      names.push_back(node->outputs.front());
    }
    sequences_[std::move(names)] = states;
  }

  [[nodiscard]] Node rewritten(Node& node) {
    if (const auto step = steps_.find(&node); step != steps_.end()) return std::move(step->second);
    const auto whole = node.op == "Concat" ? sequences_.find(node.inputs) : sequences_.end();
    if (whole != sequences_.end() && node.get<Index>("axis", 1) == 0) {
      replace(node, "Identity", whole->second);
    }
    return std::move(node);
  }

 private:
  std::map<const Node*, Node> steps_;
  std::map<std::vector<std::string>, std::string> sequences_;
};

}  // namespace

void roll_up_steps(std::vector<Node>& nodes, Constants& constants) {
  CellMatcher matcher(constants);
  const std::vector<Chain> chains = find_chains(nodes, matcher);
  std::map<const Node*, std::vector<Node>> layers;
  StateReaders readers;
  for (std::span<const Chain> left = chains; !left.empty();) {
    const std::span directions =
        left.first(left.size() > 1 && are_one_layer(left[0], left[1]) ? 2 : 1);
    left = left.subspan(directions.size());
    const std::string name = fmt::format(
        "/unrolled/{}{}", directions[0].first.op == "LSTM" ? "lstm" : "gru", layers.size());
    layers[directions[0].states.front()] = Roller(directions, name, constants).write();
    for (Index i = 0; i < std::ssize(directions); ++i) {
      readers.take_over(directions[i], Roller::states_of(name, i));
    }
  }
  std::vector<Node> rolled;
  for (Node& node : nodes) {
    if (const auto layer = layers.find(&node); layer != layers.end()) {
      std::ranges::move(layer->second, std::back_inserter(rolled));
    }
    rolled.push_back(readers.rewritten(node));
  }
  nodes = std::move(rolled);
}

}  // namespace lamina::converters
