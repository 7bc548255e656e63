#include "converters/onnx/repairs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "converters/onnx/translation.hpp"

namespace lamina::converters {
namespace {

/// The convolutions that read each bias of that naming.
std::map<std::string, std::vector<Node*>> readers_of_folded_biases(std::vector<Node>& nodes,
                                                                   const Constants& constants) {
  std::map<std::string, std::vector<Node*>> readers;
  for (Node& node : nodes) {
    if (node.op == "Conv" && node.inputs.size() == 3 &&
        node.inputs[2] == node.inputs[0] + "_bias" && constants.find(node.inputs[1]) != nullptr &&
        constants.find(node.inputs[2]) != nullptr) {
      readers[node.inputs[2]].push_back(&node);
    }
  }
  return readers;
}

}  // namespace

void take_final_logarithm_off(std::vector<Node>& nodes, Findings& findings) {
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), [](const Node& node) {
    return node.op != "Identity" && node.op != "Transpose";
  });
  if (last == nodes.rend() || last->op != "LogSoftmax") return;
  last->op = "Softmax";
  findings.notice_unless_replaced(
      "the graph ends in LogSoftmax, and the model in softmax: it gives the probabilities, whose "
      "logarithms are the graph's outputs");
}

void check_folded_biases(std::vector<Node>& nodes, const Constants& constants, Findings& findings) {
  for (const auto& [name, readers] : readers_of_folded_biases(nodes, constants)) {
    if (readers.size() < 2) continue;
    const std::string fault = fmt::format(
        "{} and {} have one bias, as some releases of PyTorch's default exporter wrongly write it, "
        "so the file may differ from its model in any runtime; export it with optimize=False or "
        "dynamo=False",
        printable(place_of(*readers[0])), printable(place_of(*readers[1])));
    const std::vector<double> bias = numbers_of(constants.at(name));
    const bool is_zero = std::ranges::count(bias, 0.0) == std::ssize(bias);
    for (Node* reader : readers) {
      const Index outputs = constants.at(reader->input(1)).shape()[0];
      if (outputs == std::ssize(bias)) continue;
      require(is_zero, fault);
      reader->inputs.pop_back();
    }
    findings.notice(fault);
  }
}

}  // namespace lamina::converters
