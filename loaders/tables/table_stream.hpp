#pragma once

#include <istream>
#include <optional>
#include <string>
#include <vector>

#include "loaders/tables/sheet.hpp"
#include "loaders/tables/table_text.hpp"

namespace lamina {

/// A table for a model, read a part at a time as it arrives. Its errors leave the path out.
class TableStream {
 public:
  /// Waits for the first example. It refers to `stream` and `model`.
  TableStream(std::istream& stream, const TableOptions& options,
              const std::vector<std::string>& expected, const TablePreprocessing& model);

  /// The latest part, which may have no rows. Its notes are those of all parts so far.
  [[nodiscard]] const Sheet& sheet() const { return sheet_.value(); }
  /// Waits for the next part. Returns false if there is none.
  [[nodiscard]] bool advance();

 private:
  // `line` is where the awaited row starts.
  void wait_for_row(Index line, bool is_in_quotes);
  void add_lines(std::string_view bytes, Index line);
  void drop_read_text();

  LineReader lines_;
  TableDecoder decoder_;
  /// What the sheet has not read.
  TableText unread_{.text = {}, .is_open_ended = true};
  bool ends_with_return_ = false;
  std::optional<Sheet> sheet_;
};

}  // namespace lamina
