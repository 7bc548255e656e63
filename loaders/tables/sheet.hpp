#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "loaders/tables/decimal_marks.hpp"
#include "loaders/tables/grid.hpp"

namespace lamina {

/// `options`, with what they leave unset taken from the `model`, if there is one.
[[nodiscard]] TableOptions rules_for(TableOptions options, const TablePreprocessing* model);

/// The unit that stands beside the numbers in most of a column's cells, or an empty string.
[[nodiscard]] std::string common_unit(const Grid& grid, Index column);

/// A grid whose cells are read as numbers and categories.
class Sheet : public Grid {
 public:
  /// The `model` may be null. If not, the file is read as the model's training file was, wherever
  /// the options and the file itself leave a choice.
  Sheet(const std::filesystem::path& path, const TableOptions& options,
        const std::vector<std::string>& expected, const TablePreprocessing* model);
  /// The same from text, which may be the start of a stream, as for Grid.
  Sheet(const TableText& text, const TableOptions& options,
        const std::vector<std::string>& expected, const TablePreprocessing* model);
  Sheet(const Frame& frame, const TableOptions& options, const TablePreprocessing* model);

  /// Replaces the rows with a stream's next ones. The decimal marks are those that all rows so far
  /// show. Throws InputError if that changes what an earlier number means.
  void go_on(const TableText& text);

  [[nodiscard]] const TableOptions& rules() const { return rules_; }
  /// Changes how cells are read. The rows and the columns stay as they are.
  void set_rules(const TableOptions& options, const TablePreprocessing* model = nullptr);

  /// Whether the cell has no text, or text that `missing` lists.
  [[nodiscard]] bool is_empty(Index row, Index column) const;
  /// That, or a usual sign for a missing number, such as NA.
  [[nodiscard]] bool lacks_number(Index row, Index column) const;
  /// Throws InputError for one such as 1,234 if nothing tells which mark that is.
  [[nodiscard]] std::optional<double> number(Index row, Index column) const;
  /// Whether the number's decimal mark is a guess that a reader of the file might not share.
  [[nodiscard]] bool is_guessed(Index row, Index column) const;
  [[nodiscard]] NumberStyle style(Index column) const;

  /// The text, but with one spelling for 1, 1.0 and 1,0.
  [[nodiscard]] std::string category(Index row, Index column) const;
  /// The same, but 3.10 keeps its last digit.
  [[nodiscard]] std::string spelling(Index row, Index column) const;
  [[nodiscard]] bool keeps_spellings(Index column) const { return cells_[column].keeps_spellings; }

 private:
  /// How one column's cells are read.
  struct CellFormat {
    /// As the file or the options show it.
    std::optional<DecimalMark> mark;
    /// For an ambiguous cell, where they do not.
    std::optional<DecimalMark> assumed_mark;
    bool reports_assumed_mark = false;
    std::string unit;
    bool keeps_spellings = false;
  };

  void find_formats(const TablePreprocessing* model);
  void find_units(const TablePreprocessing* model);
  void count_votes();
  void find_decimal_marks(bool has_model);
  void check_decimal_mark(const std::vector<MarkVotes>& votes, DecimalMark given) const;
  [[nodiscard]] std::string_view without_unit(Index row, Index column) const;

  TableOptions rules_;
  std::vector<CellFormat> cells_;
  std::vector<MarkVotes> votes_;
  bool shows_decimal_mark_ = false;
  std::set<std::string, std::less<>> missing_texts_;
  std::set<double> missing_numbers_;
};

}  // namespace lamina
