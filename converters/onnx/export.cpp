#include "converters/onnx/export.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numbers>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include <lamina/layers.hpp>
#include "converters/draft.hpp"
#include "converters/findings.hpp"
#include "data/data_fields.hpp"
#include "layers/builtin/window.hpp"
#include "nn/config/config_json.hpp"

namespace lamina::converters {
namespace {

/// The oldest whose Softmax runs along one axis. The older it is, the more runtimes take it.
constexpr Index opset = 13;

using Names = std::vector<std::string>;
using Attributes = decltype(Node::attributes);

std::string tensor_name(const Layer& layer, const ParameterSpec& spec) {
  return layer.name + "." + spec.name;
}

Port port_of(const std::string& name, const Shape& example) {
  Port port{.name = name, .sizes = {free_size}};
  for (const Index size : example) port.sizes.push_back(size);
  return port;
}

Attributes window_attributes(const Window& window) {
  const auto& [rows, columns] = window;
  return {{"kernel_shape", Sizes{rows.kernel, columns.kernel}},
          {"strides", Sizes{rows.stride, columns.stride}},
          {"pads", Sizes{rows.before, columns.before, rows.after, columns.after}}};
}

/// Writes the nodes of one layer. Its functions take and return the names of values.
class LayerWriter {
 public:
  LayerWriter(const Layer& layer, OnnxModel& model, UniqueNames& names)
      : layer_(layer), model_(model), names_(names) {}

  std::string write(const Names& inputs) { return activate(operate(inputs)); }

 private:
  template <class... Types>
  [[nodiscard]] bool is() const {
    return ((layer_.config.type() == Types::type) || ...);
  }

  std::string node(const std::string& op, Names inputs, Attributes attributes = {}) {
    std::string name = names_.claim(layer_.name + "/" + op);
    model_.nodes.push_back({op, std::move(inputs), {name}, std::move(attributes), name});
    return name;
  }

  std::string constant(Tensor values) {
    std::string name = names_.claim(layer_.name + "/constant");
    model_.initialisers[name] = std::move(values);
    return name;
  }

  std::string scalar(double value) { return constant({TensorView({}, &value), DType::float32}); }

  [[nodiscard]] Names with_parameters(const std::string& x) const {
    Names inputs{x};
    for (const ParameterSpec& spec : layer_.parameters) inputs.push_back(tensor_name(layer_, spec));
    return inputs;
  }

  std::string operate(const Names& inputs) {
    const std::string& x = inputs.front();
    if (is<Conv2D, DepthwiseConv2D>()) return convolution(x);
    if (is<Dense, Output>()) return dense(x);
    if (is<BatchNorm>()) return batch_norm(x);
    if (is<LRN>()) return lrn(x);
    if (is<Pool2D>()) return pool(x);
    if (is<GlobalPool>()) return global_pool(x);
    if (is<Dropout>()) return node("Dropout", {x, scalar(layer_.settings<Dropout>().rate)});
    if (is<Add>()) return node(inputs.size() == 2 ? "Add" : "Sum", inputs);
    if (is<Concat>()) return join(inputs, 1);
    if (is<TileAssembly>()) return tiles(inputs);
    if (is<ActivationLayer>()) return x;
    throw InputError("it is a program's own type of layer, which has no ONNX operator");
  }

  std::string convolution(const std::string& x) {
    Attributes attributes = window_attributes(window_of(layer_));
    attributes["dilations"] =
        Sizes{window_of(layer_).rows.dilation, window_of(layer_).columns.dilation};
    attributes["group"] = layer_.input_shape()[0] / layer_.parameters.front().shape[1];
    return node("Conv", with_parameters(x), std::move(attributes));
  }

  std::string dense(const std::string& x) {
    const std::string rows = layer_.input_shape().rank() == 1 ? x : node("Flatten", {x});
    return node("Gemm", with_parameters(rows), {{"transB", Index{1}}});
  }

  std::string batch_norm(const std::string& x) {
    const auto& settings = layer_.settings<BatchNorm>();
    return node("BatchNormalization", with_parameters(x),
                {{"epsilon", static_cast<float>(settings.eps)},
                 {"momentum", static_cast<float>(settings.decay)}});
  }

