#pragma once

// The categories or classes of a column, and the spellings that each has.

#include <optional>
#include <string>
#include <vector>

#include "loaders/tables/cell_tally.hpp"
#include "loaders/tables/sheet.hpp"

namespace lamina {

struct Spelling {
  std::string text;
  Index count = 0;
};
/// Those that differ only in letter case, a full stop or a last 0, in order of appearance.
using SpellingGroup = std::vector<Spelling>;

/// In order of appearance. It stops once there are more than `most`.
[[nodiscard]] std::vector<SpellingGroup> spelling_groups(const Sheet& sheet, Index column,
                                                         const std::vector<Index>& rows,
                                                         Index most);

/// The spellings that are too common to be slips. The commonest comes first, and is always there.
[[nodiscard]] SpellingGroup common_spellings(SpellingGroup group);

/// The categories that `rows` have. It stops once there are more than `most`.
[[nodiscard]] std::vector<std::string> categories_of(const Sheet& sheet, Index column,
                                                     const std::vector<Index>& rows, Index most);

/// Finds the cells of one column among known categories.
class CategoryFinder {
 public:
  CategoryFinder(const Sheet& sheet, Index column, const std::vector<std::string>& names);

  [[nodiscard]] const std::vector<std::string>& names() const { return names_.names(); }
  /// A cell that spells its category in another way is counted in `merged`, if that is not null.
  [[nodiscard]] std::optional<Index> find(Index row, CellTally* merged);

 private:
  const Sheet& sheet_;
  Index column_;
  NameIndex names_;
  /// The same names, with 3.10 as 3.1.
  NameIndex values_;
  /// For each name, the spelling that counts as its own. For a number, that is the first one met.
  std::vector<std::optional<std::string>> spellings_;
};

}  // namespace lamina
