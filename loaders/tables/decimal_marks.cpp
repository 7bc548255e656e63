#include "loaders/tables/decimal_marks.hpp"

#include <algorithm>

#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

bool has_mark(std::string_view text) {
  return std::ranges::any_of(text, [](char c) { return c == '.' || c == ','; });
}

}  // namespace

bool is_ambiguous_number(std::string_view text) {
  if (!has_mark(text)) return false;
  const auto with_point = parse_number(text, DecimalMark::point);
  const auto with_comma = parse_number(text, DecimalMark::comma);
  return with_point && with_comma && with_point != with_comma;
}

void MarkVotes::add(std::string_view text) {
  if (!has_mark(text)) return;
  has_comma = has_comma || text.find(',') != std::string_view::npos;
  const bool with_point = parse_number(text, DecimalMark::point).has_value();
  const bool with_comma = parse_number(text, DecimalMark::comma).has_value();
  if (with_point != with_comma) {
    ++(with_point ? point : comma);
  } else {
    ++(with_point ? either : words);
  }
}

std::optional<DecimalMark> MarkVotes::winner() const {
  if (point == comma || words > point + comma) return std::nullopt;
  return point > comma ? DecimalMark::point : DecimalMark::comma;
}

}  // namespace lamina
