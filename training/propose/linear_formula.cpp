#include "training/propose/linear_formula.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace lamina::training {
namespace {

using Numbers = std::vector<double>;

constexpr Index most_terms = 12;
/// The search may take wrong columns before it has all the right ones.
constexpr Index most_trial_terms = 40;
constexpr Index spare_rows = 10;
/// What rounding may leave, as a share of the target's spread.
constexpr double rounding_share = 0.005;

double dot_product(const Numbers& left, const Numbers& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

double mean_of_numbers(const Numbers& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

Numbers without_mean(Numbers values) {
  const double mean = mean_of_numbers(values);
  for (double& value : values) value -= mean;
  return values;
}

/// Takes the part that lies along `direction` out of `values`, and returns its factor.
double project_out(const Numbers& direction, double squared_length, Numbers& values) {
  const double factor = dot_product(direction, values) / squared_length;
  for (std::size_t i = 0; i < values.size(); ++i) values[i] -= factor * direction[i];
  return factor;
}

/// Least squares, by the modified Gram-Schmidt process.
class FormulaSearch {
 public:
  struct Fit {
    /// Of the residuals.
    double squares = 0;
    /// Unset unless those are only rounding.
    std::optional<LinearFormula> formula;
  };

  FormulaSearch(std::span<const Numbers> columns, const Numbers& target)
      : columns_(columns), target_(target), centred_(without_mean(target)) {
    Numbers sorted = target;
    std::ranges::sort(sorted);
    const double squares = dot_product(centred_, centred_);
    negligible_squares_ = 1e-18 * squares;
    allowed_squares_ = rounding_share * rounding_share * squares;
    allowed_median_ =
        std::max(rounding_share * (sorted[3 * sorted.size() / 4] - sorted[sorted.size() / 4]),
                 1e-7 * std::sqrt(squares / static_cast<double>(sorted.size())));
  }

  /// Takes the column that explains most of what is left, until nothing is. Empty if it fails.
  [[nodiscard]] std::vector<Index> choose(Index most) const {
    std::vector<Numbers> rests;
    Numbers least_squares;  // below these, a column's rest is only rounding
    for (const Numbers& column : columns_) {
      rests.push_back(without_mean(column));
      least_squares.push_back(1e-12 * dot_product(rests.back(), rests.back()));
    }
    Numbers residual = centred_;
    std::vector<Index> chosen;
    while (std::ssize(chosen) < most) {
      Numbers gains(rests.size());
      for (std::size_t i = 0; i < rests.size(); ++i) {
        const double squares = dot_product(rests[i], rests[i]);
        if (squares > least_squares[i])
          gains[i] = std::pow(dot_product(rests[i], residual), 2) / squares;
      }
      const Index best = std::ranges::max_element(gains) - gains.begin();
      // A small term may hide in what passes for rounding. It then explains most of that.
      const double left = dot_product(residual, residual);
      if (!(gains[best] > (is_rounding(residual) ? left / 2 + negligible_squares_ : 0))) break;
      chosen.push_back(best);
      const Numbers direction = rests[best];
      const double squares = dot_product(direction, direction);
      project_out(direction, squares, residual);
      for (Numbers& rest : rests) project_out(direction, squares, rest);
    }
    return is_rounding(residual) ? chosen : std::vector<Index>{};
  }

  /// Leaves out the columns without which the fit is about as good.
  [[nodiscard]] std::vector<Index> prune(const std::vector<Index>& chosen) const {
    const double allowed = 4 * fit(chosen).squares + negligible_squares_;
    std::vector<Index> kept = chosen;
    for (const Index column : chosen) {
      std::vector<Index> others = kept;
      std::erase(others, column);
      if (const Fit without = fit(others); without.formula && without.squares <= allowed) {
        kept = std::move(others);
      }
    }
    return kept;
  }

  [[nodiscard]] Fit fit(const std::vector<Index>& chosen) const {
    const Index count = std::ssize(chosen);
    std::vector<Numbers> rests;
    rests.reserve(chosen.size());
    for (const Index column : chosen) rests.push_back(without_mean(columns_[column]));
    rests.push_back(centred_);
    std::vector factors(count, Numbers(count + 1));
    for (Index i = 0; i < count; ++i) {
      const double squares = dot_product(rests[i], rests[i]);
      for (Index j = i + 1; j <= count; ++j)
        factors[i][j] = project_out(rests[i], squares, rests[j]);
    }
    const double left = dot_product(rests.back(), rests.back());
    if (!is_rounding(rests.back())) return {left, std::nullopt};
    LinearFormula formula{std::vector<LinearFormula::Term>(count), mean_of_numbers(target_)};
    for (Index i = count - 1; i >= 0; --i) {
      double factor = factors[i][count];
      for (Index j = i + 1; j < count; ++j) factor -= factors[i][j] * formula.terms[j].factor;
      formula.terms[i] = {chosen[i], factor};
      formula.constant -= factor * mean_of_numbers(columns_[chosen[i]]);
    }
    if (std::abs(formula.constant) <= allowed_median_) formula.constant = 0;
    return {left, formula};
  }

 private:
  /// One huge row can hold nearly all of the variance, so the usual row has to fit too.
  [[nodiscard]] bool is_rounding(Numbers residual) const {
    if (!(dot_product(residual, residual) <= allowed_squares_)) return false;
    for (double& value : residual) value = std::abs(value);
    const auto middle = residual.begin() + std::ssize(residual) / 2;
    std::ranges::nth_element(residual, middle);
    return *middle <= allowed_median_;
  }

  std::span<const Numbers> columns_;
  const Numbers& target_;
  Numbers centred_;
  double allowed_squares_ = 0;
  double allowed_median_ = 0;
  double negligible_squares_ = 0;
};

}  // namespace

std::optional<LinearFormula> exact_formula(std::span<const std::vector<double>> columns,
                                           const std::vector<double>& target) {
  const Index most = std::min((count_off_mode(target) - spare_rows) / 2, most_trial_terms);
  if (columns.empty() || most < 1) return std::nullopt;
  const FormulaSearch search(columns, target);
  std::vector<Index> chosen = search.choose(most);
  if (chosen.empty()) return std::nullopt;
  std::ranges::sort(chosen);
  chosen = search.prune(chosen);
  return std::ssize(chosen) <= most_terms ? search.fit(chosen).formula : std::nullopt;
}

Index count_off_mode(std::vector<double> values) {
  std::ranges::sort(values);
  Index commonest = 0;
  for (auto first = values.begin(); first != values.end();) {
    const auto next = std::upper_bound(first, values.end(), *first);
    commonest = std::max<Index>(commonest, next - first);
    first = next;
  }
  return std::ssize(values) - commonest;
}

}  // namespace lamina::training
