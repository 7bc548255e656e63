// ConvNeXt, from timm or transformers.

#include <fmt/core.h>

#include <lamina/layers.hpp>
#include "nn/zoo/family.hpp"

namespace lamina {
namespace {

constexpr Rename convnext_renames[] = {{"^convnext.", "^"},
                                       {"^embeddings.patch_embeddings.", "^stem.0."},
                                       {"^embeddings.layernorm.", "^stem.1."},
                                       {"^encoder.stages.", "^stages."},
                                       {".downsampling_layer.", ".downsample."},
                                       {".layers.", ".blocks."},
                                       {".dwconv.", ".conv_dw."},
                                       {".layernorm.", ".norm."},
                                       {".pwconv1.", ".mlp.fc1."},
                                       {".pwconv2.", ".mlp.fc2."},
                                       {".layer_scale_parameter$", ".gamma$"},
                                       {"^layernorm.", "^head.norm."},
                                       {"^classifier.", "^head.fc."},
                                       {".gamma$", ".gamma.weight$"}};

/// Either a convolution of whole patches, or two small ones that overlap.
void add_convnext_stem(Backbone& net, const LayerNorm& norm) {
  if (net.has("stem.2")) {
    for (const char* name : {"stem.0", "stem.1"}) {
      net.add(Conv2D{.n_out = net.width(name), .kernel = 3, .stride = 2, .padding = 1}, name);
    }
    net.add(norm, "stem.2");
    return;
  }
  const Index patch = net.tensors.size("stem.0.weight", -1);
  net.add(Conv2D{.n_out = net.width("stem.0"), .kernel = patch, .stride = patch}, "stem.0");
  net.add(norm, "stem.1");
}

void add_convnext_block(Backbone& net, const std::string& name, const LayerNorm& norm) {
  const std::string input = net.last();
  const Index kernel = net.tensors.size(name + ".conv_dw.weight", -1);
  net.add(DepthwiseConv2D{.kernel = kernel, .padding = kernel / 2}, name + ".conv_dw");
  net.add(norm, name + ".norm");
  net.add(Conv2D{.n_out = net.width(name + ".mlp.fc1"),
                 .kernel = 1,
                 .activation = net.config.activation.value_or(Activation::gelu)},
          name + ".mlp.fc1");
  net.add(Conv2D{.n_out = net.width(name + ".conv_dw"), .kernel = 1}, name + ".mlp.fc2");
  if (net.has(name + ".gamma")) net.add(ScaleLayer{}, name + ".gamma");
  net.add(Add{}, name, {net.last(), input});
}

void add_convnext_head(Backbone& net, LayerNorm norm) {
  if (net.is_from_transformers()) norm.eps = net.config.eps.value_or(1e-12);  // for this one alone
  if (net.has("norm_pre")) net.add(norm, "norm_pre");
  net.add(GlobalPool{}, "global_pool");
  if (!net.has("norm_pre")) net.add(norm, "head.norm");
  if (const std::string hidden = "head.pre_logits.fc"; net.has(hidden)) {
    net.add(Dense{.n_out = net.width(hidden), .activation = Activation::gelu}, hidden);
  }
  net.add_head("head.fc");
}

void build_convnext(Backbone& net) {
  net.is_named(
      "convnext convnext_atto convnext_femto convnext_pico convnext_nano convnext_tiny "
      "convnext_small convnext_base convnext_large convnext_xlarge convnext_*o_ols "
      "convnext_tiny_hnf convnext_large_mlp");
  const LayerNorm norm{.eps = net.is_named("convnext_xxlarge") ? 1e-5 : 1e-6};
  net.assumptions = "GELU, and an eps of 1e-6";
  net.usual_images.filter = ResizeFilter::bicubic;
  net.require_mean_pooling();
  net.set_input("stem.0");
  add_convnext_stem(net, norm);
  const Index stages = net.count("stages.", ".blocks.0.conv_dw");
  for (Index stage = 0; stage < stages; ++stage) {
    const std::string name = fmt::format("stages.{}.", stage);
    if (stage > 0) {
      net.add(norm, name + "downsample.0");
      net.add(Conv2D{.n_out = net.width(name + "downsample.1"), .kernel = 2, .stride = 2},
              name + "downsample.1");
    }
    const Index blocks = net.count(name + "blocks.", ".conv_dw");
    for (Index block = 0; block < blocks; ++block) {
      add_convnext_block(net, fmt::format("{}blocks.{}", name, block), norm);
    }
  }
  add_convnext_head(net, norm);
}

}  // namespace

Family convnext_family() {
  return {
      "ConvNeXt",
      "stem stages downsample blocks conv_dw norm mlp fc1 fc2 gamma norm_pre head pre_logits fc",
      convnext_renames, build_convnext};
}

}  // namespace lamina
