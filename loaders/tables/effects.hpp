#pragma once

// What each of a column's many categories does to the label. It keeps the categories that are too
// rare for an input of their own useful, at the cost of a few inputs for them all.

#include <map>
#include <string>
#include <vector>

#include "loaders/tables/trees.hpp"

namespace lamina {

struct Effects {
  Index width = 0;
  /// For each category: how far the targets of its rows are from the mean, shrunk towards 0.
  std::vector<double> of_categories{};
  /// The same for each row's category, from the rows before it in a shuffled order. A network must
  /// not see a row's own label. Nor may it see all the others, from which it would learn their sum
  /// and work that label out.
  std::vector<float> of_rows{};
};

/// `categories` and `groups` have an id from 0 for each row of `targets`. No row sees its own
/// group.
[[nodiscard]] Effects estimate_effects(const std::vector<Index>& categories, Index count,
                                       const Targets& targets, const std::vector<Index>& groups);

/// The training rows of a sheet, in rising order, and their `Effects::of_rows` by column name.
struct TrainingEffects {
  std::vector<Index> rows{};
  std::map<std::string, std::vector<float>> of_columns{};
};

}  // namespace lamina
