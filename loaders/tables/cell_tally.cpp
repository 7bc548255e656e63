#include "loaders/tables/cell_tally.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace lamina {

bool CellTally::note(const Grid& grid, Index row, Index column) {
  constexpr std::size_t most_texts = 4;
  const std::string_view text = grid.text(row, column);
  if (!text.empty() && texts_.size() < most_texts && std::ranges::count(texts_, text) == 0) {
    texts_.emplace_back(text);
  }
  columns_.try_emplace(column, grid.names()[column]);
  const std::pair cell(grid.line(row), column);
  if (count_++ > 0 && first_cell_ < cell) return false;
  first_cell_ = cell;
  first_text_ = text;
  first_ =
      fmt::format("{}at {}", text.empty() ? "" : in_quotes(text) + " ", grid.place(row, column));
  return true;
}

void CellTally::report(std::string_view what, std::vector<std::string>& lines) const {
  if (count_ == 0) return;
  std::string line = fmt::format("{}: {}; the first is {}", what, count_, first_);
  std::vector<std::string> others = texts_;
  std::erase(others, first_text_);
  if (!others.empty()) line += "; others include " + listed(others);
  if (columns_.size() > 1) {
    std::vector<std::string> names;
    names.reserve(columns_.size());
    for (const auto& item : columns_) names.push_back(item.second);
    line += "; in the columns " + listed(names, 8);
  }
  lines.push_back(std::move(line));
}

}  // namespace lamina
