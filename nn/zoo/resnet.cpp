#include "nn/zoo/resnet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include <lamina/error.hpp>
#include <lamina/layers.hpp>
#include "nn/plan/graph.hpp"
#include "nn/zoo/family.hpp"

namespace lamina {
namespace {

struct ResNetDesign {
  std::array<Index, 4> blocks;  ///< in each stage
  bool has_bottlenecks;
  Index stem = 64;
  /// Of each stage: the channels inside its blocks, and between them.
  std::array<Index, 4> inner{64, 128, 256, 512};
  std::array<Index, 4> outer = has_bottlenecks ? std::array<Index, 4>{256, 512, 1024, 2048} : inner;
  Index groups = 1;

  [[nodiscard]] Index depth() const {
    return 2 + (has_bottlenecks ? 3 : 2) * std::accumulate(blocks.begin(), blocks.end(), Index{0});
  }
};

constexpr std::array<ResNetDesign, 5> resnet_designs{{{{2, 2, 2, 2}, false},
                                                      {{3, 4, 6, 3}, false},
                                                      {{3, 4, 6, 3}, true},
                                                      {{3, 4, 23, 3}, true},
                                                      {{3, 8, 36, 3}, true}}};

constexpr Rename resnet_renames[] = {{"^resnet.", "^"},
                                     {"^embedder.embedder.convolution.", "^conv1."},
                                     {"^embedder.embedder.normalization.", "^bn1."},
                                     {"^encoder.stages.0.layers.", "^layer1."},
                                     {"^encoder.stages.1.layers.", "^layer2."},
                                     {"^encoder.stages.2.layers.", "^layer3."},
                                     {"^encoder.stages.3.layers.", "^layer4."},
                                     {".layer.0.convolution.", ".conv1."},
                                     {".layer.0.normalization.", ".bn1."},
                                     {".layer.1.convolution.", ".conv2."},
                                     {".layer.1.normalization.", ".bn2."},
                                     {".layer.2.convolution.", ".conv3."},
                                     {".layer.2.normalization.", ".bn3."},
                                     {".shortcut.convolution.", ".downsample.0."},
                                     {".shortcut.normalization.", ".downsample.1."},
                                     {"^classifier.1.", "^fc."}};

class ResNetBuilder {
 public:
  ResNetBuilder(LayerList& layers, const ResNetDesign& design, const PublishedConfig& config)
      : layers_(layers), design_(design), config_(config), channels_(design.stem) {}

  /// All but the head.
  void build() && {
    layers_.network.defaults.weight_init = WeightInit::he;
    convolve({.n_out = design_.stem, .kernel = 7, .stride = 2}, "conv1", "bn1", activation());
    layers_.add(Pool2D{.kernel = 3, .stride = 2, .padding = 1}, "maxpool");
    for (std::size_t stage = 0; stage < design_.blocks.size(); ++stage) {
      const bool shrinks = stage > 0 || config_.downsamples_in_first_stage;
      for (Index block = 0; block < design_.blocks[stage]; ++block) {
        add_block(fmt::format("layer{}.{}", stage + 1, block),
                  path_of(stage, shrinks && block == 0 ? 2 : 1));
      }
    }
    layers_.add(GlobalPool{}, "global_pool");
  }

 private:
  struct Filters {
    Index n_out;
    Index kernel;
    Index stride = 1;
    Index groups = 1;
  };

  [[nodiscard]] Activation activation() const {
    return config_.activation.value_or(Activation::relu);
  }

  [[nodiscard]] std::vector<Filters> path_of(std::size_t stage, Index stride) const {
    const Index inner = design_.inner[stage];
    const Index outer = design_.outer[stage];
    if (!design_.has_bottlenecks) return {{inner, 3, stride}, {outer, 3}};
    const Index early = config_.downsamples_in_bottleneck ? stride : 1;
    return {{inner, 1, early}, {inner, 3, stride / early, design_.groups}, {outer, 1}};
  }

