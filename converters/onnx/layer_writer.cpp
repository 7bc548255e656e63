#include "converters/onnx/layer_writer.hpp"

namespace lamina::converters {

std::string tensor_name(const Layer& layer, const ParameterSpec& spec) {
  return layer.name + "." + spec.name;
}

Names LayerWriter::with_parameters(const std::string& x) const {
  Names inputs{x};
  for (const ParameterSpec& spec : layer_.parameters) inputs.push_back(tensor_name(layer_, spec));
  return inputs;
}

std::string LayerWriter::node(const std::string& op, Names inputs, Attributes attributes,
                              std::size_t output) {
  std::string name = names_.claim(layer_.name + "/" + op);
  Names outputs(output);
  outputs.push_back(name);
  model_.nodes.push_back({op, std::move(inputs), std::move(outputs), std::move(attributes), name});
  return name;
}

std::string LayerWriter::by_channel(const std::string& op, const std::string& x,
                                    std::string_view name) {
  Sizes shape(layer_.output_shape.rank(), 1);
  shape[0] = layer_.output_shape[0];
  return node(op, {x, node("Reshape", {parameter(name), list(shape)})});
}

std::string LayerWriter::constant(Tensor values) {
  std::string name = names_.claim(layer_.name + "/constant");
  model_.initialisers[name] = std::move(values);
  return name;
}

std::string LayerWriter::scalar(double value) {
  return constant({TensorView({}, &value), DType::float32});
}

}  // namespace lamina::converters
