#pragma once

// A table's bytes as text, from a file or from a stream. Errors leave the path out.

#include <cstddef>
#include <filesystem>
#include <istream>
#include <string>
#include <string_view>

#include <lamina/table_config.hpp>

namespace lamina {

/// Throws InputError if that much text is past the limit for a table.
void check_table_size(std::size_t bytes);

/// A table in UTF-8, or whole lines of one.
struct TableText {
  std::string text;
  /// Whether more lines may follow.
  bool is_open_ended = false;
};

/// Turns a table's bytes into text, all at once or some whole lines at a time.
class TableDecoder {
 public:
  /// A `model` that had another encoding lets the table have it too. It may be null.
  TableDecoder(const TableOptions& options, const TablePreprocessing* model);

  [[nodiscard]] std::string decode(std::string_view bytes);

 private:
  std::string encoding_;
  /// Takes over at the first bytes that are not UTF-8.
  std::string fallback_;
  Index line_ = 1;
};

// A whole table. Its bytes are freed before it is parsed.
[[nodiscard]] TableText read_table_text(const std::filesystem::path& path, TableDecoder decoder);
[[nodiscard]] TableText read_table_text(std::istream& stream, TableDecoder decoder);

/// Reads a stream's lines as they arrive.
class LineReader {
 public:
  explicit LineReader(std::istream& stream) : stream_(stream) {}

  /// Waits for one line, and adds the whole lines that have arrived with it, up to some hundred
  /// kilobytes. It gives at most `most_bytes` of a longer line, and nothing at the end.
  [[nodiscard]] std::string next(std::size_t most_bytes);
  /// All that is left, after the bytes of `start`.
  [[nodiscard]] std::string rest(std::string_view start = {});

 private:
  /// Each returns whether it read any.
  bool wait_for_byte();
  bool take_arrived();

  std::istream& stream_;
  std::string bytes_;
};

}  // namespace lamina
