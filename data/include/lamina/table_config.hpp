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
/// For a date such as 01/02/2024.
enum class DateOrder { day_first, month_first };
/// `plain` is a z-score for each number and an input for each category. The other two give each
/// column a ColumnCode: `rich` to fit any curve or threshold, and `smooth` for nearly linear data.
enum class TableInputs { plain, rich, smooth };
/// What the network learns of a numeric label, before that is standardised.
enum class LabelScale { linear, sqrt, log };

/// The table is one series, whose label is to be continued. See docs/forecasts.md.
struct ForecastOptions {
  /// How many values are predicted, and how many before them the network reads.
  Index horizon = 1;
  Index history = 32;
  /// How many of the latest rows of the other columns it reads, up to `history`.
  Index other_history = 8;
  /// One column of dates; those of a date and a time; or those of a year, a month, a day, an hour
  /// and a minute, as far as they go. With none, each row is one step after the last.
  std::vector<std::string> time{};

  friend bool operator==(const ForecastOptions&, const ForecastOptions&) = default;
};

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

  /// Columns of free text. Unset, there are none, and `propose` looks for some.
  std::optional<std::vector<std::string>> text{};
  /// How many characters of each text are read, and how many tokens each column keeps.
  Index text_length = 20'000;
  Index most_tokens = 30'000;
  /// Unless it is empty, the rows that share a cell in this column are one example: a series.
  std::string sequence{};
  std::optional<ForecastOptions> forecast{};
  /// Unset, the column's dates must show it, or the model knows it.
  std::optional<DateOrder> date_order{};

  // These three are for a table in which each row is an example.
  TableInputs inputs = TableInputs::plain;
  /// Columns of dates or times, which `plain` inputs cannot use.
  std::vector<std::string> dates{};
  LabelScale label_scale = LabelScale::linear;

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

/// The vocabulary of a column of free text.
struct TextEncoding {
  std::vector<std::string> tokens{};
  /// How many of the `rows` of training had each token.
  std::vector<Index> counts{};
  Index rows = 0;
  /// How many characters of a text are read.
  Index length = 0;

  friend bool operator==(const TextEncoding&, const TextEncoding&) = default;
};

/// A cycle gives sines and cosines, and each of the others an input for each of its values.
enum class DatePart { year_cycle, month, day, weekday, day_cycle, hour };

/// How a column becomes `rich` or `smooth` inputs. docs/model-file.md gives their order and their
/// maths.
struct ColumnCode {
  /// For a number, or a date's count of days: the ends of its linear pieces, in rising order.
  std::vector<double> edges{};
  /// Whether a missing number or date has an input of its own.
  bool marks_empty = false;
  bool is_date = false;
  std::vector<DatePart> date_parts{};
  std::optional<DateOrder> date_order{};
  /// The first so many categories have an input each, and any others share one.
  Index common_categories = 0;
  /// Unless it is empty: for each category in turn, a few estimates of its effect on the label.
  std::vector<double> effects{};
  /// For each input. The network gets (input - centre) * weight.
  std::vector<double> centres{};
  std::vector<double> weights{};

  friend bool operator==(const ColumnCode&, const ColumnCode&) = default;
};

/// Without a `code`, a numeric column gives one input, and any other one for each category or
/// token.
struct ColumnEncoding {
  std::string name{};
  std::optional<Scaling> scaling{};
  std::vector<std::string> categories{};
  NumberStyle style{};
  std::optional<ColumnRange> range{};
  std::optional<TextEncoding> text{};
  std::optional<ColumnCode> code{};

  [[nodiscard]] Index width() const {
    if (code) return std::ssize(code->weights);
    return scaling ? 1 : std::ssize(text ? text->tokens : categories);
  }

  friend bool operator==(const ColumnEncoding&, const ColumnEncoding&) = default;
};

/// A `weekday` is a day from Monday to Friday.
enum class TimeUnit { millisecond, day, weekday, month };

/// The time from one row of a series to the next.
struct TimeStep {
  Index count = 1;
  TimeUnit unit = TimeUnit::day;

  friend bool operator==(const TimeStep&, const TimeStep&) = default;
};

enum class Cycle { day, week, year };

/// How a window of a series becomes an example. The label's values count from the window's last,
/// which takes the place of the mean in `TablePreprocessing::label_scaling`.
struct ForecastEncoding {
  ForecastOptions window{};
  /// The unit of the label's earlier values.
  double history_scale = 1;
  /// These three are for a series with dates. The place in each cycle is an input.
  std::optional<TimeStep> step{};
  std::vector<Cycle> cycles{};
  std::optional<DateOrder> date_order{};

  friend bool operator==(const ForecastEncoding&, const ForecastEncoding&) = default;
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
  /// Unless it is empty, the column of the series' ids.
  std::string sequence{};
  std::optional<ForecastEncoding> forecast{};
  /// The labels after the first. Those of numbers have a scaling, and the others say yes or no.
  std::vector<ColumnEncoding> more_labels{};
  /// Each label's scaling applies after this. The prediction functions undo both.
  LabelScale label_scale = LabelScale::linear;
  /// Unless the inputs are `plain` and the scale is `linear`: predictions stay near it.
  std::optional<ColumnRange> label_range{};

  /// How many inputs a row gives. For a forecast, it is how many a window gives.
  [[nodiscard]] Index width() const;

  friend bool operator==(const TablePreprocessing&, const TablePreprocessing&) = default;
};

/// What a model keeps of a table that names image files, to read another. See docs/image-tables.md.
struct ImageTableEncoding {
  std::string file_column{};
  /// The columns to predict. Those of numbers have a scaling.
  std::vector<ColumnEncoding> labels{};
  /// Unless it is empty, it parts the labels that the one column lists.
  std::string label_separator{};
  /// As in TablePreprocessing.
  TableOptions reading{};
  /// Where the images were: from the table's own folder, and from the root.
  std::vector<std::string> folders{};

  friend bool operator==(const ImageTableEncoding&, const ImageTableEncoding&) = default;
};

}  // namespace lamina
