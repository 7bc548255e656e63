#pragma once

#include <string>
#include <vector>

#include "loaders/tables/column_codes.hpp"
#include "loaders/tables/encoded_rows.hpp"
#include "loaders/tables/row_groups.hpp"

namespace lamina {

/// The texts among a column's classes that could stand for a missing label.
struct LabelMarkers {
  /// Such as NaN.
  std::vector<std::string> missing;
  /// Such as "None", or "NA" beside "EU" and "AS", which are more likely classes.
  std::vector<std::string> doubtful;
};
[[nodiscard]] LabelMarkers label_markers(const Sheet& sheet, Index label);

/// A table's examples: its rows, or its series. Proposing a config, training and evaluating all
/// read a table through this, so they refuse the same files and say the same of the others.
class LabelledTable {
 public:
  /// Leaves out or refuses the examples that have no label, as the sheet's rules say.
  /// `known_classes` are those of the model or of the training file, if this file is for either.
  LabelledTable(Sheet sheet, Index label, bool is_regression,
                const std::vector<std::string>& known_classes);
  /// For several labels, which say yes or no unless they are numbers.
  LabelledTable(Sheet sheet, const std::vector<Index>& labels, bool is_regression);

  [[nodiscard]] TaskKind task() const;
  [[nodiscard]] const std::vector<Index>& label_columns() const { return labels_; }
  [[nodiscard]] const Sheet& sheet() const { return sheet_; }
  /// Without the rows that were left out.
  [[nodiscard]] Sheet release_sheet() && { return std::move(sheet_); }
  [[nodiscard]] const RowGroups& groups() const { return groups_; }
  /// In order of appearance. None for a regression.
  [[nodiscard]] const std::vector<std::string>& classes() const { return classes_; }
  /// Each example's class, as a place in `classes`. All are 0 for a regression.
  [[nodiscard]] const std::vector<Index>& strata() const { return strata_; }
  /// Each example's labels in turn, unless it has a class.
  [[nodiscard]] const std::vector<double>& numbers() const { return numbers_; }

  /// The class names in id order. Throws InputError unless the task has as many.
  [[nodiscard]] std::vector<std::string> class_names(const Task& task) const;
  /// From the training examples alone.
  /// `groups` is empty, or has an id for each example that a split keeps together.
  [[nodiscard]] TablePreprocessing learn(const std::vector<Index>& examples,
                                         const std::vector<Index>& groups = {});
  /// For a model's `table` with codes. It learns the labels afresh, unless they have the model's
  /// names and are numbers that the model can predict.
  void refit_labels(const std::vector<Index>& examples, TablePreprocessing& table) const;
  /// For a `table` that was learnt from these examples before.
  void hide_own_labels(const std::vector<Index>& examples, const TablePreprocessing& table,
                       const std::vector<Index>& groups);
  /// What `learn` has found, unless the inputs are `plain`.
  [[nodiscard]] const LearntCodes& codes() const { return codes_; }
  /// For the next `learn`.
  void set_encoding(TableInputs inputs, LabelScale scale);
  /// The rows of one example after those of another.
  [[nodiscard]] EncodedRows features(const std::vector<Index>& examples,
                                     const TablePreprocessing& table);
  /// Class ids, or scaled numbers or flags as [N, labels].
  [[nodiscard]] Tensor labels(const std::vector<Index>& examples, const TablePreprocessing& table,
                              const std::vector<std::string>& class_names);

  /// A line for each kind of thing that has been left out, merged, filled or guessed so far.
  [[nodiscard]] std::vector<std::string> notes() const;
  /// A line for each way in which these examples are too few. `plain` inputs get none.
  [[nodiscard]] std::vector<std::string> scarcities(const std::vector<Index>& examples) const;
  [[nodiscard]] const CellNotes& cell_notes() const { return cell_notes_; }

 private:
  [[nodiscard]] TrainingRows training_rows(const std::vector<Index>& examples,
                                           const TablePreprocessing& table,
                                           const std::vector<Index>& groups) const;
  [[nodiscard]] Targets targets(const std::vector<Index>& examples,
                                const TablePreprocessing& table) const;
  [[nodiscard]] std::vector<Index> rows_without_number() const;
  [[nodiscard]] std::vector<Index> rows_without_class(const std::vector<std::string>& known);
  /// Leaves out the examples that have no other rows. Returns which of the rest have a label.
  [[nodiscard]] std::vector<bool> settle_unlabelled(const std::vector<Index>& rows);
  /// Gives each example the value that `label_of(row)` has for all its labelled rows.
  template <class Value, class LabelOf>
  void read_labels(const std::vector<bool>& has_label, std::vector<Value>& labels,
                   const LabelOf& label_of) const;
  void note_guessed_labels(const std::vector<Index>& examples);
  void drop_unlabelled(const std::vector<Index>& rows);
  [[noreturn]] void fail_as_unlabelled(Index row) const;

  Sheet sheet_;
  RowGroups groups_;
  /// For each example, the first of its rows that has the label.
  std::vector<Index> label_rows_;
  Index label_;
  /// That one, and any others.
  std::vector<Index> labels_{label_};
  bool is_regression_;
  std::vector<std::string> classes_;
  std::vector<Index> strata_;
  std::vector<double> numbers_;
  /// Labels such as NaN that the rules make a class.
  std::vector<std::string> markers_kept_;
  CellNotes cell_notes_;
  LearntCodes codes_;
  std::vector<std::string> learning_notes_;
};

/// `known` is that of the model or of the training file, if there is either.
[[nodiscard]] Sheet sheet_with_label(const DataSource& source, const TableOptions& options,
                                     const TablePreprocessing* known);

/// `known` and `known_classes` are those of the model or of the training file, if there is either.
[[nodiscard]] LabelledTable read_labelled_table(const DataSource& source,
                                                const TableOptions& options, bool is_regression,
                                                const TablePreprocessing* known,
                                                const std::vector<std::string>& known_classes);

[[nodiscard]] std::vector<Index> label_columns_of(const Sheet& sheet, const DataSource& source);

}  // namespace lamina
