#include "loaders/tables/categories.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "loaders/split.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

std::string by_value(const std::string& name) {
  const bool may_be_padded = name.ends_with('0') && name.find('.') != std::string::npos;
  const auto value = may_be_padded ? parse_number(name, DecimalMark::point) : std::nullopt;
  return value ? fmt::to_string(*value) : name;
}

std::vector<std::string> by_value(std::vector<std::string> names) {
  for (std::string& name : names) name = by_value(name);
  return names;
}

/// Each goes by its first spelling.
std::vector<std::string> merged_categories(const Sheet& sheet, Index column,
                                           const std::vector<Index>& rows, Index most) {
  NameIndex categories;
  for (const Index row : rows) {
    if (categories.intern(sheet.category(row, column)) == most) break;
  }
  return categories.names();
}

}  // namespace

std::vector<SpellingGroup> spelling_groups(const Sheet& sheet, Index column,
                                           const std::vector<Index>& rows, Index most) {
  NameIndex names;
  std::vector<SpellingGroup> groups;
  std::unordered_map<std::string, std::pair<Index, Index>> places;
  for (const Index row : rows) {
    const auto [place, is_new] = places.try_emplace(sheet.spelling(row, column));
    if (is_new) {
      const Index group = names.intern(sheet.category(row, column));
      if (group == std::ssize(groups)) groups.emplace_back();
      place->second = {group, std::ssize(groups[group])};
      groups[group].push_back({place->first});
    }
    ++groups[place->second.first][place->second.second].count;
    if (std::ssize(groups) > most) break;
  }
  return groups;
}

SpellingGroup common_spellings(SpellingGroup group) {
  std::ranges::sort(group, {}, [](const Spelling& one) { return std::pair(-one.count, one.text); });
  const Index least = group.front().count > 4 ? 3 : 2;
  const auto is_rare = [&](const Spelling& spelling) { return spelling.count < least; };
  group.erase(std::find_if(group.begin() + 1, group.end(), is_rare), group.end());
  return group;
}

std::vector<std::string> categories_of(const Sheet& sheet, Index column,
                                       const std::vector<Index>& rows, Index most) {
  // The names are part of a run's state, so a config without the key keeps the first spellings.
  if (!sheet.rules().keep_spellings) return merged_categories(sheet, column, rows, most);
  // Spellings are counted in all rows, so that a split does not change which are common.
  std::vector<std::string> all;
  for (SpellingGroup& group :
       spelling_groups(sheet, column, all_rows(sheet.rows()), sheet.rows())) {
    const SpellingGroup common = common_spellings(std::move(group));
    if (sheet.keeps_spellings(column)) {
      std::ranges::transform(common, std::back_inserter(all), &Spelling::text);
    } else {
      all.push_back(by_value(common.front().text));
    }
  }
  CategoryFinder finder(sheet, column, all);
  std::vector<bool> is_met(all.size());
  std::vector<std::string> categories;
  for (const Index row : rows) {
    const std::optional<Index> place = finder.find(row, nullptr);
    if (!place || is_met[*place]) continue;
    is_met[*place] = true;
    categories.push_back(all[*place]);
    if (std::ssize(categories) > most) break;
  }
  return categories;
}

CategoryFinder::CategoryFinder(const Sheet& sheet, Index column,
                               const std::vector<std::string>& names)
    : sheet_(sheet), column_(column), names_(names), spellings_(names.size()) {
  if (sheet.keeps_spellings(column)) values_ = NameIndex(by_value(names));
}

std::optional<Index> CategoryFinder::find(Index row, CellTally* merged) {
  const std::string spelling = sheet_.spelling(row, column_);
  const std::string category = sheet_.category(row, column_);
  const bool keeps_spellings = sheet_.keeps_spellings(column_);
  std::optional<Index> place = names_.find(keeps_spellings ? spelling : category);
  if (!place && keeps_spellings) place = values_.find(category);
  if (!place || merged == nullptr) return place;
  const std::string& name = names()[*place];
  std::optional<std::string>& own = spellings_[*place];
  if (!own) own = category == name && !keeps_spellings ? spelling : name;
  if (spelling != *own) {
    merged->add(sheet_, row, column_, [&] { return ", read as " + in_quotes(name); });
  }
  return place;
}

}  // namespace lamina
