#include <catch2/catch.hpp>

#include <cmath>
#include <fstream>
#include <numbers>

#include <lamina/converters.hpp>
#include <lamina/custom_loss.hpp>
#include "converters/onnx/file.hpp"
#include "core/random.hpp"
#include "nn/model/model_file.hpp"
#include "tests/converters/foreign.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/random_networks.hpp"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using converters::OnnxModel;

const RuntimeConfig one_thread{.threads = 1};

Output last_output(const NetworkConfig& network) {
  return *network.layers.back().config.get_if<Output>();
}

auto near(const std::vector<double>& values) { return Catch::Approx(values).margin(1e-6); }

const std::vector<float> one_to_nine{1, 2, 3, 4, 5, 6, 7, 8, 9};

/// With biases and statistics that are not their usual zeros and ones.
MultiLayerNetwork shaken(const NetworkConfig& config) {
  MultiLayerNetwork network(config, one_thread);
  Random random(config.seed);
  for (const std::string& name : network.parameter_names()) {
    const Shape shape = network.parameter(name).shape();
    if (shape.rank() > 1) continue;
    const double mean = name.ends_with("weight") || name.ends_with("var") ? 1 : 0;
    network.set_parameter(name, random.normal_tensor(shape, config.dtype, mean, 0.1));
  }
  return network;
}

/// Imports an export twice: as it is, and without the metadata that describes its network. Returns
/// the types of the layers that the second gives.
std::string check_round_trip(const NetworkConfig& config) {
  const TempFolder folder;
  const MultiLayerNetwork network = shaken(config);
  network.save(folder / "a.safetensors");
  const Tensor features = random_data(config, 3).features;
  const auto outputs_of_import = [&] {
    return MultiLayerNetwork::load(folder / "b.safetensors", one_thread).output(features);
  };
  export_onnx(folder / "a.safetensors", folder / "a.onnx");
  CHECK(import_onnx(folder / "a.onnx", folder / "b.safetensors").network == config);
  CHECK(outputs_of_import() == network.output(features));

  OnnxModel bare = converters::read_onnx(folder / "a.onnx");
  bare.metadata.clear();
  converters::write_onnx(folder / "bare.onnx", std::move(bare));
  ImportOptions options;
  if (config.input.rank() == 2) options.input = config.input;  // an export leaves the steps free
  const Conversion conversion =
      import_onnx(folder / "bare.onnx", folder / "b.safetensors", options);
  CHECK(mismatch({{"y", outputs_of_import()}}, {{"y", network.output(features)}}, 1e-5) == "");
  return types_of(conversion.network);
}

struct FirstOutputLoss {
  static constexpr std::string_view type = "first_output";

  template <class T>
  [[nodiscard]] T loss(std::span<const T> outputs, std::span<const T> /*targets*/) const {
    return outputs[0];
  }
  template <class T>
  void gradient(std::span<const T> /*outputs*/, std::span<const T> /*targets*/,
                std::span<T> result) const {
    result[0] = 1;
  }
};

