#include "converters/onnx/file.hpp"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "converters/draft.hpp"
#include "converters/onnx/part_count.hpp"
#include "core/element_format.hpp"
#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina::converters {
namespace {

namespace fs = std::filesystem;
using Kind = ElementFormat::Kind;

std::optional<ElementFormat> format_of(ElementType type) {
  switch (type) {
    case ElementType::float32: return ElementFormat{Kind::floating, 4};
    case ElementType::float64: return ElementFormat{Kind::floating, 8};
    case ElementType::float16:
    case ElementType::bfloat16: return ElementFormat{Kind::floating, 2};
    case ElementType::boolean:
    case ElementType::uint8: return ElementFormat{Kind::unsigned_integer, 1};
    case ElementType::int8: return ElementFormat{Kind::signed_integer, 1};
    case ElementType::int32: return ElementFormat{Kind::signed_integer, 4};
    case ElementType::int64: return ElementFormat{Kind::signed_integer, 8};
  }
  return std::nullopt;
}

template <class T>
std::string bytes_in(const google::protobuf::RepeatedField<T>& values, std::size_t width) {
  std::string bytes(values.size() * width, '\0');
  for (int i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * width], &values[i], width);
  return bytes;
}

/// Takes the values out of the message, so that a large model is not in memory twice.
std::string take_bytes(onnx::TensorProto& proto, const ElementFormat& format) {
  if (proto.has_raw_data()) return std::exchange(*proto.mutable_raw_data(), {});
  switch (static_cast<ElementType>(proto.data_type())) {
    case ElementType::float32: return bytes_in(proto.float_data(), format.bytes);
    case ElementType::float64: return bytes_in(proto.double_data(), format.bytes);
    case ElementType::int64: return bytes_in(proto.int64_data(), format.bytes);
    default: return bytes_in(proto.int32_data(), format.bytes);
  }
}

void check_length(std::uint64_t found, std::uint64_t wanted, const Shape& shape) {
  if (found == wanted) return;
  throw InputError(fmt::format("its shape {} needs {} bytes, but it has {}; export it again",
                               to_string(shape), wanted, found));
}

std::uint64_t parse_count(const std::string& text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw InputError(
        fmt::format("\"{}\" is not a number of bytes; export it again", printable(text)));
  }
  return count;
}

Tensor decode(const std::string& bytes, const Shape& shape, ElementType type) {
  if (type != ElementType::bfloat16) {
    return read_tensor(shape, *format_of(type), [&](std::span<std::byte> to) {
      std::ranges::copy(std::as_bytes(std::span(bytes)), to.begin());
    });
  }
  Tensor tensor(shape);  // a bfloat16 is the upper half of a float32
  for (Index i = 0; i < tensor.size(); ++i) {
    std::memcpy(&tensor.bytes()[4 * i + 2], &bytes[2 * i], 2);
  }
  return tensor;
}

/// The folder that the model is named in, and the one that it lies in. They differ if it is a link,
/// as in Hugging Face's cache, where all files lead into blobs/.
std::array<fs::path, 2> folders_of(const fs::path& model) {
  std::error_code ignored;  // the model has been opened
  return {fs::canonical(fs::absolute(model).parent_path(), ignored),
          fs::canonical(model, ignored).parent_path()};
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path way = path.lexically_relative(folder);
  return !way.empty() && *way.begin() != "..";
}

class TensorReader {
 public:
  explicit TensorReader(const fs::path& model) : folders_(folders_of(model)) {}

  std::optional<Tensor> read(onnx::TensorProto& proto) {
    const auto type = static_cast<ElementType>(proto.data_type());
    const std::optional<ElementFormat> format = format_of(type);
    if (!format) return std::nullopt;
    return naming(fmt::format("the tensor \"{}\"", printable(proto.name())), [&] {
      const Shape shape(Sizes(proto.dims().begin(), proto.dims().end()));
      budget_.spend(shape, format->dtype());
      const std::size_t wanted = shape.elements() * format->bytes;
      const std::string bytes = proto.data_location() == onnx::TensorProto::EXTERNAL
                                    ? read_external(proto, wanted, shape)
                                    : take_bytes(proto, *format);
      check_length(bytes.size(), wanted, shape);
      return decode(bytes, shape, type);
    });
  }

