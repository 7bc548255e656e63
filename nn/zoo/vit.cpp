// Vision transformers: ViT, DeiT and DINOv2, from timm or transformers.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers.hpp>
#include "nn/zoo/family.hpp"
#include "nn/zoo/positions.hpp"

namespace lamina {
namespace {

constexpr Rename vit_renames[] = {
    // From transformers' names to timm's.
    {"^vit.", "^"},
    {"^dinov2.", "^"},
    {"^embeddings.mask_token$", ""},
    {"^pooler.dense.weight$", ""},
    {"^pooler.dense.bias$", ""},
    {"^embeddings.cls_token$", "^cls_token$"},
    {"^embeddings.position_embeddings$", "^pos_embed$"},
    {"^embeddings.patch_embeddings.projection.", "^patch_embed.proj."},
    {"^encoder.layer.", "^blocks."},
    {".attention.attention.query.weight$", ".attn.qkv.weight#0$"},
    {".attention.attention.key.weight$", ".attn.qkv.weight#1$"},
    {".attention.attention.value.weight$", ".attn.qkv.weight#2$"},
    {".attention.attention.query.bias$", ".attn.qkv.bias#0$"},
    {".attention.attention.key.bias$", ".attn.qkv.bias#1$"},
    {".attention.attention.value.bias$", ".attn.qkv.bias#2$"},
    {".attention.output.dense.", ".attn.proj."},
    {".intermediate.dense.", ".mlp.fc1."},
    {".output.dense.", ".mlp.fc2."},
    {".layernorm_before.", ".norm1."},
    {".layernorm_after.", ".norm2."},
    {".layer_scale1.lambda1$", ".ls1.gamma$"},
    {".layer_scale2.lambda1$", ".ls2.gamma$"},
    {"^layernorm.", "^norm."},
    {"^classifier.", "^head."},
    // From timm's to those of the layers.
    {"^cls_token$", "^cls_token.weight#0$"},
    {"^reg_token$", "^cls_token.weight#1$"},
    {"^pos_embed$", "^pos_embed.weight$"},
    {".attn.qkv.", ".attn.in_"},
    {".attn.proj.", ".attn.out_"},
    {".gamma$", ".weight$"}};

constexpr std::string_view vit_names =
    "vit dinov2 vit_*_patch8_[0-9][0-9][0-9] vit_*_patch[13][246]_[0-9][0-9][0-9] "
    "vit_base_patch??_plus_??? vit_*_patch14_dinov2 vit_*_patch14_reg4_dinov2 flexivit_* "
    "deit_*_patch16_??? deit3_*_patch1?_???";

class VitBuilder {
 public:
  explicit VitBuilder(Backbone& net) : net_(net), channels_(net.width("patch_embed.proj")) {}

  void build() && {
    choose_settings();
    add_patches();
    if (is_clip_) net_.add(norm_, "norm_pre");
    const Index blocks = net_.count("blocks.", ".norm1");
    for (Index block = 0; block < blocks; ++block) add_block(fmt::format("blocks.{}", block));
    add_pooling();
    net_.add_head("head");
  }

 private:
  void choose_settings() {
    net_.is_named(vit_names);
    // CLIP's extra norm goes with either of two activations, so only a name makes it known.
    is_clip_ = net_.is_named("vit_*_clip_[0-9][0-9][0-9]");
    const bool has_scales = net_.has("blocks.0.ls1");
    const bool is_plain_vit = net_.is_from_transformers() && !has_scales;
    is_dino_ = net_.is_from_transformers() && has_scales;
    norm_.eps = net_.config.eps.value_or(is_clip_ ? 1e-5 : is_plain_vit ? 1e-12 : 1e-6);
    // Heads have 64 channels up to ViT-Large. The wider ones have 16 heads.
    heads_ = net_.config.heads.value_or(channels_ > 1024 ? 16 : channels_ / 64);
    if (!net_.config.heads && channels_ % 64 != 0) {
      throw Difference{fmt::format(
          "no config.json beside it says how many heads its {} channels make", channels_)};
    }
    // One of timm's names stands for a number of heads, and a type of transformers does not.
    if (!net_.config.heads && net_.is_named("vit dinov2")) {
      net_.notices.push_back(fmt::format(
          "config.json has no num_attention_heads, so {} heads are guessed from the width",
          heads_));
    }
    if (is_dino_) net_.title = "DINOv2";
    net_.assumptions = fmt::format("{} heads, GELU, and an eps of {}", heads_, norm_.eps);
    ImagePreprocessing& images = net_.usual_images;
    if (!has_scales) images.mean = images.std = {0.5, 0.5, 0.5};
    if (is_plain_vit) images = {.resize = Resize::stretch, .mean = images.mean, .std = images.std};
    if (!is_plain_vit) images.filter = ResizeFilter::bicubic;
    if (net_.tensors.mentions("pooler.")) {
      net_.notices.emplace_back(
          "its pooler is left out, as a classifier of transformers leaves it");
    }
  }

