// The cases that time one layer's helper.

#include <fmt/format.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

#include <lamina/layers.hpp>
#include "benchmarks/case.hpp"
#include "benchmarks/layer_workload.hpp"
#include "layers/builtin/window.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::benchmarks {
namespace {

constexpr Index image_batch = 32;
constexpr std::array convolution_passes{Pass::forward, Pass::input_gradient, Pass::weight_gradient};

std::string name_of(Pass pass) {
  constexpr std::array names{"forward", "input_gradient", "weight_gradient",
                             "forward_and_backward"};
  return names.at(static_cast<std::size_t>(pass));
}

std::string name_of(Padding padding) { return padding.is_same ? "same" : "unpadded"; }

Json sizes_of(const Shape& shape) { return std::vector<Index>(shape.begin(), shape.end()); }

Json describe(const LayerProblem& problem, const Layer& layer) {
  Json json{{"pass", name_of(problem.pass)},
            {"output", sizes_of(layer.output_shape.batched(problem.batch))}};
  for (const Shape& input : problem.inputs) {
    json["inputs"].push_back(sizes_of(input.batched(problem.batch)));
  }
  if (!layer.parameters.empty()) json["weight"] = sizes_of(layer.parameters.front().shape);
  if (layer.config.type() == ActivationLayer::type || problem.inputs.size() > 1) return json;
  for (const WindowAxis& axis : {window_of(layer).rows, window_of(layer).columns}) {
    json["kernel"].push_back(axis.kernel);
    json["stride"].push_back(axis.stride);
    json["dilation"].push_back(axis.dilation);
    json["padding_before"].push_back(axis.before);
    json["padding_after"].push_back(axis.after);
  }
  return json;
}

/// Its rate is in FLOPs if the layer has weights, and else in values of its inputs.
Case make_case(std::string family, std::string name, const LayerProblem& problem) {
  const Layer layer = Graph::of({problem.chain, problem.inputs}).layers().front();
  const auto batch = static_cast<double>(problem.batch);
  Work work{layer.flops * batch, Work::Unit::flops};
  if (layer.parameters.empty()) {
    work = {};
    for (const Shape& input : problem.inputs) {
      work.amount += static_cast<double>(input.elements()) * batch;
    }
  }
  return {.family = std::move(family),
          .keys = {{"case", std::move(name)}, {"pass", name_of(problem.pass)}},
          .shape = problem.inputs.front().batched(problem.batch),
          .problem = describe(problem, layer),
          .work = work,
          .make_workload = [problem] { return make_layer_workload(problem); },
          .precision = problem.precision};
}

/// Sizes that no kernel is tuned for: nothing is a multiple of a vector.
void add_odd_convolutions(std::vector<Case>& cases) {
  // Batch, channels, height, width, filters, kernel rows and columns, padding, dilation, stride.
  constexpr std::array<std::array<Index, 10>, 11> table{{
      {32, 8, 94, 96, 44, 8, 7, 4, 1, 3},
      {42, 63, 45, 57, 13, 10, 8, 0, 1, 2},
      {20, 67, 78, 91, 55, 2, 7, 3, 2, 3},
      {12, 46, 63, 11, 59, 6, 4, 1, 1, 3},
      {20, 96, 29, 22, 99, 6, 3, 3, 3, 2},
      {6, 88, 71, 61, 83, 1, 3, 9, 2, 1},
      {38, 69, 70, 77, 57, 9, 4, 2, 3, 1},
      {43, 14, 65, 20, 92, 9, 7, 4, 2, 1},
      {72, 48, 10, 55, 69, 5, 4, 6, 1, 3},
      {74, 94, 90, 29, 77, 3, 2, 3, 3, 1},
      {32, 1248, 5, 5, 128, 1, 1, 0, 1, 1},
  }};
  for (const auto& [n, c, h, w, k, r, s, padding, dilation, stride] : table) {
    const Conv2D layer{.n_out = k,
                       .kernel = {r, s},
                       .stride = stride,
                       .padding = padding,
                       .dilation = dilation,
                       .bias = false};
    const std::string name = fmt::format("{}x{}x{}x{}_k{}x{}x{}_p{}d{}s{}", n, c, h, w, k, r, s,
                                         padding, dilation, stride);
    for (const Pass pass : convolution_passes) {
      cases.push_back(make_case("convolution", name, {{layer}, {Shape{c, h, w}}, n, pass}));
    }
  }
}

/// The problem in float32, in each half type on the float32 kernels, and on each unit for bfloat16.
void add_precisions(std::vector<Case>& cases, const std::string& name, LayerProblem problem) {
  const auto add = [&](std::string_view kernels) {
    Case& added = cases.emplace_back(make_case("half_convolution", name, problem));
    added.keys.emplace_back("kernels", kernels);
    added.problem["native"] = problem.unit.has_value();
  };
  add("float32");
  problem.precision = Precision::float16;
  add("rounded_float16");
  problem.precision = Precision::bfloat16;
  add("rounded_bfloat16");
  for (const cpu::Bfloat16Unit& unit : cpu::bfloat16_units()) {
    // It takes even the shapes that it would decline, so that the times can correct those rules.
    problem.unit = {unit.name, unit.enable, unit.multiply, 0, true};
    add(unit.name);
  }
}

/// The kinds of convolution that make up a ResNet, and one with odd sizes.
void add_half_convolutions(std::vector<Case>& cases) {
  // Batch, side, channels, filters, kernel, stride.
  constexpr std::array<std::array<Index, 6>, 7> table{{{8, 224, 3, 64, 7, 2},
                                                       {8, 56, 64, 64, 3, 1},
                                                       {8, 56, 64, 128, 3, 2},
                                                       {8, 14, 256, 256, 3, 1},
                                                       {8, 7, 512, 512, 3, 1},
                                                       {8, 28, 512, 128, 1, 1},
                                                       {5, 13, 21, 50, 5, 1}}};
  for (const auto& [batch, side, channels, filters, kernel, stride] : table) {
    const Conv2D layer{
        .n_out = filters, .kernel = kernel, .stride = stride, .padding = kernel / 2, .bias = false};
    const std::string name =
        fmt::format("{0}x{1}_k{2}x{3}x{3}_s{4}", side, channels, filters, kernel, stride);
    for (const Pass pass : convolution_passes) {
      add_precisions(cases, name, {{layer}, {Shape{channels, side, side}}, batch, pass});
    }
  }
}

void add_depthwise(std::vector<Case>& cases) {
  struct Row {
    Index side, channels, multiplier, stride;
    Padding padding = Padding::same();
  };
  for (const Row& row : {Row{112, 3, 8, 1}, Row{112, 64, 1, 1}, Row{56, 128, 1, 1},
                         Row{28, 128, 1, 1}, Row{14, 512, 1, 1}, Row{7, 1024, 1, 1},
                         Row{56, 128, 1, 2}, Row{112, 3, 8, 2}, Row{112, 3, 8, 2, 0}}) {
    const DepthwiseConv2D layer{.multiplier = row.multiplier,
                                .kernel = 3,
                                .stride = row.stride,
                                .padding = row.padding,
                                .bias = false};
    const Shape input{row.channels, row.side, row.side};
    const std::string name = fmt::format("{}x{}x{}_s{}_{}", row.side, row.channels, row.multiplier,
                                         row.stride, name_of(row.padding));
    for (const Pass pass : convolution_passes) {
      cases.push_back(make_case("depthwise", name, {{layer}, {input}, image_batch, pass}));
    }
  }
}

void add_max_pooling(std::vector<Case>& cases) {
  for (const Shape& input :
       {Shape{64, 112, 112}, Shape{192, 56, 56}, Shape{352, 28, 28}, Shape{576, 14, 14}}) {
    for (const Padding padding : {Padding(0), Padding::same()}) {
      const Pool2D layer{.kernel = 3, .stride = 2, .padding = padding};
      const std::string name = fmt::format("{}x{}_{}", input[1], input[0], name_of(padding));
      for (const Pass pass : {Pass::forward, Pass::input_gradient}) {
        cases.push_back(make_case("max_pool", name, {{layer}, {input}, image_batch, pass}));
      }
    }
  }
}

void add_tile_assembly(std::vector<Case>& cases) {
  const TileAssembly layer{.columns = 2};
  const std::vector<Shape> tiles{{25, 50, 50}, {25, 50, 25}, {25, 50, 50},
                                 {25, 50, 25}, {25, 25, 50}, {25, 25, 25}};
  for (const Pass pass : {Pass::forward, Pass::forward_and_backward}) {
    cases.push_back(make_case("tile_assembly", "3x2", {{layer}, tiles, 5, pass}));
    cases.back().problem["columns"] = layer.columns;
  }
}

void add_softmax(std::vector<Case>& cases) {
  for (const auto& [rows, classes] : {std::pair{32, 1008}, {128, 1008}, {8192, 1024}}) {
    cases.push_back(make_case("softmax", fmt::format("{}x{}", rows, classes),
                              {{ActivationLayer{Activation::softmax}}, {Shape{classes}}, rows}));
  }
}

/// A convolution with its bias and a ReLU, from a stem to a layer that is mostly memory traffic.
void add_fusion(std::vector<Case>& cases) {
  // Side, channels, filters, kernel.
  constexpr std::array<std::array<Index, 4>, 4> table{
      {{112, 3, 32, 3}, {56, 64, 64, 3}, {14, 256, 256, 3}, {56, 64, 256, 1}}};
  for (const auto& [side, channels, filters, kernel] : table) {
    const std::vector<LayerConfig> chain{
        Conv2D{.n_out = filters, .kernel = kernel, .padding = Padding::same()},
        ActivationLayer{Activation::relu}};
    const std::string name = fmt::format("{0}x{1}_k{2}x{3}x{3}", side, channels, filters, kernel);
    for (const bool fused : {true, false}) {
      cases.push_back(
          make_case("fusion", name,
                    {chain, {Shape{channels, side, side}}, image_batch, Pass::forward, fused}));
      cases.back().keys.back() = {"activation", fused ? "fused" : "separate"};
      cases.back().problem["fused"] = fused;
    }
  }
}

}  // namespace

std::vector<Case> layer_cases() {
  std::vector<Case> cases;
  add_odd_convolutions(cases);
  add_half_convolutions(cases);
  add_depthwise(cases);
  add_max_pooling(cases);
  add_tile_assembly(cases);
  add_softmax(cases);
  add_fusion(cases);
  return cases;
}

}  // namespace lamina::benchmarks
