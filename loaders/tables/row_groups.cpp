#include "loaders/tables/row_groups.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "loaders/split.hpp"

namespace lamina {

RowGroups::RowGroups(const Sheet& sheet) : rows_(all_rows(sheet.rows())) {
  if (sheet.rules().sequence.empty()) {
    starts_ = all_rows(sheet.rows() + 1);
    return;
  }
  const Index column = sheet.column(sheet.rules().sequence, "the ids of the series");
  std::unordered_map<std::string_view, Index> places;
  std::vector<Index> examples(sheet.rows());
  starts_ = {0};
  for (Index row = 0; row < sheet.rows(); ++row) {
    const std::string_view id = sheet.text(row, column);
    if (id.empty()) sheet.fail(row, column, "the id is missing; give each row that of its series");
    const auto [place, is_new] = places.try_emplace(id, std::ssize(ids_));
    if (is_new) {
      ids_.emplace_back(id);
      starts_.push_back(0);
    }
    examples[row] = place->second;
    ++starts_[place->second + 1];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  std::vector<Index> next = starts_;
  for (Index row = 0; row < sheet.rows(); ++row) rows_[next[examples[row]]++] = row;
}

std::vector<Index> RowGroups::rows_of(const std::vector<Index>& examples) const {
  std::vector<Index> rows;
  for (const Index example : examples)
    std::ranges::copy((*this)[example], std::back_inserter(rows));
  return rows;
}

std::vector<Index> RowGroups::lengths_of(const std::vector<Index>& examples) const {
  std::vector<Index> lengths(examples.size());
  std::ranges::transform(examples, lengths.begin(),
                         [&](Index example) { return std::ssize((*this)[example]); });
  return lengths;
}

}  // namespace lamina
