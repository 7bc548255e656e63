// Files as timm and transformers publish them, but tiny.

#include <fmt/core.h>

#include <array>
#include <filesystem>

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "core/safetensors.hpp"
#include "nn/model/model_file.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

class Published : public TempFolder {
 public:
  void add(const std::string& name, const Shape& shape) {
    file.tensors[name] = random_.uniform_tensor(shape, DType::float32);
  }
  void add_biased(const std::string& name, const Shape& weight) {
    add(name + ".weight", weight);
    add(name + ".bias", {weight[0]});
  }
  void add_normed(const std::string& name, const Shape& weight, const std::string& norm) {
    add(name + ".weight", weight);
    add_biased(norm, {weight[0]});
    add(norm + ".running_mean", {weight[0]});
    file.tensors[norm + ".running_var"] = Tensor({weight[0]}, std::vector<float>(weight[0], 4));
    file.tensors[norm + ".num_batches_tracked"] = Tensor({}, DType::int64);
  }

  /// One block of 8 channels, for 2 x 2 patches of 4 pixels.
  void add_dinov2() {
    add("embeddings.cls_token", {1, 1, 8});
    add("embeddings.mask_token", {1, 8});
    add("embeddings.position_embeddings", {1, 5, 8});
    add_biased("embeddings.patch_embeddings.projection", {8, 3, 4, 4});
    const std::string block = "encoder.layer.0.";
    for (const char* part :
         {"attention.query", "attention.key", "attention.value", "output.dense"}) {
      add_biased(block + "attention." + part, {8, 8});
    }
    for (const char* norm : {"norm1", "norm2"}) add_biased(block + norm, {8});
    for (const char* scale : {"layer_scale1", "layer_scale2"}) add(block + scale + ".lambda1", {8});
    add_biased(block + "mlp.fc1", {12, 8});
    add_biased(block + "mlp.fc2", {8, 12});
    add_biased("layernorm", {8});
    write("m/config.json", R"({"model_type": "dinov2", "num_attention_heads": 2})");
    write("m/preprocessor_config.json", R"({"size": {"shortest_edge": 14}, "resample": 3,
        "crop_size": {"height": 12, "width": 12}, "image_mean": 0.5, "image_std": [1, 2, 3]})");
  }

  /// A block in each stage, all of 4 channels.
  void add_efficientnet() {
    add_normed("conv_stem", {4, 3, 3, 3}, "bn1");
    int stage = 0;
    for (const Index kernel : {3, 3, 5, 3, 5, 5, 3}) {
      const std::string block = fmt::format("blocks.{}.0.", stage);
      const bool is_first = stage++ == 0;
      add_normed(block + "conv_pw", {4, 4, 1, 1}, block + "bn1");
      add_normed(block + "conv_dw", {4, 1, kernel, kernel}, block + "bn2");
      if (!is_first) add_normed(block + "conv_pwl", {4, 4, 1, 1}, block + "bn3");
      add_biased(block + "se.conv_reduce", {2, 4, 1, 1});
      add_biased(block + "se.conv_expand", {4, 2, 1, 1});
    }
    add_normed("conv_head", {6, 4, 1, 1}, "bn2");
    add_biased("classifier", {2, 6});
  }

  void name_it(std::string_view architecture, std::string_view more = "") const {
    write("m/config.json", fmt::format(R"({{"architecture": "{}", {} "pretrained_cfg":
        {{"input_size": [3, 32, 32], "crop_pct": 0.9, "mean": [0.1, 0.2, 0.3], "std": [1, 1, 1]}}}})",
                                       architecture, more));
  }

  [[nodiscard]] MultiLayerNetwork load() const {
    std::filesystem::create_directories(*this / "m");
    write_safetensors(*this / "m/model.safetensors", file);
    return MultiLayerNetwork::load(*this / "m");
  }
  [[nodiscard]] std::string refusal() const {
    return input_error_of([&] { (void)load(); });
  }

  Safetensors file;

 private:
  Random random_{5};
};

template <class T>
T settings_of(const MultiLayerNetwork& network, std::string_view layer) {
  return engine_of(network).graph().layer_named(layer).settings<T>();
}

