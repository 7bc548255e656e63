#include "loaders/tables/column_codes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/interruption.hpp"
#include "core/random.hpp"
#include "data/column_code.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/categories.hpp"
#include "loaders/tables/column_draft.hpp"

namespace lamina {
namespace {

/// Of all columns together, so that a wide table stays quick. Those that tell most get them.
constexpr Index most_pieces = 800;
constexpr std::size_t most_steps = 16;

/// Places among the training rows, in rising order.
std::vector<Index> sample_for_codes(Index rows) {
  constexpr Index enough = 20'000;
  std::vector<Index> sample = all_rows(rows);
  Random(0).shuffle(sample);
  sample.resize(std::min(rows, enough));
  std::ranges::sort(sample);
  return sample;
}

/// What the trees found in one column's quantities.
struct ColumnFindings {
  std::vector<double> gains;
  double gain = 0;
  /// Those of the first quantity that are among the table's best.
  std::vector<double> thresholds{};
};

std::vector<ColumnFindings> findings_by_column(const std::vector<ColumnDraft>& drafts,
                                               const TreeFindings& trees) {
  std::vector<ColumnFindings> columns;
  std::vector<std::tuple<double, std::size_t, double>> thresholds;
  Index first = 0;
  for (const ColumnDraft& draft : drafts) {
    const auto begin = trees.gains.begin() + first;
    const std::vector gains(begin, begin + std::ssize(draft.quantities()));
    for (const auto& [threshold, gain] : trees.thresholds[first]) {
      if (draft.takes_steps()) thresholds.emplace_back(-gain, columns.size(), threshold);
    }
    columns.push_back({gains, std::accumulate(gains.begin(), gains.end(), 0.0)});
    first += std::ssize(gains);
  }
  std::ranges::sort(thresholds);
  thresholds.resize(std::min(thresholds.size(), most_steps));
  for (const auto& [gain, column, threshold] : thresholds) {
    columns[column].thresholds.push_back(threshold);
  }
  return columns;
}

void cut_into_pieces(std::vector<ColumnDraft>& drafts, const std::vector<ColumnFindings>& found,
                     double evidence) {
  const Index pieces = std::clamp<Index>(std::lround(std::cbrt(evidence)), 8, 24);
  std::vector<Index> order = all_rows(std::ssize(drafts));
  std::ranges::sort(order, {},
                    [&](Index column) { return std::pair(-found[column].gain, column); });
  Index left = most_pieces;
  for (const Index column : order) {
    if (left > 0) left -= drafts[column].cut(pieces, found[column].thresholds);
  }
}

/// A column that the trees had no use for is turned down, and not off. The fewer the rows, the less
/// their word counts.
void weigh(std::vector<ColumnDraft>& drafts, const std::vector<ColumnFindings>& found, Index rows,
           double evidence) {
  const auto count = static_cast<double>(drafts.size());
  const auto examples = static_cast<double>(rows);
  double mean_gain = 0;
  for (const ColumnFindings& column : found) mean_gain += column.gain / count;
  const auto weight_for = [&](double gain) {
    const double floor = 0.03 + std::pow(400 / examples, 2);
    return std::pow((gain > 0 ? gain / mean_gain : 0) + floor, 0.35);
  };
  double mean_square = 0;
  for (const ColumnFindings& column : found) {
    mean_square += std::pow(weight_for(column.gain), 2) / count;
  }
  const double size = 0.85 / std::sqrt(mean_square);
  const double piece_weight = std::clamp(std::sqrt(evidence / 5000), 0.3, 0.8);
  for (std::size_t column = 0; column < drafts.size(); ++column) {
    std::vector<double> weights;
    // The parts of a date tell more together than trees of a few levels can see.
    const double shared = 0.4;
    for (const double gain : found[column].gains) {
      weights.push_back(size * weight_for(std::lerp(gain, found[column].gain, shared)));
    }
    drafts[column].weigh(weights, piece_weight);
  }
}

/// If not, the stored effects come from other rows or labels, and have nothing to hide.
bool are_alike(const std::vector<double>& stored, const std::vector<double>& found) {
  double size = 0;
  double difference = 0;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    size += stored[i] * stored[i];
    difference += std::pow(stored[i] - found[i], 2);
  }
  return 2 * difference <= size;
}

}  // namespace

LearntCodes learn_codes(const Sheet& sheet, const TrainingRows& training,
                        std::vector<ColumnEncoding>& columns) {
  const Index rows = std::ssize(training.rows);
  const std::vector<Index> sample = sample_for_codes(rows);
  LearntCodes learnt{.effects = {.rows = training.rows}};
  std::vector<ColumnDraft> drafts;
  for (ColumnEncoding& column : columns) {
    if (column.text) continue;
    allow_interruption();
    const ColumnDraft& draft = drafts.emplace_back(sheet, training, sample, column);
    std::ranges::copy(draft.quantities(), std::back_inserter(learnt.quantities));
    if (!draft.effects().empty()) learnt.effects.of_columns[column.name] = draft.effects();
  }
  Targets targets{training.targets.width};
  for (const Index place : sample) {
    learnt.sample.push_back(training.rows[place]);
    std::copy_n(training.targets.row(place), targets.width, std::back_inserter(targets.values));
  }
  const bool is_smooth = sheet.rules().inputs == TableInputs::smooth;
  const TreeFindings trees = is_smooth ? TreeFindings(learnt.quantities.size())
                                       : consult_trees(learnt.quantities, targets);
  learnt.unexplained = trees.unexplained;
  const std::vector found = findings_by_column(drafts, trees);
  // The more rows and the less noise, the more finely a network may bend.
  const double evidence = static_cast<double>(rows) / std::clamp(2 * trees.unexplained, 0.05, 1.0);
  if (!is_smooth) cut_into_pieces(drafts, found, evidence);
  weigh(drafts, found, rows, evidence);
  return learnt;
}

TrainingEffects effects_again(const Sheet& sheet, const TrainingRows& training,
                              const std::vector<ColumnEncoding>& columns) {
  TrainingEffects all{.rows = training.rows};
  for (const ColumnEncoding& column : columns) {
    if (effects_of(column) == 0) continue;
    CategoryFinder finder(sheet, sheet.column(column.name, "an input of the model"),
                          column.categories);
    const Index unseen = std::ssize(column.categories);
    std::vector<Index> categories(training.rows.size());
    std::ranges::transform(training.rows, categories.begin(),
                           [&](Index row) { return finder.find(row, nullptr).value_or(unseen); });
    Effects effects = estimate_effects(categories, unseen + 1, training.targets, training.groups);
    if (effects.width == effects_of(column) && column.code &&
        are_alike(column.code->effects, effects.of_categories)) {
      all.of_columns[column.name] = std::move(effects.of_rows);
    }
  }
  return all;
}

}  // namespace lamina
