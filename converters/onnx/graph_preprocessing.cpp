#include "converters/onnx/graph_preprocessing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <string_view>
#include <utility>

#include "data/label_coding.hpp"

namespace lamina::converters {
namespace {

constexpr std::string_view centred_label = "input/centred_label";
constexpr std::string_view how_to_get_inputs = "a prediction of the layer named input writes them";

/// The figures of LabelCoding::prediction, for each output or once for all.
struct LabelFigures {
  LabelScale scale = LabelScale::linear;
  std::vector<double> std{};
  std::vector<double> mean{};
  std::vector<double> log_unit{};
  std::vector<double> least{};
  std::vector<double> most{};
  bool has_limits = false;
  bool changes_outputs = false;
  bool needs_float64 = false;
};

LabelFigures label_figures(const Graph& graph, const Preprocessing& steps) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  LabelFigures figures;
  for (const LabelCoding& coding : label_codings(steps, graph.task().channels())) {
    const Scaling& scaling = coding.scaling();
    const ColumnRange limits = coding.limits().value_or(ColumnRange{-infinity, infinity});
    figures.scale = coding.scale();
    figures.std.push_back(scaling.std);
    figures.mean.push_back(scaling.mean);
    figures.log_unit.push_back(coding.log_unit());
    figures.least.push_back(limits.min);
    figures.most.push_back(limits.max);
    figures.has_limits |= coding.limits().has_value();
    figures.changes_outputs |= coding.changes_outputs();
    figures.needs_float64 |= coding.needs_float64();
  }
  return figures;
}

void clear_label_codings(Preprocessing& steps) {
  if (steps.image_table) {
    for (ColumnEncoding& label : steps.image_table->labels) label.scaling = Scaling{};
  }
  if (!steps.table) return;
  steps.table->label_scaling = Scaling{};
  steps.table->label_scale = LabelScale::linear;
  steps.table->label_range.reset();
  for (ColumnEncoding& label : steps.table->more_labels) {
    label.scaling = Scaling{};
    label.range.reset();
  }
}

bool is_forecast(const Preprocessing& steps) { return steps.table && steps.table->forecast; }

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
  const std::string name = fmt::format("input/preprocessing/{}_{}", op, model.nodes.size());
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

void unscale_output(const LabelFigures& label, OnnxModel& model) {
  // Each adds a node that reads the last one's output.
  const auto last = [&] { return model.nodes.back().outputs.front(); };
  const auto fresh = [&] { return fmt::format("input/label_{}", model.nodes.size()); };
  const auto apply = [&](const std::string& op, const std::vector<double>& values) {
    model.nodes.push_back(
        node_with_constant(op, last(), fresh(), values, {std::ssize(values)}, model));
  };
  const auto node = [&](const std::string& op, std::vector<std::string> inputs) {
    model.nodes.push_back({op, std::move(inputs), {fresh()}, {}, fresh()});
    return last();
  };
  model.nodes.back().outputs = {"input/scaled_label"};
  apply("Mul", label.std);
  model.nodes.back().outputs = {std::string(centred_label)};
  apply("Add", label.mean);
  const std::string value = last();
  if (label.scale == LabelScale::sqrt) node("Mul", {value, node("Abs", {value})});
  if (label.scale == LabelScale::log) {
    const std::string sign = node("Sign", {value});
    node("Exp", {node("Abs", {value})});
    apply("Sub", {1});
    apply("Mul", label.log_unit);
    node("Mul", {last(), sign});
  }
  if (label.has_limits) {
    apply("Max", label.least);
    apply("Min", label.most);
  }
  model.nodes.back().outputs = {"output"};
}

std::string label_notice(const LabelFigures& label) {
  std::string text =
      fmt::format("output * {} + {}", figures_text(label.std), figures_text(label.mean));
  if (label.scale == LabelScale::sqrt) text = "v * abs(v), with v = " + text;
  if (label.scale == LabelScale::log) {
    text = fmt::format("sign(v) * expm1(abs(v)) * {}, with v = {}", figures_text(label.log_unit),
                       text);
  }
  if (label.has_limits)
    text += fmt::format(", kept between {} and {}", figures_text(label.least),
                        figures_text(label.most));
  return fmt::format(
      "the graph gives a scaled label: in its own units it is {}; an export with preprocessing "
      "does that",
      text);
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
  const LabelFigures label = label_figures(graph, steps);
  if (label.changes_outputs && !is_forecast(steps)) {
    unscale_output(label, model);
    clear_label_codings(steps);
    includes_any = true;
    if (label.needs_float64) {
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
  } else if (const LabelFigures label = label_figures(graph, steps); label.changes_outputs) {
    notices.push_back(label_notice(label));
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
