// An evaluation as text and as JSON.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <lamina/evaluation.hpp>
#include "core/json.hpp"
#include "core/text.hpp"
#include "nn/tasks/comparison.hpp"
#include "nn/tasks/figure_names.hpp"

namespace lamina {
namespace {

using Cells = std::vector<std::string>;

/// A matrix of more classes than this is nearly all zeros, and would take gigabytes.
constexpr Index most_classes_in_a_matrix = 2048;
constexpr Index most_classes_in_text = 20;

Json confusion_matrix(const Evaluation& evaluation) {
  if (evaluation.classes() > most_classes_in_a_matrix) return nullptr;
  Json matrix(evaluation.classes(), Json(evaluation.classes(), 0));
  for (const auto& [classes, count] : evaluation.confusion()) {
    matrix[classes.first][classes.second] = count;
  }
  return matrix;
}

Json figures_per_class(const Evaluation& evaluation, const Comparison& comparison,
                       const Cells& names) {
  Json per_class = Json::array();
  for (Index id = 0; id < evaluation.classes(); ++id) {
    per_class.push_back({{"class", names[id]},
                         {"precision", evaluation.precision(id)},
                         {"recall", evaluation.recall(id)},
                         {"f1", evaluation.f1(id)}});
    Json& figures = per_class.back();
    if (comparison.ranks_examples()) {
      figures.update({{"roc_auc", comparison.of_class(id).roc_auc},
                      {"average_precision", comparison.of_class(id).average_precision}});
    }
    if (evaluation.is_segmentation()) {
      figures.update({{"iou", evaluation.iou(id)},
                      {"dice", evaluation.f1(id)},
                      {"pixels", evaluation.support(id)}});
    } else if (evaluation.is_multi_label()) {
      figures["examples"] = evaluation.support(id);
    }
  }
  return per_class;
}

std::string confusion_table(const Evaluation& evaluation, const Cells& names) {
  if (evaluation.classes() > most_classes_in_text) {
    return "The confusion matrix is too wide to print; the JSON form has it.";
  }
  Cells headings{"actual \\ predicted"};
  for (const std::string& name : names) headings.push_back(fmt::format(">{}", name));
  Table table(headings);
  for (Index actual = 0; actual < evaluation.classes(); ++actual) {
    Cells row{names[actual]};
    for (Index predicted = 0; predicted < evaluation.classes(); ++predicted) {
      row.push_back(std::to_string(evaluation.confusion(actual, predicted)));
    }
    table.add(row);
  }
  return table.to_text();
}

std::string class_table(const Evaluation& evaluation, const Comparison& comparison,
                        const Cells& names) {
  const auto share = [](double value) {
    return std::isnan(value) ? "-" : fmt::format("{:.4f}", value);
  };
  const bool has_thresholds = evaluation.is_multi_label() && !comparison.decision().empty();
  const std::vector<double> thresholds = evaluation.thresholds();
  Cells headings{"class", ">precision", ">recall", ">F1"};
  if (comparison.ranks_examples())
    headings.insert(headings.end(), {">ROC AUC", ">average precision"});
  if (has_thresholds) headings.emplace_back(">threshold");
  Table table(headings);
  const auto add = [&](Cells row, const RankFigures& ranks, const std::string& threshold) {
    if (comparison.ranks_examples()) {
      row.insert(row.end(), {share(ranks.roc_auc), share(ranks.average_precision)});
    }
    if (has_thresholds) row.push_back(threshold);
    table.add(std::move(row));
  };
  for (Index id = 0; id < evaluation.classes(); ++id) {
    add({names[id], share(evaluation.precision(id)), share(evaluation.recall(id)),
         share(evaluation.f1(id))},
        comparison.of_class(id), has_thresholds ? fmt::format("{}", thresholds[id]) : "");
  }
  add({"mean", share(evaluation.precision()), share(evaluation.recall()), share(evaluation.f1())},
      comparison.mean_of_classes(), "");
  return table.to_text();
}

std::string mask_table(const Evaluation& evaluation, const Cells& names) {
  const auto share = [](double value) { return fmt::format("{:.4f}", value); };
  Table table({"class", ">IoU", ">Dice", ">precision", ">recall", ">pixels"});
  for (Index id = 0; id < evaluation.classes(); ++id) {
    table.add({names[id], share(evaluation.iou(id)), share(evaluation.f1(id)),
               share(evaluation.precision(id)), share(evaluation.recall(id)),
               std::to_string(evaluation.support(id))});
  }
  table.add({"mean", share(evaluation.mean_iou()), share(evaluation.f1()),
             share(evaluation.precision()), share(evaluation.recall()), ""});
  return table.to_text();
}

std::string output_table(const Evaluation& evaluation, const Cells& names) {
  Table table({"label", ">RMSE", ">MAE", ">R2"});
  for (Index id = 0; id < std::ssize(names); ++id) {
    Cells row{names[id]};
    for (const auto& [name, value] : evaluation.figures_of(id)) {
      row.push_back(name == "r2" ? fmt::format("{:.4f}", value) : fmt::format("{:.6g}", value));
    }
    table.add(row);
  }
  return table.to_text();
}

Json figures_per_output(const Evaluation& evaluation, const Cells& names) {
  Json per_output = Json::array();
  for (Index id = 0; id < std::ssize(names); ++id) {
    per_output.push_back({{"label", names[id]}});
    for (const auto& [name, value] : evaluation.figures_of(id)) per_output.back()[name] = value;
  }
  return per_output;
}

/// A line for each, with the constant guess in a column of its own.
std::string headline_lines(const Comparison& comparison) {
  Cells starts;
  std::size_t width = 0;
  for (const Headline& one : comparison.headlines()) {
    starts.push_back(fmt::format("{:<9} {}", one.label + ":", plain_text(one.name, one.value)));
    width = std::max(width, starts.back().size());
  }
  std::string text;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Headline& one = comparison.headlines()[i];
    text += '\n' + starts[i];
    if (!one.has_baseline()) continue;
    text += fmt::format("{:{}}against {} for {}", "", width + 3 - starts[i].size(),
                        plain_text(one.name, one.baseline), comparison.guess());
  }
  return text;
}

std::string remarks(const Comparison& comparison) {
  std::string text;
  for (const std::string& remark :
       {comparison.verdict(), comparison.decision(), comparison.omission()}) {
    if (!remark.empty()) text += (text.empty() ? "\n\n" : "\n") + remark;
  }
  return text;
}

/// JSON has null for a figure that applies to the task, but is NaN for these examples.
void add_comparison(Json& json, const Evaluation& evaluation, const Comparison& comparison) {
  for (const Headline& one : comparison.headlines()) {
    if (!json.contains(one.name)) json[one.name] = one.value;
  }
  // The headline is that of the rare class, whichever id it has.
  if (comparison.ranks_examples())
    json["average_precision"] = comparison.overall().average_precision;
  json["baseline"] = evaluation.baseline();
  for (const auto& [name, value] : evaluation.baselines()) json["baselines"][name] = value;
  json["beats_baseline"] = comparison.is_better();
  if (!comparison.verdict().empty()) json["verdict"] = comparison.verdict();
  if (!comparison.omission().empty()) json["left_out"] = comparison.omission();
  if (const auto thresholds = evaluation.thresholds(); !thresholds.empty()) {
    json["thresholds"] = thresholds;
  }
}

void add_top_k(Json& json, const Evaluation& evaluation, Index top_k) {
  if (top_k <= 0) return;
  json["top_k"] = top_k;
  json["top_k_accuracy"] = evaluation.top_k_accuracy(top_k);
}

}  // namespace

