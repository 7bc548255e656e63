#include "tests/converters/foreign.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

std::vector<std::string> add_split(Foreign& graph, const std::string& x, Index axis, Index count) {
  graph.op("Split", {x}, {{"axis", axis}}, count);
  return graph.file().nodes.back().outputs;
}

std::string add_affine(Foreign& graph, const std::string& x, const Tensor& weight,
                       const Tensor& bias) {
  return graph.op("Add", {graph.op("MatMul", {x, graph.constant(weight)}), graph.constant(bias)});
}

std::string add_lstm_step(Foreign& graph, const std::string& of_step, const std::string& of_state,
                          std::string& memory) {
  const std::vector gates = add_split(graph, graph.op("Add", {of_state, of_step}), 2, 4);
  const auto gate = [&](int i) { return graph.op(i == 2 ? "Tanh" : "Sigmoid", {gates[i]}); };
  memory =
      graph.op("Add", {graph.op("Mul", {gate(1), memory}), graph.op("Mul", {gate(0), gate(2)})});
  return graph.op("Mul", {gate(3), graph.op("Tanh", {memory})});
}

std::string add_gru_step(Foreign& graph, const std::string& of_step, const std::string& of_state,
                         const std::string& state) {
  const std::vector x = add_split(graph, of_step, 1, 3);
  const std::vector h = add_split(graph, of_state, 2, 3);
  const auto gate = [&](int i) { return graph.op("Sigmoid", {graph.op("Add", {h[i], x[i]})}); };
  const std::string fresh =
      graph.op("Tanh", {graph.op("Add", {x[2], graph.op("Mul", {h[2], gate(0)})})});
  return graph.op("Add", {graph.op("Mul", {graph.op("Sub", {state, fresh}), gate(1)}), fresh});
}

}  // namespace

Foreign::Foreign(Sizes example, Index opset) : file_{.opset = opset} {
  example.insert(example.begin(), 1);
  file_.inputs = {{.name = "x", .sizes = example}};
}

Foreign& Foreign::node(const std::string& op, const std::string& name,
                       std::vector<std::string> inputs, Attributes attributes, Index outputs) {
  file_.nodes.push_back({op, std::move(inputs), {name}, std::move(attributes), name});
  for (Index i = 1; i < outputs; ++i)
    file_.nodes.back().outputs.push_back(fmt::format("{}.{}", name, i));
  file_.outputs = {{.name = name}};
  return *this;
}

Foreign& Foreign::tensor(const std::string& name, Tensor values) {
  file_.initialisers[name] = std::move(values);
  return *this;
}

std::string Foreign::op(const std::string& op, std::vector<std::string> inputs,
                        Attributes attributes, Index outputs) {
  std::string name = fmt::format("n{}", file_.nodes.size());
  node(op, name, std::move(inputs), std::move(attributes), outputs);
  return name;
}

std::string Foreign::constant(Tensor values) {
  std::string name = fmt::format("c{}", file_.initialisers.size());
  tensor(name, std::move(values));
  return name;
}

Conversion Foreign::convert(const ImportOptions& options) const {
  std::filesystem::remove(folder_ / "out.safetensors");
  converters::write_onnx(folder_ / "in.onnx", file_);
  return import_onnx(folder_ / "in.onnx", folder_ / "out.safetensors", options);
}

std::vector<double> Foreign::outputs(const std::vector<float>& example) const {
  return values_of(model().output(Tensor({1, std::ssize(example)}, example)));
}

MultiLayerNetwork Foreign::model(std::optional<TaskKind> task,
                                 const std::optional<Shape>& input) const {
  (void)convert({.input = input, .task = task});
  return MultiLayerNetwork::load(folder_ / "out.safetensors", {.threads = 1});
}

std::string Foreign::refusal(const ImportOptions& options) const {
  std::string message = input_error_of([&] { (void)convert(options); });
  if (std::filesystem::exists(folder_ / "out.safetensors"))
    throw std::logic_error("it was converted");
  return message;
}

std::string types_of(const NetworkConfig& network) {
  std::vector<std::string_view> types;
  types.reserve(network.layers.size());
  for (const LayerEntry& layer : network.layers) types.push_back(layer.config.type());
  return fmt::format("{}", fmt::join(types, " "));
}

std::string notices_of(const Conversion& conversion) {
  return fmt::format("{}", fmt::join(conversion.notices, "\n"));
}

Tensor wavy_tensor(const Shape& shape, double phase) {
  Tensor tensor(shape);
  for (float& value : tensor.values<float>()) {
    phase += 1;
    value = static_cast<float>(std::sin(0.37 * phase * phase) / 2);
  }
  return tensor;
}

Direction::Direction(const std::string& cell, Index inputs, Index units, double phase) : op(cell) {
  const Index sums = (cell == "LSTM" ? 4 : 3) * units;
  of_input = wavy_tensor({inputs, sums}, phase);
  of_state = wavy_tensor({units, sums}, phase + 100);
  input_bias = wavy_tensor({sums}, phase + 200);
  state_bias = wavy_tensor({sums}, phase + 300);
}

std::vector<std::string> add_unrolled(Foreign& graph, const std::string& x, Index steps,
                                      const Direction& weights, bool is_reversed) {
  std::string projected = add_affine(graph, x, weights.of_input, weights.input_bias);
  if (is_reversed) {
    const std::string back = graph.list({-1});
    const std::string end = graph.list({std::numeric_limits<Index>::min()});
    projected = graph.op("Slice", {projected, back, end, graph.list({0}), back});
  }
  std::string state = graph.constant(Tensor({1, 1, weights.of_state.shape()[0]}));
  std::string memory = state;
  std::vector<std::string> states;
  for (const std::string& piece : add_split(graph, projected, 0, steps)) {
    const std::string of_step = graph.op("Squeeze", {piece, graph.list({0})});
    const std::string of_state = add_affine(graph, state, weights.of_state, weights.state_bias);
    state = weights.op == "LSTM" ? add_lstm_step(graph, of_step, of_state, memory)
                                 : add_gru_step(graph, of_step, of_state, state);
    states.push_back(state);
  }
  if (is_reversed) std::ranges::reverse(states);
  return states;
}

std::vector<std::string> add_heads(Foreign& graph, const std::string& x, const Tensor& weight) {
  std::vector parts = add_split(graph, graph.op("MatMul", {x, graph.constant(weight)}), -1, 3);
  for (std::string& part : parts) {
    part = graph.transpose(graph.op("Reshape", {part, graph.list({0, 0, 2, 2})}), {0, 2, 1, 3});
  }
  return parts;
}

std::string add_causal_mask(Foreign& graph, const std::string& scores) {
  const std::string square =
      graph.op("Slice", {graph.op("Shape", {scores}), graph.list({2}), graph.list({4})});
  const std::string lower =
      graph.op("Trilu", {graph.op("Expand", {graph.scalar(1), square})}, {{"upper", Index{0}}});
  return graph.op("Where",
                  {graph.op("Equal", {lower, graph.scalar(0)}), graph.scalar(-1e9F), scores});
}

std::string add_weighing(Foreign& graph, const std::string& scores, const std::string& values) {
  const std::string results = graph.op("MatMul", {graph.op("Softmax", {scores}), values});
  return graph.op("Reshape", {graph.transpose(results, {0, 2, 1, 3}), graph.list({0, 0, -1})});
}

}  // namespace lamina::test
