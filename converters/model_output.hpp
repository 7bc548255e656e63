#pragma once

#include <filesystem>
#include <optional>

#include <lamina/converters.hpp>
#include "converters/findings.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::converters {

void leave_training_out(Model& model, Findings& findings);
/// For a conversion that loses the state of training. Throws InputError if they are one file.
void require_another_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// The end of every conversion to a model file. See `ImportOptions::stored_as`.
[[nodiscard]] Conversion write_converted(Model model, const std::filesystem::path& path,
                                         std::optional<Precision> stored_as, Findings& findings);

}  // namespace lamina::converters
