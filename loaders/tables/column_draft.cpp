#include "loaders/tables/column_draft.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "data/column_code.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/categories.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/dates.hpp"

namespace lamina {
namespace {

constexpr double no_number = std::numeric_limits<double>::quiet_NaN();
constexpr Index most_common_categories = 128;
/// With fewer rare categories than this, their pool says enough.
constexpr Index least_for_effects = 20;

/// It keeps a model's file short, and the same whatever the last bits of a logarithm are.
double to_four_digits(double value) {
  if (std::abs(value) < 1e-9) return 0;
  const double scale = std::pow(10, 3 - std::floor(std::log10(std::abs(value))));
  return std::round(value * scale) / scale;
}

Scaling mean_and_deviation(const std::vector<double>& values) {
  Scaling scaling{0, 0};
  const auto count = static_cast<double>(values.size());
  for (const double value : values) scaling.mean += value / count;
  for (const double value : values) scaling.std += std::pow(value - scaling.mean, 2) / count;
  scaling.std = std::sqrt(scaling.std);
  return scaling;
}

/// By the median and the quartiles, so that outliers do not flatten the rest. Where most numbers
/// are nearly one, the next hundredths set the scale, and failing those the deviation.
Scaling robust_scaling(const std::vector<double>& sorted) {
  const auto quantile = [&](Index percent) {
    return sorted[(std::ssize(sorted) - 1) * percent / 100];
  };
  const double spread =
      std::max((quantile(75) - quantile(25)) / 1.35, (quantile(98) - quantile(2)) / 12);
  return {quantile(50), spread > 0 ? spread : mean_and_deviation(sorted).std};
}

/// Those that vary, and that come round often enough to be told from the trend.
std::vector<DatePart> useful_parts(const std::vector<double>& days, double span) {
  const auto varies = [&](DatePart part) {
    return std::ranges::any_of(days, [&](double day) {
      return std::abs(part_of_date(part, day) - part_of_date(part, days.front())) > 1e-9;
    });
  };
  // The dates of monthly data fall on all days of the week, which means nothing.
  const bool has_days = std::ranges::any_of(days, [](double day) {
    return part_of_date(DatePart::day, day) > 0 && part_of_date(DatePart::day, day + 1) > 0;
  });
  std::vector<DatePart> parts;
  const auto add_if = [&](bool comes_round, DatePart part) {
    if (comes_round && varies(part)) parts.push_back(part);
  };
  add_if(span > 300 && has_days, DatePart::year_cycle);
  add_if(span > 300, DatePart::month);
  add_if(span > 45 && has_days, DatePart::day);
  add_if(span > 7 && has_days, DatePart::weekday);
  add_if(true, DatePart::day_cycle);
  add_if(true, DatePart::hour);
  return parts;
}

}  // namespace

ColumnDraft::ColumnDraft(const Sheet& sheet, const TrainingRows& training,
                         const std::vector<Index>& sample, ColumnEncoding& encoding)
    : sample_(&sample),
      encoding_(&encoding),
      code_(&encoding.code.emplace()),
      is_smooth_(sheet.rules().inputs == TableInputs::smooth) {
  const Index column = sheet.column(encoding.name, "an input");
  if (sheet.is_among(column, sheet.rules().dates)) {
    take_dates(sheet, column, training.rows);
  } else if (encoding.scaling) {
    std::vector<double> values;
    values.reserve(sample.size());
    for (const Index place : sample) {
      values.push_back(number_in(sheet, training.rows[place], column).value_or(no_number));
    }
    take_numbers(std::move(values));
  } else {
    take_categories(sheet, column, training);
  }
}

double ColumnDraft::stretch() const {
  if (different_ <= 2) return 1;
  return is_smooth_ ? 5 : 1.5;
}

void ColumnDraft::take_numbers(std::vector<double> values) {
  std::ranges::remove_copy_if(values, std::back_inserter(sorted_),
                              [](double value) { return std::isnan(value); });
  std::ranges::sort(sorted_);
  code_->marks_empty = !sorted_.empty() && sorted_.size() < values.size();
  quantities_.push_back({std::move(values)});
  // Its plain scaling says whether it is constant up to rounding.
  if (encoding_->scaling.value_or(Scaling{}).std == 0) return;
  different_ = std::ssize(std::set(sorted_.begin(), sorted_.end()));
  if (different_ == 2) {
    encoding_->scaling = {sorted_.front(), 0.7 * (sorted_.back() - sorted_.front())};
  } else if (different_ > 2) {
    Scaling& scaling = encoding_->scaling.emplace(is_smooth_ ? mean_and_deviation(sorted_)
                                                             : robust_scaling(sorted_));
    scaling.std *= stretch();
  }
}

void ColumnDraft::take_dates(const Sheet& sheet, Index column, const std::vector<Index>& rows) {
  const DayCounts dates = read_days(sheet, column, std::nullopt);
  code_->is_date = true;
  code_->date_order = dates.order;
  std::optional<ColumnRange> range;
  for (const Index row : rows) {
    const double day = dates.days[row];
    if (std::isnan(day)) continue;
    range = range ? ColumnRange{std::min(range->min, day), std::max(range->max, day)}
                  : ColumnRange{day, day};
  }
  if (!range) {
    sheet.fail(rows.front(), column,
               "no training row has a date in this column; take it out of data.table.dates");
  }
  encoding_->range = range;
  encoding_->scaling = {range->min, range->max - range->min};
  std::vector<double> days;
  days.reserve(sample_->size());
  for (const Index place : *sample_) days.push_back(dates.days[rows[place]]);
  take_numbers(days);
  code_->date_parts = useful_parts(sorted_, range->max - range->min);
  for (const DatePart part : code_->date_parts) {
    std::vector<double>& values = quantities_.emplace_back(TreeInput{days}).values;
    for (double& value : values) value = std::isnan(value) ? value : part_of_date(part, value);
  }
}

void ColumnDraft::take_categories(const Sheet& sheet, Index column, const TrainingRows& training) {
  std::vector<std::string>& names = encoding_->categories;
  CategoryFinder finder(sheet, column, names);
  std::vector<Index> categories;
  std::vector<Index> counts(names.size());
  for (const Index row : training.rows) {
    ++counts[categories.emplace_back(finder.find(row, nullptr).value_or(0))];
  }
  std::vector<Index> order = all_rows(std::ssize(names));
  std::ranges::sort(order, {},
                    [&](Index category) { return std::pair(-counts[category], category); });
  std::vector<Index> places(names.size());
  for (Index place = 0; place < std::ssize(order); ++place) {
    names[place] = finder.names()[order[place]];
    places[order[place]] = place;
  }
  for (Index& category : categories) category = places[category];

  const Index least = categories.size() < 200 ? 2 : 3;
  const Index common =
      std::min<Index>(std::ranges::count_if(counts, [&](Index count) { return count >= least; }),
                      most_common_categories);
  code_->common_categories = common;
  TreeInput& own = quantities_.emplace_back(TreeInput{.is_ordered = false});
  for (const Index place : *sample_) {
    own.values.push_back(static_cast<double>(std::min(categories[place], common)));
  }
  if (std::ssize(names) - common >= least_for_effects) add_effects(categories, training);
}

void ColumnDraft::add_effects(const std::vector<Index>& categories, const TrainingRows& training) {
  Effects effects = estimate_effects(categories, std::ssize(encoding_->categories),
                                     training.targets, training.groups);
  std::ranges::transform(effects.of_categories, std::back_inserter(code_->effects), to_four_digits);
  for (Index i = 0; i < effects.width; ++i) {
    std::vector<double>& values = quantities_.emplace_back().values;
    for (const Index place : *sample_) values.push_back(effects.of_rows[place * effects.width + i]);
  }
  effects_ = std::move(effects.of_rows);
}

Index ColumnDraft::cut(Index pieces, const std::vector<double>& thresholds) {
  if (different_ <= 2) return 0;
  std::set<double> edges;
  if (different_ <= pieces + 1) edges.insert(sorted_.begin(), sorted_.end());
  for (Index i = 0; i <= pieces; ++i) edges.insert(sorted_[(std::ssize(sorted_) - 1) * i / pieces]);
  for (const double threshold : thresholds) {
    const auto above = std::ranges::lower_bound(sorted_, threshold);
    if (above != sorted_.begin() && above != sorted_.end()) edges.insert({*(above - 1), *above});
  }
  code_->edges.assign(edges.begin(), edges.end());
  return std::ssize(edges) - 1;
}

std::vector<double> ColumnDraft::weights_of_inputs(const std::vector<double>& weights,
                                                   double piece_weight) const {
  std::vector<double> inputs;
  const auto add = [&](Index count, double weight) { inputs.insert(inputs.end(), count, weight); };
  if (!encoding_->scaling) {
    add(inputs_of_code(*encoding_) - effects_of(*encoding_), weights[0]);
    for (std::size_t i = 1; i < weights.size(); ++i) {
      const double deviation = mean_and_deviation(quantities_[i].values).std;
      add(1, deviation > 1e-6 ? weights[i] / deviation : 0);
    }
    return inputs;
  }
  add(1, weights[0] * stretch());
  add(code_->marks_empty ? 1 : 0, weights[0]);
  add(std::max<Index>(std::ssize(code_->edges) - 1, 0), weights[0] * piece_weight);
  for (std::size_t i = 1; i < weights.size(); ++i) {
    add(inputs_of(code_->date_parts[i - 1]), 1.3 * weights[i]);
  }
  return inputs;
}

void ColumnDraft::weigh(const std::vector<double>& weights, double piece_weight) {
  std::vector<double> factors = weights_of_inputs(weights, piece_weight);
  std::vector<double> centres(factors.size());
  if (encoding_->scaling && !sorted_.empty()) {
    const CellCoder coder(*encoding_);
    std::vector<double> inputs(factors.size());
    for (const double value : sorted_) {
      coder.write(value, nullptr, inputs.data());
      std::ranges::transform(centres, inputs, centres.begin(), std::plus());
    }
    // Nothing trains the weights of a day or an hour that no row has, so its input stays at 0.
    Index first = coder.width();
    for (const DatePart part : code_->date_parts) first -= inputs_of(part);
    for (Index i = first; i < coder.width(); ++i) factors[i] = centres[i] == 0 ? 0 : factors[i];
    for (double& centre : centres) centre /= static_cast<double>(sorted_.size());
  }
  std::ranges::transform(centres, std::back_inserter(code_->centres), to_four_digits);
  std::ranges::transform(factors, std::back_inserter(code_->weights), to_four_digits);
}

}  // namespace lamina
