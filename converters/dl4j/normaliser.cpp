#include "converters/dl4j/normaliser.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "converters/dl4j/stream.hpp"

namespace lamina::converters {
namespace {

using Numbers = std::vector<double>;

constexpr double brightest_byte = 255;

/// Statistics of flat rows fit an image only if all of a channel's pixels have the same.
Numbers by_channel(const Tensor& row, const Shape& input) {
  Numbers values = numbers_of(row);
  if (row.size() == input[0]) return values;
  const Index pixels = input.elements() / input[0];
  bool fits = row.size() == input.elements();
  for (Index i = 0; fits && i < row.size(); ++i) fits = values[i] == values[i - i % pixels];
  if (!fits) {
    throw InputError(fmt::format(
        "it has {} different values, and Lamina takes one for each channel of {}; save the model "
        "without it, and normalise the data first",
        row.size(), to_string(input)));
  }
  for (Index c = 0; c < input[0]; ++c) values[c] = values[c * pixels];
  values.resize(input[0]);
  return values;
}

/// A scaling, with the largest number in the statistics of the data that it was fitted to.
struct Fitted {
  FixedScaling scaling;
  double largest = 0;
};

Fitted standardize(JavaStream& stream, const Shape& input) {
  const Numbers mean = by_channel(stream.row(), input);
  Numbers scale = by_channel(stream.row(), input);
  for (double& value : scale) value = 1 / value;
  return {{.centre = mean, .scale = scale}, std::ranges::max(mean)};
}

Fitted min_max(JavaStream& stream, const Shape& input) {
  constexpr double least_range = 1e-5;  // ND4J's, for a constant feature
  const double low = stream.number();
  const double high = stream.number();
  const Numbers lower = by_channel(stream.row(), input);
  const Numbers upper = by_channel(stream.row(), input);
  Numbers scale(lower.size());
  for (std::size_t i = 0; i < scale.size(); ++i) {
    scale[i] = (high - low) / std::max(upper[i] - lower[i], least_range);
  }
  return {{.centre = lower, .scale = scale, .shift = {low}}, std::ranges::max(upper)};
}

void add_scaling(Draft& draft, const FixedScaling& scaling) {
  for (const Numbers* values : {&scaling.centre, &scaling.scale, &scaling.shift}) {
    if (std::ranges::all_of(*values, [](double value) { return std::isfinite(value); })) continue;
    throw InputError("it divides by zero, or holds a value that is not finite; fit it again");
  }
  draft.add_scaling("normalizer", network_input, scaling);
}

/// Pixels reach a network already divided by 255.
void add_pixel_scaler(JavaStream& stream, Draft& draft, Findings& findings) {
  const double low = stream.number();
  const double high = stream.number();
  const double scale = (high - low) * (brightest_byte / stream.number());
  if (scale != 1 || low != 0) add_scaling(draft, {.scale = {scale}, .shift = {low}});
  findings.notice(
      "the model takes photos and bytes as they are, and floating-point pixels divided by 255");
}

void add_fitted(const Fitted& fitted, Draft& draft, Findings& findings) {
  add_scaling(draft, fitted.scaling);
  findings.notice("the normaliser is now the first layer, so give the model unnormalised values");
  const Shape& input = draft.shape_of(network_input);
  if (input.rank() != 3 || (input[0] != 1 && input[0] != 3) || fitted.largest <= 1) return;
  draft.model().preprocessing.images = {.std = Numbers(input[0], 1 / brightest_byte)};
  findings.notice(
      "its statistics are those of pixels from 0 to 255, so photos and bytes are scaled to that; "
      "to train on them, keep data.images.std at 1/255");
}

}  // namespace

void add_normaliser(std::string_view bytes, Draft& draft, Findings& findings) {
  JavaStream stream(bytes);
  if (stream.text() != "NORMALIZER" || stream.integer(4) != 1) {
    throw InputError("it is not in NormalizerSerializer's format; add it to the model again");
  }
  const std::string_view type = stream.text();
  if (type == "IMAGE_MIN_MAX") return add_pixel_scaler(stream, draft, findings);
  if (type != "STANDARDIZE" && type != "MIN_MAX") {
    throw InputError(fmt::format("Lamina has no match for {}; save the model without it",
                                 printable(type.substr(0, 40))));
  }
  if (stream.integer(1) != 0) {
    findings.notice(
        "the normaliser scales labels too; outputs and labels stay on that scale, as they do in "
        "Deeplearning4j's output() and fit()");
  }
  const Shape input = draft.shape_of(network_input);
  add_fitted(type == "MIN_MAX" ? min_max(stream, input) : standardize(stream, input), draft,
             findings);
}

}  // namespace lamina::converters
