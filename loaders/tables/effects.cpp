#include "loaders/tables/effects.hpp"

#include <algorithm>
#include <utility>

#include "core/random.hpp"
#include "loaders/split.hpp"

namespace lamina {
namespace {

constexpr Index most_effects = 4;

double mean_of_target(const Targets& targets, Index target) {
  double mean = 0;
  for (Index row = 0; row < targets.rows(); ++row)
    mean += targets.row(row)[target] / static_cast<double>(targets.rows());
  return mean;
}

/// How many more rows at the mean each category is taken to have: the variance within categories
/// over that between them. Two rows of one category covary by the latter.
double shrinkage_for(const std::vector<Index>& categories, Index count, const Targets& targets,
                     Index target) {
  const double mean = mean_of_target(targets, target);
  std::vector<double> sums(count);
  std::vector<double> rows(count);
  double variance = 0;
  double covariance = 0;
  double pairs = 0;
  for (Index row = 0; row < targets.rows(); ++row) {
    const double value = targets.row(row)[target] - mean;
    const Index category = categories[row];
    variance += value * value / static_cast<double>(targets.rows());
    // The first few rows of each will do, so that a common category does not drown the others.
    if (constexpr double enough = 8; rows[category] >= enough) continue;
    covariance += value * sums[category];
    pairs += rows[category]++;
    sums[category] += value;
  }
  const double between = covariance / std::max(pairs, 1.0);
  return between > 0 ? std::clamp(variance / between - 1, 0.2, 30.0) : 30;
}

/// Of the rows that it has been given so far.
class RunningEffects {
 public:
  RunningEffects(const std::vector<Index>& categories, Index count, const Targets& targets,
                 Index width)
      : targets_(targets), width_(width), sums_(count * width), rows_(count) {
    for (Index i = 0; i < width; ++i) {
      means_.push_back(mean_of_target(targets, i));
      shrinkages_.push_back(shrinkage_for(categories, count, targets, i));
    }
  }

  void add(Index row, Index category) {
    ++rows_[category];
    for (Index i = 0; i < width_; ++i)
      sums_[category * width_ + i] += targets_.row(row)[i] - means_[i];
  }

  template <class T>
  void write(Index category, T* effects) const {
    for (Index i = 0; i < width_; ++i) {
      effects[i] =
          static_cast<T>(sums_[category * width_ + i] / (rows_[category] + shrinkages_[i]));
    }
  }

 private:
  const Targets& targets_;
  Index width_;
  std::vector<double> means_;
  std::vector<double> shrinkages_;
  std::vector<double> sums_;
  std::vector<double> rows_;
};

}  // namespace

Effects estimate_effects(const std::vector<Index>& categories, Index count, const Targets& targets,
                         const std::vector<Index>& groups) {
  const Index width = std::min(targets.width, most_effects);
  Effects effects{width, std::vector<double>(count * width),
                  std::vector<float>(targets.rows() * width)};
  std::vector<Index> order = all_rows(targets.rows());
  std::ranges::sort(order, {}, [&](Index row) {
    return std::pair(stream_key(0, Stream::shuffle, groups[row]), row);
  });
  RunningEffects earlier(categories, count, targets, width);
  auto waiting = order.begin();
  for (const Index row : order) {
    for (; groups[*waiting] != groups[row]; ++waiting) earlier.add(*waiting, categories[*waiting]);
    earlier.write(categories[row], &effects.of_rows[row * width]);
  }
  for (; waiting != order.end(); ++waiting) earlier.add(*waiting, categories[*waiting]);
  for (Index category = 0; category < count; ++category)
    earlier.write(category, &effects.of_categories[category * width]);
  return effects;
}

}  // namespace lamina
