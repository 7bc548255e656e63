// timm's MobileNetV2, MobileNetV3 and EfficientNet, which share their blocks and their names.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers.hpp>
#include "nn/zoo/family.hpp"

namespace lamina {
namespace {

/// A depthwise and a pointwise convolution; those two after one that widens; a whole convolution in
/// the place of the first two of these; or that one alone.
enum class BlockKind { separable, inverted, fused, plain };

struct MobileStage {
  BlockKind kind;
  Index kernel;
  Index stride;
  /// Squeeze and excitation.
  bool has_gate = false;
  bool has_relu = false;
};

struct MobileDesign {
  std::string_view title;
  /// Those that start with "tf_" were trained with TensorFlow's padding and eps.
  std::string_view names;
  Activation activation;
  /// MobileNetV3 pools before its last convolution, and its gates are hard.
  bool is_v3;
  std::vector<MobileStage> stages;
};

std::vector<MobileDesign> mobile_designs() {
  using enum BlockKind;
  constexpr bool gate = true;
  constexpr bool relu = true;
  // clang-format off
  return {
    {"MobileNetV2", "mobilenetv2_[0-9][0-9][0-9] mobilenetv2_1[12]0d", Activation::relu6, false,
     {{separable, 3, 1}, {inverted, 3, 2}, {inverted, 3, 2}, {inverted, 3, 2}, {inverted, 3, 1},
      {inverted, 3, 2}, {inverted, 3, 1}}},
    {"MobileNetV3-small", "mobilenetv3_small_??? tf_mobilenetv3_small_???", Activation::hard_swish, true,
     {{separable, 3, 2, gate, relu}, {inverted, 3, 2, !gate, relu}, {inverted, 5, 2, gate},
      {inverted, 5, 1, gate}, {inverted, 5, 2, gate}, {plain, 1, 1}}},
    {"MobileNetV3-large", "mobilenetv3_large_??? mobilenetv3_large_150d tf_mobilenetv3_large_???",
     Activation::hard_swish, true,
     {{separable, 3, 1, !gate, relu}, {inverted, 3, 2, !gate, relu}, {inverted, 5, 2, gate, relu},
      {inverted, 3, 2}, {inverted, 3, 1, gate}, {inverted, 5, 2, gate}, {plain, 1, 1}}},
    {"MobileNetV3-small minimal", "tf_mobilenetv3_small_minimal_100", Activation::relu, true,
     {{separable, 3, 2}, {inverted, 3, 2}, {inverted, 3, 2}, {inverted, 3, 1}, {inverted, 3, 2},
      {plain, 1, 1}}},
    {"MobileNetV3-large minimal", "tf_mobilenetv3_large_minimal_100", Activation::relu, true,
     {{separable, 3, 1}, {inverted, 3, 2}, {inverted, 3, 2}, {inverted, 3, 2}, {inverted, 3, 1},
      {inverted, 3, 2}, {plain, 1, 1}}},
    {"EfficientNet", "efficientnet_[bl][0-9] tf_efficientnet_[bl][0-9] tinynet_[a-e]", Activation::swish, false,
     {{separable, 3, 1, gate}, {inverted, 3, 2, gate}, {inverted, 5, 2, gate}, {inverted, 3, 2, gate},
      {inverted, 5, 1, gate}, {inverted, 5, 2, gate}, {inverted, 3, 1, gate}}},
    {"EfficientNet-Lite", "efficientnet_lite[0-4] tf_efficientnet_lite[0-4]", Activation::relu6, false,
     {{separable, 3, 1}, {inverted, 3, 2}, {inverted, 5, 2}, {inverted, 3, 2}, {inverted, 5, 1},
      {inverted, 5, 2}, {inverted, 3, 1}}},
    {"EfficientNetV2", "tf_efficientnetv2_s tf_efficientnetv2_b[0-3] efficientnetv2_s efficientnetv2_rw_t",
     Activation::swish, false,
     {{plain, 3, 1}, {fused, 3, 2}, {fused, 3, 2}, {inverted, 3, 2, gate}, {inverted, 3, 1, gate},
      {inverted, 3, 2, gate}}},
    {"EfficientNetV2", "tf_efficientnetv2_[ml] tf_efficientnetv2_xl efficientnetv2_[ml] efficientnetv2_xl",
     Activation::swish, false,
     {{plain, 3, 1}, {fused, 3, 2}, {fused, 3, 2}, {inverted, 3, 2, gate}, {inverted, 3, 1, gate},
      {inverted, 3, 2, gate}, {inverted, 3, 1, gate}}}};
  // clang-format on
}

/// The convolution of a block that has the stage's kernel.
std::string spatial_layer(BlockKind kind) {
  return kind == BlockKind::plain ? ".conv" : kind == BlockKind::fused ? ".conv_exp" : ".conv_dw";
}

Index count_differing_stages(const Backbone& net, const MobileDesign& design) {
  Index count = net.has(fmt::format("blocks.{}.0.bn1", design.stages.size())) ? 1 : 0;
  for (std::size_t i = 0; i < design.stages.size(); ++i) {
    const MobileStage& stage = design.stages[i];
    const std::string block = fmt::format("blocks.{}.0", i);
    const std::string layer = block + spatial_layer(stage.kind);
    const bool is_same = net.has(layer) &&
                         net.tensors.size(layer + ".weight", -1) == stage.kernel &&
                         net.has(block + ".se.conv_reduce") == stage.has_gate;
    if (!is_same) ++count;
  }
  return count;
}

class MobileBuilder {
 public:
  MobileBuilder(Backbone& net, const MobileDesign& design)
      : net_(net),
        design_(design),
        is_tf_(net.config.name.empty() ? design.names.starts_with("tf_")
                                       : net.config.name.starts_with("tf_")) {}

