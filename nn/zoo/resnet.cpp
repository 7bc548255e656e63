#include "nn/zoo/resnet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <lamina/error.hpp>
#include <lamina/layers.hpp>
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

struct Design {
  Index depth;
  std::array<Index, 4> blocks;  ///< in each stage
  bool has_bottlenecks;
};

constexpr std::array<Design, 5> designs{{{18, {2, 2, 2, 2}, false},
                                         {34, {3, 4, 6, 3}, false},
                                         {50, {3, 4, 6, 3}, true},
                                         {101, {3, 4, 23, 3}, true},
                                         {152, {3, 8, 36, 3}, true}}};

class ResNetBuilder {
 public:
  NetworkConfig build(const Design& design, Index classes) && {
    builder_.input({3, 224, 224}).weight_init(WeightInit::he);
    convolve({.n_out = 64, .kernel = 7, .stride = 2}, {.name = "conv1"}, "bn1", Activation::relu);
    builder_.layer(Pool2D{.kernel = 3, .stride = 2, .padding = 1}, {.name = last_});
    for (Index stage = 0; stage < std::ssize(design.blocks); ++stage) {
      for (Index block = 0; block < design.blocks[stage]; ++block) {
        add_block(fmt::format("layer{}.{}", stage + 1, block), Index{64} << stage,
                  stage > 0 && block == 0 ? 2 : 1, design.has_bottlenecks);
      }
    }
    builder_.layer(GlobalPool{}, {.name = "global_pool"});
    return builder_.layer(Output{.n_out = classes}, {.name = "fc"}).build();
  }

 private:
  struct Filters {
    Index n_out;
    Index kernel;
    Index stride = 1;
  };

  void convolve(Filters filters, Wiring wiring, const std::string& norm, Activation activation) {
    builder_.layer(Conv2D{.n_out = filters.n_out,
                          .kernel = filters.kernel,
                          .stride = filters.stride,
                          .padding = filters.kernel / 2,
                          .bias = false},
                   std::move(wiring));
    builder_.layer(BatchNorm{.activation = activation}, {.name = norm});
  }

  void add_block(const std::string& name, Index width, Index stride, bool is_bottleneck) {
    const std::vector<Filters> path =
        is_bottleneck ? std::vector<Filters>{{width, 1}, {width, 3, stride}, {4 * width, 1}}
                      : std::vector<Filters>{{width, 3, stride}, {width, 3}};
    std::string norm;
    for (std::size_t i = 0; i < path.size(); ++i) {
      norm = fmt::format("{}.bn{}", name, i + 1);
      convolve(path[i], {.name = fmt::format("{}.conv{}", name, i + 1)}, norm,
               i + 1 < path.size() ? Activation::relu : Activation::identity);
    }
    std::string shortcut = last_;
    if (stride > 1 || channels_ != path.back().n_out) {
      shortcut = name + ".downsample.1";
      convolve({path.back().n_out, 1, stride}, {.name = name + ".downsample.0", .inputs = {last_}},
               shortcut, Activation::identity);
    }
    builder_.layer(Add{}, {.name = name + ".add", .inputs = {norm, shortcut}});
    builder_.layer(ActivationLayer{Activation::relu}, {.name = name});
    last_ = name;
    channels_ = path.back().n_out;
  }

  NetworkConfig::Builder builder_;
  std::string last_ = "maxpool";
  Index channels_ = 64;
};

/// The smallest design that has all of the file's blocks.
const Design& likeliest_design(const NamedShapes& shapes) {
  const bool has_bottlenecks = shapes.contains("layer1.0.conv3.weight");
  const Design* likeliest = nullptr;
  for (const Design& design : designs) {
    if (design.has_bottlenecks != has_bottlenecks) continue;
    likeliest = &design;
    if (!shapes.contains(fmt::format("layer3.{}.conv1.weight", design.blocks[2]))) break;
  }
  return *likeliest;
}

void require_same_tensors(const NetworkConfig& network, Index depth, NamedShapes shapes) {
  const auto refuse = [&](const std::string& difference) {
    throw InputError(fmt::format(
        "it is like ResNet-{}, but {}; describe this network in a config and give the file as its "
        "weights, or export it to ONNX and convert that",
        depth, difference));
  };
  const Graph graph(network);
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      const std::string name = fmt::format("{}.{}", layer.name, spec.name);
      const auto found = shapes.extract(name);
      if (found.empty()) refuse(fmt::format("lacks \"{}\"", name));
      if (found.mapped() == spec.shape) continue;
      refuse(fmt::format("its \"{}\" is {} and not {}", name, to_string(found.mapped()),
                         to_string(spec.shape)));
    }
  }
  if (!shapes.empty()) refuse(fmt::format("also has \"{}\"", shapes.begin()->first));
}

}  // namespace

NetworkConfig resnet(Index depth, Index classes) {
  const auto* design = std::ranges::find(designs, depth, &Design::depth);
  if (design == designs.end()) {
    throw InputError(fmt::format("there is no ResNet-{}; choose 18, 34, 50, 101 or 152", depth));
  }
  return ResNetBuilder().build(*design, classes);
}

std::optional<NetworkConfig> resnet_named(std::string_view name) {
  for (const Design& design : designs) {
    if (name == fmt::format("resnet{}", design.depth)) return resnet(design.depth);
  }
  return std::nullopt;
}

std::optional<NetworkConfig> resnet_with(const NamedShapes& shapes) {
  if (!shapes.contains("layer4.0.conv1.weight")) return std::nullopt;
  const Index depth = likeliest_design(shapes).depth;
  const auto head = shapes.find("fc.bias");
  NetworkConfig network = resnet(depth, head == shapes.end() ? 1000 : head->second.elements());
  require_same_tensors(network, depth, shapes);
  return network;
}

ImagePreprocessing imagenet_preprocessing() {
  return {.shorter_side = 256,
          .mean = {0.485, 0.456, 0.406},
          .std = {0.229, 0.224, 0.225},
          .crop_rounding = CropRounding::torchvision};
}

}  // namespace lamina
