#include "nn/tasks/figure_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace lamina {

std::optional<double> find_figure(const Figures& figures, std::string_view name) {
  const auto found = std::ranges::find(figures, name, &Figures::value_type::first);
  return found == figures.end() ? std::nullopt : std::optional(found->second);
}

std::string_view label_of(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> labels[] = {
      {"rmse", "RMSE"},
      {"last_value_rmse", "RMSE of the last value"},
      {"mae", "MAE"},
      {"r2", "R²"},
      {"mean_iou", "mean IoU"},
      {"f1", "mean F1"},
      {"roc_auc", "ROC AUC"},
      {"average_precision", "average precision"},
      {"rare_average_precision", "rare class's average precision"},
      {"balanced_accuracy", "balanced accuracy"},
      {"log_loss", "log loss"}};
  for (const auto& [key, label] : labels) {
    if (key == name) return label;
  }
  return name;
}

std::string plain_text(std::string_view name, double value) {
  if (std::isnan(value)) return "undefined";
  const bool has_units = name.ends_with("rmse") || name == "mae" || name == "score";
  return has_units ? fmt::format("{:.6g}", value) : fmt::format("{:.4f}", value);
}

}  // namespace lamina