 private:
  /// Links are followed first, because one may lead anywhere.
  [[nodiscard]] fs::path locate(const fs::path& location) const {
    for (const fs::path& folder : folders_) {
      std::error_code error;
      fs::path path = fs::weakly_canonical(folder / location, error);
      const auto holds_it = [&](const fs::path& own) { return is_within(path, own); };
      if (location.is_absolute() || (!error && std::ranges::none_of(folders_, holds_it))) {
        throw InputError("it is outside the model's folder; put the file itself beside the model");
      }
      if (!error && fs::is_regular_file(path, error)) return path;
    }
    throw InputError("there is no such file; put it beside the model");
  }

  [[nodiscard]] std::string read_external(const onnx::TensorProto& proto, std::size_t wanted,
                                          const Shape& shape) const {
    std::map<std::string, std::string> entries{{"offset", "0"}, {"length", std::to_string(wanted)}};
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    check_length(parse_count(entries["length"]), wanted, shape);
    const std::uint64_t offset = parse_count(entries["offset"]);
    return naming(fmt::format("its data in \"{}\"", printable(entries["location"])), [&] {
      InputFile file(locate(entries["location"]));
      if (offset > file.size() || wanted > file.size() - offset) {
        throw InputError("the file is cut short; copy it again");
      }
      // Nothing has been read yet, so the stream has no buffer that the move would leave behind.
      lseek(file.descriptor(), static_cast<off_t>(offset), SEEK_SET);
      std::string bytes(wanted, '\0');
      file.read(std::as_writable_bytes(std::span(bytes)));
      return bytes;
    });
  }

  std::array<fs::path, 2> folders_;
  WeightBudget budget_;
};

Attribute read_attribute(onnx::AttributeProto& proto, TensorReader& tensors) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT: return Index{proto.i()};
    case onnx::AttributeProto::FLOAT: return proto.f();
    case onnx::AttributeProto::STRING: return proto.s();
    case onnx::AttributeProto::STRINGS: return fmt::format("{}", fmt::join(proto.strings(), ","));
    case onnx::AttributeProto::INTS: return Sizes(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return Tensor(TensorView({proto.floats_size()}, proto.floats().data()));
    case onnx::AttributeProto::TENSOR:
      if (auto tensor = tensors.read(*proto.mutable_t())) return std::move(*tensor);
      return {};
    default: return {};
  }
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Node read_node(onnx::NodeProto& proto, TensorReader& tensors) {
  // An input's name is copied to all that read it through an Identity.
  if (std::ranges::any_of(proto.input(),
                          [](const auto& name) { return name.size() > limits::name_bytes; })) {
    throw InputError(
        fmt::format("a value's name is past the limit of {} bytes", limits::name_bytes));
  }
  Node node{
      .op = is_standard(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type(),
      .inputs = {proto.input().begin(), proto.input().end()},
      .outputs = {proto.output().begin(), proto.output().end()},
      .name = proto.name()};
  for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
    node.attributes[attribute.name()] = read_attribute(attribute, tensors);
  }
  return node;
}

std::vector<Node> read_body(onnx::NodeProto& proto, TensorReader& tensors) {
  std::vector<Node> body;
  for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
    if (attribute.name() != "body") continue;
    for (onnx::NodeProto& inner : *attribute.mutable_g()->mutable_node()) {
      body.push_back(read_node(inner, tensors));
    }
  }
  return body;
}

Port read_port(const onnx::ValueInfoProto& proto) {
  const auto& tensor = proto.type().tensor_type();
  Port port{proto.name(), static_cast<ElementType>(tensor.elem_type())};
  for (const auto& axis : tensor.shape().dim()) {
    port.sizes.push_back(axis.dim_value() > 0 ? axis.dim_value() : free_size);
  }
  return port;
}

void read_graph(onnx::GraphProto& graph, TensorReader tensors, OnnxModel& model) {
  if (graph.node_size() > limits::onnx_nodes) {
    throw InputError(fmt::format("the graph is past the limit of {} nodes", limits::onnx_nodes));
  }
  for (onnx::TensorProto& proto : *graph.mutable_initializer()) {
    if (auto tensor = tensors.read(proto)) model.initialisers[proto.name()] = std::move(*tensor);
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    model.nodes.push_back(read_node(node, tensors));
    model.nodes.back().body = read_body(node, tensors);
  }
  for (const auto& input : graph.input()) {
    if (!model.initialisers.contains(input.name())) model.inputs.push_back(read_port(input));
  }
  for (const auto& output : graph.output()) model.outputs.push_back(read_port(output));
}

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto) {
  constexpr ElementType types[] = {ElementType::float32, ElementType::float64, ElementType::int64,
                                   ElementType::uint8};
  proto.set_data_type(static_cast<int>(types[static_cast<std::size_t>(tensor.dtype())]));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.set_raw_data(tensor.bytes().data(), tensor.bytes().size());
}

