#include "converters/onnx/view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <lamina/error.hpp>
#include "core/limits.hpp"

namespace lamina::converters {
namespace {

Index turns_of(std::span<const Loop> loops) {
  Index turns = 1;
  for (const Loop& loop : loops) turns *= loop.size;
  return turns;
}

Index batch_in(const Loops& loops) {
  const auto found = std::ranges::find(loops, Role::batch, &Loop::role);
  return found == loops.end() ? 1 : found->size;
}

/// Moves the view's start to an entry of an axis.
void start_at(View& view, const Loops& axis, Index entry) {
  for (std::size_t i = axis.size(); i-- > 0;) {
    Index& first = axis[i].role == Role::channel ? view.first_channel : view.first_position;
    first += entry % axis[i].size * axis[i].stride;
    entry /= axis[i].size;
  }
}

[[noreturn]] void fail_to_spread(const Tensor& constant) {
  throw InputError(fmt::format("its constant of {} is not one value for each channel",
                               to_string(constant.shape())));
}

void require_same_for_all(const Tensor& constant, const Loop& examples) {
  for (Index i = 0, count = constant.size(); i < count; ++i) {
    if (constant.at(i) == constant.at(i - i / examples.stride % examples.size * examples.stride)) {
      continue;
    }
    throw InputError("its constant differs between the examples of a batch");
  }
}

/// The loops of a view's axes, with the strides that they have in a constant.
Loops loops_in(const Tensor& constant, const std::vector<Loops>& axes) {
  Loops loops;
  Sizes sizes = sizes_of(constant.shape());
  sizes.insert(sizes.begin(), axes.size() - sizes.size(), 1);
  Index stride = 1;
  for (std::size_t i = axes.size(); i-- > 0;) {
    const bool has_batch = sizes[i] == turns_of(axes[i]);
    if (sizes[i] != 1 && !has_batch && sizes[i] != turns_of(axes[i]) / batch_in(axes[i])) {
      fail_to_spread(constant);
    }
    for (std::size_t j = axes[i].size(); j-- > 0;) {
      Loop& loop = loops.emplace_back(axes[i][j]);
      const bool is_broadcast = sizes[i] == 1 || (loop.role == Role::batch && !has_batch);
      loop.stride = is_broadcast ? 0 : std::exchange(stride, stride * loop.size);
      if (loop.role == Role::batch && !is_broadcast) require_same_for_all(constant, loop);
    }
  }
  std::ranges::reverse(loops);
  return loops;
}

}  // namespace

Loops tidy(const Loops& loops) {
  Loops result;
  for (const Loop& loop : loops) {
    if (loop.size == 1) continue;
    if (!result.empty() && result.back().role == loop.role &&
        result.back().stride == loop.size * loop.stride) {
      result.back() = {loop.role, result.back().size * loop.size, loop.stride};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

Loops loops_over(Loops loops, Role role) {
  std::erase_if(loops, [&](const Loop& loop) { return loop.role != role; });
  return tidy(loops);
}

bool has_role(const Loops& loops, Role role) {
  return std::ranges::count(loops, role, &Loop::role) > 0;
}

bool has_only(const Loops& loops, Role role) {
  return std::ranges::count(loops, role, &Loop::role) == std::ssize(loops);
}

bool runs_over(const Loops& loops, Role role, Index count) {
  return tidy(loops) == tidy({{role, count}});
}

Sizes visited(const Loops& loops, Role role, Index first) {
  Sizes entries{first};
  for (const Loop& loop : loops) {
    if (loop.role != role) continue;
    Sizes more;
    more.reserve(entries.size() * loop.size);
    for (const Index entry : entries) {
      for (Index i = 0; i < loop.size; ++i) more.push_back(entry + i * loop.stride);
    }
    entries = std::move(more);
  }
  return entries;
}

View View::of(const Shape& example, Index batch) {
  View view{.sizes = sizes_of(example),
            .loops = tidy({{Role::batch, batch},
                           {Role::channel, example[0]},
                           {Role::position, example.example().elements()}})};
  view.sizes.insert(view.sizes.begin(), batch);
  return view;
}

View View::of_axes(std::span<const Loops> axes) {
  View view;
  for (const Loops& axis : axes) {
    view.sizes.push_back(turns_of(axis));
    view.loops.insert(view.loops.end(), axis.begin(), axis.end());
  }
  view.loops = tidy(view.loops);
  return view;
}

std::vector<Loops> View::axes() const {
  std::vector<Loops> result;
  auto next = loops.begin();
  Loop rest;
  for (Index size : sizes) {
    Loops& axis = result.emplace_back();
    while (size > 1) {
      if (rest.size == 1) rest = *next++;
      const Index turns = std::min(size, rest.size);
      if (size % turns != 0 || rest.size % turns != 0 ||
          (rest.role == Role::batch && turns != rest.size)) {
        throw InputError(
            "its input was reshaped across examples, channels or positions, and only a dense layer "
            "or an activation can follow that; a transpose keeps them apart");
      }
      size /= turns;
      rest.size /= turns;
      axis.push_back({rest.role, turns, rest.stride * rest.size});
    }
  }
  return result;
}

Index View::count(Role role) const {
  Index turns = 1;
  for (const Loop& loop : loops) turns *= loop.role == role ? loop.size : 1;
  return turns;
}

bool View::starts_with_batch() const {
  const Index batch = count(Role::batch);
  return !sizes.empty() && sizes[0] == batch && (batch == 1 || loops[0].role == Role::batch);
}

View View::resized(Sizes new_sizes) const {
  if (new_sizes.size() > Shape::max_rank) {
    throw InputError(fmt::format("its output is past the limit of {} axes", Shape::max_rank));
  }
  return {std::move(new_sizes), loops, first_channel, first_position};
}

View View::transposed(const Sizes& order) const {
  const std::vector<Loops> before = axes();
  std::vector<Loops> after;
  for (const Index axis : permutation_of(order, rank())) after.push_back(before[axis]);
  const View moved = of_axes(after);
  return {moved.sizes, moved.loops, first_channel, first_position};
}

View View::sliced(const Cut& cut) const {
  if (cut.count == sizes[cut.axis] && cut.start == 0) return *this;
  if (cut.count == 0) throw InputError("it keeps no values");
  std::vector<Loops> all = axes();
  Loops& axis = all[cut.axis];
  if (has_role(axis, Role::batch)) throw InputError("it picks among the examples of a batch");
  View start = *this;
  start_at(start, axis, cut.start);
  // Unless one entry is left, only the outermost loop can be shortened.
  const Index inner = turns_of(std::span(axis).subspan(1));
  if (cut.count == 1) {
    axis.clear();
  } else if (inner == 1 || (cut.step == 1 && cut.start % inner == 0 && cut.count % inner == 0)) {
    axis[0] = {axis[0].role, cut.count / inner, axis[0].stride * cut.step};
  } else {
    throw InputError("it cuts through values that a reshape has joined");
  }
  const View kept = of_axes(all);
  return {kept.sizes, kept.loops, start.first_channel, start.first_position};
}

View View::renumbered() const {
  View view{sizes, loops};
  Index stride = 1;
  for (std::size_t i = loops.size(); i-- > 0;) {
    Loop& loop = view.loops[i];
    if (loop.role == Role::channel) loop.stride = std::exchange(stride, stride * loop.size);
    if (loop.role != Role::position) continue;
    loop.stride = 1;
    for (const Loop& other : loops) {
      if (other.role == Role::position && other.stride < loops[i].stride) loop.stride *= other.size;
    }
  }
  view.loops = tidy(view.loops);
  return view;
}

bool are_alike(const View& left, const View& right) {
  const auto padded = [rank = std::max(left.rank(), right.rank())](View view) {
    view.sizes.insert(view.sizes.begin(), rank - view.rank(), 1);
    return view;
  };
  return padded(left) == padded(right);
}

Spread::Spread(const Tensor& constant, View& view) : constant_(constant) {
  while (view.sizes.size() < constant.shape().rank()) view.sizes.insert(view.sizes.begin(), 1);
  if (constant.size() == 1) return;
  const std::vector<Loops> axes = view.axes();
  const Loops in_constant = loops_in(constant, axes);
  Index values = 1;
  const auto offsets = [&](Role role) {
    const auto varies = [&](const Loop& loop) { return loop.role == role && loop.stride != 0; };
    if (std::ranges::none_of(in_constant, varies)) return Sizes();
    values *= view.count(role);
    if (values > std::max(constant.size(), limits::scaled_channels)) fail_to_spread(constant);
    const Sizes targets = visited(view.loops, role);
    const Sizes sources = visited(in_constant, role);
    Sizes table(targets.size());
    for (std::size_t i = 0; i < table.size(); ++i) table[targets[i]] = sources[i];
    return table;
  };
  by_channel_ = offsets(Role::channel);
  by_position_ = offsets(Role::position);
}

double Spread::at(Index channel, Index position) const {
  return constant_.at((varies_by_channel() ? by_channel_[channel] : 0) +
                      (varies_by_position() ? by_position_[position] : 0));
}

std::vector<double> Spread::channel_values() const {
  if (varies_by_position()) fail_to_spread(constant_);
  std::vector<double> values(std::max<std::size_t>(by_channel_.size(), 1));
  for (Index c = 0; c < std::ssize(values); ++c) values[c] = at(c, 0);
  return values;
}

}  // namespace lamina::converters
