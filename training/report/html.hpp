#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lamina::training {

/// Any bytes as text that is safe in an element or a quoted attribute, of HTML or SVG.
[[nodiscard]] std::string escaped(std::string_view text);

/// As `escaped`, but it keeps line breaks.
[[nodiscard]] std::string escaped_lines(std::string_view text);

/// As `escaped`, but with at most `characters` characters, the last of them an ellipsis.
[[nodiscard]] std::string shortened(std::string_view text, std::size_t characters);

/// A file as the value of a `src` attribute.
[[nodiscard]] std::string data_url(std::string_view media_type, std::string_view bytes);

/// Four significant digits, or a dash if it is not finite.
[[nodiscard]] std::string figure_text(double value);

/// With three decimals, or a dash if it is NaN.
[[nodiscard]] std::string ratio_text(double value);

/// As in "1,234,567".
[[nodiscard]] std::string count_text(long long count);

class HtmlTable {
 public:
  /// A heading that starts with '>' aligns its column to the right.
  explicit HtmlTable(const std::vector<std::string_view>& headings);

  /// The cells are plain text.
  void add(const std::vector<std::string>& cells);
  [[nodiscard]] std::string html() const;

 private:
  std::vector<std::string_view> attributes_;  ///< of each column's cells
  std::string head_;
  std::string body_;
};

}  // namespace lamina::training