  std::string convolve(Filters filters, const std::string& name, const std::string& norm,
                       Activation after, std::vector<std::string> inputs = {}) {
    layers_.add(Conv2D{.n_out = filters.n_out,
                       .kernel = filters.kernel,
                       .stride = filters.stride,
                       .padding = filters.kernel / 2,
                       .groups = filters.groups,
                       .bias = false},
                name, std::move(inputs));
    return layers_.add(BatchNorm{.activation = after}, norm);
  }

  void add_block(const std::string& name, const std::vector<Filters>& path) {
    std::string shortcut = layers_.last();
    Index stride = 1;
    for (std::size_t i = 1; i <= path.size(); ++i) {
      convolve(path[i - 1], fmt::format("{}.conv{}", name, i), fmt::format("{}.bn{}", name, i),
               i < path.size() ? activation() : Activation::identity);
      stride *= path[i - 1].stride;
    }
    const std::string norm = layers_.last();
    if (stride > 1 || channels_ != path.back().n_out) {
      shortcut = convolve({path.back().n_out, 1, stride}, name + ".downsample.0",
                          name + ".downsample.1", Activation::identity, {shortcut});
    }
    layers_.add(Add{}, name + ".add", {norm, shortcut});
    layers_.add(ActivationLayer{activation()}, name);
    channels_ = path.back().n_out;
  }

  LayerList& layers_;
  const ResNetDesign& design_;
  const PublishedConfig& config_;
  Index channels_;
};

ResNetDesign design_of_resnet(const Backbone& net) {
  ResNetDesign design{{}, net.has("layer1.0.conv3"), net.width("conv1")};
  for (std::size_t stage = 0; stage < design.blocks.size(); ++stage) {
    const std::string name = fmt::format("layer{}.", stage + 1);
    design.blocks[stage] = net.count(name, ".conv1");
    design.inner[stage] = net.width(name + "0.conv1");
    design.outer[stage] = net.width(name + (design.has_bottlenecks ? "0.conv3" : "0.conv2"));
  }
  design.groups =
      std::max<Index>(design.inner[0] / net.tensors.size("layer1.0.conv2.weight", 1), 1);
  return design;
}

void build_resnet(Backbone& net) {
  const ResNetDesign design = design_of_resnet(net);
  net.title = fmt::format("{}-{}", design.groups > 1 ? "ResNeXt" : "ResNet", design.depth());
  net.is_named("resnet resnet[0-9][0-9] resnet[0-9][0-9][0-9] wide_resnet*_2 resnext*[0-9]_*x*d");
  net.require_mean_pooling();
  net.set_input("conv1");
  ResNetBuilder(net, design, net.config).build();
  net.add_head("fc");
}

}  // namespace

Family resnet_family() {
  return {"ResNet", "conv1 conv2 conv3 bn1 bn2 bn3 layer1 layer2 layer3 layer4 downsample fc",
          resnet_renames, build_resnet};
}

NetworkConfig resnet(Index depth, Index classes) {
  const auto* design = std::ranges::find(resnet_designs, depth, &ResNetDesign::depth);
  if (design == resnet_designs.end()) {
    throw InputError(fmt::format("there is no ResNet-{}; choose 18, 34, 50, 101 or 152", depth));
  }
  LayerList layers;
  layers.network.input = {3, 224, 224};
  ResNetBuilder(layers, *design, {}).build();
  layers.add(Output{.n_out = classes}, "fc");
  return Graph(std::move(layers.network)).config();
}

std::optional<NetworkConfig> resnet_named(std::string_view name) {
  for (const ResNetDesign& design : resnet_designs) {
    if (name == fmt::format("resnet{}", design.depth())) return resnet(design.depth());
  }
  return std::nullopt;
}

ImagePreprocessing imagenet_preprocessing() {
  return {.shorter_side = 256,
          .mean = {0.485, 0.456, 0.406},
          .std = {0.229, 0.224, 0.225},
          .crop_rounding = CropRounding::torchvision};
}

}  // namespace lamina
