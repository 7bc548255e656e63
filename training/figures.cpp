#include "training/figures.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace lamina::training {

std::optional<double> find_figure(const Figures& figures, std::string_view name) {
  const auto found = std::ranges::find(figures, name, &Figures::value_type::first);
  return found == figures.end() ? std::nullopt : std::optional(found->second);
}

std::string_view label_of(std::string_view name) {
  if (name == "rmse") return "RMSE";
  if (name == "last_value_rmse") return "RMSE of the last value";
  if (name == "mean_iou") return "mean IoU";
  if (name == "f1") return "mean F1";
  if (name == "mae") return "MAE";
  return name == "r2" ? "R²" : name;
}

std::string plain_text(std::string_view name, double value) {
  const bool is_share = name == "accuracy" || name == "mean_iou" || name == "f1";
  return is_share ? fmt::format("{:.4f}", value) : fmt::format("{:.6g}", value);
}

}  // namespace lamina::training
