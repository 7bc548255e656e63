#include "layers/builtin/excerpt.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

/// What a position along an axis of that size stands for. Empty for a zero.
std::optional<Index> inside(Index position, Index size, PadMode outside) {
  if (position >= 0 && position < size) return position;
  switch (outside) {
    case PadMode::reflect: return position < 0 ? -position : 2 * (size - 1) - position;
    case PadMode::replicate: return position < 0 ? 0 : size - 1;
    case PadMode::zeros: break;
  }
  return std::nullopt;
}

template <class T>
class ExcerptReference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    std::fill_n(step.output(), this->out_.size(), T{0});
    for_copies([&](Index from, Index to) { step.output()[to] = step.input()[from]; });
  }

  void backward(Operands<T> step) const override {
    std::fill_n(step.input_gradient(), this->in_.size(), T{0});
    for_copies(
        [&](Index from, Index to) { step.input_gradient()[from] += step.output_gradient()[to]; });
  }

  /// Calls `visit(position in the input, position in the output)`.
  template <class Visit>
  void for_copies(const Visit& visit) const {
    const Excerpt& box = excerpt_of(this->layer_);
    const Coordinates in = sizes_of(this->layer_.input_shape());
    const Coordinates out = sizes_of(this->layer_.output_shape);
    this->out_.each_plane([&](Index plane) {
      const Index n = plane / out.channel;
      const Index c = plane % out.channel;
      for (Index p = 0; p < this->out_.pixels; ++p) {
        const auto y = inside(box.corner.row + p / out.column, in.row, box.outside);
        const auto x = inside(box.corner.column + p % out.column, in.column, box.outside);
        if (!y || !x) continue;
        visit(this->in_.at(n, box.corner.channel + c, *y * in.column + *x), this->out_.at(n, c, p));
      }
    });
  }
};

}  // namespace

HelperChoice make_reference_excerpt(const HelperRequest& request) {
  return make_helper<ExcerptReference>(request);
}

void transfer(const Field& field, Margins& margins) {
  const bool is_even = margins.top == margins.bottom && margins.left == margins.right;
  const auto one = [&](const Field& number) {
    number.transfer(margins.top, size_from_zero);
    margins = margins.top;
  };
  const auto several = [&](const Field& list) {
    list.require_length({2, 4}, "a whole number, [rows, columns] or [top, bottom, left, right]");
    std::vector<Index> sides{margins.top, margins.bottom, margins.left, margins.right};
    if (is_even) sides = {margins.top, margins.left};
    transfer(list, sides, size_from_zero);
    margins = sides.size() == 2 ? Margins(sides[0], sides[1])
                                : Margins(sides[0], sides[1], sides[2], sides[3]);
  };
  transfer_either(field,
                  field.reading() ? field.is_number() : is_even && margins.top == margins.left, one,
                  several);
}

}  // namespace lamina
