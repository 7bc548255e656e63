#include "converters/onnx/resizing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <lamina/error.hpp>
#include "converters/onnx/geometry.hpp"
#include "core/dtype.hpp"

namespace lamina::converters {
namespace {

/// The first choice is the default.
std::string choice_at(const Node& node, std::string_view key,
                      std::initializer_list<std::string_view> choices) {
  std::string choice = node.get(key, std::string(*choices.begin()));
  if (std::ranges::count(choices, choice) > 0) return choice;
  throw InputError(fmt::format("its {} is {}, which Lamina has no match for", key, choice));
}

std::vector<double> scales_of(const Node& node, const Constants& constants, std::size_t input) {
  const Tensor attribute = node.get("scales", Tensor(Shape{0}));
  const Tensor& scales = node.input(input).empty() ? attribute : constants.at(node.input(input));
  if (scales.size() > Index{Shape::max_rank}) throw InputError("it has too many scales");
  return numbers_of(scales);
}

}  // namespace

ResizeRule::ResizeRule(const Node& node, const Constants& constants, Sizes input)
    : input_(std::move(input)),
      output_(input_),
      scales_(input_.size(), 1),
      mode_(choice_at(node, "mode", {"nearest", "linear", "bilinear", "cubic"})),
      coordinates_(choice_at(node, "coordinate_transformation_mode",
                             {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                              "tf_half_pixel_for_nn"})),
      rounding_(choice_at(node, "nearest_mode",
                          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      cubic_coefficient_(node.number("cubic_coeff_a", -0.75F)) {
  (void)choice_at(node, "keep_aspect_ratio_policy", {"stretch"});
  if (node.get<Index>("antialias", 0) != 0 ||
      (is_cubic() && node.get<Index>("exclude_outside", 0) != 0)) {
    throw InputError("it sets antialias or exclude_outside; export it without them");
  }
  // Before opset 11 the scales are the last of two inputs, and nothing else can be chosen.
  const bool is_old = node.inputs.size() <= 2;
  if (is_old) {
    coordinates_ = "asymmetric";
    rounding_ = "floor";
  }
  read_sizes(node, constants, is_old);
}

void ResizeRule::read_sizes(const Node& node, const Constants& constants, bool is_old) {
  const Index rank = std::ssize(input_);
  const Sizes axes = node.get("axes", counting_from(0, rank));
  const Sizes sizes = constants.list(node, "", 3);
  const std::vector<double> scales = scales_of(node, constants, is_old ? 1 : 2);
  if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size()) {
    throw InputError("its scales or sizes do not fit its input");
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = axis_among(axes[i], rank);
    const auto before = static_cast<double>(input_[axis]);
    const double after =
        sizes.empty() ? std::floor(before * scales[i]) : static_cast<double>(sizes[i]);
    if (!(before >= 1 && after >= 1 && after < 0x1p31) || (is_old && scales[i] < 1)) {
      throw InputError("its scales or sizes are out of range");
    }
    output_[axis] = static_cast<Index>(after);
    scales_[axis] = sizes.empty() ? scales[i] : after / before;
  }
}

double ResizeRule::coordinate(std::size_t axis, Index i) const {
  const auto at = static_cast<double>(i);
  if (coordinates_ == "asymmetric") return at / scales_[axis];
  if (coordinates_ == "tf_half_pixel_for_nn") return (at + 0.5) / scales_[axis];
  if (output_[axis] == 1 && coordinates_ != "half_pixel") return 0;
  if (coordinates_ != "align_corners") return (at + 0.5) / scales_[axis] - 0.5;
  return at * static_cast<double>(input_[axis] - 1) / static_cast<double>(output_[axis] - 1);
}

double ResizeRule::source(std::size_t axis, Index i) const {
  const double place = coordinate(axis, i);
  if (mode_ != "nearest") return place;
  if (rounding_ == "floor") return std::floor(place);
  if (rounding_ == "ceil") return std::ceil(place);
  return rounding_ == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5);
}

double ResizeRule::share(double distance) const {
  const double d = std::abs(distance);
  if (!is_cubic()) return std::max(1 - d, 0.0);
  const double a = cubic_coefficient_;
  return d <= 1 ? ((a + 2) * d - a - 3) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

Tensor ResizeRule::resized_along(std::size_t axis, const Tensor& tensor) const {
  Sizes sizes = sizes_of(tensor.shape());
  const Index inputs = std::exchange(sizes[axis], output_[axis]);
  const Index inner = product(std::span(sizes).subspan(axis + 1));
  check_computed_size(Shape(sizes), DType::float64);
  Tensor result(Shape(sizes), DType::float64);
  const std::span from = tensor.values<double>();
  const std::span to = result.values<double>();
  for (Index row = 0; row < result.size() / inner; ++row) {
    const double place = source(axis, row % sizes[axis]);
    const auto before = static_cast<Index>(std::floor(place));
    for (Index tap = before - 1; tap <= before + 2; ++tap) {
      const double weight = share(place - static_cast<double>(tap));
      const Index first =
          (row / sizes[axis] * inputs + std::clamp<Index>(tap, 0, inputs - 1)) * inner;
      for (Index i = 0; i < inner; ++i) to[row * inner + i] += weight * from[first + i];
    }
  }
  return result;
}

Tensor ResizeRule::resized(const Tensor& tensor) const {
  if (!is_floating(tensor.dtype())) fail_as_not_floating(tensor.dtype());
  if (tensor.size() == 0) throw InputError("its input has no values");
  Tensor result(tensor, DType::float64);
  for (std::size_t axis = 0; axis < input_.size(); ++axis) {
    if (scales_[axis] != 1) result = resized_along(axis, result);
  }
  return {result, tensor.dtype()};
}

}  // namespace lamina::converters
