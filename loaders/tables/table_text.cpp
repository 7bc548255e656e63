#include "loaders/tables/table_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include <lamina/error.hpp>
#include "core/encoding.hpp"
#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina {

void check_table_size(std::size_t bytes) {
  if (bytes <= limits::table_bytes) return;
  throw InputError(fmt::format("it is past the limit of {} for a table; give fewer rows",
                               format_bytes(limits::table_bytes)));
}

TableDecoder::TableDecoder(const TableOptions& options, const TablePreprocessing* model)
    : encoding_(options.encoding),
      fallback_(model != nullptr && encoding_ == "UTF-8" ? model->reading.encoding : encoding_) {}

std::string TableDecoder::decode(std::string_view bytes) {
  for (const std::string_view archive : {"PK\x03\x04", "\xd0\xcf\x11\xe0", "\x1f\x8b"}) {
    if (line_ > 1 || !bytes.starts_with(archive)) continue;
    throw InputError("this is a workbook or an archive; save the table in it as CSV");
  }
  if (line_ == 1 && bytes.starts_with("\xef\xbb\xbf")) encoding_ = fallback_ = "UTF-8";
  if (encoding_ != fallback_ && !is_utf8(bytes)) encoding_ = fallback_;
  std::string text = to_utf8(bytes, encoding_,
                             "save the table as CSV UTF-8, or set data.table.encoding to its "
                             "encoding, such as windows-1252",
                             line_);
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        "it holds zero bytes, so it is not text, or is UTF-16 with no byte-order mark; save the "
        "table as CSV UTF-8");
  }
  line_ += std::ranges::count(text, '\n');
  return text;
}

TableText read_table_text(const std::filesystem::path& path, TableDecoder decoder) {
  InputFile file(path);
  check_table_size(file.size());
  return {decoder.decode(file.read_up_to(limits::table_bytes))};
}

TableText read_table_text(std::istream& stream, TableDecoder decoder) {
  return {decoder.decode(LineReader(stream).rest())};
}

bool LineReader::wait_for_byte() {
  char byte = 0;
  if (stream_.get(byte)) bytes_ += byte;
  if (stream_.fail() && !stream_.eof()) throw InputError("cannot read it; check what gives it");
  return !stream_.eof();
}

bool LineReader::take_arrived() {
  std::array<char, 8 * limits::kibibyte> chunk;
  const std::streamsize count = stream_.good() ? stream_.readsome(chunk.data(), chunk.size()) : 0;
  bytes_.append(chunk.data(), count);
  return count > 0;
}

std::string LineReader::next(std::size_t most_bytes) {
  constexpr std::size_t enough = 256 * limits::kibibyte;
  std::size_t end = 0;  // of the last whole line
  while (end == 0 || bytes_.size() < enough) {
    const std::size_t old_size = bytes_.size();
    if (old_size >= most_bytes || !(take_arrived() || (end == 0 && wait_for_byte()))) break;
    const std::size_t found = std::string_view(bytes_).substr(old_size).find_last_of("\r\n");
    if (found != std::string_view::npos) end = old_size + found + 1;
  }
  if (end == 0) return std::exchange(bytes_, {});
  std::string lines = bytes_.substr(0, end);
  bytes_.erase(0, end);
  return lines;
}

std::string LineReader::rest(std::string_view start) {
  bytes_.insert(0, start);
  while (take_arrived() || wait_for_byte()) check_table_size(bytes_.size());
  return std::exchange(bytes_, {});
}

}  // namespace lamina
