#include "converters/padding.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace lamina::converters {
namespace {

Index history_of(const WindowAxis& axis) { return axis.dilation * (axis.kernel - 1); }

bool gives_steps(const WindowAxis& wanted, Padding1D padding) {
  if (padding.kind == Padding1D::Kind::both_ends) {
    return gives_windows(wanted, padding.size, padding.size);
  }
  const Index history = history_of(wanted);
  const Index before = padding.kind == Padding1D::Kind::causal ? history : history / 2;
  return gives_windows(wanted, before, history - before);
}

}  // namespace

bool gives_windows(const WindowAxis& wanted, Index before, Index after) {
  const Index room = wanted.input + before + after - history_of(wanted) - 1;
  return before == wanted.before && room >= 0 && room / wanted.stride + 1 == wanted.output;
}

WindowAxis padded_to_same(WindowAxis axis, bool odd_cell_is_last) {
  axis.output = ceil_div(axis.input, axis.stride);
  const Index reach = (axis.output - 1) * axis.stride + history_of(axis) + 1;
  const Index total = std::max<Index>(reach - axis.input, 0);
  axis.before = odd_cell_is_last ? total / 2 : total - total / 2;
  axis.after = total - axis.before;
  return axis;
}

std::optional<Padding1D> step_padding(const std::function<WindowAxis(Index steps)>& windows_at,
                                      Index steps, Findings& findings) {
  // The windows repeat with the stride, and a few lengths show how even a long one behaves.
  const WindowAxis wanted = windows_at(steps);
  const Index lengths = std::min<Index>(wanted.stride, 1024);
  std::optional<Padding1D> at_this_length;
  for (const Padding1D padding :
       {Padding1D(wanted.before), Padding1D::same(), Padding1D::causal()}) {
    Index fitting = 0;
    while (fitting < lengths && gives_steps(windows_at(steps + fitting), padding)) ++fitting;
    if (fitting == lengths) return padding;
    if (fitting > 0 && !at_this_length) at_this_length = padding;
  }
  if (at_this_length) {
    findings.notice(
        "the padding of a window depends on the length in the file, and not in the model, so they "
        "agree at the length of the model's input, but not at every other");
  }
  return at_this_length;
}

Margins trim_output(ConvTranspose2D& settings, const Margins& trim) {
  Margins rest = trim;
  const auto fit = [&](Index Size2D::* axis, Index& before, Index& after) {
    const Index padding = std::min(before, after + settings.stride.*axis - 1);
    if (padding < 0) {
      throw InputError(
          "its output reaches further past its kernels than output_padding can; use a kernel that "
          "is no smaller than the stride");
    }
    settings.padding.*axis = padding;
    settings.output_padding.*axis = std::max<Index>(padding - after, 0);
    before -= padding;
    after = std::max<Index>(after - padding, 0);
  };
  fit(&Size2D::rows, rest.top, rest.bottom);
  fit(&Size2D::columns, rest.left, rest.right);
  return rest;
}

}  // namespace lamina::converters
