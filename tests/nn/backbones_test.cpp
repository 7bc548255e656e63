#include <fmt/core.h>

#include <array>
#include <filesystem>

#include <catch2/catch.hpp>

#include <lamina/config.hpp>
#include "nn/model/model_file.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/published.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

template <class T>
T settings_of(const MultiLayerNetwork& network, std::string_view layer) {
  return engine_of(network).graph().layer_named(layer).settings<T>();
}

ImagePreprocessing images_of(const MultiLayerNetwork& network) {
  return network.preprocessing().images.value_or(ImagePreprocessing{});
}

std::string warnings_of(const MultiLayerNetwork& network) {
  std::string text;
  for (const std::string& warning : network.warnings()) text += warning + "\n";
  return text;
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

TEST_CASE_METHOD(Published, "other models' config files beside the weights change nothing") {
  add_efficientnet();
  const MultiLayerNetwork alone = load("download");
  CHECK_THAT(warnings_of(alone), Contains("there is no config.json"));
  const auto warnings_if_unchanged = [&](const std::string& name) {
    const MultiLayerNetwork model = load(name);
    CHECK(model.config() == alone.config());
    CHECK(model.preprocessing() == alone.preprocessing());
    return warnings_of(model);
  };
  write("m/preprocessor_config.json", GENERATE(R"({"size": 32, "image_mean": 0.5})", R"({"size")"));
  CHECK_THAT(warnings_if_unchanged("model"), Contains("preprocessor_config.json alone"));
  write("m/config.json", "");
  CHECK_THAT(warnings_if_unchanged("model"), Contains("config.json beside it is empty"));
  for (const char* other : {R"({"model_type": "bert", "hidden_act": "gelu_new"})",
                            R"({"architecture": "mobilenetv2_100"})", R"({"model_type")"}) {
    write("m/config.json", other);
    CHECK_THAT(warnings_if_unchanged("download"), Contains("passed over"));
    CHECK_THAT(refusal(), Contains("config.json"));
  }
  name_it("tf_efficientnet_b0");
  CHECK(load("download").config() == load().config());
  CHECK_THAT(warnings_of(load("download")), Contains("\"tf_efficientnet_b0\", is followed"));
}

TEST_CASE_METHOD(Published, "what timm's config leaves out is guessed aloud, and a fault refused") {
  add_vit();
  const auto describe = [&](std::string_view images, std::string_view arguments = "{}") {
    write("m/config.json", fmt::format(R"({{"architecture": "vit_tiny_patch16_224", )"
                                       R"("pretrained_cfg": {{{}}}, "model_args": {}}})",
                                       images, arguments));
  };
  describe(R"("input_size": [3, 8, 8], "crop_pct": 0.5, "interpolation": "bilinear")");
  CHECK(images_of(load()).mean == std::vector{0.5, 0.5, 0.5});
  CHECK(images_of(load()).shorter_side == 16);
  CHECK_THAT(warnings_of(load()), Contains("guessed: the mean 0.5, 0.5, 0.5; the deviation"));
  describe(R"("mean": [0.1, 0.2, 0.3], "std": 2, "crop_pct": 0.5)");
  CHECK(images_of(load()).mean == std::vector{0.1, 0.2, 0.3});
  CHECK_THAT(warnings_of(load()), Contains("m/config.json leaves some settings out") &&
                                      Contains("scaled to 16 and cropped to 8x8"));
  describe(R"("input_size": [3, 8, 8], "crop_pct": 0.5)",
           R"({"img_size": 12, "embed_dim": 64, "num_heads": 4})");
  CHECK(images_of(load()).shorter_side == 24);
  CHECK(settings_of<Attention>(load(), "blocks.0.attn").heads == 4);

  for (const auto& [images, arguments, fault] : std::vector<std::array<const char*, 3>>{
           {R"("mean": [0.1, 0.9])", "{}", "config.json: its mean has 2 values"},
           {R"("std": [])", "{}", "std is []"},
           {R"("crop_pct": 0)", "{}", "crop_pct is 0"},
           {R"("input_size": [3, 12000, 12000])", "{}", "past the limit"},
           {"", "[1]", "model_args is [1]"},
           {"", R"({"embed_dim": 64})", "no num_heads"}}) {
    describe(images, arguments);
    CHECK_THAT(refusal(), Contains(fault));
  }
}

TEST_CASE_METHOD(Published, "so it is with the config files of transformers") {
  add_vit();
  write("m/config.json", R"({"model_type": "vit"})");
  CHECK_THAT(warnings_of(load()), Contains("no num_attention_heads, so 1 heads are guessed"));
  const auto process = [&](std::string_view settings) {
    write("m/preprocessor_config.json", fmt::format(R"({{"size": 28, {}}})", settings));
  };
  process(R"("do_normalize": true)");
  CHECK(images_of(load()).resize == Resize::stretch);
  CHECK(images_of(load()).std == std::vector{0.5, 0.5, 0.5});
  CHECK_THAT(warnings_of(load()), Contains("guessed: the mean"));
  process(R"("do_normalize": false, "do_rescale": false)");
  CHECK(images_of(load()).mean.empty());
  CHECK(images_of(load()).std == std::vector(3, 1.0 / 255));
  process(R"("feature_extractor_type": "ConvNextFeatureExtractor")");
  CHECK(images_of(load()).shorter_side == 32);
  CHECK_THAT(warnings_of(load()), Contains("guessed: pictures scaled to 32"));
  process(R"("do_resize": false)");
  CHECK_THAT(refusal(), Contains("do_resize is false"));
  process(R"("do_flip_channel_order": true)");
  CHECK_THAT(refusal(), Contains("do_flip_channel_order is true"));
}

TEST_CASE_METHOD(Published, "a ViT's positions are fitted to another grid of as many patches") {
  add_vit();
  // Each patch's position is the number of its column.
  const std::span positions = file.tensors["pos_embed"].values<float>();
  for (Index i = 64; i < 320; ++i) positions[i] = static_cast<float>((i / 64 - 1) % 2);
  load().save(*this / "saved.safetensors");
  NetworkConfig wide = load().config();
  wide.input = {3, 4, 16};
  const std::array as_in_pytorch{-0.1054688, 0.2265625, 0.7734375, 1.1054688};
  for (const char* name : {"m", "saved.safetensors"}) {
    for (const TrainingConfig& start :
         {TrainingConfig{.weights = *this / name}, TrainingConfig{.start_from = *this / name}}) {
      MultiLayerNetwork network(wide);
      CHECK(load_start(network, start).unchanged.empty());
      for (Index patch = 0; patch < 4; ++patch) {
        CHECK(network.parameter("pos_embed.weight").at(64 * (patch + 1)) ==
              Approx(as_in_pytorch[patch]));
      }
    }
  }
  // A table that was trained on that grid stays as it is.
  name_it("vit_tiny_patch16_224", R"("model_args": {"img_size": [4, 16]},)");
  CHECK(load().parameter("pos_embed.weight").at(128) == 1);
}

TEST_CASE_METHOD(Published, "a built-in network's name is not taken for a folder in silence") {
  write("c.json", R"({"network": "resnet18"})");
  CHECK(Config::load(*this / "c.json").warnings.empty());
  write("resnet18/model.safetensors", "");
  CHECK(Config::load(*this / "c.json").training.start_from.empty());
  CHECK_THAT(lamina("summary c.json").err, Contains("untrained") && Contains("\"./resnet18\""));
  CHECK(Config::load(*this / "c.json", {"training.weights=resnet18"}).warnings.empty());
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
