#pragma once

// Files as timm and transformers publish them, but tiny.

#include <fmt/core.h>

#include <filesystem>
#include <string>
#include <vector>

#include <lamina/network.hpp>
#include "core/random.hpp"
#include "core/safetensors.hpp"
#include "tests/support/files.hpp"

namespace lamina::test {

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
        {{"input_size": [3, 32, 32], "crop_pct": 0.9, "interpolation": "bicubic",
          "mean": [0.1, 0.2, 0.3], "std": [1, 1, 1]}}}})",
                                       architecture, more));
  }

  /// As timm names it: one block of 64 channels, for 2 x 2 patches of 4 pixels.
  void add_vit() {
    add("cls_token", {1, 1, 64});
    add("pos_embed", {1, 5, 64});
    add_biased("patch_embed.proj", {64, 3, 4, 4});
    add_biased("blocks.0.attn.qkv", {192, 64});
    for (const char* layer : {"attn.proj", "mlp.fc1", "mlp.fc2"}) {
      add_biased(fmt::format("blocks.0.{}", layer), {64, 64});
    }
    for (const char* norm : {"blocks.0.norm1", "blocks.0.norm2", "norm"}) add_biased(norm, {64});
  }

  [[nodiscard]] MultiLayerNetwork load(const std::string& name = "model") const {
    const std::filesystem::path path = *this / "m" / (name + ".safetensors");
    std::filesystem::create_directories(path.parent_path());
    write_safetensors(path, file);
    return MultiLayerNetwork::load(name == "model" ? path.parent_path() : path);
  }
  [[nodiscard]] std::string refusal() const {
    return input_error_of([&] { (void)load(); });
  }

  Safetensors file;

 private:
  Random random_{5};
};

}  // namespace lamina::test
