#pragma once

#include <optional>
#include <string_view>

#include <lamina/data_config.hpp>

namespace lamina {

/// A finite number as a spreadsheet shows it, in any locale of the host: with digits in groups, a
/// currency sign, a per cent sign (12% is 0.12), or brackets for a minus.
[[nodiscard]] std::optional<double> parse_number(std::string_view text, DecimalMark mark);

/// With either decimal mark.
[[nodiscard]] bool is_number(std::string_view text);

/// Empty, or what programs write for a number that they lack, such as NA.
[[nodiscard]] bool is_missing_number(std::string_view text);

/// That, or a rarer sign for "no value": a dash, a spreadsheet's error, or another language's NA.
[[nodiscard]] bool is_missing_marker(std::string_view text);

[[nodiscard]] bool is_infinity(std::string_view text);

struct Quantity {
  std::string_view number;
  std::string_view unit;
};
/// Parts "12.5 kg" or "CHF 12.50". Any other text comes back whole, with no unit.
[[nodiscard]] Quantity split_unit(std::string_view text);

}  // namespace lamina
