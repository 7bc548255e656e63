#include "converters/onnx/graph_preprocessing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

namespace lamina::converters {
namespace {

constexpr std::string_view centred_label = "input/centred_label";
constexpr std::string_view how_to_get_inputs = "a prediction of the layer named input writes them";

/// Of the outputs, or one for all. There are none if they are in the label's units as they stand.
std::vector<Scaling> label_scalings(const Graph& graph, const Preprocessing& steps) {
  std::vector<Scaling> scalings(steps.image_table ? graph.task().channels() : 1);
  for (Index i = 0; i < std::ssize(scalings); ++i) scalings[i] = steps.output_scaling(i);
  if (std::ranges::count(scalings, Scaling{}) == std::ssize(scalings)) scalings.clear();
  return scalings;
}

void clear_label_scalings(Preprocessing& steps) {
  if (steps.table) steps.table->label_scaling = Scaling{};
  if (!steps.image_table) return;
  for (ColumnEncoding& label : steps.image_table->labels) label.scaling = Scaling{};
}

bool is_forecast(const Preprocessing& steps) { return steps.table && steps.table->forecast; }

std::vector<double> figures_of(const std::vector<Scaling>& scalings, double Scaling::* figure) {
  std::vector<double> figures(scalings.size());
  std::ranges::transform(scalings, figures.begin(), figure);
  return figures;
}

/// One number, or a list of one for each channel or output.
std::string figures_text(const std::vector<double>& figures) {
  constexpr std::size_t most = 8;
  if (figures.size() == 1) return fmt::format("{:.9g}", figures.front());
  return fmt::format("[{:.9g}{}]",
                     fmt::join(std::span(figures).first(std::min(figures.size(), most)), ", "),
                     figures.size() > most ? ", ..." : "");
}

/// The node `op(from, values)`, whose output is `to`.
Node node_with_constant(const std::string& op, const std::string& from, const std::string& to,
                        const std::vector<double>& values, const Shape& shape, OnnxModel& model) {
  // No layer is named "input", so no other value has such a name.
  const std::string name = "input/preprocessing/" + op;
  model.initialisers[name + "/constant"] = Tensor(TensorView(shape, values.data()), DType::float32);
  return {op, {from, name + "/constant"}, {to}, {}, name};
}

void normalise_input(ImagePreprocessing images, OnnxModel& model) {
  const std::size_t channels = std::max(images.mean.size(), images.std.size());
  images.mean.resize(channels, 0);
  images.std.resize(channels, 1);
  const Shape shape{static_cast<Index>(channels), 1, 1};
  const std::string centred = "input/centred";
  const std::string normalised = "input/normalised";
  for (Node& node : model.nodes)
    std::ranges::replace(node.inputs, std::string("input"), normalised);
  model.nodes.insert(model.nodes.begin(),
                     {node_with_constant("Sub", "input", centred, images.mean, shape, model),
                      node_with_constant("Div", centred, normalised, images.std, shape, model)});
}

void unscale_output(const std::vector<Scaling>& scalings, OnnxModel& model) {
  const Shape shape{std::ssize(scalings)};
  const std::string scaled = "input/scaled_label";
  const std::string spread(centred_label);
  model.nodes.back().outputs = {scaled};
  model.nodes.push_back(
      node_with_constant("Mul", scaled, spread, figures_of(scalings, &Scaling::std), shape, model));
  model.nodes.push_back(node_with_constant("Add", spread, "output",
                                           figures_of(scalings, &Scaling::mean), shape, model));
}

std::string resizing_text(const ImagePreprocessing& images, const Shape& input) {
  const std::string size = fmt::format("{}x{}", input[2], input[1]);
  const char* filter = images.filter == ResizeFilter::bicubic ? "bicubic" : "bilinear";
  if (images.resize == Resize::stretch) return fmt::format("stretch each to {} ({})", size, filter);
  if (images.resize == Resize::tiles) {
    return fmt::format("scale each by {} ({}), cut it into tiles of {}",
                       images.tile_scale.value_or(1), filter, size);
  }
  return fmt::format("scale each {} ({}), crop its centre to {}",
                     images.shorter_side
                         ? fmt::format("to a shorter side of {}", *images.shorter_side)
                         : "until it just covers " + size,
                     filter, size);
}

std::string pictures_notice(const ImagePreprocessing& images, const Shape& input) {
  std::string text = fmt::format(
      "the graph leaves the preprocessing of pictures to you: {}, and give it as [N, {}, {}, {}] "
      "in {} with pixels from 0 to 1",
      resizing_text(images, input), input[0], input[1], input[2], input[0] == 1 ? "grey" : "RGB");
  if (!images.mean.empty()) text += ", less " + figures_text(images.mean);
  if (!images.std.empty()) text += ", divided by " + figures_text(images.std);
  if (!images.mean.empty() || !images.std.empty())
    text += "; an export with preprocessing does that normalisation";
  return text;
}

std::string table_notice(const TablePreprocessing& table, const Shape& input) {
  const char* example = table.sequence.empty() ? "row" : "series";
  return fmt::format(
      "the graph leaves the preprocessing of the table to you: it takes {} encoded inputs for each "
      "{}, and not its "
      "cells; {}, and \"preprocessing\" in the graph's metadata describes the encoding",
      to_string(input), table.forecast ? "window" : example, how_to_get_inputs);
}

}  // namespace

std::vector<std::string> include_preprocessing(const Graph& graph, Preprocessing& steps,
                                               OnnxModel& model) {
  std::vector<std::string> notices;
  bool includes_any = false;
  if (steps.images && (!steps.images->mean.empty() || !steps.images->std.empty())) {
    normalise_input(*steps.images, model);
    steps.images->mean.clear();
    steps.images->std.clear();
    steps.input_range.reset();  // it is that of normalised pixels
    includes_any = true;
  }
  const std::vector<Scaling> scalings = label_scalings(graph, steps);
  if (!scalings.empty() && !is_forecast(steps)) {
    unscale_output(scalings, model);
    clear_label_scalings(steps);
    includes_any = true;
    if (std::ranges::any_of(
            scalings, [](const Scaling& one) { return std::abs(one.mean) > 4096 * one.std; })) {
      notices.emplace_back(
          "the label is so far from 0 that the graph's float32 rounds it to a visible share of its "
          "spread; export the network alone, and undo the scaling in float64");
    }
  }
  if (!includes_any) {
    notices.emplace_back(
        "the model has no normalisation of pixels or scaling of a label that a graph can hold, so "
        "the graph is the network alone");
  }
  return notices;
}

bool unscales_label(const OnnxModel& model) {
  return !model.nodes.empty() && model.nodes.back().input(0) == centred_label;
}

std::vector<std::string> steps_left_to_user(const Graph& graph, const Preprocessing& steps) {
  std::vector<std::string> notices;
  if (steps.images) notices.push_back(pictures_notice(*steps.images, graph.input()));
  if (steps.table) notices.push_back(table_notice(*steps.table, graph.input()));
  if (steps.text) {
    notices.emplace_back(
        "the graph leaves the preprocessing of text to you: a character's id is its place, from 1, "
        "among the characters of \"preprocessing\" in the graph's metadata, and 0 for any other");
  }
  if (is_forecast(steps)) {
    notices.push_back(fmt::format(
        "the graph gives scaled changes: a forecast is output * {:.9g} + the series' last value",
        steps.label_scaling().std));
  } else if (const std::vector<Scaling> scalings = label_scalings(graph, steps);
             !scalings.empty()) {
    notices.push_back(
        fmt::format("the graph gives a scaled label: in its own units it is output * {} + {}; an "
                    "export with preprocessing does that",
                    figures_text(figures_of(scalings, &Scaling::std)),
                    figures_text(figures_of(scalings, &Scaling::mean))));
  }
  if (steps.byte_targets == ByteTargets::pixels) {
    notices.emplace_back("the graph gives pixels from 0 to 1; multiply them by 255 for bytes");
  }
  if (steps.masks) {
    notices.emplace_back(
        "the graph gives the classes' scores at each pixel, and no mask; \"preprocessing\" in its "
        "metadata has each class's value in a mask");
  }
  if (!steps.thresholds.empty()) {
    notices.push_back(fmt::format(
        "the graph applies no threshold: the model gives a class where its probability is over {}",
        figures_text(steps.thresholds)));
  }
  return notices;
}

}  // namespace lamina::converters
