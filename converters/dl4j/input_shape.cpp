// A saved network does not hold its input's shape, so this works back to it from the first layer
// whose own input is known.

#include <fmt/core.h>

#include <algorithm>

#include <lamina/layers.hpp>
#include "converters/dl4j/layers.hpp"
#include "core/arithmetic.hpp"

namespace lamina::converters {
namespace {

/// The sizes that one axis may have.
struct Extent {
  Index least = 0;
  Index most = 0;
};

[[noreturn]] void ask_for_input(std::string_view hint) {
  throw InputError(fmt::format(
      "the file does not give the shape of the input; give the input shape C,H,W{}", hint));
}

Extent before_window(Extent after, const Conv2D& window, bool is_strict, Index Size2D::* axis) {
  const Index stride = window.stride.*axis;
  const Index span = window.dilation.*axis * (window.kernel.*axis - 1) + 1;
  const Index first = window.padding.is_same ? 1 : span - 2 * (window.padding.size.*axis);
  const Extent before{std::max<Index>((after.least - 1) * stride + first, 1),
                      (after.most - 1) * stride + first + (is_strict ? 0 : stride - 1)};
  if (before.most < 1 || static_cast<double>(before.most) > size_from_one.high) ask_for_input("");
  return before;
}

template <class Settings>
Conv2D window_like(const Settings& layer) {
  return {.kernel = layer.kernel,
          .stride = layer.stride,
          .padding = layer.padding,
          .dilation = layer.dilation};
}

std::optional<Conv2D> window_of(const SavedLayer& layer) {
  if (layer.depthwise) return window_like(*layer.depthwise);
  if (const auto* filters = layer.config.get_if<DepthwiseConv2D>()) return window_like(*filters);
  if (const auto* convolution = layer.config.get_if<Conv2D>()) return *convolution;
  const auto* pool = layer.config.get_if<Pool2D>();
  if (pool == nullptr) return std::nullopt;
  return Conv2D{.kernel = pool->kernel, .stride = *pool->stride, .padding = pool->padding};
}

/// For a layer whose output has `factor` times its input's size, and `more`.
Extent before_growth(Extent after, Index factor, Index more) {
  const Extent before{ceil_div(std::max<Index>(after.least - more, 1), factor),
                      (after.most - more) / factor};
  if (before.most < before.least) ask_for_input("");
  return before;
}

Extent before_layer(Extent after, const SavedLayer& layer, Index Size2D::* axis) {
  const auto both_sides = [&](const Margins& sides) {
    return Size2D(sides.top + sides.bottom, sides.left + sides.right).*axis;
  };
  if (const std::optional<Conv2D> window = window_of(layer)) {
    const bool is_strict = layer.source.get_or<std::string>("convolutionMode", "") == "Strict";
    return before_window(after, *window, is_strict, axis);
  }
  if (const auto* pad = layer.config.get_if<Pad2D>()) {
    return before_growth(after, 1, both_sides(pad->padding));
  }
  if (const auto* crop = layer.config.get_if<Crop2D>()) {
    return before_growth(after, 1, -both_sides(crop->cropping));
  }
  if (const auto* upsample = layer.config.get_if<Upsample2D>()) {
    return before_growth(after, upsample->scale.*axis, 0);
  }
  const auto* spread = layer.config.get_if<ConvTranspose2D>();
  if (spread == nullptr) return after;
  const Index reach = spread->kernel.*axis + spread->output_padding.*axis;
  const Index trim = 2 * (spread->padding.*axis) + both_sides(layer.afterwards.cropping);
  return before_growth(after, spread->stride.*axis, reach - spread->stride.*axis - trim);
}

Shape work_back(std::span<const SavedLayer> layers, const Shape& image) {
  Index channels = image[0];
  Extent rows{image[1], image[1]};
  Extent columns{image[2], image[2]};
  for (std::size_t i = layers.size(); i-- > 0;) {
    const SavedLayer& layer = layers[i];
    if (is_convolution(layer)) channels = layer.source.get<Index>("nin", size_from_one);
    rows = before_layer(rows, layer, &Size2D::rows);
    columns = before_layer(columns, layer, &Size2D::columns);
  }
  if (rows.least != rows.most || columns.least != columns.most) {
    ask_for_input(fmt::format(" (the layers fit {0},{1},{2} up to {0},{3},{4})", channels,
                              rows.least, columns.least, rows.most, columns.most));
  }
  return {channels, rows.least, columns.least};
}

Shape infer_input(const std::vector<SavedLayer>& layers) {
  bool has_windows = false;
  for (std::size_t i = 0; i < layers.size() && !layers[i].is<GlobalPool>(); ++i) {
    const SavedLayer& layer = layers[i];
    if (layer.image) return work_back(std::span(layers).first(i), *layer.image);
    has_windows =
        has_windows || is_convolution(layer) || layer.is<Pool2D, Upsample2D, Pad2D, Crop2D>();
    if (!layer.is<Dense, Output>()) continue;
    if (has_windows) break;
    return {layer.source.get<Index>("nin", size_from_one)};
  }
  ask_for_input("");
}

/// Those of the first layer that names them, or 0 for ids.
Index channels_of_sequence(const std::vector<SavedLayer>& layers) {
  for (const SavedLayer& layer : layers) {
    if (layer.is<Embedding>()) return 0;
    if (layer.is<LSTM, Conv1D, Dense, Output, BatchNorm>()) {
      return layer.source.get<Index>(layer.is<BatchNorm>() ? "nout" : "nin", size_from_one);
    }
  }
  ask_for_input("");
}

Index steps_for(const std::vector<SavedLayer>& layers, Index usual_steps, Findings& findings) {
  const Index saved = layers.front().source.get_or<Index>("inputLength", 1, size_from_zero);
  if (saved > 1) return saved;
  const auto needs_steps = [](const SavedLayer& layer) {
    return layer.is<Conv1D, Pool1D>() || layer.afterwards.takes_last_step;
  };
  if (usual_steps == 0 || std::ranges::any_of(layers, needs_steps)) {
    throw InputError(
        "the file does not give the number of steps in a sequence; give the input shape C,T, or T");
  }
  findings.notice(fmt::format(
      "the file does not give the number of steps, so the input has {}; the model takes sequences "
      "of any length all the same",
      usual_steps));
  return usual_steps;
}

bool reads_sequences(const std::vector<SavedLayer>& layers) {
  return std::ranges::any_of(layers, [](const SavedLayer& layer) {
    return layer.is<LSTM, Conv1D, Pool1D>() || layer.is_rnn_output() ||
           layer.kind == "EmbeddingSequenceLayer";
  });
}

}  // namespace

Shape input_for(const std::vector<SavedLayer>& layers, const std::optional<Shape>& given,
                Index usual_steps, Findings& findings) {
  if (!reads_sequences(layers)) {
    if (given) return *given;
    return layers.front().is<Embedding>() ? Shape{1} : infer_input(layers);
  }
  const Index channels = channels_of_sequence(layers);
  // Deeplearning4j takes ids as one channel too.
  const bool has_ids_as_channel = given && given->rank() == 2 && channels == 0 && (*given)[0] == 1;
  if (given && given->rank() != 1 && !has_ids_as_channel) return *given;
  const Index steps =
      given ? (*given)[given->rank() - 1] : steps_for(layers, usual_steps, findings);
  return channels == 0 ? Shape{steps} : Shape{channels, steps};
}

}  // namespace lamina::converters
