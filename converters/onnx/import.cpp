#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include "converters/model_output.hpp"
#include "converters/onnx/ending.hpp"
#include "converters/onnx/export.hpp"
#include "converters/onnx/folding.hpp"
#include "converters/onnx/geometry.hpp"
#include "converters/onnx/graph_preprocessing.hpp"
#include "converters/onnx/input_layouts.hpp"
#include "converters/onnx/repairs.hpp"
#include "converters/onnx/selection.hpp"
#include "converters/onnx/simplify.hpp"
#include "converters/onnx/table.hpp"
#include "converters/onnx/translation.hpp"
#include "converters/preprocessing.hpp"
#include "converters/task.hpp"
#include "core/limits.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/data_fit.hpp"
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
                                                    "GroupNormalization",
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
  for (const Node& node : file.nodes) {
    require(!node.outputs.empty(), "a node has no output; export the model again");
  }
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
  const Tensor* constant = state.constants.find(node.input(0));
  const Sizes sizes =
      constant != nullptr ? sizes_of(constant->shape()) : state.movable(node).view.sizes;
  const Index rank = std::ssize(sizes);
  const auto bound = [&](std::string_view key, Index fallback) {
    const Index axis = node.get(key, fallback);
    return std::clamp<Index>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const Index start = bound("start", 0);
  return Tensor(TensorView({std::max<Index>(bound("end", rank) - start, 0)}, sizes.data() + start));
}

[[noreturn]] void fail_as_unknown_operator(const Translation& state, const Node& node) {
  // Exporters apply these to sizes. If the sizes come from a refused node, that one is at fault.
  if (can_fold(node.op)) state.require_inputs(node, 0);
  const auto input = state.flows.find(node.input(0));
  if (input != state.flows.end() && input->second.are_ids) {
    throw InputError(
        "it computes with the ids, as a mask of padding does; export the model without that, and "
        "give Lamina the lengths instead");
  }
  static const std::map<std::string_view, std::string_view> hints{
      {"DepthToSpace", "; a ConvTranspose2d can do the work of a convolution and a PixelShuffle"},
      {"If",
       "; PyTorch writes it for squeeze(dim) where sizes are free, so use flatten(1), or export "
       "with fixed steps"},
      {"LogSoftmax", "; it is taken only at the end of a graph"},
      {"Loop", "; for an EmbeddingBag, use an Embedding and its mean"}};
  const auto hint = hints.find(node.op);
  throw InputError(
      fmt::format("Lamina has no such layer{}", hint == hints.end() ? "" : hint->second));
}

void translate(Translation& state, const Node& node, const Readers& readers) {
  if (node.op == "Shape") {
    return state.constants.add(node.outputs.front(), shape_as_constant(state, node));
  }
  if (state.constants.has_all_inputs(node) && state.constants.fold(node)) return;
  const OperatorRow* row = onnx_table().import_for(node);
  if (row == nullptr) fail_as_unknown_operator(state, node);
  for (std::size_t i = row->outputs; i < node.outputs.size(); ++i) {
    require(!readers.contains(node.outputs[i]),
            node.op == "LSTM"
                ? "the graph reads its cell state, and Lamina gives only the hidden one"
                : "the graph reads more than its first output");
  }
  std::vector<Flow> results = row->translate(state, node);
  for (std::size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
    const auto count = readers.find(node.outputs[i]);
    if (count == readers.end()) continue;
    results[i].is_shared = results[i].is_shared || count->second > 1;
    state.flows[node.outputs[i]] = std::move(results[i]);
  }
}

/// Most nodes read a reshaped or a padded value as it is. The others get a layer that gives it.
void translate_or_retry(Translation& state, const Node& node, const Readers& readers) {
  try {
    translate(state, node, readers);
  } catch (const InputError&) {
    if (!add_waiting_layers(state, node)) throw;
    translate(state, node, readers);
  }
}

/// For a node that was refused, and whose output is like its input.
std::optional<Flow> stand_in_for(Translation& state, const Node& node) {
  const auto input = state.flows.find(node.input(0));
  if (!keeps_shape(node.op) || input == state.flows.end()) return std::nullopt;
  const Flow& x = input->second;
  if (x.scores || x.are_ids) return std::nullopt;
  const Shape shape = state.draft.shape_of(x.layer);
  const View whole = View::of(shape, state.batch);
  if (product(x.view.sizes) != product(whole.sizes)) return std::nullopt;
  return Flow{state.draft.add_stand_in(shape), x.view};
}

/// How well a reading of the input fits the graph. More is better.
struct Fit {
  Index nodes_taken = 0;
  /// Less one for each refusal that may be the reading's own fault.
  Index credit = 0;

  friend auto operator<=>(const Fit&, const Fit&) = default;
};

/// A node that is refused leaves a stand-in where its output's
/// shape is known, so that the nodes after it are checked too.
void translate_or_refuse(Translation& state, const Node& node, const Readers& readers, Fit& fit) {
  std::optional<Flow> stand_in;
  try {
    translate_or_retry(state, node, readers);
    ++fit.nodes_taken;
    return;
  } catch (const InputRefused&) {
    stand_in.reset();  // the node that gives its input has been named already
  } catch (const ShapedRefusal& refusal) {
    state.findings.refuse(place_of(node), refusal.what());
    if (refusal.output().elements() <= limits::example_values) {
      stand_in = state.output_of(state.draft.add_stand_in(refusal.output()));
    }
  } catch (const InputError& error) {
    state.findings.refuse(place_of(node), error.what());
    stand_in = stand_in_for(state, node);
    if (dynamic_cast<const AxesRefusal*>(&error) != nullptr) --fit.credit;
  }
  state.refused.insert(node.outputs.begin() + (stand_in ? 1 : 0), node.outputs.end());
  state.refused.erase("");
  if (stand_in) state.flows[node.outputs.front()] = std::move(*stand_in);
}

