#pragma once

// A layer gives a batch of channels at positions, and a graph may hold those numbers in any order.
// A view says where each of a graph's values comes from, so Transpose, Reshape, Slice and the like
// change a view and add no layer. Faults throw InputError.

#include <span>
#include <vector>

#include "converters/arrays.hpp"

namespace lamina::converters {

/// The positions of a sequence are its steps, and those of an image its pixels, row by row.
enum class Role { batch, channel, position };

/// A loop over `size` examples, channels or positions that are `stride` apart.
struct Loop {
  Role role = Role::channel;
  Index size = 1;
  Index stride = 1;

  friend bool operator==(const Loop&, const Loop&) = default;
};

/// The outermost comes first.
using Loops = std::vector<Loop>;

/// Drops the loops of one turn, and joins neighbours that make one run. Equal orders then have
/// equal loops.
[[nodiscard]] Loops tidy(const Loops& loops);
/// Those of one role, tidied.
[[nodiscard]] Loops loops_over(Loops loops, Role role);
[[nodiscard]] bool has_role(const Loops& loops, Role role);
[[nodiscard]] bool has_only(const Loops& loops, Role role);
/// Whether the loops run over that many entries of the role in their order, and over nothing else.
[[nodiscard]] bool runs_over(const Loops& loops, Role role, Index count);
/// What the loops of one role visit, in their order.
[[nodiscard]] Sizes visited(const Loops& loops, Role role, Index first = 0);

struct View {
  /// Of the graph's value, with the batch.
  Sizes sizes{};
  /// They are tidy, and visit the value in row-major order. A batch of one example has no loop, so
  /// it fits wherever an axis has the size 1.
  Loops loops{};
  Index first_channel = 0;
  Index first_position = 0;

  /// A layer's output as it is.
  [[nodiscard]] static View of(const Shape& example, Index batch);
  [[nodiscard]] static View of_axes(std::span<const Loops> axes);

  [[nodiscard]] Index rank() const { return std::ssize(sizes); }
  /// The loops of each axis. Throws if a reshape has cut across them.
  [[nodiscard]] std::vector<Loops> axes() const;
  [[nodiscard]] Index count(Role role) const;
  /// Whether the first axis is the batch, and nothing else.
  [[nodiscard]] bool starts_with_batch() const;

  [[nodiscard]] View resized(Sizes new_sizes) const;
  [[nodiscard]] View transposed(const Sizes& order) const;
  [[nodiscard]] View sliced(const Cut& cut) const;
  /// The same value, as a view of a layer that has just these channels, in this order, and just
  /// these positions, in the order that they had.
  [[nodiscard]] View renumbered() const;

  friend bool operator==(const View&, const View&) = default;
};

/// Whether the views differ in no more than leading axes of size 1, which broadcasting adds.
[[nodiscard]] bool are_alike(const View& left, const View& right);

/// A constant as it broadcasts against a view of all of a layer's output.
class Spread {
 public:
  /// Gives the view the leading axes that the constant adds. The tensor must outlive this.
  Spread(const Tensor& constant, View& view);

  [[nodiscard]] bool varies_by_channel() const { return !by_channel_.empty(); }
  [[nodiscard]] bool varies_by_position() const { return !by_position_.empty(); }
  [[nodiscard]] double at(Index channel, Index position) const;
  /// One value for each channel, or one for all. Throws if it varies by position.
  [[nodiscard]] std::vector<double> channel_values() const;

 private:
  const Tensor& constant_;
  /// Offsets into the constant, which add up.
  Sizes by_channel_;
  Sizes by_position_;
};

}  // namespace lamina::converters
