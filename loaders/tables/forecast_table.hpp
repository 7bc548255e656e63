#pragma once

// A table that is one series, and the windows of it that a forecast learns from.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loaders/split.hpp"
#include "loaders/tables/encoded_rows.hpp"
#include "loaders/tables/timeline.hpp"

namespace lamina {

/// Steps count from the first row that has a value. A window goes by its origin: the last step that
/// the network reads. A step with no value is bridged, by a straight line between its neighbours.
class ForecastTable {
 public:
  /// The sheet's rules have a forecast. `known` is that of the model or of the training file, if
  /// there is either.
  ForecastTable(Sheet sheet, Index label, const ForecastEncoding* known);

  [[nodiscard]] const Sheet& sheet() const { return sheet_; }
  [[nodiscard]] const ForecastOptions& options() const { return options_; }
  [[nodiscard]] Index steps() const { return std::ssize(values_); }
  [[nodiscard]] double value(Index step) const { return values_[step]; }
  /// The step's own, or else the last one before it.
  [[nodiscard]] Index row(Index step) const { return rows_[step]; }
  /// The line, and the date if there is one.
  [[nodiscard]] std::string name(Index step) const;

  /// The origins of the windows to learn from or to score. Throws InputError if there is none. A
  /// file that `may_be_short`, and is, gives windows that reach back before its start.
  [[nodiscard]] std::vector<Index> find_windows(bool may_be_short);
  /// The origin of the forecast for the steps after the table.
  [[nodiscard]] Index last_window();
  /// The latest windows are held out, and no two sets have a step to predict in common.
  [[nodiscard]] Split split(const std::vector<Index>& origins, const DataConfig& data) const;

  /// From the training windows alone.
  [[nodiscard]] TablePreprocessing learn(const std::vector<Index>& origins) const;
  /// Checks the other columns, and must come before `features` and `targets`.
  void encode(const TablePreprocessing& table);
  void features(std::span<const Index> origins, DType dtype, Tensor& result) const;
  void targets(std::span<const Index> origins, Tensor& result) const;
  void add_to(Digest& content) const;

  /// A line for each kind of thing that has been bridged, left out or filled so far.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  void read_values();
  void note_missing_dates();
  void note_short_history(Index real_steps);
  /// Of the steps from `first` up to `end`.
  [[nodiscard]] Index count_bridged(Index first, Index end) const;
  /// The first value stands for those before it.
  [[nodiscard]] double change(Index origin, Index distance) const;

  Sheet sheet_;
  Index label_;
  ForecastOptions options_;
  std::vector<Index> time_columns_;
  Timeline timeline_;
  // For each step.
  std::vector<double> values_;
  std::vector<Index> rows_;
  std::vector<Index> bridged_before_{0};

  ForecastEncoding encoding_;
  double target_scale_ = 1;
  std::optional<EncodedRows> other_columns_;
  CellNotes cell_notes_;
};

}  // namespace lamina
