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

/// A numeric column gives one input, and any other gives one for each category.
struct ColumnEncoding {
  std::string name{};
  std::optional<Scaling> scaling{};
  std::vector<std::string> categories{};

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

  [[nodiscard]] Index width() const;

  friend bool operator==(const TablePreprocessing&, const TablePreprocessing&) = default;
};

}  // namespace lamina
