#include "loaders/tables/trees.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>

#include "core/interruption.hpp"
#include "core/random.hpp"
#include "loaders/split.hpp"

namespace lamina {
namespace {

constexpr Index most_trees = 80;
constexpr Index tree_patience = 8;
constexpr Index tree_depth = 4;
constexpr double tree_rate = 0.2;
constexpr Index least_in_leaf = 8;
/// As if each leaf had this many more rows, with nothing to explain.
constexpr double leaf_shrinkage = 5;
constexpr Index most_thresholds = 250;

/// A quantity of the sampled rows, as small whole numbers.
struct BinnedInput {
  std::vector<std::uint8_t> bins;
  /// For an ordered one, the threshold above each bin but the last. The first bin holds NaN.
  std::vector<double> thresholds;
  Index count = 0;

  BinnedInput(const TreeInput& quantity, const std::vector<Index>& sample) {
    if (quantity.is_ordered) find_thresholds(quantity, sample);
    for (const Index row : sample) {
      const double value = quantity.values[row];
      const Index bin = std::isnan(value) ? 0
                        : quantity.is_ordered
                            ? std::ranges::upper_bound(thresholds, value) - thresholds.begin()
                            : static_cast<Index>(value);
      bins.push_back(static_cast<std::uint8_t>(bin));
      count = std::max(count, bin + 1);
    }
  }

  [[nodiscard]] bool is_ordered() const { return !thresholds.empty(); }
  [[nodiscard]] bool goes_left(Index row, Index bin) const {
    return is_ordered() ? bins[row] <= bin : bins[row] == bin;
  }

