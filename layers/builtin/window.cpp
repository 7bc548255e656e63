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

WindowAxis slide(WindowAxis axis, bool same, std::string_view unit) {
  const Index span = axis.dilation * (axis.kernel - 1) + 1;
  Index padding = 2 * axis.before;
  if (same) {
    const Index reach = (ceil_div(axis.input, axis.stride) - 1) * axis.stride + span;
    padding = std::max<Index>(reach - axis.input, 0);
  }
  if (span > axis.input + padding) {
    throw InputError(fmt::format(
        "the kernel spans {} {}, but its padded input has only {}; use a smaller kernel, more "
        "padding or a larger input",
        span, unit, axis.input + padding));
  }
  axis.before = padding / 2;
  axis.after = padding - axis.before;
  axis.output = (axis.input + padding - span) / axis.stride + 1;
  return axis;
}

}  // namespace

const Window& window_of(const Layer& layer) { return std::any_cast<const Window&>(layer.geometry); }

void require_image(const Shape& input) {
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
    return slide({.input = input,
                  .kernel = kernel.*axis,
                  .stride = stride.*axis,
                  .dilation = dilation.*axis,
                  .before = padding.size.*axis},
                 padding.is_same, unit);
  };
  return {along(image[1], &Size2D::rows, "rows"), along(image[2], &Size2D::columns, "columns")};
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
