#include "layers/builtin/window.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

Index span_of(const WindowAxis& axis) { return axis.dilation * (axis.kernel - 1) + 1; }

/// Counts the outputs of an axis whose padding is known.
WindowAxis slide(WindowAxis axis, std::string_view unit) {
  const Index padded = axis.before + axis.input + axis.after;
  if (span_of(axis) > padded) {
    throw InputError(fmt::format(
        "the kernel spans {} {}, but its padded input has only {}; use a smaller kernel, more "
        "padding or a larger input",
        span_of(axis), unit, padded));
  }
  axis.output = (padded - span_of(axis)) / axis.stride + 1;
  return axis;
}

WindowAxis pad_and_slide(WindowAxis axis, bool same, std::string_view unit) {
  Index padding = 2 * axis.before;
  if (same) {
    const Index reach = (ceil_div(axis.input, axis.stride) - 1) * axis.stride + span_of(axis);
    padding = std::max<Index>(reach - axis.input, 0);
  }
  axis.before = padding / 2;
  axis.after = padding - axis.before;
  return slide(axis, unit);
}

}  // namespace

const Window& window_of(const Layer& layer) { return std::any_cast<const Window&>(layer.geometry); }

void require_image(const Shape& input) {
  if (is_sequence(input)) {
    throw InputError(fmt::format(
        "it needs images of [C, H, W], but its input {} is a sequence; use conv1d and pool1d",
        to_string(input)));
  }
  if (input.rank() != 3) {
    throw InputError(
        fmt::format("it needs images of [C, H, W], but its input is {}; put it before any dense "
                    "layer, and give network.input three sizes",
                    to_string(input)));
  }
}

Window slide_window(const Shape& image, Size2D kernel, Size2D stride, Padding padding,
                    Size2D dilation) {
  require_image(image);
  const auto along = [&](Index input, Index Size2D::* axis, std::string_view unit) {
    return pad_and_slide({.input = input,
                          .kernel = kernel.*axis,
                          .stride = stride.*axis,
                          .dilation = dilation.*axis,
                          .before = padding.size.*axis},
                         padding.is_same, unit);
  };
  return {along(image[1], &Size2D::rows, "rows"), along(image[2], &Size2D::columns, "columns")};
}

void require_sequence(const Shape& input) {
  if (is_sequence(input)) return;
  throw InputError(fmt::format(
      "it needs a sequence of [C, T], but its input is {}; give network.input two sizes or start "
      "with an embedding, and put it before any dense layer, global_pool or \"keep\": \"last\"",
      to_string(input)));
}

void slide_along_steps(Layer& layer, Index kernel, Index stride, Padding1D padding,
                       Index dilation) {
  require_sequence(layer.input_shape());
  WindowAxis steps{.input = layer.input_shape()[1],
                   .kernel = kernel,
                   .stride = stride,
                   .dilation = dilation,
                   .before = padding.size,
                   .after = padding.size};
  const Index history = span_of(steps) - 1;
  if (padding.kind != Padding1D::Kind::both_ends) {
    steps.before = padding.kind == Padding1D::Kind::causal ? history : history / 2;
    steps.after = history - steps.before;
  }
  layer.geometry = Window{{.input = 1, .output = 1, .kernel = 1}, slide(steps, "steps")};
  layer.step_change = {steps.before + steps.after - span_of(steps) + stride, stride};
  if (stride > 1 || steps.before != history || steps.after > 0) {
    layer.reach = StepReach::any_steps;
  } else {
    layer.reach = history == 0 ? StepReach::own_step : StepReach::earlier_steps;
  }
}

void transfer(const Field& field, Padding1D& padding) {
  using Kind = Padding1D::Kind;
  const auto size = [&](const Field& number) {
    number.transfer(padding.size, size_from_zero);
    padding.kind = Kind::both_ends;
  };
  const auto word = [&](const Field& text) {
    static constexpr std::string_view names[] = {"same", "causal"};
    std::size_t choice = padding.kind == Kind::causal ? 1 : 0;
    text.transfer_choice(choice, names);
    padding = choice == 0 ? Padding1D::same() : Padding1D::causal();
  };
  transfer_either(field, field.reading() ? !field.is_string() : padding.kind == Kind::both_ends,
                  size, word);
}

void transfer(const Field& field, Size2D& size, Bounds bounds) {
  const auto one = [&](const Field& number) {
    number.transfer(size.rows, bounds);
    size.columns = size.rows;
  };
  const auto two = [&](const Field& list) {
    list.require_length({2}, "a whole number or [rows, columns]");
    std::vector<Index> pair{size.rows, size.columns};
    transfer(list, pair, bounds);
    size = {pair[0], pair[1]};
  };
  transfer_either(field, field.reading() ? field.is_number() : size.rows == size.columns, one, two);
}

void transfer(const Field& field, Padding& padding) {
  const auto sizes = [&](const Field& numbers) { transfer(numbers, padding.size, size_from_zero); };
  const auto same = [&](const Field& text) {
    static constexpr std::string_view names[] = {"same"};
    if (text.reading()) {
      std::string word;
      text.transfer(word);
      if (word != names[0])
        text.expected("\"same\", a whole number (0 for none) or [rows, columns]");
    }
    std::size_t only = 0;
    text.transfer_choice(only, names);
    padding = Padding::same();
  };
  transfer_either(field, field.reading() ? !field.is_string() : !padding.is_same, sizes, same);
}

}  // namespace lamina