void write_attribute(const Attribute& attribute, onnx::AttributeProto& proto) {
  if (const auto* integer = std::get_if<Index>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* number = std::get_if<float>(&attribute)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*number);
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* sizes = std::get_if<Sizes>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(sizes->begin(), sizes->end());
  } else if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
    proto.set_type(onnx::AttributeProto::TENSOR);
    write_tensor(*tensor, *proto.mutable_t());
  }
}

void write_node(const Node& node, onnx::NodeProto& proto) {
  proto.set_op_type(node.op);
  proto.set_name(node.name);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [key, value] : node.attributes) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(key);
    write_attribute(value, attribute);
  }
  if (node.body.empty()) return;
  onnx::AttributeProto& body = *proto.add_attribute();
  body.set_name("body");
  body.set_type(onnx::AttributeProto::GRAPH);
  for (const Node& inner : node.body) write_node(inner, *body.mutable_g()->add_node());
}

void write_port(const Port& port, onnx::ValueInfoProto& proto) {
  proto.set_name(port.name);
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(port.type));
  for (const Index size : port.sizes) {
    auto& axis = *tensor.mutable_shape()->add_dim();
    const std::string name = tensor.shape().dim_size() == 1 ? "batch" : port.name + "_steps";
    size == free_size ? axis.set_dim_param(name) : axis.set_dim_value(size);
  }
}

void write_graph(OnnxModel& model, onnx::GraphProto& graph) {
  graph.set_name("network");
  for (const Port& input : model.inputs) write_port(input, *graph.add_input());
  for (const Port& output : model.outputs) write_port(output, *graph.add_output());
  for (const Node& node : model.nodes) write_node(node, *graph.add_node());
  for (auto& [name, tensor] : model.initialisers) {
    onnx::TensorProto& proto = *graph.add_initializer();
    proto.set_name(name);
    write_tensor(std::exchange(tensor, {}), proto);
  }
}

}  // namespace

bool is_floating(ElementType type) {
  const std::optional<ElementFormat> format = format_of(type);
  return format && format->kind == Kind::floating;
}

double as_written(float stored) {
  if (std::isnan(stored)) throw InputError("one of its settings is not a number");
  const std::string text = fmt::format("{}", stored);
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

void Node::fail_as_mistyped(std::string_view key) {
  throw InputError(fmt::format("its attribute {} holds the wrong kind of value", key));
}

OnnxModel read_onnx(const fs::path& path) {
  const InputFile file(path);
  if (file.size() > limits::onnx_bytes) {
    throw InputError("the file is past ONNX's limit of 2 GiB; export it with external data");
  }
  check_part_count(path, *onnx::ModelProto::descriptor());
  onnx::ModelProto proto;
  OnnxModel model;
  const bool is_parsed = proto.ParseFromFileDescriptor(file.descriptor());
  for (const auto& opset : proto.opset_import()) {
    if (is_standard(opset.domain())) model.opset = opset.version();
  }
  if (!is_parsed || !proto.has_graph() || proto.opset_import().empty()) {
    throw InputError("it is not an ONNX model, or is cut short; copy or export it again");
  }
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  read_graph(*proto.mutable_graph(), TensorReader(path), model);
  return model;
}

void write_onnx(const fs::path& path, OnnxModel model) {
  constexpr int ir_version = 7;  // the one that came with opset 13
  onnx::ModelProto proto;
  proto.set_ir_version(ir_version);
  proto.set_producer_name("lamina");
  proto.set_producer_version(LAMINA_VERSION);
  proto.add_opset_import()->set_version(model.opset);
  for (const auto& [key, value] : model.metadata) {
    auto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  write_graph(model, *proto.mutable_graph());
  if (proto.ByteSizeLong() > limits::onnx_bytes) {
    throw InputError(
        fmt::format("{}: the model is past the limit of 2 GiB for one ONNX file", path.string()));
  }
  AtomicFile file(path);
  file.write(proto.SerializeAsString());
  file.commit();
}

}  // namespace lamina::converters
