#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include "converters/model_output.hpp"
#include "converters/onnx/ending.hpp"
#include "converters/onnx/export.hpp"
#include "converters/onnx/simplify.hpp"
#include "converters/onnx/table.hpp"
#include "converters/onnx/translation.hpp"
#include "converters/task.hpp"
#include "data/data_fields.hpp"
#include "data/image_config.hpp"
#include "data/table_config.hpp"
#include "nn/config/config_json.hpp"
#include "nn/tasks/class_names.hpp"

namespace lamina::converters {
namespace {

constexpr Index newest_known_opset = 24;

/// How many nodes read the numbers of each value.
using Readers = std::map<std::string, Index, std::less<>>;

/// Of the operators that may be refused, whether the output has the shape of the first input.
bool keeps_shape(std::string_view op) {
  static const std::set<std::string_view> operators{"Abs",
                                                    "BatchNormalization",
                                                    "Cast",
                                                    "Celu",
                                                    "Clip",
                                                    "Dropout",
                                                    "Elu",
                                                    "Erf",
                                                    "Exp",
                                                    "Gelu",
                                                    "HardSigmoid",
                                                    "HardSwish",
                                                    "InstanceNormalization",
                                                    "LRN",
                                                    "LayerNormalization",
                                                    "LeakyRelu",
                                                    "Log",
                                                    "LogSoftmax",
                                                    "Mish",
                                                    "Neg",
                                                    "PRelu",
                                                    "Selu",
                                                    "Softmax",
                                                    "Softsign",
                                                    "Sqrt",
                                                    "Swish",
                                                    "ThresholdedRelu"};
  return operators.contains(op);
}

void check_ports(const OnnxModel& file) {
  if (file.inputs.size() != 1 || file.outputs.size() != 1) {
    throw InputError(fmt::format(
        "the graph has {} inputs and {} outputs, and a network has one of each; export such a part",
        file.inputs.size(), file.outputs.size()));
  }
  require(is_floating(file.inputs.front().type),
          "the graph's input is not floating-point numbers; export it with a float input");
  for (const Node& node : file.nodes) {
    require(!node.outputs.empty(), "a node has no output; export the model again");
  }
}

Shape example_of(const Port& input) {
  if (input.sizes.size() < 2 ||
      std::count(input.sizes.begin() + 1, input.sizes.end(), free_size) > 0) {
    throw InputError(fmt::format(
        "the file does not give the size of one example of \"{}\"; give the input shape C,H,W",
        printable(input.name)));
  }
  return Shape(std::span(input.sizes).subspan(1));
}

/// A network takes an image or a row. An example of another rank must be reshaped before any layer
/// can read it, so it may as well start as one of those.
Shape network_input_for(const Shape& example) {
  if (example.rank() == 2) return example.batched(1);
  return example.rank() == 3 ? example : Shape{example.elements()};
}

/// Drops the nodes that the output does not depend on.
Readers keep_needed(std::vector<Node>& nodes, const std::string& output) {
  Readers readers{{output, 1}};
  std::vector<Node> needed;
  for (std::size_t i = nodes.size(); i-- > 0;) {
    Node& node = nodes[i];
    const auto is_read = [&](const std::string& name) { return readers.contains(name); };
    if (std::ranges::none_of(node.outputs, is_read)) continue;
    for (const std::string& input : node.inputs) {
      if (!input.empty()) readers[input] += node.op == "Shape" ? 0 : 1;
    }
    needed.push_back(std::move(node));
  }
  nodes.assign(std::make_move_iterator(needed.rbegin()), std::make_move_iterator(needed.rend()));
  return readers;
}

Tensor shape_as_constant(const Translation& state, const Node& node) {
  Sizes sizes{batch_marker};
  if (const Tensor* constant = state.constants.find(node.input(0))) {
    sizes.assign(constant->shape().begin(), constant->shape().end());
  } else {
    const Flow x = state.flow(node);
    for (const Index size : x.shape) sizes.push_back(size);
  }
  const Index rank = std::ssize(sizes);
  const auto bound = [&](std::string_view key, Index fallback) {
    const Index axis = node.get(key, fallback);
    return std::clamp<Index>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const Index start = bound("start", 0);
  return Tensor(TensorView({std::max<Index>(bound("end", rank) - start, 0)}, sizes.data() + start));
}

void translate(Translation& state, const Node& node, const Readers& readers) {
  const std::string& output = node.outputs.front();
  const auto is_read = [&](const std::string& name) { return readers.contains(name); };
  if (node.op == "Shape") return state.constants.add(output, shape_as_constant(state, node));
  if (state.constants.has_all_inputs(node) && state.constants.fold(node)) return;
  const OperatorImport add_layers = onnx_table().import_for(node);
  if (add_layers == nullptr) {
    // Exporters apply these to sizes. If the sizes come from a refused node, that one is at fault.
    if (node.op == "Gather" || node.op == "Slice") state.require_inputs(node, 0);
    throw InputError(node.op == "LogSoftmax"
                         ? "Lamina has no such layer; without it, the logits train to the same loss"
                         : "Lamina has no such layer");
  }
  require(std::none_of(node.outputs.begin() + 1, node.outputs.end(), is_read),
          "the graph reads more than its first output");
  Flow y = add_layers(state, node);
  y.is_shared = y.is_shared || readers.at(output) > 1;
  state.flows[output] = std::move(y);
}

/// A refused node leaves a stand-in where its output's shape is known, so that the nodes after it
/// are checked too.
void translate_or_refuse(Translation& state, const Node& node, const Readers& readers) {
  const std::string& output = node.outputs.front();
  const std::string place = place_of(node);
  std::optional<Shape> shape;
  try {
    return translate(state, node, readers);
  } catch (const InputRefused&) {
    shape.reset();  // the node that gives its input has been named already
  } catch (const ShapedRefusal& refusal) {
    state.findings.refuse(place, refusal.what());
    shape = refusal.output();
  } catch (const InputError& error) {
    state.findings.refuse(place, error.what());
    const auto input = state.flows.find(node.input(0));
    if (keeps_shape(node.op) && input != state.flows.end()) shape = input->second.shape;
  }
  if (shape && shape->elements() == 0) shape.reset();
  state.refused.insert(node.outputs.begin() + (shape ? 1 : 0), node.outputs.end());
  state.refused.erase("");
  if (shape) state.flows[output] = {state.draft.add_stand_in(*shape), *shape};
}

Model translate_graph(OnnxModel& file, const ImportOptions& options, Findings& findings) {
  const Port& input = file.inputs.front();
  const Shape example = options.input ? *options.input : example_of(input);
  const bool is_wide = input.type == ElementType::float64;
  Translation state{
      .draft = {network_input_for(example), is_wide ? DType::float64 : DType::float32},
      .constants = Constants(std::move(file.initialisers)),
      .findings = findings,
      .opset = file.opset,
      .batch = input.sizes.empty() ? free_size : input.sizes.front()};
  if (!is_wide && input.type != ElementType::float32) state.notice_half_precision();
  simplify(file.nodes, state.constants, input.type);
  const Readers readers = keep_needed(file.nodes, file.outputs.front().name);

  state.flows[input.name] = {network_input, example};
  for (const Node& node : file.nodes) {
    translate_or_refuse(state, node, readers);
    check_layer_count(state.draft.last() + 1);
  }
  state.notice_training_nodes();
  findings.throw_refusals("export the model without them");
  end_network(state, file.outputs.front().name, options.task);
  Model model = std::move(state.draft).finish();
  settle_task(model, options.task);
  return model;
}

/// The network in the metadata also has the names, the loss and the training settings. It counts
/// only if it exports as this very graph, because other tools edit graphs and keep their metadata.
std::optional<Graph> own_network(const OnnxModel& file, const ImportOptions& options) {
  const auto text = file.metadata.find(network_key);
  if (text == file.metadata.end()) return std::nullopt;
  try {
    Graph graph(NetworkConfig::from_json(text->second));
    if (options.task) (void)graph.task().as(*options.task);  // another task needs another loss
    const OnnxModel expected = onnx_graph_of(graph);
    const auto is_kept = [&](const auto& constant) {
      const auto found = file.initialisers.find(constant.first);
      return found != file.initialisers.end() && found->second == constant.second;
    };
    if (file.opset == expected.opset && file.inputs == expected.inputs &&
        file.outputs == expected.outputs && file.nodes == expected.nodes &&
        std::ranges::all_of(expected.initialisers, is_kept) && graph.dtype() == DType::float32 &&
        options.input.value_or(graph.input()) == graph.input()) {
      return graph;
    }
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// Other tools may use the same keys for something else, which is no reason to fail.
template <class T, class Check>
void restore(const OnnxModel& file, const char* key, T& target, Findings& findings,
             const Check& check) {
  const auto text = file.metadata.find(key);
  if (text == file.metadata.end()) return;
  try {
    T value = read_fields<T>(parse_json(text->second), key);
    check(value);
    target = std::move(value);
  } catch (const InputError& error) {
    findings.notice(fmt::format("the metadata's {} is left out: {}", key, error.what()));
  }
}

Model model_of(OnnxModel file, const ImportOptions& options, Findings& findings) {
  check_ports(file);
  if (file.opset > newest_known_opset) {
    findings.notice(fmt::format(
        "the file has opset {}, and Lamina knows them up to {}; its operators are read as in that "
        "one, so compare some outputs with the original's",
        file.opset, newest_known_opset));
  }
  Model model;
  if (const std::optional<Graph> graph = own_network(file, options)) {
    model.network = graph->config();
    model.tensors = take_parameters(*graph, file.initialisers);
    model.class_names = numbered_classes(graph->task().classes());
    TaskKind task{};
    restore(file, task_key, task, findings,
            [&](TaskKind kind) { model.task = graph->task().as(kind).kind(); });
    if (options.task) model.task = options.task;
  } else {
    model = translate_graph(file, options, findings);
  }
  restore(file, class_names_key, model.class_names, findings, [&](const auto& names) {
    require(names.size() == model.class_names.size(), "it is not one name for each class");
  });
  restore(file, preprocessing_key, model.preprocessing, findings, [&](const Preprocessing& steps) {
    if (steps.images) check_fit(*steps.images, model.network.input);
    require(
        !steps.table || !steps.table->label_scaling || !Task(model.network).gives_probabilities(),
        "it scales a number, and the network gives probabilities");
    if (steps.table) check_fit(*steps.table, model.network.input);
  });
  return model;
}

}  // namespace
}  // namespace lamina::converters

namespace lamina {

Conversion import_onnx(const std::filesystem::path& onnx, const std::filesystem::path& model,
                       const ImportOptions& options) {
  converters::Findings findings;
  Model imported = naming(onnx.string(), [&] {
    return converters::model_of(converters::read_onnx(onnx), options, findings);
  });
  return converters::write_converted(std::move(imported), model, options.stored_as, findings);
}

}  // namespace lamina
