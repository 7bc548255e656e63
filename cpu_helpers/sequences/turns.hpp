#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "layers/contract/layer.hpp"

namespace lamina::cpu {

/// The real steps of a batch as the rows of a matrix. Examples take their places longest first, and
/// a turn is one step of all those that have not ended. So a turn's rows follow each other, each
/// example keeps its place, and padding costs nothing.
class Turns {
 public:
  /// How many values its memory holds.
  [[nodiscard]] static Index size_for(Index batch, Index steps) { return 2 * batch + steps + 1; }

  Turns(Index* memory, Index batch, Index steps)
      : examples_(memory, batch),
        lengths_(memory + batch, batch),
        starts_(memory + 2 * batch, steps + 1) {}

  void arrange(const Lengths& lengths) const {
    std::iota(examples_.begin(), examples_.end(), 0);
    if (!lengths.are_full()) {
      std::ranges::sort(examples_, {}, [&](Index n) { return std::pair(-lengths[n], n); });
    }
    std::ranges::transform(examples_, lengths_.begin(), [&](Index n) { return lengths[n]; });
    Index running = std::ssize(examples_);
    starts_[0] = 0;
    for (Index turn = 0; turn + 1 < std::ssize(starts_); ++turn) {
      while (running > 0 && lengths_[running - 1] <= turn) --running;
      starts_[turn + 1] = starts_[turn] + running;
    }
  }

  [[nodiscard]] Index rows() const { return starts_.back(); }
  [[nodiscard]] Index row(Index turn, Index place) const { return starts_[turn] + place; }
  /// How many examples have that turn.
  [[nodiscard]] Index places(Index turn) const { return starts_[turn + 1] - starts_[turn]; }
  [[nodiscard]] Index example(Index place) const { return examples_[place]; }
  [[nodiscard]] Index length(Index place) const { return lengths_[place]; }
  /// Where a turn's step lies among those of the padded batch. Direction 1 is the reverse.
  [[nodiscard]] Index position(Index turn, Index place, Index direction) const {
    const Index step = direction == 0 ? turn : length(place) - 1 - turn;
    return example(place) * (std::ssize(starts_) - 1) + step;
  }

 private:
  std::span<Index> examples_;
  std::span<Index> lengths_;
  std::span<Index> starts_;  ///< the first row of each turn, and then the number of rows
};

}  // namespace lamina::cpu
