#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <lamina/table_config.hpp>
#include "loaders/names.hpp"
#include "loaders/tables/header.hpp"
#include "loaders/tables/records.hpp"

namespace lamina {

/// The named columns and the rows of a CSV or TSV file, as text. Its errors leave the path out.
class Grid {
 public:
  /// The header is the row near the top that has most of the `expected` names. A `model` that had
  /// no header or another encoding lets the file do the same.
  Grid(const std::filesystem::path& path, const TableOptions& options,
       const std::vector<std::string>& expected, const TablePreprocessing* model);
  explicit Grid(const std::map<std::string, std::string>& row);

  [[nodiscard]] Index rows() const { return std::ssize(rows_); }
  [[nodiscard]] Index columns() const { return std::ssize(names()); }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_.names(); }
  /// Throws an InputError that lists the real columns. `role` says what the column is wanted for.
  [[nodiscard]] Index column(const std::string& name, std::string_view role) const;
  [[nodiscard]] std::optional<Index> find(const std::string& name) const;

  [[nodiscard]] std::string_view text(Index row, Index column) const {
    return records_.cell(rows_[row], positions_[column]);
  }
  /// Whether it has more or fewer cells than the header.
  [[nodiscard]] bool is_ragged(Index row) const;

  [[nodiscard]] char separator() const { return separator_; }
  [[nodiscard]] bool has_header() const { return start_.is_header; }
  /// The number of rows that were left out for being ragged.
  [[nodiscard]] Index ragged_rows() const { return ragged_rows_; }
  /// A line for each kind of thing that was left out or guessed.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  void add_note(std::string note) { notes_.push_back(std::move(note)); }
  /// `rows` are in rising order. Those after them move up. Throws InputError if none is left.
  void drop_rows(const std::vector<Index>& rows);

  [[nodiscard]] Index line(Index row) const { return records_.line(rows_[row]); }
  /// Among the file's rows, from 0. Those that were left out count too.
  [[nodiscard]] Index row_in_file(Index row) const {
    return rows_[row] - start_.row - (has_header() ? 1 : 0);
  }
  /// A row that was left out.
  struct Gap {
    Index row_in_file = 0;
    Index line = 0;
  };
  /// In rising order: the ragged rows, and the others that would move a later example from its
  /// place. Units count as part of the header.
  [[nodiscard]] const std::vector<Gap>& gaps() const { return gaps_; }
  /// As in `line 3, column 2 ("area")`.
  [[nodiscard]] std::string place(Index row, Index column) const;
  /// Throws an InputError that gives the line and the column.
  [[noreturn]] void fail(Index row, Index column, std::string_view problem) const;

 private:
  void parse(std::string_view text, const TableOptions& options, const TablePreprocessing* model);
  void note_empty_lines();
  void note_start();
  void find_widths(bool finds_shifted_rows);
  void name_columns();
  void number_columns(const TablePreprocessing* model);
  void settle_extra_rows(ExtraRows rule);
  void settle_ragged_rows(BadRows rule);
  [[nodiscard]] Index written_cells(Index row) const;
  [[nodiscard]] std::string why_ragged(Index row) const;

  Records records_;
  char separator_ = ',';
  TableStart start_;
  /// Of each row among the records.
  std::vector<std::uint32_t> rows_;
  NameIndex names_;
  /// Of each column in the file. Those with no name and no cell are left out.
  std::vector<Index> positions_;
  /// 1 if rows start with a name that the header has no cell for.
  Index row_name_cells_ = 0;
  /// A spreadsheet may pad some rows with empty cells, so a row's width may lie between these.
  Index least_width_ = 0;
  Index most_width_ = 0;
  Index ragged_rows_ = 0;
  std::vector<Gap> gaps_;
  std::vector<std::string> notes_;
};

}  // namespace lamina