// Protobuf's wire format, for the kinds of tensor that write_onnx never writes.
std::string number(int field, int value) {
  return {static_cast<char>(field << 3), static_cast<char>(value)};
}
std::string nested(int field, const std::string& bytes) {
  REQUIRE(bytes.size() < 128);
  return std::string{static_cast<char>(field << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

/// y = x * w, for x of [1] and w of [1, 2]. A second message merges into the first.
void write_product(const fs::path& path, const std::string& fields_of_w) {
  converters::write_onnx(path, {.opset = 13,
                                .inputs = {{.name = "x", .sizes = {1, 1}}},
                                .outputs = {{.name = "y"}},
                                .nodes = {{"MatMul", {"x", "w"}, {"y"}}}});
  const std::string w = number(1, 1) + number(1, 2) + nested(8, "w") + fields_of_w;
  std::ofstream(path, std::ios::app) << nested(7, nested(5, w));
}

std::string external(const std::string& location, const std::string& offset = "0") {
  return number(2, 1) + number(14, 1) + nested(13, nested(1, "location") + nested(2, location)) +
         nested(13, nested(1, "offset") + nested(2, offset));
}

}  // namespace

TEST_CASE("random networks come back from ONNX") {
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    CAPTURE(seed);
    check_round_trip(random_network(seed, DType::float32));
    check_round_trip(random_block_network(seed, DType::float32));
  }
}

TEST_CASE("layer norm on images and on rows comes back from ONNX") {
  const LayerNorm norm{.eps = 0.01, .activation = Activation::tanh};
  check_round_trip(network_of({3, 2, 4}, {norm, Dense{.n_out = 5}, norm}, DType::float32));
}

TEST_CASE("the layers of today's image networks come back from ONNX as themselves") {
  const auto check = [](const std::string& layers) {
    const auto config =
        NetworkConfig::from_json(R"({"input": [3, 6, 4], "layers": [)" + layers + "]}");
    CHECK(check_round_trip(config) == types_of(config));
  };
  check(R"({"type": "conv2d", "n_out": 6, "kernel": 1}, {"type": "channel_shuffle", "groups": 3},
    {"type": "slice", "start": 1, "size": 4}, {"type": "scale"},
    {"type": "group_norm", "groups": 2, "eps": 0.01, "activation": "hard_swish", "name": "a"},
    {"type": "global_pool"}, {"type": "dense", "n_out": 4, "activation": "hard_sigmoid", "name": "b"},
    {"type": "multiply", "inputs": ["a", "b"], "name": "c"},
    {"type": "multiply", "inputs": ["a", "c"]}, {"type": "output", "n_out": 2})");
  check(R"({"type": "pad2d", "padding": [1, 2, 0, 3], "mode": "reflect"},
    {"type": "conv_transpose2d", "n_out": 2, "kernel": [3, 2], "stride": [2, 3], "padding": [1, 0],
     "output_padding": [1, 2], "activation": "tanh"},
    {"type": "crop2d", "cropping": [3, 4, 9, 5]}, {"type": "upsample2d", "scale": [1, 3]},
    {"type": "pad2d", "padding": [0, 1, 2, 0]},
    {"type": "upsample2d", "scale": [3, 2], "mode": "bilinear"},
    {"type": "pad2d", "padding": 1, "mode": "replicate"},
    {"type": "upsample2d", "scale": 2, "mode": "bilinear", "align_corners": true},
    {"type": "loss"})");
  check(R"({"type": "conv2d", "n_out": 4, "kernel": 2, "stride": 2},
    {"type": "reshape", "shape": [4, 6]}, {"type": "class_token", "count": 2},
    {"type": "position_embedding"}, {"type": "attention", "heads": 2},
    {"type": "slice", "axis": 1, "start": 1, "size": 1}, {"type": "reshape", "shape": [4]},
    {"type": "output", "n_out": 2})");
  check(R"({"type": "dense", "n_out": 24}, {"type": "reshape", "shape": [2, 3, 4]},
    {"type": "batch_norm"}, {"type": "reshape", "shape": [4, 2, 3]},
    {"type": "conv2d", "n_out": 2, "kernel": 1}, {"type": "loss"})");
  check(R"({"type": "dense", "n_out": 24}, {"type": "reshape", "shape": [4, 6]},
    {"type": "attention", "heads": 2}, {"type": "loss"})");
}

TEST_CASE("every activation and every kind of output comes back from ONNX") {
  for (std::size_t i = 0; i < names_of(Activation{}).size(); ++i) {
    const auto activation = static_cast<Activation>(i);
    CAPTURE(name_of(activation));
    check_round_trip(network_of(
        {2, 5, 4},
        {Conv2D{.n_out = 3, .kernel = 2, .padding = Padding::same(), .activation = activation},
         Dropout{0.25}, ActivationLayer{activation}, Dense{.n_out = 6}, LRN{.n = 3, .alpha = 0.4},
         LRN{.alpha = 0}, BatchNorm{.activation = activation},
         Output{.n_out = 2, .activation = activation, .loss = Loss::mse}},
        DType::float32));
  }
}

TEST_CASE("mae, huber and a loss layer on rows or images come back from ONNX") {
  const Conv2D convolution{.n_out = 3, .kernel = 2};
  for (const Loss loss : {Loss::negative_log_likelihood, Loss::binary_cross_entropy, Loss::mse,
                          Loss::mae, Loss::huber}) {
    CAPTURE(loss);
    const auto check = [](const std::vector<LayerConfig>& layers) {
      NetworkConfig config{.input = {2, 5, 4}};
      for (const LayerConfig& layer : layers) config.layers.push_back({layer});
      check_round_trip(config);
    };
    check({Output{.n_out = 2, .activation = Activation::identity, .loss = loss}});
    check({Dense{.n_out = 3}, LossLayer{.loss = loss}});
    check({convolution, LossLayer{.loss = loss}});
    check({convolution, LossLayer{.activation = Activation::identity, .loss = loss}});
    check({LossLayer{.loss = loss}});
  }
}

TEST_CASE("a graph that ends in an image gains a loss layer, with a softmax at each position") {
  Foreign graph({2, 1, 2});
  graph.node("Softmax", "y", {"x"}, {{"axis", Index{1}}});
  CHECK_THAT(graph.outputs({0, 5, std::log(3.0F), 5}), near({0.25, 0.5, 0.75, 0.5}));
  const LossLayer last = *graph.convert().network.layers.back().config.get_if<LossLayer>();
  CHECK(last.activation == Activation::softmax);
  CHECK(last.loss == Loss::negative_log_likelihood);
}

TEST_CASE("a program's own loss is refused by an export") {
  register_loss<FirstOutputLoss>();
  const TempFolder folder;
  const NetworkConfig config{.input = {2}, .layers = {{Dense{.n_out = 2}}, {FirstOutputLoss{}}}};
  MultiLayerNetwork(config, one_thread).save(folder / "a.safetensors");
  CHECK_THAT(input_error_of([&] { export_onnx(folder / "a.safetensors", folder / "a.onnx"); }),
             Contains("own type of loss") && Contains("first_output"));
  CHECK_FALSE(fs::exists(folder / "a.onnx"));
}

TEST_CASE("an export has a free batch size, float32 values, class names and preprocessing") {
  const TempFolder folder;
  MultiLayerNetwork network(network_of({1, 4, 4}, {LRN{.n = 5, .alpha = 0.25}}), one_thread);
  network.set_class_names({"cat", "dog", "émeu"});
  const ImagePreprocessing images{.mean = {0.5}, .std = {0.25}};
  network.set_preprocessing({.images = images});
  network.save(folder / "a.safetensors");
  const Outcome outcome = folder.lamina("convert a.safetensors a.onnx");
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.err, Contains("exported as float32"));

  OnnxModel file = converters::read_onnx(folder / "a.onnx");
  CHECK(file.inputs.front().sizes == Sizes{converters::free_size, 1, 4, 4});
  CHECK(file.initialisers.at("1.weight").dtype() == DType::float32);
  CHECK(file.nodes.front().get("alpha", 0.0F) == 1.25F);

  // The graph counts for more than the network in its metadata.
  file.nodes.front().attributes["alpha"] = 2.5F;
  converters::write_onnx(folder / "edited.onnx", std::move(file));
  REQUIRE(folder.lamina("convert edited.onnx b.safetensors").status == 0);
  const Model model = read_model(folder / "b.safetensors");
  CHECK(model.network.layers.front().config.get_if<LRN>()->alpha == 0.5);
  CHECK(model.class_names == network.class_names());
  CHECK(model.preprocessing.images == images);
  CHECK(folder.lamina("convert a.onnx b.onnx").status == 2);
}

