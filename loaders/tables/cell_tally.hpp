#pragma once

#include <map>
#include <string>
#include <vector>

#include "loaders/tables/grid.hpp"

namespace lamina {

/// Counts the cells to which one thing was done, for a line that tells the user.
class CellTally {
 public:
  /// `outcome()` gives what follows the cell's text in the line, and is called only for the first.
  template <class Outcome>
  void add(const Grid& grid, Index row, Index column, const Outcome& outcome) {
    if (note(grid, row, column)) first_ += outcome();
  }
  void add(const Grid& grid, Index row, Index column) { note(grid, row, column); }

  [[nodiscard]] Index count() const { return count_; }
  /// Adds `what: 3; the first is "x" at line 2, ...` to `lines`, unless the count is 0.
  void report(std::string_view what, std::vector<std::string>& lines) const;

 private:
  /// Returns whether the cell comes before all the others in its file.
  bool note(const Grid& grid, Index row, Index column);

  Index count_ = 0;
  std::pair<Index, Index> first_cell_;
  std::string first_;
  std::string first_text_;
  /// A few different ones.
  std::vector<std::string> texts_;
  std::map<Index, std::string> columns_;
};

}  // namespace lamina
