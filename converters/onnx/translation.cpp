#include "converters/onnx/translation.hpp"

#include <fmt/core.h>

#include "core/dtype.hpp"
#include "core/text.hpp"

namespace lamina::converters {
namespace {

/// PyTorch names a weight after its module, which makes a better name than the node's.
std::string_view name_for(const Node& node) {
  constexpr std::string_view suffix = ".weight";
  const std::string_view weight = node.input(1);
  return weight.ends_with(suffix) ? weight.substr(0, weight.size() - suffix.size()) : node.name;
}

[[noreturn]] void fail_as_reshaped(const Shape& before, const Shape& after) {
  throw InputError(
      fmt::format("its input was reshaped from {} to {}, and only a dense layer or an activation "
                  "can follow that",
                  to_string(before), to_string(after)));
}

}  // namespace

void require(bool condition, std::string_view reason) {
  if (!condition) throw InputError(std::string(reason));
}

Flow Translation::flow_with_border(const Node& node, std::size_t i) const {
  const std::string_view name = node.input(i);
  if (const auto found = flows.find(name); found != flows.end()) return found->second;
  if (refused.contains(name)) throw InputRefused();
  throw InputError(fmt::format("its input \"{}\" is not computed from the network's input", name));
}

Flow Translation::flow(const Node& node, std::size_t i) const {
  Flow found = flow_with_border(node, i);
  require(!found.border, "it follows a Pad, which only a convolution or a pool can");
  return found;
}

void Translation::require_inputs(const Node& node, std::size_t first) const {
  for (std::size_t i = first; i < node.inputs.size(); ++i) {
    if (refused.contains(node.inputs[i])) throw InputRefused();
  }
}

const Tensor& Translation::parameter(const Node& node, std::size_t i) const {
  if (refused.contains(node.input(i))) throw InputRefused();
  const Tensor& tensor = constants.at(node.input(i));
  require(is_floating(tensor.dtype()), "its weights are not floating-point numbers");
  return tensor;
}

double Translation::setting(const Node& node, std::string_view attribute, std::size_t input,
                            float fallback) const {
  if (node.input(input).empty()) return node.number(attribute, fallback);
  const Tensor& tensor = parameter(node, input);
  require(tensor.size() == 1, fmt::format("its {} is not one number", attribute));
  return as_written(Tensor(tensor, DType::float32).values<float>().front());
}

const Tensor& Translation::weight(const Node& node) {
  const Tensor& tensor = parameter(node, 1);
  if (!weights.insert(&tensor).second) {
    findings.notice(fmt::format("layers that share \"{}\" get a copy each, and train apart",
                                printable(node.input(1))));
  }
  return tensor;
}

Index Translation::by_channel(const Flow& flow) {
  // An image network takes flat rows too, so the input may as well have its first reader's shape.
  if (draft.last() == network_input && (flow.shape.rank() == 1 || flow.shape.rank() == 3)) {
    draft.model().network.input = flow.shape;
  }
  const Shape& made = draft.shape_of(flow.layer);
  if (flow.shape.rank() == 0 || made[0] != flow.shape[0]) fail_as_reshaped(made, flow.shape);
  return flow.layer;
}

Index Translation::image(const Flow& flow) {
  if (flow.shape.rank() != 3) {
    throw InputError(
        fmt::format("it needs images of [C, H, W], but its input is {}", to_string(flow.shape)));
  }
  const Shape& made = draft.shape_of(by_channel(flow));
  if (made != flow.shape) fail_as_reshaped(made, flow.shape);
  return flow.layer;
}

Flow Translation::add(const Node& node, const LayerConfig& settings,
                      const std::vector<Index>& inputs) {
  const Index layer = draft.add(name_for(node), settings, inputs);
  return {layer, draft.shape_of(layer)};
}

Flow Translation::add_alike(const Node& node, const LayerConfig& settings, const Flow& input) {
  return {add(node, settings, {input.layer}).layer, input.shape};
}

void Translation::notice_half_precision() {
  findings.notice("the graph computes in 16 bits, and the model computes in float32 or better");
}

void Translation::notice_training_nodes() {
  if (training_nodes.empty()) return;
  const std::size_t others = training_nodes.size() - 1;
  findings.notice(fmt::format(
      "{} {} in training mode, but the model predicts in evaluation mode, with no dropout and with "
      "the running statistics; its outputs will differ from the graph's",
      printable(place_of(*training_nodes.front())),
      others == 0 ? "is" : fmt::format("and {} more are", others)));
}

bool Translation::trains_by_default(const Node& node) const {
  return opset < 7 && node.get<Index>("is_test", 0) == 0;
}

std::string place_of(const Node& node) {
  return node.name.empty()
             ? fmt::format("the {} node that gives \"{}\"", node.op, node.outputs.front())
             : fmt::format("node \"{}\" ({})", node.name, node.op);
}

}  // namespace lamina::converters
