#pragma once

#include <span>
#include <string>
#include <vector>

#include "loaders/tables/sheet.hpp"

namespace lamina {

/// The rows of each example of a table, in file order. If the sheet's rules name a `sequence`
/// column, the rows that share an id are one example, by first appearance. Otherwise each row is.
class RowGroups {
 public:
  /// Throws an InputError with the line if an id is empty.
  explicit RowGroups(const Sheet& sheet);

  [[nodiscard]] bool are_series() const { return !ids_.empty(); }
  [[nodiscard]] Index size() const { return std::ssize(starts_) - 1; }
  [[nodiscard]] std::span<const Index> operator[](Index example) const {
    return std::span(rows_).subspan(starts_[example], starts_[example + 1] - starts_[example]);
  }
  /// Only a series has one.
  [[nodiscard]] const std::string& id(Index example) const { return ids_[example]; }

  /// One example's after another's.
  [[nodiscard]] std::vector<Index> rows_of(const std::vector<Index>& examples) const;
  [[nodiscard]] std::vector<Index> lengths_of(const std::vector<Index>& examples) const;

 private:
  std::vector<Index> rows_;
  std::vector<Index> starts_;
  std::vector<std::string> ids_;
};

}  // namespace lamina
