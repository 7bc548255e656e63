#pragma once

#include <optional>
#include <span>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina::training {

struct LinearFormula {
  struct Term {
    Index column = 0;
    double factor = 0;
  };
  /// In the order of the columns.
  std::vector<Term> terms{};
  /// It is 0 if it is lost in the rounding.
  double constant = 0;
};

/// A few of the columns that give `target` exactly, up to rounding, if there are such, and if there
/// are too many rows for that to be chance. All have a finite number for each row.
[[nodiscard]] std::optional<LinearFormula> exact_formula(
    std::span<const std::vector<double>> columns, const std::vector<double>& target);

/// How many of the values differ from the commonest. Only those tell one rule from another.
[[nodiscard]] Index count_off_mode(std::vector<double> values);

}  // namespace lamina::training