TEST_CASE_METHOD(Published, "DINOv2 gives features, with its positions fitted to the crop") {
  add_dinov2();
  // Each patch's position is the number of its column.
  const std::span positions = file.tensors["embeddings.position_embeddings"].values<float>();
  for (Index i = 8; i < 40; ++i) positions[i] = static_cast<float>((i / 8 - 1) % 2);
  const MultiLayerNetwork model = load();
  CHECK(model.warnings().empty());
  CHECK(model.preprocessing().images ==
        ImagePreprocessing{.shorter_side = 14,
                           .filter = ResizeFilter::bicubic,
                           .mean = {0.5, 0.5, 0.5},
                           .std = {1, 2, 3},
                           .crop_rounding = CropRounding::transformers});
  CHECK(model.task().kind() == TaskKind::regression);
  CHECK(settings_of<Attention>(model, "blocks.0.attn").heads == 2);
  const Tensor table = model.parameter("pos_embed.weight");
  REQUIRE(table.shape() == Shape{10, 8});
  CHECK(table.at(3) == positions[3]);
  const std::array as_in_pytorch{-0.0868056, 0.5, 1.0868056};
  for (Index patch = 0; patch < 9; ++patch) {
    CHECK(table.at(8 * (patch + 1)) == Approx(as_in_pytorch[patch % 3]));
  }
  const Tensor stacked = model.parameter("blocks.0.attn.in_weight");
  Index row = 0;
  for (const char* part : {"query", "key", "value"}) {
    CHECK(Tensor(stacked.rows(8 * row++, 8)) ==
          file.tensors[fmt::format("encoder.layer.0.attention.attention.{}.weight", part)]);
  }
  const Tensor pictures = random_data(model.config(), 2).features;
  CHECK(model.output(pictures).shape() == Shape{2, 8});
  CHECK(model.output(pictures).at(9) == Approx(model.output(pictures, "norm").at(80 + 10)));

  // As weights, the file needs no config.
  std::filesystem::remove(*this / "m/config.json");
  MultiLayerNetwork other(model.config());
  CHECK(other.load_weights(*this / "m").unchanged.empty());
  CHECK(parameters_of(other) == parameters_of(model));
  CHECK_THAT(refusal(), Contains("how many heads"));
}

TEST_CASE_METHOD(Published, "the config's name settles what an EfficientNet's shapes leave open") {
  add_efficientnet();
  const MultiLayerNetwork guessed = load();
  REQUIRE(guessed.warnings().size() == 1);
  CHECK_THAT(guessed.warnings()[0], Contains("EfficientNet") && Contains("not a tf_ variant"));
  CHECK_FALSE(settings_of<Conv2D>(guessed, "conv_stem").padding.is_same);

  name_it("tf_efficientnet_b0", R"("label_names": ["ant", "bee"],)");
  const MultiLayerNetwork model = load();
  CHECK(model.warnings().empty());
  CHECK(model.class_names() == std::vector<std::string>{"ant", "bee"});
  CHECK(model.preprocessing().images.value_or(ImagePreprocessing{}).shorter_side == 35);
  CHECK(settings_of<Conv2D>(model, "conv_stem").padding.is_same);
  CHECK(settings_of<BatchNorm>(model, "blocks.3.0.bn2").eps == 1e-3);
  const Graph& graph = engine_of(model).graph();
  CHECK(graph.layer_named("bn2").output_shape == Shape{6, 1, 1});
  CHECK(graph.layer_named("blocks.4.0").input_names[1] == "blocks.3.0.bn3");

  name_it("efficientnet_b1_pruned");
  CHECK_THAT(refusal(), Contains("\"efficientnet_b1_pruned\"") && Contains("other maths"));
  name_it("efficientnet_b0", R"("model_args": {"act_layer": "gelu"},)");
  CHECK_THAT(refusal(), Contains("act_layer is \"gelu\""));
  name_it("mobilenetv2_100");
  CHECK_THAT(refusal(), Contains("MobileNetV2") && Contains("blocks.2.0.conv_dw.weight"));
  write("m/config.json", R"({"architecture": "efficientnet_b0")");
  CHECK_THAT(refusal(), Contains("config.json") && Contains("not valid JSON"));
  write("m/config.json", R"({"network": "model.safetensors"})");
  CHECK(load().config() == guessed.config());
}

