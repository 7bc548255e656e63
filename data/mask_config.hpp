#pragma once

#include <string_view>

#include <lamina/mask_config.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, MaskOptions& masks);
void fields(Object& object, MaskEncoding& masks);

std::span<const std::string_view> names_of(MaskFormat format);

/// A value of a mask, as a user writes it.
struct NamedMaskValue {
  /// A colour is 0xRRGGBB.
  Index value = 0;
  bool is_colour = false;
};
/// Throws InputError unless it is a number or a colour.
[[nodiscard]] NamedMaskValue parse_mask_value(std::string_view text);

}  // namespace lamina
