#pragma once

// Few rows cannot teach a flexible network that their label is nearly linear. So a small table is
// tried in a few ways, by cross-validation.

#include <span>
#include <vector>

#include "training/propose/table_recipe.hpp"

namespace lamina::training {

struct TableDesign {
  TableInputs inputs = TableInputs::rich;
  LabelScale label_scale = LabelScale::linear;
  bool leans_linear = false;

  friend bool operator==(const TableDesign&, const TableDesign&) = default;
};

/// The first of the `designs`, unless another wins by more than chance would give. It takes a few
/// seconds at most, and tries nothing on a table that is tiny or large. `rows` and `groups` are as
/// for `learn`.
[[nodiscard]] TableDesign choose_design(std::span<const TableDesign> designs,
                                        const LabelledTable& table, const TableJob& job,
                                        const std::vector<Index>& rows,
                                        const std::vector<Index>& groups, int threads);

}  // namespace lamina::training
