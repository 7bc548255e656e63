#include "training/report/html.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdint>

#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/text.hpp"

namespace lamina::training {
namespace {

/// File names are any bytes. Writing JSON replaces those that are not UTF-8.
std::string valid_text(std::string_view text) {
  return Json::parse(dump_json(text)).get<std::string>();
}

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U; }

}  // namespace

std::string escaped(std::string_view text) { return escaped_lines(printable(text)); }

std::string escaped_lines(std::string_view text) {
  std::string html;
  for (const char letter : valid_text(text)) {
    switch (letter) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      case '\'': html += "&#39;"; break;
      default: html += letter;
    }
  }
  return html;
}

std::string data_url(std::string_view media_type, std::string_view bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string url = fmt::format("data:{};base64,", media_type);
  for (std::size_t start = 0; start < bytes.size(); start += 3) {
    const std::string_view group = bytes.substr(start, 3);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < group.size(); ++i) {
      bits |= std::uint32_t{static_cast<unsigned char>(group[i])} << (16 - 8 * i);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      url += i <= group.size() ? digits[(bits >> (18 - 6 * i)) & 63U] : '=';
    }
  }
  return url;
}

std::string shortened(std::string_view text, std::size_t characters) {
  const std::string valid = valid_text(text);
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < valid.size(); ++i) {
    if (starts_character(valid[i])) starts.push_back(i);
  }
  if (starts.size() <= characters) return escaped(valid);
  return escaped(valid.substr(0, starts[characters - 1])) + "…";
}

std::string figure_text(double value) {
  if (!std::isfinite(value)) return "–";
  // Prices and the like read better whole than with an exponent.
  const double size = std::abs(value);
  return size >= 1e3 && size < 1e12 ? count_text(std::llround(value))
                                    : fmt::format("{:#.4g}", value);
}

std::string ratio_text(double value) {
  return std::isnan(value) ? "–" : fmt::format("{:.3f}", value);
}

std::string count_text(long long count) {
  return fmt::format("{}{}", count < 0 ? "-" : "", fmt::group_digits(std::abs(count)));
}

HtmlTable::HtmlTable(const std::vector<std::string_view>& headings) {
  attributes_.reserve(headings.size());
  for (std::string_view heading : headings) {
    const bool is_number = heading.starts_with('>');
    if (is_number) heading.remove_prefix(1);
    attributes_.emplace_back(is_number ? " class='number'" : "");
    head_ += fmt::format("<th{}>{}</th>", attributes_.back(), escaped(heading));
  }
}

void HtmlTable::add(const std::vector<std::string>& cells) {
  body_ += "<tr>";
  for (std::size_t i = 0; i < cells.size(); ++i) {
    body_ += fmt::format("<td{}>{}</td>", attributes_.at(i), escaped(cells[i]));
  }
  body_ += "</tr>\n";
}

std::string HtmlTable::html() const {
  return fmt::format(
      "<div class='table'><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n",
      head_, body_);
}

}  // namespace lamina::training