  // Runtimes take LRN only on images, and only with an alpha and a beta above 0.
  std::string lrn(const std::string& x) {
    const auto& [k, n, alpha, beta] = layer_.settings<LRN>();
    if (alpha == 0 || beta == 0) return node("Mul", {x, scalar(std::pow(k, -beta))});
    const Attributes attributes{{"size", n},
                                {"alpha", static_cast<float>(alpha * static_cast<double>(n))},
                                {"beta", static_cast<float>(beta)},
                                {"bias", static_cast<float>(k)}};
    if (layer_.input_shape().rank() == 3) return node("LRN", {x}, attributes);
    const std::string image = node("Unsqueeze", {x, constant(Tensor({2}, Sizes{2, 3}))});
    return node("Flatten", {node("LRN", {image}, attributes)});
  }

  std::string pool(const std::string& x) {
    const auto& settings = layer_.settings<Pool2D>();
    Attributes attributes = window_attributes(window_of(layer_));
    if (settings.mode == PoolMode::max) return node("MaxPool", {x}, std::move(attributes));
    attributes["count_include_pad"] = Index{settings.count_padding};
    return node("AveragePool", {x}, std::move(attributes));
  }

  std::string global_pool(const std::string& x) {
    const bool is_max = layer_.settings<GlobalPool>().mode == PoolMode::max;
    return node("Flatten", {node(is_max ? "GlobalMaxPool" : "GlobalAveragePool", {x})});
  }

  std::string join(const Names& parts, Index axis) {
    return parts.size() == 1 ? parts.front() : node("Concat", parts, {{"axis", axis}});
  }

  std::string tiles(const Names& inputs) {
    const Index columns = layer_.settings<TileAssembly>().columns;
    Names rows;
    for (auto first = inputs.begin(); first != inputs.end(); first += columns) {
      rows.push_back(join(Names(first, first + columns), 3));
    }
    return join(rows, 2);
  }

  std::string gelu(const std::string& x) {
    const std::string erf = node("Erf", {node("Div", {x, scalar(std::numbers::sqrt2)})});
    return node("Mul", {node("Mul", {x, node("Add", {erf, scalar(1)})}), scalar(0.5)});
  }

  // ONNX's defaults for LeakyRelu, Elu and Selu are our constants.
  std::string activate(const std::string& x) {
    switch (layer_.activation) {
      case Activation::identity: break;
      case Activation::relu: return node("Relu", {x});
      case Activation::relu6: return node("Clip", {x, scalar(0), scalar(6)});
      case Activation::leaky_relu: return node("LeakyRelu", {x});
      case Activation::elu: return node("Elu", {x});
      case Activation::selu: return node("Selu", {x});
      case Activation::gelu: return gelu(x);
      case Activation::swish: return node("Mul", {x, node("Sigmoid", {x})});
      case Activation::softplus: return node("Softplus", {x});
      case Activation::sigmoid: return node("Sigmoid", {x});
      case Activation::tanh: return node("Tanh", {x});
      case Activation::softmax: return node("Softmax", {x}, {{"axis", Index{1}}});
    }
    return x;
  }

  const Layer& layer_;
  OnnxModel& model_;
  UniqueNames& names_;
};

}  // namespace

OnnxModel onnx_graph_of(const Graph& graph) {
  OnnxModel model{.opset = opset,
                  .inputs = {port_of("input", graph.input())},
                  .outputs = {port_of("output", {graph.classes()})}};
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
                     [&] { values[layer.index] = LayerWriter(layer, model, names).write(inputs); });
  }
  findings.throw_refusals("build the network from built-in layers");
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

Conversion export_onnx(const std::filesystem::path& model, const std::filesystem::path& onnx) {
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
    return filled;
  });
  Json preprocessing;
  write_fields(source.preprocessing, preprocessing);
  target.metadata = {{class_names_key, dump_json(source.class_names)},
                     {preprocessing_key, dump_json(preprocessing)},
                     {network_key, result.network.to_json()}};
  write_onnx(onnx, std::move(target));
  return result;
}

}  // namespace lamina
