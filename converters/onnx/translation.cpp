#include "converters/onnx/translation.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "converters/onnx/selection.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"

namespace lamina::converters {
namespace {

/// PyTorch names a weight after its module, which makes a better name than the node's.
std::string_view name_for(const Node& node) {
  constexpr std::string_view suffix = ".weight";
  const std::string_view weight = node.input(node.op == "Gather" ? 0 : 1);
  return weight.ends_with(suffix) ? weight.substr(0, weight.size() - suffix.size()) : node.name;
}

}  // namespace

void require(bool condition, std::string_view reason) {
  if (!condition) throw InputError(std::string(reason));
}

void require_axes(bool condition, std::string_view reason) {
  if (!condition) throw AxesRefusal(std::string(reason));
}

const Flow& Translation::raw(const Node& node, std::size_t i) const {
  const std::string_view name = node.input(i);
  if (const auto found = flows.find(name); found != flows.end()) return found->second;
  if (refused.contains(name)) throw InputRefused();
  throw InputError(fmt::format("its input \"{}\" is not computed from the network's input", name));
}

const Flow& Translation::movable(const Node& node, std::size_t i) const {
  const Flow& x = raw(node, i);
  require(!x.border,
          "it follows a Pad of a sequence or a transposed image, or one with a value other than 0, "
          "which only a convolution or a pool can");
  return x;
}

const Flow& Translation::numbers(const Node& node, std::size_t i) const {
  const Flow& x = movable(node, i);
  require(!x.are_ids, "it reads the network's input of ids, which only an embedding can");
  require(
      !x.scores,
      "it reads attention's scores, which can only be scaled, masked, put through a softmax and "
      "multiplied with the values");
  return x;
}

Flow Translation::flow(const Node& node, std::size_t i) {
  return settled(*this, node, numbers(node, i));
}

Flow Translation::by_channel(const Node& node, const Sizes& axes) {
  const Index rank = numbers(node).view.rank();
  std::vector<bool> is_named(rank);
  for (const Index axis : axes) is_named[axis_among(axis, rank)] = true;
  if (rank > 1 && is_named[1]) adopt_input_shape(numbers(node));
  Flow x = flow(node);
  const std::vector<Loops> all = x.view.axes();
  for (Index i = 0; i < rank; ++i) {
    require_axes(is_named[i] ? has_only(all[i], Role::channel) : !has_role(all[i], Role::channel),
                 "it does not run over the channels alone");
  }
  return x;
}

Flow Translation::plain(const Node& node, std::size_t i) {
  adopt_input_shape(raw(node, i));
  Flow x = raw(node, i).border ? raw(node, i) : flow(node, i);
  const Shape& made = draft.shape_of(x.layer);
  const Shape seen = example_of(x);
  const bool is_one_position = made.elements() == made[0] && seen.rank() > 0 && seen[0] == made[0];
  if (x.view.loops != View::of(made, batch).loops || (seen != made && !is_one_position)) {
    throw AxesRefusal(fmt::format(
        "its input was reshaped or transposed from {} to {}, and a window needs the channels first "
        "and the positions as they were",
        to_string(made), to_string(seen)));
  }
  return x;
}

Flow Translation::image(const Node& node) {
  require_axes(numbers(node).view.rank() == 4, "Lamina has it only for images of [C, H, W]");
  const Flow x = plain(node);
  return output_of(in_shape(*this, x.layer, example_of(x)));
}

void Translation::adopt_input_shape(const Flow& reader) {
  const Index rank = reader.view.rank();
  if (!may_reshape_input || draft.last() != network_input || (rank != 2 && rank != 4) ||
      !reader.view.starts_with_batch()) {
    return;
  }
  const Shape shape = example_of(reader);
  if (shape == draft.shape_of(network_input)) return;
  may_reshape_input = false;
  const Loops before = output_of(network_input).view.loops;
  const auto is_in_order = [&](const auto& named) { return named.second.view.loops == before; };
  if (!std::ranges::all_of(flows, is_in_order)) return;
  draft.model().network.input = shape;
  for (auto& named : flows) named.second.view.loops = View::of(shape, batch).loops;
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

const Tensor& Translation::weight(const Node& node, std::size_t i) {
  const Tensor& tensor = parameter(node, i);
  if (weights.emplace(&tensor, &node).first->second != &node) {
    findings.notice(fmt::format("layers that share \"{}\" get a copy each, and train apart",
                                printable(node.input(i))));
  }
  return tensor;
}

Index Translation::add(const Node& node, const LayerConfig& settings,
                       const std::vector<Index>& inputs) {
  return draft.add(name_for(node), settings, inputs);
}

Flow Translation::add_alike(const Node& node, const LayerConfig& settings, const Flow& input) {
  return {add(node, settings, {input.layer}), input.view};
}

void Translation::notice_fixed_steps(Index layer) {
  if (!takes_sequences || !is_sequence(draft.layer(layer).input_shape())) return;
  findings.notice(fmt::format(
      "a {} layer needs every step of a sequence, so the model takes only its input's own length",
      draft.layer(layer).config.type()));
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

Shape example_of(const Flow& x) {
  require_axes(x.view.starts_with_batch(), "its input does not keep a row for each example");
  return Shape(std::span(x.view.sizes).subspan(1));
}

std::string place_of(const Node& node) {
  return node.name.empty()
             ? fmt::format("the {} node that gives \"{}\"", node.op, node.outputs.front())
             : fmt::format("node \"{}\" ({})", node.name, node.op);
}

}  // namespace lamina::converters
