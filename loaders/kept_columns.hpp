#pragma once

#include <string>
#include <vector>

#include <lamina/prediction.hpp>
#include "loaders/tables/grid.hpp"

namespace lamina {

/// The columns of the input tables that predictions carry.
class KeptColumns {
 public:
  explicit KeptColumns(const PredictionOptions& options)
      : asked_(options.keep), keeps_all_(options.keeps_all) {}

  [[nodiscard]] bool are_wanted() const { return keeps_all_ || !asked_.empty(); }
  /// As the first table spells them. There are none until `cells_of` has seen it.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// For the row on each of the `lines`, or nothing unless they `are_wanted`. Throws InputError if
  /// the table lacks a column.
  [[nodiscard]] std::vector<std::vector<std::string>> cells_of(const Grid& table,
                                                               const std::vector<Index>& lines);

 private:
  void take_names_from(const Grid& table);

  std::vector<std::string> asked_;
  bool keeps_all_;
  std::vector<std::string> names_;
};

}  // namespace lamina