TEST_CASE("an ensemble's export says how to undo its label's scale, and comes back the same") {
  const TempFolder folder;
  const auto model =
      MultiLayerNetwork::load(source_path("tests/fixtures/model_v3_table.safetensors"));
  model.save(folder / "a.safetensors");
  CHECK_THAT(folder.lamina("convert a.safetensors a.onnx").err,
             Contains("v * abs(v)") && Contains("--layer input"));
  import_onnx(folder / "a.onnx", folder / "b.safetensors");
  const auto again = MultiLayerNetwork::load(folder / "b.safetensors");
  CHECK(again.preprocessing() == model.preprocessing());
  const Tensor features = random_data(model.config(), 1).features;
  CHECK(again.output(features).at(0) == Approx(model.output(features).at(0)).margin(1e-5));
}

TEST_CASE("an export says which preprocessing it leaves out, or includes it") {
  const TempFolder folder;
  const Output head{.n_out = 2, .activation = Activation::identity, .loss = Loss::mse};
  const NetworkConfig config = network_of({3, 1, 2}, {head}, DType::float32);
  MultiLayerNetwork network(config, one_thread);
  const ImagePreprocessing images{.shorter_side = 4, .mean = {0.1, 0.2, 0.3}, .std = {0.5, 1, 2}};
  const std::vector<ColumnEncoding> labels{{"age", Scaling{40, 10}}, {"size", Scaling{-3, 2}}};
  network.set_preprocessing(
      {.images = images,
       .image_table = ImageTableEncoding{.file_column = "file", .labels = labels}});
  network.save(folder / "a.safetensors");
  CHECK_THAT(folder.lamina("convert a.safetensors a.onnx").err,
             Contains("shorter side of 4 (bilinear), crop its centre to 2x1") &&
                 Contains("less [0.1, 0.2, 0.3], divided by [0.5, 1, 2]; --with-preprocessing") &&
                 Contains("output * [10, 2] + [40, -3]"));
  CHECK_THAT(folder.lamina("convert a.safetensors a.onnx --with-preprocessing").err,
             Contains("crop its centre") && !Contains("divided") && !Contains("scaled label"));

  import_onnx(folder / "a.onnx", folder / "b.safetensors");
  const auto whole = MultiLayerNetwork::load(folder / "b.safetensors");
  CHECK(whole.task().kind() == TaskKind::regression);
  CHECK(whole.preprocessing().images.value().mean.empty());
  CHECK(whole.preprocessing().output_scaling(1) == Scaling{});
  const Tensor pixels = random_data(config, 1).features;
  Tensor normalised = pixels;
  for (Index i = 0; i < 6; ++i) {
    normalised.values<float>()[i] =
        static_cast<float>((pixels.at(i) - images.mean[i / 2]) / images.std[i / 2]);
  }
  for (const Index i : {0, 1}) {
    CHECK(whole.output(pixels).at(i) ==
          Approx(labels[i].scaling.value().undo(network.output(normalised).at(i))));
  }
  CHECK(folder.lamina("convert a.onnx b.safetensors --with-preprocessing").status == 2);
}

