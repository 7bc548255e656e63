#include "loaders/tables/number.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <string>

#include "loaders/names.hpp"

namespace lamina {
namespace {

using Signs = std::initializer_list<std::string_view>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool take_prefix(std::string_view& text, Signs signs) {
  const auto* sign = std::ranges::find_if(signs, [&](auto s) { return text.starts_with(s); });
  if (sign != signs.end()) text.remove_prefix(sign->size());
  return sign != signs.end();
}

bool take_suffix(std::string_view& text, Signs signs) {
  const auto* sign = std::ranges::find_if(signs, [&](auto s) { return text.ends_with(s); });
  if (sign != signs.end()) text = trimmed(text.substr(0, text.size() - sign->size()));
  return sign != signs.end();
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits =
      text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value)) return {};
  return value;
}

/// The digits before the decimal mark, without what parts their groups. Unset if a group is wrong.
std::optional<std::string> take_whole_part(std::string_view& text, DecimalMark mark) {
  std::string digits(take_digits(text));
  const bool can_be_grouped = !digits.empty() && digits.size() <= 3 && digits[0] != '0';
  std::size_t last_group = 3;
  while (take_prefix(
      text, {mark == DecimalMark::point ? "," : ".", " ", "'", "\u2019", "\u00a0", "\u202f"})) {
    const std::string_view group = take_digits(text);
    last_group = group.size();
    if (!can_be_grouped || (last_group != 3 && last_group != 2)) return {};  // 12,34,567 in India
    digits += group;
  }
  if (last_group != 3) return {};
  return digits;
}

std::optional<double> parse_unsigned(std::string_view text, DecimalMark mark, bool is_per_cent) {
  std::optional<std::string> plain = take_whole_part(text, mark);
  if (!plain) return {};
  if (take_prefix(text, {mark == DecimalMark::point ? "." : ","})) {
    plain->append(".").append(take_digits(text));
  }
  if (!text.empty() && text[0] != 'e' && text[0] != 'E') return {};
  return parse_plain(plain->append(text).append(is_per_cent ? "e-2" : ""));
}

}  // namespace

std::optional<double> parse_number(std::string_view text, DecimalMark mark) {
  if (mark == DecimalMark::point || text.find('.') == std::string_view::npos) {
    if (const auto value = parse_plain(text)) return value;
  }
  if (std::ranges::none_of(text, is_digit)) return {};
  const Signs currencies{"$", "\u20ac", "\u00a3", "\u00a5", "\u20b9"};
  const Signs minuses{"-", "\u2212"};
  const bool is_bracketed = text.size() > 2 && text.starts_with('(') && text.ends_with(')');
  if (is_bracketed) text = text.substr(1, text.size() - 2);
  bool is_negative = is_bracketed || take_prefix(text, minuses);
  if (take_prefix(text, currencies)) text = trimmed(text);
  is_negative = is_negative || take_prefix(text, minuses);
  if (!is_negative) take_prefix(text, {"+"});
  const bool is_per_cent = !take_suffix(text, currencies) && take_suffix(text, {"%"});
  const std::optional<double> value = parse_unsigned(text, mark, is_per_cent);
  return value && is_negative ? -*value : value;
}

bool is_number(std::string_view text) {
  return parse_number(text, DecimalMark::point) || parse_number(text, DecimalMark::comma);
}

bool is_missing_number(std::string_view text) {
  constexpr std::array<std::string_view, 11> spellings{"",     "na",   "n/a", "#n/a", "<na>", "nan",
                                                       "null", "none", "?",   "-",    "\\n"};
  if (text.size() > 4 || (!text.empty() && is_digit(text[0]))) return false;
  return std::ranges::count(spellings, lower_case(text)) > 0;
}

bool is_missing_marker(std::string_view text) {
  constexpr std::string_view spellings[] = {
      "n.a.", "n.a",  "n/d",  "n.d.", "k.a.",   "k. a.",  "s/d",   "н/д",     "Н/Д",  "--",
      "---",  "–",    "—",    ".",    "..",     "...",    "…",     ":",       "??",   "#na",
      "#nv",  "#n/d", "#n/b", "#Н/Д", "(null)", "<null>", "<nil>", "(blank)", "-nan", "undefined"};
  if (is_missing_number(text)) return true;
  if (text.size() > 16 || is_digit(text[0])) return false;
  const bool is_formula_error =
      text.starts_with('#') && (text.ends_with('!') || text.ends_with('?'));
  return is_formula_error || std::ranges::count(spellings, lower_case(text)) > 0;
}

bool is_infinity(std::string_view text) {
  take_prefix(text, {"+", "-", "\u2212"});
  constexpr std::string_view spellings[] = {"inf", "infinity", "\u221e", "1.#inf"};
  return text.size() <= 8 && std::ranges::count(spellings, lower_case(text)) > 0;
}

Quantity split_unit(std::string_view text) {
  constexpr std::size_t longest_unit = 16;
  if (std::ranges::none_of(text, is_digit) || is_number(text)) return {text, {}};
  // Only a currency comes first, because "P12" and "Room 12" are names.
  if (std::string_view rest = text;
      take_prefix(rest, {"USD", "EUR", "GBP", "CHF", "JPY",    "CNY",    "INR",
                         "CAD", "AUD", "BRL", "US$", "R$",     "Rs.",    "Rs",
                         "Rp",  "Fr.", "kr.", "kr",  "\u20a9", "\u20ba", "\uffe5"})) {
    if (is_number(trimmed(rest))) return {trimmed(rest), text.substr(0, text.size() - rest.size())};
  }
  std::size_t end = text.find_last_of("0123456789");
  // The last digit of "m2" belongs to the unit.
  if (end + 1 == text.size() && text.size() > 2 && text[end - 1] == 'm') {
    end = text.find_last_of("0123456789", end - 1);
  }
  if (end == std::string_view::npos) return {text, {}};
  const Quantity parts{text.substr(0, end + 1), trimmed(text.substr(end + 1))};
  const bool is_unit = !parts.unit.empty() && parts.unit.size() <= longest_unit;
  return is_unit && is_number(parts.number) ? parts : Quantity{text, {}};
}

}  // namespace lamina
