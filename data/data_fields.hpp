#pragma once

// The JSON of a config's `data` section, and of a model's preprocessing.

#include <lamina/preprocessing.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, DataConfig& data);
void fields(Object& object, Preprocessing& preprocessing);

std::span<const std::string_view> names_of(DataFormat format);

/// Takes relative paths from `folder`.
void anchor_paths(DataConfig& data, const std::filesystem::path& folder);

}  // namespace lamina