TEST_CASE("Gemm and MatMul become dense layers, and the last an output") {
  Foreign graph({2});
  graph.floats("w", {2, 2}, {1, 2, 3, 4}).floats("b", {1, 2}, {10, 20});
  graph.node("Gemm", "input", {"x", "w", "b"}, {{"alpha", 2.0F}, {"beta", 0.5F}});
  CHECK_THAT(graph.outputs({1, 1}), near({13, 22}));
  graph.node("MatMul", "updater", {"input", "w"}).node("Add", "sum", {"b", "updater"});
  CHECK_THAT(graph.outputs({1, 1}), near({89, 134}));
  const Conversion logits = graph.convert();
  CHECK(logits.network.layers.size() == 2);
  CHECK(last_output(logits.network).activation == Activation::identity);
  CHECK(last_output(logits.network).loss == Loss::negative_log_likelihood);
  CHECK_THAT(logits.notices.at(0), Contains("share \"w\""));
  graph.node("Softmax", "p", {"sum"});
  CHECK(last_output(graph.convert().network).activation == Activation::softmax);
}

TEST_CASE("one output with no activation is a number, unless the task says otherwise") {
  Foreign graph({2});
  graph.floats("w", {2, 1}, {2, 3}).floats("b", {1}, {1}).node("Gemm", "y", {"x", "w", "b"});
  CHECK(graph.model().task().kind() == TaskKind::regression);
  CHECK_THAT(graph.outputs({10, -20}), near({-39}));
  CHECK_THAT(graph.convert().notices.at(0), Contains("taken as a number"));
  CHECK(graph.convert({.task = TaskKind::regression}).notices.empty());
  CHECK(graph.model(TaskKind::classification).task().is_binary());

  Foreign image({1, 2, 2});
  image.floats("w", {1, 1, 1, 1}, {2}).node("Conv", "y", {"x", "w"});
  CHECK(image.model().task().kind() == TaskKind::regression);
}

