#pragma once

// How tables are read and encoded, which docs/tables.md describes.

#include <optional>
#include <string>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

/// `fill` gives a number its column's mean, and makes empty text a category.
enum class EmptyCells { error, fill };
/// `ignore` sets none of the column's one-hot inputs.
enum class UnseenCategories { error, ignore };
enum class DecimalMark { point, comma };
/// For a cell of a numeric column that holds no finite number. `missing` gives it the mean.
enum class StrayText { error, missing };
/// For rows that cannot be examples.
enum class BadRows { error, skip };
/// For rows that look like totals, units, notes or a second header. `keep` takes them as examples.
enum class ExtraRows { error, skip, keep };

/// `data.table` in a config.
struct TableOptions {
  /// Column names. All others are numeric or categorical as their cells suggest.
  std::vector<std::string> ignore{};
  std::vector<std::string> categorical{};
  /// Unset, each is what the model was trained with, or `error`.
  std::optional<EmptyCells> empty_cells{};
  std::optional<UnseenCategories> unseen_categories{};
  /// Unset, each is told from the file.
  std::optional<std::string> separator{};
  std::optional<DecimalMark> decimal{};
  /// Of a file with no byte-order mark, as iconv names it.
  std::string encoding = "UTF-8";
  /// Columns that hold numbers, however many of their cells have a unit or are words.
  std::vector<std::string> numeric{};

  // Unset, each of these is what the model was trained with, or else as docs/tables.md says.

  /// Without one, the columns are named "column 1", "column 2" and so on.
  std::optional<bool> header{};
  /// Cells that count as empty in every column, such as "NA" or "-999".
  std::optional<std::vector<std::string>> missing{};
  /// Columns in which "AA" and "Aa", or "3.1" and "3.10", are two names.
  std::optional<std::vector<std::string>> keep_spellings{};
  std::optional<StrayText> stray_text{};
  std::optional<BadRows> missing_labels{};
  /// Those with more or fewer cells than the header.
  std::optional<BadRows> ragged_rows{};
  std::optional<ExtraRows> extra_rows{};

  friend bool operator==(const TableOptions&, const TableOptions&) = default;
};

/// A number x stands as (x - mean) / std. A constant has the std 0, and stands as 0.
struct Scaling {
  double mean = 0;
  double std = 1;

  [[nodiscard]] double apply(double value) const { return std == 0 ? 0 : (value - mean) / std; }
  [[nodiscard]] double undo(double value) const { return value * std + mean; }

  friend bool operator==(const Scaling&, const Scaling&) = default;
};

/// How a column's numbers were written in the training file.
struct NumberStyle {
  /// It settles a cell such as 90.000 in a file that does not show its own mark.
  std::optional<DecimalMark> decimal{};
  /// What stood beside each number, such as "kg".
  std::string unit{};

  friend bool operator==(const NumberStyle&, const NumberStyle&) = default;
};

/// Of a column's training rows, in its own units.
struct ColumnRange {
  double min = 0;
  double max = 0;

  friend bool operator==(const ColumnRange&, const ColumnRange&) = default;
};

/// A numeric column gives one input, and any other gives one for each category.
struct ColumnEncoding {
  std::string name{};
  std::optional<Scaling> scaling{};
  std::vector<std::string> categories{};
  NumberStyle style{};
  std::optional<ColumnRange> range{};

  [[nodiscard]] Index width() const { return scaling ? 1 : std::ssize(categories); }

  friend bool operator==(const ColumnEncoding&, const ColumnEncoding&) = default;
};

struct TablePreprocessing {
  std::vector<ColumnEncoding> columns{};
  std::string label{};
  /// For regression: the network learns the scaled label.
  std::optional<Scaling> label_scaling{};
  EmptyCells empty_cells = EmptyCells::error;
  UnseenCategories unseen_categories = UnseenCategories::error;
  NumberStyle label_style{};
  /// The encoding of the training file, and the rules from `header` on. They hold for other files.
  TableOptions reading{};
  /// If that file had no header, its number of columns, and otherwise 0.
  Index unnamed_columns = 0;

  [[nodiscard]] Index width() const;

  friend bool operator==(const TablePreprocessing&, const TablePreprocessing&) = default;
};

}  // namespace lamina