  void build() && {
    net_.assumptions = is_tf_ ? "the padding and eps of a tf_ variant"
                              : "not a tf_ variant, which pads differently";
    net_.set_input("conv_stem");
    convolve("conv_stem", 3, 2, "bn1", design_.activation);
    for (std::size_t i = 0; i < design_.stages.size(); ++i) {
      MobileStage stage = design_.stages[i];
      const std::string name = fmt::format("blocks.{}.", i);
      const Index blocks = net_.count(name, spatial_layer(stage.kind));
      for (Index block = 0; block < blocks; ++block, stage.stride = 1) {
        add_block(name + std::to_string(block), stage);
      }
    }
    if (!design_.is_v3) convolve("conv_head", 1, 1, "bn2", design_.activation);
    net_.add(GlobalPool{}, "global_pool");
    if (design_.is_v3) add_dense("conv_head", design_.activation);
    net_.add_head("classifier");
  }

 private:
  void convolve(const std::string& name, Index kernel, Index stride, const std::string& norm,
                Activation activation) {
    const Padding padding = is_tf_ && stride > 1 ? Padding::same() : Padding(kernel / 2);
    if (name.ends_with("conv_dw")) {
      net_.add(
          DepthwiseConv2D{.kernel = kernel, .stride = stride, .padding = padding, .bias = false},
          name);
    } else {
      channels_ = net_.width(name);
      net_.add(Conv2D{.n_out = channels_,
                      .kernel = kernel,
                      .stride = stride,
                      .padding = padding,
                      .bias = false},
               name);
    }
    net_.add(BatchNorm{.eps = is_tf_ ? 1e-3 : 1e-5, .activation = activation}, norm);
  }

  std::string add_dense(const std::string& name, Activation activation) {
    return net_.add(Dense{.n_out = net_.width(name), .activation = activation}, name);
  }

  void add_gate(const std::string& name) {
    const std::string gated = net_.last();
    net_.add(GlobalPool{}, name + ".pool");
    add_dense(name + ".conv_reduce", design_.is_v3 ? Activation::relu : design_.activation);
    const std::string gate = add_dense(
        name + ".conv_expand", design_.is_v3 ? Activation::hard_sigmoid : Activation::sigmoid);
    net_.add(Multiply{}, name, {gated, gate});
  }

  void add_block(const std::string& name, const MobileStage& stage) {
    const std::string input = net_.last();
    const Index input_channels = channels_;
    const Activation activation = stage.has_relu ? Activation::relu : design_.activation;
    auto next_norm = [&, count = 0]() mutable { return fmt::format("{}.bn{}", name, ++count); };
    if (stage.kind == BlockKind::inverted)
      convolve(name + ".conv_pw", 1, 1, next_norm(), activation);
    convolve(name + spatial_layer(stage.kind), stage.kernel, stage.stride, next_norm(), activation);
    if (stage.has_gate) add_gate(name + ".se");
    if (stage.kind != BlockKind::plain) {
      convolve(name + (stage.kind == BlockKind::separable ? ".conv_pw" : ".conv_pwl"), 1, 1,
               next_norm(), Activation::identity);
    }
    if (stage.stride == 1 && channels_ == input_channels) {
      net_.add(Add{}, name, {net_.last(), input});
    }
  }

  Backbone& net_;
  const MobileDesign& design_;
  bool is_tf_;
  Index channels_ = 0;
};

void build_mobile(Backbone& net) {
  const std::vector<MobileDesign> designs = mobile_designs();
  auto design = std::ranges::find_if(
      designs, [&](const MobileDesign& one) { return net.is_named(one.names); });
  if (design == designs.end()) {
    design = std::ranges::min_element(
        designs, {}, [&](const MobileDesign& one) { return count_differing_stages(net, one); });
  }
  net.title = design->title;
  net.usual_images.filter = ResizeFilter::bicubic;
  net.require_mean_pooling();
  MobileBuilder(net, *design).build();
}

}  // namespace

Family mobile_family() {
  return {"MobileNet and EfficientNet",
          "conv_stem blocks conv conv_dw conv_pw conv_pwl conv_exp bn1 bn2 bn3 se conv_reduce "
          "conv_expand conv_head classifier",
          {},
          build_mobile};
}

}  // namespace lamina