 private:
  void find_thresholds(const TreeInput& quantity, const std::vector<Index>& sample) {
    std::vector<double> values;
    for (const Index row : sample) {
      if (!std::isnan(quantity.values[row])) values.push_back(quantity.values[row]);
    }
    std::ranges::sort(values);
    thresholds = {-std::numeric_limits<double>::infinity()};
    const Index stride = std::ssize(values) / most_thresholds + 1;
    for (Index i = 1, last = -stride; i < std::ssize(values); ++i) {
      if (values[i] == values[i - 1] || i - last < stride) continue;
      thresholds.push_back(std::midpoint(values[i - 1], values[i]));
      last = i;
    }
  }
};

struct TreeSplit {
  Index quantity = -1;
  Index bin = 0;
  double gain = 0;
};

class Booster {
 public:
  Booster(const std::vector<TreeInput>& quantities, const Targets& targets)
      : width_(targets.width) {
    constexpr Index most_cells = 3'000'000;
    const Index cells = std::max<Index>(std::ssize(quantities), 1) * (width_ + 1);
    std::vector<Index> sample = all_rows(targets.rows());
    random_.shuffle(sample);
    sample.resize(std::min(targets.rows(), std::clamp<Index>(most_cells / cells, 400, 20'000)));
    for (const TreeInput& quantity : quantities) quantities_.emplace_back(quantity, sample);
    for (const Index row : sample) {
      residuals_.insert(residuals_.end(), targets.row(row), targets.row(row) + width_);
    }
    const std::vector<Index> all = all_rows(std::ssize(sample));
    const auto middle = all.begin() + std::ssize(all) / 4;
    held_out_.assign(all.begin(), middle);
    training_.assign(middle, all.end());
  }

  /// Goes on while the rows that are held out gain.
  TreeFindings run() {
    take_mean(training_, held_out_, 1, 0);
    const double first = held_out_error();
    double least = first;
    std::size_t useful = 0;
    for (Index tree = 0, best = 0; tree < most_trees && tree - best < tree_patience; ++tree) {
      allow_interruption();
      choose_candidates();
      grow(training_, held_out_, tree_depth);
      if (const double error = held_out_error(); error < least) {
        least = error;
        best = tree;
        useful = splits_.size();
      }
    }
    splits_.resize(useful);
    return findings(least, first > 0 ? least / first : 1);
  }

 private:
  /// Half of the quantities, so that those which tell the same share the credit.
  void choose_candidates() {
    candidates_ = all_rows(std::ssize(quantities_));
    random_.shuffle(candidates_);
    candidates_.resize(std::min(candidates_.size(), candidates_.size() / 2 + 3));
  }

  void grow(std::span<Index> rows, std::span<Index> held_out, Index depth) {
    const TreeSplit split = depth > 0 ? best_split(rows) : TreeSplit{};
    if (split.quantity < 0) return take_mean(rows, held_out, tree_rate, leaf_shrinkage);
    splits_.push_back(split);
    const std::size_t left = part(rows, split);
    const std::size_t held_left = part(held_out, split);
    grow(rows.first(left), held_out.first(held_left), depth - 1);
    grow(rows.subspan(left), held_out.subspan(held_left), depth - 1);
  }

  /// Returns how many go left. std::partition's order, and so each sum's, differs among libraries.
  [[nodiscard]] std::size_t part(std::span<Index> rows, const TreeSplit& split) const {
    std::size_t left = 0;
    for (Index& row : rows) {
      if (quantities_[split.quantity].goes_left(row, split.bin)) std::swap(row, rows[left++]);
    }
    return left;
  }

  /// Each target's sum, and then the number of rows.
  [[nodiscard]] std::vector<double> sums_of(std::span<const Index> rows) const {
    std::vector<double> sums(width_ + 1);
    for (const Index row : rows) add_row(row, sums.data());
    return sums;
  }

  void add_row(Index row, double* sums) const {
    for (Index i = 0; i < width_; ++i) sums[i] += residuals_[row * width_ + i];
    sums[width_] += 1;
  }

  void take_mean(std::span<const Index> rows, std::span<const Index> held_out, double rate,
                 double shrinkage) {
    const std::vector<double> sums = sums_of(rows);
    for (Index i = 0; i < width_; ++i) {
      const double step = rate * sums[i] / std::max(sums[width_] + shrinkage, 1.0);
      for (const Index row : rows) residuals_[row * width_ + i] -= step;
      for (const Index row : held_out) residuals_[row * width_ + i] -= step;
    }
  }

  [[nodiscard]] TreeSplit best_split(std::span<const Index> rows) {
    const std::vector<double> all = sums_of(rows);
    TreeSplit best;
    for (const Index candidate : candidates_) {
      const BinnedInput& quantity = quantities_[candidate];
      histogram_.assign(quantity.count * (width_ + 1), 0);
      for (const Index row : rows) add_row(row, &histogram_[quantity.bins[row] * (width_ + 1)]);
      for (Index bin = 0; bin < quantity.count; ++bin) {
        double* left = &histogram_[bin * (width_ + 1)];
        for (Index i = 0; quantity.is_ordered() && bin > 0 && i <= width_; ++i) {
          left[i] += left[i - width_ - 1];
        }
        const double gain = gain_of(left, all);
        if (gain > best.gain) best = {candidate, bin, gain};
      }
    }
    return best;
  }

  [[nodiscard]] double gain_of(const double* left, const std::vector<double>& all) const {
    const double on_left = left[width_];
    const double on_right = all[width_] - on_left;
    if (std::min(on_left, on_right) < least_in_leaf) return 0;
    double gain = 0;
    for (Index i = 0; i < width_; ++i) {
      const double right = all[i] - left[i];
      gain += left[i] * left[i] / (on_left + leaf_shrinkage) +
              right * right / (on_right + leaf_shrinkage) -
              all[i] * all[i] / (all[width_] + leaf_shrinkage);
    }
    return gain;
  }

  /// Those rows are the first of the sample.
  [[nodiscard]] double held_out_error() const {
    const auto values = std::span(residuals_).first(held_out_.size() * width_);
    double sum = 0;
    for (const double value : values) sum += value * value;
    return sum / std::max(static_cast<double>(values.size()), 1.0);
  }

  [[nodiscard]] TreeFindings findings(double error, double unexplained) const {
    TreeFindings found(quantities_.size());
    found.error = error;
    found.unexplained = unexplained;
    for (const TreeSplit& split : splits_) {
      found.gains[split.quantity] += split.gain;
      const BinnedInput& quantity = quantities_[split.quantity];
      if (!quantity.is_ordered() || split.bin == 0) continue;
      found.thresholds[split.quantity][quantity.thresholds[split.bin]] += split.gain;
    }
    return found;
  }

  Index width_;
  Random random_{0};
  std::vector<BinnedInput> quantities_;
  std::vector<double> residuals_;
  std::vector<Index> training_;
  std::vector<Index> held_out_;
  std::vector<Index> candidates_;
  std::vector<double> histogram_;
  std::vector<TreeSplit> splits_;
};

}  // namespace

TreeFindings consult_trees(const std::vector<TreeInput>& quantities, const Targets& targets) {
  return Booster(quantities, targets).run();
}

}  // namespace lamina
