#include "data/mask_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include <lamina/error.hpp>
#include "core/text.hpp"

namespace lamina {

std::span<const std::string_view> names_of(MaskFormat /*format*/) {
  static constexpr std::string_view names[] = {"grey", "one_bit", "sixteen_bits", "palette",
                                               "colour"};
  return names;
}

static constexpr Bounds mask_levels{.low = 0, .high = 0xffff};
static constexpr Bounds mask_colours{.low = 0, .high = 0xffffff};
static constexpr Bounds mask_thresholds{.low = 1, .high = 0xffff};

/// The numbers in a text such as "(224, 224, 192)". There are none if it holds anything else.
static std::vector<Index> numbers_of_mask_value(std::string_view text, int base) {
  constexpr std::string_view separators = "[](), ";
  std::vector<Index> numbers;
  for (std::size_t start = text.find_first_not_of(separators); start < text.size();) {
    const std::string_view word = text.substr(start, text.find_first_of(separators, start) - start);
    const char* const end = word.data() + word.size();
    const auto result = std::from_chars(word.data(), end, numbers.emplace_back(), base);
    if (result.ec != std::errc{} || result.ptr != end || numbers.back() < 0) return {};
    start = text.find_first_not_of(separators, start + word.size());
  }
  return numbers;
}

NamedMaskValue parse_mask_value(std::string_view text) {
  const bool is_hex = text.starts_with('#') && text.size() == 7;
  const std::vector numbers = numbers_of_mask_value(text.substr(is_hex ? 1 : 0), is_hex ? 16 : 10);
  if (numbers.size() == 1 && (is_hex || numbers[0] <= 0xffff)) return {numbers[0], is_hex};
  if (!is_hex && numbers.size() == 3 && std::ranges::max(numbers) <= 255) {
    return {(numbers[0] * 256 + numbers[1]) * 256 + numbers[2], true};
  }
  throw InputError(
      fmt::format(R"("{}" is no value of a mask; give a number from 0 to 65535, or a colour such )"
                  R"(as "#e0e0c0" or "224,224,192")",
                  printable(text.substr(0, 80))));
}

static void transfer_mask_value(const Field& field, std::string& text) {
  transfer_either(
      field, field.reading() && field.is_number(),
      [&](const Field& number) {
        Index level = 0;
        number.transfer(level, mask_levels);
        text = std::to_string(level);
      },
      [&](const Field& words) { words.transfer(text); });
  if (!field.reading()) return;
  try {
    (void)parse_mask_value(text);
  } catch (const InputError& error) {
    field.fail(error.what());
  }
}

/// In JSON, one value or a list of them.
struct MaskValueList {
  std::vector<std::string>& texts;
};

static void transfer(const Field& field, MaskValueList& list) {
  std::vector<std::string>& texts = list.texts;
  const auto transfer_all = [&](const Field& all) {
    all.as_array();
    if (!all.writing()) texts.assign(all.reading() ? all.size() : 1, {});
    for (std::size_t i = 0; i < texts.size(); ++i) transfer_mask_value(all.element(i), texts[i]);
  };
  transfer_either(field, !field.reading() || field.is_array(), transfer_all, [&](const Field& one) {
    texts.assign(1, {});
    transfer_mask_value(one, texts.front());
  });
}

void fields(Object& object, MaskOptions& masks) {
  MaskValueList unlabelled{masks.unlabelled};
  object.optional("unlabelled", unlabelled);
  object.optional_if("names", !masks.names.empty(), masks.names);
  object.optional("threshold", masks.threshold, mask_thresholds);
}

void fields(Object& object, MaskEncoding& masks) {
  object.required("format", masks.format);
  const bool has_palette = masks.format == MaskFormat::palette;
  object.required("values", masks.values,
                  masks.format == MaskFormat::colour         ? mask_colours
                  : masks.format == MaskFormat::sixteen_bits ? mask_levels
                                                             : Bounds{.low = 0, .high = 255});
  if (has_palette) object.required("colours", masks.colours, mask_colours);
  MaskValueList unlabelled{masks.unlabelled};
  object.optional("unlabelled", unlabelled);
  object.optional("threshold", masks.threshold, mask_thresholds);
  if (object.reading() && has_palette && masks.colours.size() != masks.values.size()) {
    object.field().fail("expected a colour for each value");
  }
}

}  // namespace lamina