TEST_CASE("the task says what several outputs mean, and survives an export") {
  Foreign graph({2});
  graph.floats("w", {2, 2}, {1, 2, 3, 4}).node("MatMul", "y", {"x", "w"});
  CHECK_THAT(graph.convert().notices.at(0), Contains("logits of 2 classes"));
  const TempFolder folder;
  const auto task_of_import = [&](const ImportOptions& options) {
    import_onnx(folder / "a.onnx", folder / "b.safetensors", options);
    return read_model(folder / "b.safetensors").task;
  };
  for (const TaskKind kind :
       {TaskKind::classification, TaskKind::multi_label, TaskKind::regression}) {
    const MultiLayerNetwork model = graph.model(kind);
    CHECK(model.task().kind() == kind);
    CHECK_THAT(values_of(model.output(Tensor({1, 2}, std::vector{1.F, 1.F}))), near({4, 6}));
    model.save(folder / "a.safetensors");
    export_onnx(folder / "a.safetensors", folder / "a.onnx");
    CHECK(task_of_import({}) == kind);
    CHECK(task_of_import({.task = TaskKind::regression}) == TaskKind::regression);
  }
  graph.node("Relu", "positive", {"y"});
  CHECK(graph.model().task().kind() == TaskKind::regression);
  CHECK_THAT(input_error_of([&] { (void)graph.model(TaskKind::multi_label); }),
             Contains("ends in relu"));
}

TEST_CASE("training mode and an unknown opset get a notice") {
  const auto notices = [](Index opset, Index is_training) {
    Foreign graph({2}, opset);
    graph.floats("rate", {}, {0.5})
        .integers("mode", {}, {is_training})
        .floats("w", {2, 2}, {1, 2, 3, 4});
    graph.node(
        "Dropout", "drop",
        opset < 12 ? std::vector<std::string>{"x"} : std::vector<std::string>{"x", "rate", "mode"});
    return graph.node("MatMul", "y", {"drop", "w"}).node("Sigmoid", "p", {"y"}).convert().notices;
  };
  CHECK(notices(13, 0).empty());
  CHECK(notices(11, 0).empty());
  CHECK_THAT(notices(13, 1).at(0), Contains(R"("drop" (Dropout) is in training mode)"));
  CHECK_THAT(notices(6, 0).at(0), Contains("training mode"));
  CHECK_THAT(notices(99, 0).at(0), Contains("opset 99"));
}

TEST_CASE("an activation stays apart from a layer that has another reader") {
  Foreign graph({1});
  graph.floats("w", {1, 1}, {-3}).node("MatMul", "a", {"x", "w"}).node("Identity", "same", {"a"});
  graph.node("Relu", "b", {"same"}).node("Concat", "y", {"a", "b"}, {{"axis", Index{-1}}});
  CHECK_THAT(graph.outputs({1}), near({-3, 0}));
}

TEST_CASE("sizes that the graph computes are worked out") {
  Foreign graph({1, 3, 3});
  graph.integers("zero", {}, {0}).integers("axes", {1}, {0}).integers("rest", {1}, {-1});
  graph.integers("reversed", {8}, {1, 1, 0, 0, 0, 0, 0, 0}).integers("far", {1}, {-99});
  graph.node("Slice", "pads", {"reversed", "rest", "far", "axes", "rest"});
  graph.node("Pad", "padded", {"x", "pads"});
  graph.node("AveragePool", "mean", {"padded"},
             {{"kernel_shape", Sizes{2, 2}}, {"strides", Sizes{2, 2}}});
  graph.node("Shape", "shape", {"mean"}).node("Gather", "batch", {"shape", "zero"});
  graph.node("Unsqueeze", "first", {"batch", "axes"});
  graph.node("Concat", "target", {"first", "rest"}, {{"axis", Index{0}}});
  graph.node("Reshape", "y", {"mean", "target"});
  CHECK_THAT(graph.outputs(one_to_nine), near({3, 2.25, 3.75, 2.25}));
}

