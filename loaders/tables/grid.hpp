#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <lamina/table_config.hpp>
#include "loaders/names.hpp"
#include "loaders/tables/frame.hpp"
#include "loaders/tables/header.hpp"
#include "loaders/tables/records.hpp"
#include "loaders/tables/table_text.hpp"

namespace lamina {

struct ExtraRow;

/// Nothing if the first lines of a stream have got past its titles and its header to an example, so
/// that they can settle a Grid. Otherwise it is what could be read of them.
[[nodiscard]] std::optional<ParsedText> start_without_rows(std::string_view text,
                                                           const TableOptions& options,
                                                           const std::vector<std::string>& expected,
                                                           const TablePreprocessing& model);

/// The named columns and the rows of a CSV or TSV file, as text. Its errors leave the path out.
class Grid {
 public:
  /// The header is the row near the top that has most of the `expected` names. A `model` that had
  /// no header lets the table do the same. An open-ended text starts a stream, which needs a model
  /// that outlives the grid. The grid then holds a part of the rows at a time, which may be none.
  Grid(const TableText& text, const TableOptions& options, const std::vector<std::string>& expected,
       const TablePreprocessing* model);
  explicit Grid(const Frame& frame);

  [[nodiscard]] Index rows() const { return std::ssize(rows_); }
  [[nodiscard]] Index columns() const { return std::ssize(names()); }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_.names(); }
  /// Throws an InputError that lists the real columns. `role` says what the column is wanted for.
  [[nodiscard]] Index column(const std::string& name, std::string_view role) const;
  [[nodiscard]] std::optional<Index> find(const std::string& name) const;
  [[nodiscard]] bool is_among(Index column, const std::vector<std::string>& names) const;

  [[nodiscard]] std::string_view text(Index row, Index column) const {
    return records_.cell(rows_[row], positions_[column]);
  }
  /// Those `columns` of the row that starts on `line`, as they were written. It may be a gap.
  [[nodiscard]] std::vector<std::string> written_on(Index line,
                                                    const std::vector<Index>& columns) const;
  /// Whether it has more or fewer cells than the header.
  [[nodiscard]] bool is_ragged(Index row) const;

  [[nodiscard]] bool is_frame() const { return !is_numeric_.empty(); }
  /// Whether a frame has given the column as numbers.
  [[nodiscard]] bool is_typed_as_numbers(Index column) const {
    return is_frame() && is_numeric_[positions_[column]];
  }

  [[nodiscard]] char separator() const { return dialect_.separator; }
  [[nodiscard]] bool has_header() const { return start_.is_header; }
  /// The number of rows that were left out for being ragged.
  [[nodiscard]] Index ragged_rows() const { return ragged_rows_; }
  /// A line for each kind of thing that was left out or guessed.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  void add_note(std::string note) { notes_.push_back(std::move(note)); }
  /// `rows` are in rising order. Those after them move up. Throws InputError if none is left,
  /// unless this is a part of a stream.
  void drop_rows(const std::vector<Index>& rows);

  [[nodiscard]] Index line(Index row) const { return records_.line(rows_[row]); }
  /// Among the file's rows, from 0. Those that were left out count too.
  [[nodiscard]] Index row_in_file(Index row) const { return rows_[row] + first_record_in_file_; }
  /// A row that was left out.
  struct Gap {
    Index row_in_file = 0;
    Index line = 0;
  };
  /// In rising order: the ragged rows, and the others that would move a later example from its
  /// place. Units count as part of the header.
  [[nodiscard]] const std::vector<Gap>& gaps() const { return gaps_; }
  /// As in `line 3`, or for a frame `row 1`, from 0.
  [[nodiscard]] std::string place(Index row) const;
  /// As in `line 3, column 2 ("area")`.
  [[nodiscard]] std::string place(Index row, Index column) const;
  /// Throws an InputError that gives the line and the column.
  [[noreturn]] void fail(Index row, Index column, std::string_view problem) const;

  [[nodiscard]] bool is_streamed() const { return stream_model_ != nullptr; }
  /// Whether these are a stream's rows from after its first part.
  [[nodiscard]] bool is_continued() const { return is_continued_; }
  /// How much of the latest text was read. What is left of a stream's is an unfinished row.
  [[nodiscard]] std::size_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] Index next_line() const { return next_line_; }

 protected:
  /// Replaces the rows with a stream's next ones, in the layout of the first. The notes add up.
  void read_next(const TableText& text, const TableOptions& options);
  [[nodiscard]] const TablePreprocessing* stream_model() const { return stream_model_; }

 private:
  /// A note that counts rows, over all the parts of a stream.
  struct Tally {
    std::size_t note = 0;
    Index count = 0;
    std::string first;
  };

  void parse(const TableText& text);
  /// Notes "what: count; first".
  void tally(const std::string& what, Index count, std::string first);
  void list_rows(Index first, std::size_t bytes);
  void settle_rows(const TableOptions& options);
  void note_unread_cells();
  void leave_gaps_for(const std::vector<ExtraRow>& found);
  void note_empty_lines();
  void note_start();
  void note_row_names();
  void find_widths(bool finds_shifted_rows);
  void name_columns(const std::vector<std::string>& expected = {});
  void number_columns(const TablePreprocessing* model);
  void settle_extra_rows(ExtraRows rule);
  void settle_ragged_rows(BadRows rule);
  /// For a message.
  [[nodiscard]] std::string first_cells(Index record) const;
  [[nodiscard]] Index written_cells(Index row) const;
  [[nodiscard]] std::string why_ragged(Index row) const;

  Records records_;
  Dialect dialect_;
  TableStart start_;
  Index start_line_ = 0;
  /// What `row_in_file` would be for the first record.
  Index first_record_in_file_ = 0;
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
  std::map<std::string, Tally> tallies_;
  /// For each column of a frame. It is empty for a file.
  std::vector<bool> is_numeric_;

  /// Null unless the rows come from a stream.
  const TablePreprocessing* stream_model_ = nullptr;
  bool is_continued_ = false;
  std::size_t bytes_read_ = 0;
  Index next_line_ = 1;
  /// The line after the last row, or 0 before the first.
  Index line_after_row_ = 0;
  Index unit_rows_ = 0;
  /// The rows that were left out below the last example. They are gaps only once another follows.
  std::vector<Gap> closing_gaps_;
  Records closing_records_;
};

}  // namespace lamina