/// A graph whose nodes are ready to be translated, under any reading of its input.
struct SimplifiedGraph {
  const OnnxModel& file;
  ElementType type;
  Constants constants;
  Readers readers;
};

/// One way to translate a graph.
struct Reading {
  InputLayout layout;
  Reshaping reshaping;
};

/// A reshape layer would make almost any layout fit, so one that needs none goes first. The last
/// resort is for reshapes that nodes rearrange further before any layer reads them.
std::vector<Reading> readings_of(const Port& input, const std::optional<Shape>& given) {
  const std::vector<InputLayout> layouts = input_layouts(input, given);
  std::vector<Reading> readings;
  for (const InputLayout& layout : layouts) {
    if (layouts.size() > 1) readings.push_back({layout, Reshaping::none});
  }
  for (const Reshaping reshaping : {Reshaping::needed, Reshaping::all}) {
    for (const bool keeps_rank : {true, false}) {
      for (const InputLayout& layout : layouts) {
        if (keeps_rank != (layout.example.rank() + 1 == layout.view.sizes.size())) continue;
        readings.push_back({layout, reshaping});
      }
    }
  }
  return readings;
}

Model translate_as(const SimplifiedGraph& graph, const Reading& reading,
                   std::optional<TaskKind> task, Findings& findings, Fit& fit) {
  const InputLayout& layout = reading.layout;
  const Port& input = graph.file.inputs.front();
  const bool is_wide = graph.type == ElementType::float64;
  Translation state{.draft = {layout.example, is_wide ? DType::float64 : DType::float32},
                    .constants = graph.constants,
                    .findings = findings,
                    .opset = graph.file.opset,
                    .batch = layout.view.count(Role::batch),
                    .may_reshape_input = layout.is_flat,
                    .takes_sequences = !layout.is_flat,
                    .has_free_steps = layout.has_free_steps,
                    .reshaping = reading.reshaping};
  if (!is_wide && graph.type != ElementType::float32) state.notice_half_precision();
  if (!layout.notice.empty()) findings.notice(layout.notice);
  if (layout.passes_over_steps) {
    findings.notice(
        fmt::format("the file fixes its input as {}, so the model has that and not the given "
                    "steps; it still takes other lengths, if its layers allow",
                    to_string(layout.example)));
  }
  state.flows[input.name] = {.view = layout.view, .are_ids = !is_floating(input.type)};
  for (const Node& node : graph.file.nodes) {
    translate_or_refuse(state, node, graph.readers, fit);
    check_layer_count(state.draft.last() + 1);
    state.constants.check_growth();
  }
  state.notice_training_nodes();
  findings.throw_refusals("export the model without them");
  const Index last = end_network(state, graph.file.outputs.front().name, task);
  Model model = std::move(state.draft).finish(last, findings);
  settle_task(model, task);
  choose_updater(model, findings);
  return model;
}

/// If no reading of the input works, the one that fits best has the faults worth showing.
Model translate_graph(OnnxModel& file, const ImportOptions& options, Findings& findings) {
  const Port& input = file.inputs.front();
  const Port& output = file.outputs.front();
  const std::vector<Reading> readings = readings_of(input, options.input);
  SimplifiedGraph graph{file, ElementType::float32, Constants(std::move(file.initialisers)), {}};
  for (const ElementType type : {output.type, input.type}) {
    if (is_floating(type)) graph.type = type;
  }
  simplify(file.nodes, graph.constants, input.name, graph.type);
  graph.readers = keep_needed(file.nodes, output.name);
  take_final_logarithm_off(file.nodes, findings);
  check_folded_biases(file.nodes, graph.constants, findings);

  std::string faults;
  Fit best{-1};
  for (const Reading& reading : readings) {
    Findings attempt = findings;
    Fit fit;
    try {
      Model model = translate_as(graph, reading, options.task, attempt, fit);
      findings = std::move(attempt);
      return model;
    } catch (const InputError& error) {
      if (reading.reshaping != Reshaping::needed || fit <= best) continue;
      faults = error.what();
      best = fit;
    }
  }
  throw InputError(faults);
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

Model model_of(OnnxModel file, ImportOptions options, Findings& findings) {
  check_ports(file);
  if (!options.task && unscales_label(file)) options.task = TaskKind::regression;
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
  restore(file, preprocessing_key, model.preprocessing, findings,
          [&](const Preprocessing& steps) { check_fit(steps, Graph(model.network)); });
  return model;
}

}  // namespace
}  // namespace lamina::converters

namespace lamina {

Conversion import_onnx(const std::filesystem::path& onnx, const std::filesystem::path& model,
                       const ImportOptions& options) {
  converters::Findings findings(options.for_fine_tuning);
  Model imported = naming(onnx.string(), [&] {
    return converters::model_of(converters::read_onnx(onnx), options, findings);
  });
  if (options.for_fine_tuning) converters::take_preprocessing_beside(onnx, imported, findings);
  return converters::write_converted(std::move(imported), model, options.stored_as, findings);
}

}  // namespace lamina