  void add_patches() {
    const Index patch = net_.tensors.size("patch_embed.proj.weight", -1);
    const Index rows = net_.tensors.size("pos_embed.weight", -2);
    tokens_ = net_.tensors.size("cls_token.weight", -2);
    const Index side = std::max(side_of_square(rows), side_of_square(rows - tokens_));
    // DINOv2's table is for 518 pixels, but its processor crops 224.
    net_.set_input("patch_embed.proj", is_dino_ || side == 0 ? 224 : side * patch);
    const Shape& input = net_.network.input;
    const Index patches = (input[1] / patch) * (input[2] / patch);
    net_.add(Conv2D{.n_out = channels_, .kernel = patch, .stride = patch, .bias = !is_clip_},
             "patch_embed.proj");
    net_.add(Reshape{{channels_, patches}}, "patch_embed");
    const bool tokens_have_positions =
        rows == patches + tokens_ || (rows != patches && side_of_square(rows) == 0);
    if (!tokens_have_positions) net_.add(PositionEmbedding{}, "pos_embed");
    net_.add(ClassToken{tokens_}, "cls_token");
    if (tokens_have_positions) net_.add(PositionEmbedding{}, "pos_embed");
  }

  void add_sum(const std::string& name, const std::string& scale, const std::string& input) {
    if (net_.has(scale)) net_.add(ScaleLayer{}, scale);
    net_.add(Add{}, name, {net_.last(), input});
  }

  void add_block(const std::string& name) {
    const std::string input = net_.last();
    net_.add(norm_, name + ".norm1");
    net_.add(Attention{.heads = heads_}, name + ".attn");
    add_sum(name + ".add", name + ".ls1", input);
    net_.add(norm_, name + ".norm2");
    net_.add(Conv1D{.n_out = net_.width(name + ".mlp.fc1"),
                    .kernel = 1,
                    .activation = net_.config.activation.value_or(Activation::gelu)},
             name + ".mlp.fc1");
    net_.add(Conv1D{.n_out = channels_, .kernel = 1}, name + ".mlp.fc2");
    add_sum(name, name + ".ls2", name + ".add");
  }

  std::string add_class_token(const std::string& name) {
    net_.add(Slice{.axis = 1, .size = 1}, name + ".token");
    return net_.add(Reshape{{channels_}}, name);
  }

  std::string add_mean_of_patches(const std::string& name, std::vector<std::string> inputs = {}) {
    net_.add(Slice{.axis = 1, .start = tokens_}, name + ".patches", std::move(inputs));
    return net_.add(GlobalPool{}, name);
  }

  void add_pooling() {
    const bool has_late_norm = net_.has("fc_norm");
    std::string pooling = net_.config.pooling;
    if (pooling.empty()) pooling = has_late_norm ? "avg" : "token";
    if (!has_late_norm) net_.add(norm_, "norm");
    if (is_dino_ && net_.has("head")) {  // transformers' classifier reads both
      net_.add(Concat{}, "pool",
               {add_class_token("pool.first"), add_mean_of_patches("pool.mean", {"norm"})});
    } else if (pooling == "token") {
      add_class_token("pool");
    } else {
      net_.require_mean_pooling();
      add_mean_of_patches("pool");
    }
    if (has_late_norm) net_.add(norm_, "fc_norm");
  }

  Backbone& net_;
  Index channels_;
  Index heads_ = 0;
  /// The class token and any registers.
  Index tokens_ = 0;
  LayerNorm norm_;
  bool is_clip_ = false;
  bool is_dino_ = false;
};

}  // namespace

Family vit_family() {
  return {"ViT",
          "patch_embed proj cls_token pos_embed norm_pre blocks norm1 attn in_weight in_bias "
          "out_weight out_bias ls1 norm2 mlp fc1 fc2 ls2 norm fc_norm head",
          vit_renames, [](Backbone& net) { VitBuilder(net).build(); }};
}

}  // namespace lamina
