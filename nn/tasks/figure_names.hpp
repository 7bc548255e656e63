#pragma once

// An evaluation's figures, by their names in JSON.

#include <optional>
#include <string>
#include <string_view>

#include <lamina/evaluation.hpp>

namespace lamina {

[[nodiscard]] std::optional<double> find_figure(const Figures& figures, std::string_view name);

/// A figure's name as people write it, such as "RMSE".
[[nodiscard]] std::string_view label_of(std::string_view name);
/// For a line of text, as opposed to the report.
[[nodiscard]] std::string plain_text(std::string_view name, double value);

}  // namespace lamina