TEST_CASE("padding is taken where it gives the same windows") {
  const auto pooled = [](const std::string& op, Attributes attributes) {
    attributes.insert({{"kernel_shape", Sizes{2, 2}}, {"strides", Sizes{2, 2}}});
    Foreign graph({1, 3, 3});
    return graph.node(op, "pool", {"x"}, attributes)
        .node("Flatten", "y", {"pool"})
        .outputs(one_to_nine);
  };
  CHECK_THAT(pooled("MaxPool", {{"ceil_mode", Index{1}}}), near({5, 6, 8, 9}));
  CHECK_THAT(pooled("MaxPool", {{"pads", Sizes{1, 1, 0, 0}}}), near({1, 3, 7, 9}));
  CHECK_THAT(pooled("MaxPool", {{"auto_pad", "SAME_LOWER"}}), near({1, 3, 7, 9}));
  CHECK_THAT(pooled("AveragePool", {{"auto_pad", "SAME_UPPER"}}), near({3, 4.5, 7.5, 9}));
  CHECK_THAT(pooled("AveragePool", {{"ceil_mode", Index{1}}, {"count_include_pad", Index{1}}}),
             near({3, 4.5, 7.5, 9}));
}

TEST_CASE("spelt-out activations and fixed scalings are recognised") {
  Foreign graph({2, 1, 1});
  graph.floats("mean", {2, 1, 1}, {1, 2}).floats("half", {}, {0.5}).floats("one", {}, {1});
  graph.floats("root", {}, {1 / std::numbers::sqrt2_v<float>});
  graph.node("Sub", "centred", {"mean", "x"}).node("Div", "z", {"centred", "half"});
  graph.node("Mul", "scaled", {"root", "z"}).node("Erf", "erf", {"scaled"});
  graph.node("Add", "gate", {"one", "erf"}).node("Mul", "halved", {"z", "half"});
  graph.node("Mul", "y", {"gate", "halved"});
  CHECK_THAT(graph.outputs({0.5, 2.5}), near({0.84134475, -0.15865525}));
}

TEST_CASE("a graph that its exporter has not tidied gives the same layers") {
  Foreign graph({2}, 20);
  graph.floats("w", {2, 2}, {1, 0, 0, 1}).floats("zero", {}, {0});
  graph.node("Constant", "one", {}, {{"value_float", 1.0F}});
  graph.node("Constant", "six", {}, {{"value_int", Index{6}}});
  graph.node("Shape", "n", {"w"}, {{"end", Index{1}}}).node("Expand", "bias", {"zero", "n"});
  graph.node("Gemm", "z", {"x", "w", "bias"}).node("CastLike", "top", {"six", "z"});
  graph.node("Relu", "relu", {"z"}).node("Mul", "same", {"relu", "one"});
  graph.node("Min", "relu6", {"same", "top"}).node("Div", "y", {"relu6", "one"});
  CHECK_THAT(graph.outputs({-1, 7}), near({0, 6}));
  CHECK(graph.convert().network.layers.size() == 1);
}

TEST_CASE("every node that has no exact match is named, and nothing is written") {
  Foreign graph({1, 8, 8});
  graph.floats("low", {}, {-1}).integers("pads", {8}, {0, 0, 1, 1, 0, 0, 1, 1});
  graph.node("Softsign", "soft", {"x"});
  graph.node("MaxPool", "lopsided", {"soft"},
             {{"kernel_shape", Sizes{3, 3}}, {"pads", Sizes{2, 2, 0, 0}}});
  graph.node("Pad", "ones", {"lopsided", "pads", graph.scalar(1)});
  graph.node("MaxPool", "ones win", {"ones"}, {{"kernel_shape", Sizes{2, 2}}});
  graph.node("Softmax", "along rows", {"ones win"}).node("Relu", "sound", {"along rows"});
  graph.node("Resize", "resized", {"sound"}).node("Tanh", "sound too", {"resized"});
  graph.node("LeakyRelu", "steep", {"sound too"}, {{"alpha", 0.2F}});
  graph.node("Clip", "clipped", {"steep", "low"});
  graph.node("LRN", "even", {"clipped"}, {{"size", Index{4}}});
  graph.node("Pad", "wrapped", {"even", "pads"}, {{"mode", "wrap"}});
  graph.node("Relu", "novel", {"wrapped"}, {{"slope", 1.0F}});
  const std::string message = graph.refusal();
  for (const std::string name : {"soft", "lopsided", "ones win", "along rows", "resized", "steep",
                                 "clipped", "even", "wrapped", "novel"}) {
    CHECK_THAT(message, Contains("node \"" + name + "\""));
  }
  CHECK_THAT(message, !Contains("sound"));
}

