#include "loaders/tables/decimal_marks.hpp"

#include "loaders/tables/number.hpp"

namespace lamina {

bool is_ambiguous_number(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return false;
  const auto with_point = parse_number(text, DecimalMark::point);
  const auto with_comma = parse_number(text, DecimalMark::comma);
  return with_point && with_comma && with_point != with_comma;
}

void MarkVotes::add(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return;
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