std::string Evaluation::to_text(Index top_k) const {
  const Comparison comparison(*this);
  std::string text =
      is_text_ ? fmt::format("characters: {}", predictions_)
               : fmt::format("{:<9} {}", is_forecast_ ? "windows:" : "examples:", examples());
  text += headline_lines(comparison);
  if (is_regression() && !is_forecast_) text += fmt::format("\nR2:       {:.4f}", r2());
  // Predictions from elsewhere have no loss, and no network to give a penalty.
  if (!std::isnan(penalty_)) text += fmt::format("\nscore:    {:.4f}", score());
  if (is_text_) text += " nats for each character";
  if (unclassified() > 0) {
    text +=
        fmt::format("\nno class: {}, whose outputs are NaN; they count as wrong", unclassified());
  }
  if (top_k > 0 && !is_regression()) {
    text += fmt::format("\ntop-{} accuracy: {:.4f}", top_k, top_k_accuracy(top_k));
  }
  text += remarks(comparison);
  if (is_regression() && names_outputs_) text += "\n\n" + output_table(*this, class_names_);
  if (is_regression() || is_text_) return text;
  if (is_segmentation()) return text + "\n\n" + mask_table(*this, class_names_);
  text += "\n\n" + class_table(*this, comparison, class_names_);
  return is_multi_label() ? text : text + "\n\n" + confusion_table(*this, class_names_);
}

std::string Evaluation::to_json(Index top_k) const {
  Json json;
  for (const auto& [name, value] : figures()) json[name] = value;
  json["examples"] = examples();
  const Comparison comparison(*this);
  add_comparison(json, *this, comparison);
  if (is_regression() && names_outputs_) {
    json["per_label"] = figures_per_output(*this, class_names_);
  }
  if (is_regression()) return dump_json(json, 2);
  if (is_text_) {
    add_top_k(json, *this, top_k);
    json["characters"] = predictions_;
    return dump_json(json, 2);
  }
  json["precision"] = precision();
  json["recall"] = recall();
  json["f1"] = f1();
  if (is_segmentation()) json["mean_dice"] = f1();
  json["classes"] = class_names_;
  // It knows only an example's first label, but the readers of arrays' figures rely on the key.
  const bool has_confusion = !is_multi_label() || !names_outputs_;
  if (has_confusion) json["confusion"] = confusion_matrix(*this);
  json["per_class"] = figures_per_class(*this, comparison, class_names_);
  if (has_confusion && classes() > most_classes_in_a_matrix) {
    for (const auto& [pair, count] : confusion_) {
      json["confusion_cells"].push_back({pair.first, pair.second, count});
    }
  }
  if (unclassified() > 0) json["unclassified"] = unclassified();
  if (is_multi_label()) json["multi_label"] = true;
  add_top_k(json, *this, top_k);
  return dump_json(json, 2);
}

}  // namespace lamina
