#pragma once

#include <filesystem>
#include <optional>

#include <lamina/converters.hpp>
#include "converters/findings.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::converters {

/// The end of every conversion to a model file. See `ImportOptions::stored_as`.
[[nodiscard]] Conversion write_converted(Model model, const std::filesystem::path& path,
                                         std::optional<Precision> stored_as, Findings& findings);

}  // namespace lamina::converters
