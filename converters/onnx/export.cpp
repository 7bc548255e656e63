#include "converters/onnx/export.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include "converters/findings.hpp"
#include "converters/onnx/graph_preprocessing.hpp"
#include "converters/onnx/table.hpp"
#include "data/data_fields.hpp"
#include "layers/builtin/window.hpp"
#include "nn/config/config_json.hpp"

namespace lamina::converters {
namespace {

/// The oldest whose Softmax runs along one axis. The older it is, the more runtimes take it.
constexpr Index opset = 13;

Port port_of(const std::string& name, const Shape& example, bool has_free_steps) {
  Port port{.name = name, .sizes = {free_size}};
  for (const Index size : example) port.sizes.push_back(size);
  if (has_free_steps) port.sizes.back() = free_size;
  return port;
}

bool takes_any_length(const Graph& graph) {
  return graph.steps() > 0 && graph.first_reaching(StepReach::fixed_steps) == nullptr;
}

void notice_what_is_left(const Graph& graph, const Preprocessing& steps,
                         std::vector<std::string>& notices) {
  std::ranges::move(steps_left_to_user(graph, steps), std::back_inserter(notices));
  if (takes_any_length(graph)) {
    notices.emplace_back(
        "the graph takes no lengths, and would read padding as steps; give it batches whose "
        "sequences have one length");
  }
}

/// Returns the name of the layer's output.
std::string write_layer(LayerWriter writer) {
  const Layer& layer = writer.layer();
  const LayerExport write = onnx_table().layer(layer.built_in_type()).write;
  if (write == nullptr) {
    throw InputError(fmt::format("it is a program's own type of {}, which has no ONNX operator",
                                 layer.loss ? "loss" : "layer"));
  }
  return write_activation(writer, write(writer));
}

}  // namespace

OnnxModel onnx_graph_of(const Graph& graph) {
  const Layer& last = graph.layers().back();
  const bool is_free = takes_any_length(graph);
  OnnxModel model{.opset = opset,
                  .inputs = {port_of("input", graph.input(), is_free)},
                  .outputs = {port_of("output", last.output_shape, is_free && last.output_steps)}};
  if (graph.vocabulary() > 0) model.inputs.front().type = ElementType::int64;
  UniqueNames names;
  Findings findings;
  Names values(graph.layers().size());
  for (const Layer& layer : graph.layers()) {
    Names inputs;
    inputs.reserve(layer.inputs.size());
    for (const Index source : layer.inputs) {
      inputs.push_back(source == network_input ? "input" : values[source]);
    }
    findings.attempt(place_of(layer),
                     [&] { values[layer.index] = write_layer({layer, inputs, model, names}); });
  }
  findings.throw_refusals("build the network from built-in layers");
  // A network of a loss layer alone may compute nothing, but a graph needs a node for its output.
  if (model.nodes.empty()) LayerWriter(last, {}, model, names).node("Identity", {"input"});
  model.nodes.back().outputs = {"output"};
  return model;
}

NamedTensors take_parameters(const Graph& graph, NamedTensors& tensors) {
  NamedTensors parameters;
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      const std::string name = tensor_name(layer, spec);
      Tensor& tensor = tensors[name];
      if (tensor.shape() != spec.shape) {
        throw InputError(
            fmt::format("\"{}\" is {} in the file, but {} in its network; save it again",
                        printable(name), to_string(tensor.shape()), to_string(spec.shape)));
      }
      parameters[name] =
          tensor.dtype() == DType::float32 ? std::move(tensor) : Tensor(tensor, DType::float32);
    }
  }
  return parameters;
}

}  // namespace lamina::converters

namespace lamina {

Conversion export_onnx(const std::filesystem::path& model, const std::filesystem::path& onnx,
                       const ExportOptions& options) {
  using namespace converters;
  Model source = read_model(model);
  Conversion result{source.network};
  if (std::exchange(result.network.dtype, DType::float32) == DType::float64) {
    result.notices.emplace_back(
        "the float64 model is exported as float32, as ONNX Runtime has no float64 convolution");
  }
  OnnxModel target = naming(model.string(), [&] {
    const Graph graph(result.network);
    OnnxModel filled = onnx_graph_of(graph);
    filled.initialisers.merge(take_parameters(graph, source.tensors));
    if (options.with_preprocessing) {
      std::ranges::move(include_preprocessing(graph, source.preprocessing, filled),
                        std::back_inserter(result.notices));
    }
    notice_what_is_left(graph, source.preprocessing, result.notices);
    return filled;
  });
  Json preprocessing;
  write_fields(source.preprocessing, preprocessing);
  target.metadata = {{class_names_key, dump_json(source.class_names)},
                     {preprocessing_key, dump_json(preprocessing)},
                     {network_key, result.network.to_json()}};
  if (source.task) target.metadata[converters::task_key] = dump_json(to_string(*source.task));
  write_onnx(onnx, std::move(target));
  return result;
}

}  // namespace lamina
