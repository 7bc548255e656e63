#pragma once

#include <filesystem>

#include "converters/findings.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::converters {

/// Gives a model for images that has no preprocessing that of the config files beside `source`. A
/// notice names the file that is followed, or passed over.
void take_preprocessing_beside(const std::filesystem::path& source, Model& model,
                               Findings& findings);

}  // namespace lamina::converters
