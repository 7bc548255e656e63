#include "loaders/tables/effects.hpp"

#include <algorithm>

#include "core/random.hpp"

namespace lamina {
namespace {

constexpr Index effect_folds = 10;
constexpr Index most_effects = 4;
/// As if each category had this many more rows, at the mean.
constexpr double effect_shrinkage = 4;

/// From the rows that are not in `fold`.
std::vector<double> effects_without(Index fold, const std::vector<Index>& folds,
                                    const std::vector<Index>& categories, Index count,
                                    const Targets& targets, Index width) {
  std::vector<double> effects(count * width);
  std::vector<double> rows(count);
  std::vector<double> totals(width);
  double all_rows = 0;
  for (Index row = 0; row < targets.rows(); ++row) {
    if (folds[row] == fold) continue;
    ++rows[categories[row]];
    ++all_rows;
    for (Index i = 0; i < width; ++i) {
      effects[categories[row] * width + i] += targets.row(row)[i];
      totals[i] += targets.row(row)[i];
    }
  }
  for (Index at = 0; at < count * width; ++at) {
    const double mean = totals[at % width] / std::max(all_rows, 1.0);
    effects[at] = (effects[at] - rows[at / width] * mean) / (rows[at / width] + effect_shrinkage);
  }
  return effects;
}

}  // namespace

Effects estimate_effects(const std::vector<Index>& categories, Index count, const Targets& targets,
                         const std::vector<Index>& groups) {
  std::vector<Index> folds(groups.size());
  std::ranges::transform(groups, folds.begin(), [](Index group) {
    return static_cast<Index>(stream_key(0, Stream::split, group) % effect_folds);
  });
  const Index width = std::min(targets.width, most_effects);
  Effects effects{width, effects_without(-1, folds, categories, count, targets, width),
                  std::vector<float>(targets.rows() * width)};
  for (Index fold = 0; fold < effect_folds; ++fold) {
    const std::vector others = effects_without(fold, folds, categories, count, targets, width);
    for (Index row = 0; row < targets.rows(); ++row) {
      for (Index i = 0; folds[row] == fold && i < width; ++i) {
        effects.of_rows[row * width + i] = static_cast<float>(others[categories[row] * width + i]);
      }
    }
  }
  return effects;
}

}  // namespace lamina
