#include "loaders/images/grad_cam.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <lamina/error.hpp>
#include <lamina/layers/add.hpp>
#include <lamina/layers/output.hpp>
#include <lamina/layers/reshape.hpp>
#include <lamina/layers/slice.hpp>
#include "loaders/images/thumbnail.hpp"
#include "loaders/images/tiles.hpp"
#include "nn/tasks/bottlenecks.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"

namespace lamina {
namespace {

bool keeps_places(const Layer& layer) {
  return layer.output_shape.rank() == 3 && layer.output_shape.example().elements() > 1;
}

/// The last layer before `end` that meets the condition, or null.
template <class Condition>
const Layer* last_layer_where(const Graph& graph, Index end, const Condition& condition) {
  for (Index i = end; i-- > 0;) {
    if (condition(graph.layers()[i])) return &graph.layers()[i];
  }
  return nullptr;
}

Extent grid_of(const Layer& layer) { return {layer.output_shape[1], layer.output_shape[2]}; }

/// After its last attention, a transformer reads only its class token, so the patches have no
/// gradient there.
GradCam::Site site_in(const MultiLayerNetwork& model) {
  if (has_positions(model.task())) {
    throw InputError(
        "the model's outputs are for each position, so they show where it finds what; there is "
        "nothing more to explain");
  }
  const Graph graph(model.config());
  const std::vector<bool> is_bottleneck = bottlenecks_of(graph);
  const Index end = std::ssize(graph.layers()) - 1;
  const Layer* maps = last_layer_where(graph, end, [&](const Layer& layer) {
    return is_bottleneck[layer.index] && keeps_places(layer);
  });
  if (maps == nullptr) {
    throw InputError(
        "no layer of the model keeps the rows and columns of a picture, as Grad-CAM needs; give a "
        "convolutional network or a vision transformer, and not an ensemble or a mirrored model");
  }
  const Layer* attention = last_layer_where(
      graph, end, [](const Layer& layer) { return layer.built_in_type() == "attention"; });
  if (attention != nullptr && attention->index > maps->index) {
    const Layer& read = graph.layers()[attention->inputs.front()];
    const Layer* start = last_layer_where(
        graph, read.index + 1, [&](const Layer& layer) { return is_bottleneck[layer.index]; });
    if (start->output_shape == read.output_shape &&
        read.output_shape[1] >= maps->output_shape.example().elements()) {
      return {read.name, start->name, grid_of(*maps), true};
    }
  }
  return {maps->name, maps->name, grid_of(*maps)};
}

void give_logits(LayerConfig& last) {
  if (Output* output = last.get_if<Output>()) {
    output->activation = Activation::identity;
    output->softmax_is_explicit = false;
  } else if (LossLayer* loss = last.get_if<LossLayer>()) {
    loss->activation = Activation::identity;
  }
}

/// The layers after the site's start, which end with logits. A transformer's chosen layer has a
/// residual path beside it. So its tail takes zeros after the start's channels, and adds them to
/// that layer's output, whose gradient they then have.
NetworkConfig tail_config(const NetworkConfig& network, const GradCam::Site& site) {
  const Graph graph(network);
  const Layer& start = graph.layer_named(site.start);
  const Shape& shape = start.output_shape;
  NetworkConfig tail{.dtype = network.dtype, .input = shape, .defaults = network.defaults};
  const std::string sum = "Grad-CAM sum";
  const auto add_sum = [&] {
    tail.layers.push_back({Add{}, {.name = sum, .inputs = {site.layer, "Grad-CAM zeros"}}});
  };
  if (site.has_patches) {
    tail.input = {2 * shape[0], 1, shape[1]};
    tail.layers = {
        {Slice{.size = shape[0]}, {.name = "Grad-CAM first half", .inputs = {"input"}}},
        {Reshape{shape}, {.name = site.start}},
        {Slice{.start = shape[0]}, {.name = "Grad-CAM second half", .inputs = {"input"}}},
        {Reshape{shape}, {.name = "Grad-CAM zeros"}}};
    if (site.layer == site.start) add_sum();
  }
  for (const Layer& layer : graph.layers().subspan(start.index + 1)) {
    std::vector<std::string> inputs = layer.input_names;
    std::ranges::replace(inputs, site.layer, site.has_patches ? sum : "input");
    tail.layers.push_back({layer.config, {.name = layer.name, .inputs = inputs, .frozen = true}});
    if (layer.name == site.layer) add_sum();
  }
  give_logits(tail.layers.back().config);
  return tail;
}

/// From channels of `positions` values each, of which the last are those of the grid.
Tensor weighted_sum(std::span<const double> activations, std::span<const double> gradients,
                    Index positions, Extent grid) {
  const Index area = grid.height * grid.width;
  std::vector<double> sums(area);
  for (Index first = positions - area; first < std::ssize(activations); first += positions) {
    const std::span slopes = gradients.subspan(first, area);
    const double weight = std::accumulate(slopes.begin(), slopes.end(), 0.0);
    for (Index p = 0; p < area; ++p) sums[p] += weight * activations[first + p];
  }
  const double highest = std::ranges::max(sums);
  for (double& sum : sums) sum = sum > 0 && std::isfinite(highest) ? sum / highest : 0;
  return {TensorView({grid.height, grid.width}, sums.data()), DType::float32};
}

/// From dark blue through red to yellow, which also reads as from dark to light.
std::array<float, 3> colour_of_heat(float heat) {
  constexpr std::array<std::array<float, 3>, 4> stops{
      {{0, 0, 60}, {120, 20, 140}, {255, 70, 0}, {255, 255, 60}}};
  const auto first = std::min<std::size_t>(static_cast<std::size_t>(3 * heat), 2);
  std::array<float, 3> colour{};
  for (std::size_t c = 0; c < 3; ++c) {
    colour[c] =
        std::lerp(stops[first][c], stops[first + 1][c], 3 * heat - static_cast<float>(first));
  }
  return colour;
}

}  // namespace

GradCam::GradCam(const MultiLayerNetwork& model)
    : model_(model),
      site_(site_in(model)),
      tail_(tail_config(model.config(), site_),
            {.helpers = Helpers::cpu, .threads = model.threads()}) {
  for (const std::string& name : tail_.parameter_names()) {
    tail_.set_parameter(name, model.parameter(name));
  }
}

HeatMap GradCam::of(TensorView features, std::optional<Index> id) const {
  const Tensor start = model_.output(features, site_.start);
  Tensor input(tail_.config().input.batched(1), start.dtype());
  std::ranges::copy(start.bytes(), input.bytes().begin());
  const Task task = tail_.task();
  if (!id && model_.task().kind() != TaskKind::regression) {
    const std::vector<RankedClass> best = chosen_classes(
        task, class_threshold(model_.task(), model_.preprocessing()), tail_.output(input), 1);
    if (!best.empty()) id = best.front().id;
  }
  HeatMap map{id.value_or(0)};
  if (map.id < 0 || map.id >= task.classes()) {
    throw InputError(
        fmt::format("there is no class {}; ids run from 0 to {}", map.id, task.classes() - 1));
  }
  Tensor wanted(task.outputs().batched(1), DType::float64);
  wanted.values<double>()[task.is_binary() ? 0 : map.id] = task.is_binary() && map.id == 0 ? -1 : 1;
  const Tensor gradients(
      tail_.backward(input, Tensor(wanted, input.dtype()), Mode::inference).input_gradient,
      DType::float64);
  const Tensor activations(site_.layer == site_.start ? start : tail_.output(input, site_.layer),
                           DType::float64);
  map.values = weighted_sum(activations.values<double>(),
                            gradients.values<double>().last(activations.size()),
                            activations.size() / activations.shape()[1], site_.grid);
  return map;
}

Picture with_heat_map(const Picture& picture, const Region& seen, const HeatMap& map) {
  const Picture grey = with_channels(stretched_to_bytes(picture), 1);
  Picture result = with_channels(grey, 3);
  for (std::uint8_t& level : result.bytes) level /= 3;
  EnlargedPlanes heat(map.values, seen.size);
  for (Index y = 0; y < seen.size.height; ++y) {
    const std::span<const float> row = heat.row(y);
    const std::uint8_t* from = grey.at(seen.top + y, seen.left);
    std::uint8_t* to = result.at(seen.top + y, seen.left);
    for (Index x = 0; x < seen.size.width; ++x) {
      for (const float level : colour_of_heat(std::clamp(row[x], 0.0F, 1.0F))) {
        *to++ = static_cast<std::uint8_t>((level + static_cast<float>(from[x])) / 2);
      }
    }
  }
  return result;
}

}  // namespace lamina
