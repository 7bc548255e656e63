#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <lamina/training.hpp>
#include "core/json.hpp"
#include "core/text.hpp"
#include "nn/tasks/figure_names.hpp"

namespace lamina {
namespace {

std::string main_figure_line(std::string_view split, const Figures& figures,
                             const std::string& summary) {
  if (!summary.empty()) return '\n' + summary;
  if (figures.empty()) return {};
  const auto& [name, value] = figures.front();
  std::string line = fmt::format("\n{} {}: {}", split, label_of(name), plain_text(name, value));
  if (const auto plain = find_figure(figures, "last_value_rmse"); plain && name == "rmse") {
    line += fmt::format(", against {} for repeating the last value", plain_text(name, *plain));
  }
  return line;
}

void add_figures(Json& json, const char* split, const Figures& figures) {
  for (const auto& [name, value] : figures) json[split][name] = value;
}

}  // namespace

std::string TrainResult::to_text() const {
  std::string text = "model: " + printable(model.string());
  if (members > 1) {
    text += finished ? fmt::format(", the mean of {} members", members) : "";
  } else if (best) {
    text +=
        fmt::format("\nbest: {}, from epoch {}", printable(best_model.string()), best->epoch + 1);
  }
  if (skipped_steps > 0) {
    text += fmt::format("\nskipped: {} of {} iterations, whose gradients overflowed float16",
                        skipped_steps, iterations);
  }
  if (const auto threshold = find_figure(validation, "threshold")) {
    text += fmt::format("\nthreshold: {}, chosen on the validation data", *threshold);
  }
  return text + "\nreport: " + printable(report.string()) +
         main_figure_line("validation", validation, validation_summary) +
         main_figure_line("test", test, test_summary);
}

std::string TrainResult::to_json() const {
  Json json{{"model", model.string()},
            {"report", report.string()},
            {"finished", finished},
            {"epochs", epochs},
            {"iterations", iterations}};
  if (members > 1) json["members"] = members;
  if (skipped_steps > 0) json["skipped_steps"] = skipped_steps;
  if (score) json["score"] = *score;
  if (best) {
    json["best"] = {{"model", best_model.string()}, {"epoch", best->epoch}, {"score", best->score}};
    if (best->accuracy) json["best"]["accuracy"] = *best->accuracy;
    if (best->mean_iou) json["best"]["mean_iou"] = *best->mean_iou;
    add_figures(json, "best", best_figures);
  }
  add_figures(json, "validation", validation);
  add_figures(json, "test", test);
  return dump_json(json, 2);
}

std::string EpochReport::validation_text() const {
  if (validation.empty()) return {};
  const auto& [name, value] = validation.front();
  std::string text = "validation ";
  if (name != "score") {
    text += fmt::format("{} {}, ", label_of(name), plain_text(name, value));
  }
  if (const auto threshold = find_figure(validation, "threshold")) {
    text += fmt::format("threshold {}, ", *threshold);
  }
  return fmt::format("{}score {:.4g}{}", text, find_figure(validation, "score").value_or(0),
                     is_best ? " (best)" : "");
}

}  // namespace lamina