TEST_CASE("wrong and missing shapes are refused") {
  Foreign graph({3});
  graph.floats("w", {2, 2}, {1, 2, 3, 4}).node("MatMul", "y", {"x", "w"});
  CHECK_THAT(graph.refusal(), Contains("[2, 2] in the file") && Contains("needs [2, 3]"));

  Foreign open({converters::free_size});
  open.floats("w", {2, 2}, {1, 2, 3, 4}).node("MatMul", "y", {"x", "w"});
  CHECK_THAT(open.refusal(), Contains("give the input shape"));
  CHECK(open.convert({.input = Shape{2}}).network.input == Shape{2});

  Foreign mixed({4});
  mixed.integers("pairs", {2}, {-1, 2}).node("Reshape", "y", {"x", "pairs"});
  CHECK_THAT(mixed.refusal(), Contains("a row for each example"));
}

TEST_CASE("weights may be narrow, or beside the model but not elsewhere") {
  const TempFolder folder;
  const std::string one_and_two("\0\0\x80\x3f\0\0\0\x40", 8);
  folder.write("model/w.bin", "skip" + one_and_two);
  folder.write("outside.bin", one_and_two);
  fs::create_symlink(folder / "outside.bin", folder / "model/link.bin");
  const auto weights = [&](const std::string& fields) {
    write_product(folder / "model/m.onnx", fields);
    import_onnx(folder / "model/m.onnx", folder / "m.safetensors");
    return values_of(read_model(folder / "m.safetensors").tensors.begin()->second);
  };
  const auto error = [&](const std::string& fields) {
    return input_error_of([&] { weights(fields); });
  };
  const std::vector<double> expected{1, 2};
  CHECK(weights(external("w.bin", "4")) == expected);
  CHECK(weights(number(2, 1) + nested(4, one_and_two)) == expected);
  CHECK(weights(number(2, 10) + nested(9, std::string("\0\x3c\0\x40", 4))) == expected);
  CHECK(weights(number(2, 16) + nested(9, std::string("\x80\x3f\0\x40", 4))) == expected);

  for (const std::string& location :
       {std::string("../outside.bin"), std::string("link.bin"), std::string("/outside.bin")}) {
    CHECK_THAT(error(external(location)), Contains("outside the model's folder"));
  }
  CHECK_THAT(error(external("absent.bin")), Contains("no such file"));
  CHECK_THAT(error(external("w.bin", "5")), Contains("cut short"));
  CHECK_THAT(error(external("w.bin", "18446744073709551615")), Contains("cut short"));
  CHECK_THAT(error(number(2, 1) + nested(9, "four")), Contains("needs 8 bytes, but it has 4"));
}

TEST_CASE("weights may lie beside the file that the model's own link leads to") {
  const TempFolder folder;
  const std::string one_and_two("\0\0\x80\x3f\0\0\0\x40", 8);
  folder.write("blobs/b2", one_and_two);
  folder.write("other/b3", one_and_two);
  fs::create_directories(folder / "snapshots/main");
  fs::create_symlink("../../blobs/b1", folder / "snapshots/main/m.onnx");
  fs::create_symlink("../../blobs/b2", folder / "snapshots/main/w.bin");
  fs::create_symlink("../../other/b3", folder / "snapshots/main/far.bin");
  const auto weights = [&](const std::string& location) {
    write_product(folder / "blobs/b1", external(location));
    import_onnx(folder / "snapshots/main/m.onnx", folder / "m.safetensors");
    return values_of(read_model(folder / "m.safetensors").tensors.begin()->second);
  };
  CHECK(weights("w.bin") == std::vector<double>{1, 2});
  CHECK(weights("b2") == std::vector<double>{1, 2});
  CHECK_THAT(input_error_of([&] { weights("far.bin"); }), Contains("outside the model's folder"));
}

TEST_CASE("an ONNX file that is cut short is refused") {
  const TempFolder folder;
  converters::write_onnx(folder / "whole.onnx", {.opset = 13, .nodes = {{"Relu", {"x"}, {"y"}}}});
  const std::string whole = read_file(folder / "whole.onnx");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    folder.write("part.onnx", whole.substr(0, size));
    CHECK_THAT(input_error_of([&] { import_onnx(folder / "part.onnx", folder / "m.safetensors"); }),
               Contains("part.onnx") && Contains("cut short"));
  }
}

}  // namespace lamina::test