TEST_CASE_METHOD(Published, "a ConvNeXt's block computes what its paper says") {
  add_biased("stem.0", {4, 3, 4, 4});
  add_biased("stem.1", {4});
  add_biased("stages.0.blocks.0.conv_dw", {4, 1, 7, 7});
  add_biased("stages.0.blocks.0.norm", {4});
  add_biased("stages.0.blocks.0.mlp.fc1", {6, 4});
  add_biased("stages.0.blocks.0.mlp.fc2", {4, 6});
  add("stages.0.blocks.0.gamma", {4});
  add_biased("head.norm", {4});
  add_biased("head.fc", {3, 4});
  name_it("convnext_tiny");
  const MultiLayerNetwork model = load();
  MultiLayerNetwork expected(NetworkConfig::from_json(R"({"input": [3, 32, 32], "layers": [
      {"type": "conv2d", "n_out": 4, "kernel": 4, "stride": 4}, {"type": "layer_norm", "eps": 1e-6},
      {"type": "depthwise_conv2d", "kernel": 7, "padding": 3}, {"type": "layer_norm", "eps": 1e-6},
      {"type": "conv2d", "n_out": 6, "kernel": 1, "activation": "gelu"},
      {"type": "conv2d", "n_out": 4, "kernel": 1}, {"type": "scale"},
      {"type": "add", "inputs": ["6", "1"]}, {"type": "global_pool"},
      {"type": "layer_norm", "eps": 1e-6}, {"type": "output", "n_out": 3}]})"));
  const std::vector<std::string> names = model.parameter_names();
  for (std::size_t i = 0; i < names.size(); ++i) {
    expected.set_parameter(expected.parameter_names().at(i), model.parameter(names[i]));
  }
  const Tensor pictures = random_data(model.config(), 2).features;
  CHECK(model.output(pictures) == expected.output(pictures));

  add_biased("stages.0.blocks.0.mlp.grn", {6});
  CHECK_THAT(refusal(), Contains("ConvNeXt") && Contains("also has \"stages.0.blocks.0.mlp.grn."));
}

TEST_CASE_METHOD(Published, "a ResNet of transformers is found through the links of its cache") {
  const auto add_convolution = [&](const std::string& name, const Shape& weight) {
    add_normed("resnet." + name + ".convolution", weight, "resnet." + name + ".normalization");
  };
  add_convolution("embedder.embedder", {4, 3, 7, 7});
  for (int stage = 0; stage < 4; ++stage) {
    const std::string block = fmt::format("encoder.stages.{}.layers.0.", stage);
    for (const char* layer : {"layer.0", "layer.1"}) add_convolution(block + layer, {4, 4, 3, 3});
    if (stage > 0) add_convolution(block + "shortcut", {4, 4, 1, 1});
  }
  add_biased("classifier.1", {2, 4});
  write("hub/refs/main", "1a2b");
  write("hub/blobs/c", R"({"model_type": "resnet", "id2label": {"1": "bee", "0": "ant"}})");
  write("hub/snapshots/1a2b/preprocessor_config.json", R"({"size": 28, "crop_pct": 0.875})");
  write_safetensors(*this / "hub/blobs/w", file);
  std::filesystem::create_symlink("../../blobs/w", *this / "hub/snapshots/1a2b/model.safetensors");
  std::filesystem::create_symlink("../../blobs/c", *this / "hub/snapshots/1a2b/config.json");
  std::filesystem::create_symlink("hub/snapshots/1a2b/model.safetensors", *this / "link");
  for (const char* path : {"hub", "hub/snapshots/1a2b", "link"}) {
    const Model model = read_model(*this / path);
    CHECK(model.class_names == std::vector<std::string>{"ant", "bee"});
    CHECK(model.network.input == Shape{3, 28, 28});
    CHECK(model.tensors.at("layer2.0.downsample.0.weight") ==
          file.tensors["resnet.encoder.stages.1.layers.0.shortcut.convolution.weight"]);
  }
  CHECK_THAT(run("summary hub"), Contains("layer4.0.conv2"));

  // A network that has the file's own names still gets its tensors by those.
  MultiLayerNetwork own(NetworkConfig::builder()
                            .input({4})
                            .layer(Output{.n_out = 2}, {.name = "classifier.1"})
                            .build());
  CHECK(own.load_weights(*this / "hub").loaded.size() == 2);
}

TEST_CASE_METHOD(Published,
                 "an unknown family is refused with the nearest, and a folder with why") {
  add_biased("patch_embed.proj", {64, 3, 4, 4});
  add_biased("layers.0.blocks.0.attn.qkv", {192, 64});
  name_it("swin_tiny_patch4_window7_224");
  CHECK_THAT(refusal(), Contains("swin_tiny") && Contains("is ViT, but it lacks \"pos_embed"));

  const auto error_for = [&](const char* name, std::string_view bytes) {
    write(name, bytes);
    return input_error_of([&] { (void)read_model((*this / name).parent_path()); });
  };
  CHECK_THAT(error_for("a/README.md", ""), Contains("no model.safetensors"));
  CHECK_THAT(error_for("b/pytorch_model.bin", "PK\x03\x04 archive/data.pkl"), Contains("pickle"));
  CHECK_THAT(error_for("c/model.safetensors.index.json", "{}"), Contains("several files"));
}

}  // namespace
}  // namespace lamina::test
