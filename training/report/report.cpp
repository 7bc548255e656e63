#include "training/report/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>

#include <lamina/generate.hpp>
#include <lamina/summary.hpp>
#include "data/label_coding.hpp"
#include "nn/tasks/comparison.hpp"
#include "nn/tasks/task_of.hpp"
#include "training/report/classes.hpp"
#include "training/report/html.hpp"
#include "training/report/labels.hpp"
#include "training/report/pictures.hpp"
#include "training/report/score_curves.hpp"
#include "training/report/style.hpp"

namespace lamina::training {
namespace {

std::string tile(std::string_view label, std::string_view value, std::string_view beside = {}) {
  return fmt::format("<div><b>{}</b>{}{}</div>", value, label,
                     beside.empty() ? "" : fmt::format("<small>{}</small>", beside));
}

/// What to read first: the last evaluation beside a constant guess.
std::string headlines(const Report& report, const Comparison& comparison) {
  std::string html;
  for (const Headline& one : comparison.headlines()) {
    html += tile(shortened(one.label, 48), figure_text(one.value),
                 one.has_baseline()
                     ? fmt::format("{} for {}", figure_text(one.baseline), comparison.guess())
                     : "");
  }
  html = fmt::format("<h3>On {}</h3><div class='tiles'>{}</div>\n",
                     report.inspection->set->description(), html);
  if (comparison.verdict().empty()) return html;
  return fmt::format("<p class='verdict'>{}</p>\n{}", escaped(comparison.verdict()), html);
}

std::string tiles(const Report& report, const Comparison* comparison) {
  std::string html;
  for (const char* split : {"test", "validation"}) {
    for (const auto& [name, value] : report.history.latest(split)) {
      const bool is_headline =
          comparison != nullptr && split == report.split &&
          std::ranges::count(comparison->headlines(), name, &Headline::name) > 0;
      if (is_headline || name == "threshold") continue;
      html += tile(fmt::format("{} {}", split, label_of(name)), figure_text(value));
    }
  }
  if (report.best) html += tile("best epoch", count_text(report.best->epoch + 1));
  html += tile("epochs", count_text(report.network.epoch()));
  html += tile("iterations", count_text(report.network.iteration()));
  if (comparison == nullptr) return fmt::format("<div class='tiles'>{}</div>\n", html);
  return fmt::format("{}<div class='tiles minor'>{}</div>\n", headlines(report, *comparison), html);
}

std::string curves(const Report& report) {
  const auto chart = [&](const std::string& title, const std::string& figure, bool marks_best) {
    return line_chart(
        title,
        {{"train", report.history.curve("train", figure)},
         {"validation", report.history.curve("validation", figure)}},
        report.best && marks_best ? std::optional(report.best->iterations) : std::nullopt);
  };
  std::string charts = chart("Score", "score", true);
  // Those that only `best_by` adds to the journal.
  for (const char* figure : {"roc_auc", "rare_average_precision", "average_precision",
                             "balanced_accuracy", "log_loss"}) {
    std::string title = escaped(label_of(figure));
    title.front() = static_cast<char>(std::toupper(title.front()));
    charts += chart(title, figure, true);
  }
  charts += chart("Mean IoU", "mean_iou", true) + chart("Mean F1", "f1", true) +
            chart("Accuracy", "accuracy", true) + chart("RMSE", "rmse", true) +
            chart("Learning rate", "learning_rate", false);
  if (charts.empty()) return {};
  const char* advice =
      report.history.latest("validation").empty()
          ? "<p class='note'>Validation data adds a curve of its accuracy or error.</p>"
          : "";
  return fmt::format("<h2>Curves</h2><div class='charts'>{}</div>{}\n", charts, advice);
}

std::string mistake_figure(const Mistake& mistake, const Inspection& inspection,
                           const std::string& overlay) {
  const EvaluationSet& examples = *inspection.set;
  const std::optional<EncodedImage> thumbnail = examples.thumbnail(mistake.example);
  const bool has_several = inspection.evaluation.is_multi_label();
  return fmt::format(
      "<figure><div>{}{}</div><span>{} <b>{}</b></span><span>{}<b>{}</b></span>"
      "<span class='note'>{}</span></figure>\n",
      thumbnail ? image_element(*thumbnail) : "", overlay, has_several ? "has" : "is",
      escaped(mistake.actual), has_several ? "" : "taken for ", escaped(mistake.predicted),
      escaped(examples.name(mistake.example)));
}

/// Each of the first few costs a pass, and shows what the network saw in it.
std::string pictured_mistakes(const Report& report) {
  constexpr std::size_t most_explained = 12;
  const Inspection& inspection = *report.inspection;
  std::optional<Explainer> explainer;
  if (report.explains) explainer.emplace(report.evaluated(), *inspection.set);
  const std::size_t explained = explainer && explainer->can_explain() ? most_explained : 0;
  const bool has_classes = !inspection.evaluation.is_regression();
  std::string first;
  std::string rest;
  for (std::size_t i = 0; i < inspection.mistakes.size(); ++i) {
    const Mistake& mistake = inspection.mistakes[i];
    if (!explainer || i >= explained) {
      rest += mistake_figure(mistake, inspection, "");
      continue;
    }
    const bool has_names = has_classes || report.network.task().channels() > 1;
    const std::string caption =
        has_names ? fmt::format("<small>{}</small>",
                                shortened(report.network.class_names()[mistake.output], 28))
                  : "";
    first += mistake_figure(mistake, inspection, explainer->overlay(mistake) + caption);
  }
  if (!first.empty()) {
    first = fmt::format(
        "<p class='note'>Beside each picture is its Grad-CAM: yellow and red are where the network "
        "finds {}.</p><div class='mistakes explained'>{}</div>\n",
        has_classes ? "what the map's corner names" : "reason for a higher number", first);
  }
  return first + (rest.empty() ? "" : fmt::format("<div class='mistakes'>{}</div>\n", rest));
}

std::string mistakes(const Report& report) {
  const Inspection& inspection = *report.inspection;
  if (!inspection.has_mistakes) return "<p>They are listed when the run has finished.</p>\n";
  if (inspection.mistakes.empty()) return "<p>There are none.</p>\n";
  const EvaluationSet& examples = *inspection.set;
  if (examples.thumbnail(inspection.mistakes.front().example)) return pictured_mistakes(report);
  const bool are_numbers = inspection.evaluation.is_regression();
  HtmlTable table(
      {"example", are_numbers ? ">actual" : "actual", are_numbers ? ">predicted" : "predicted"});
  for (const Mistake& mistake : inspection.mistakes) {
    table.add({examples.name(mistake.example), mistake.actual, mistake.predicted});
  }
  return table.html();
}

std::string text_findings(const Inspection& inspection, const MultiLayerNetwork& network) {
  const Evaluation& evaluation = inspection.evaluation;
  std::string head = fmt::format(
      "<h2>On {}</h2><p>The loss is {} nats for each character, and the next character is the "
      "likeliest in {:.1f}% of cases.</p>\n",
      inspection.set->description(), figure_text(evaluation.score()), 100 * evaluation.accuracy());
  if (!std::isfinite(evaluation.score())) return head;
  try {
    return fmt::format("{}<h3>What the model writes</h3><pre class='sample'>{}</pre>\n", head,
                       escaped_lines(generate(network)));
  } catch (const DivergenceError&) {
    return head;  // the weights have changed since the evaluation, and the status says how
  }
}

std::string position_findings(const Report& report, const Comparison& comparison) {
  const Inspection& inspection = *report.inspection;
  const Evaluation& evaluation = inspection.evaluation;
  if (evaluation.is_regression() && !inspection.mistakes.empty()) {
    return picture_sections(inspection, report.evaluated());
  }
  const std::string note =
      fmt::format("<p class='note'>Each labelled {} counts as a prediction.</p>\n",
                  evaluation.is_segmentation() ? "pixel" : "position");
  if (evaluation.is_regression()) {
    return fmt::format("{}<div class='columns'>{}</div>\n", note,
                       scatter_chart(inspection.estimates));
  }
  if (evaluation.is_multi_label())
    return note + label_section(evaluation, comparison, report.network.class_names());
  return note + (evaluation.is_segmentation()
                     ? mask_sections(inspection, report.evaluated())
                     : class_sections(evaluation, comparison, report.network.class_names()));
}

/// Labels that have units of their own share no chart.
std::string table_of_outputs(const Evaluation& evaluation, const std::vector<std::string>& names) {
  HtmlTable table({"label", ">RMSE", ">MAE", ">R²"});
  for (Index id = 0; id < std::ssize(names); ++id) {
    std::vector row{names[id]};
    for (const auto& [name, value] : evaluation.figures_of(id)) row.push_back(figure_text(value));
    table.add(row);
  }
  return fmt::format("<section><h3>Each label</h3>{}</section>", table.html());
}

std::string number_findings(const Report& report) {
  const Inspection& inspection = *report.inspection;
  const Evaluation& evaluation = inspection.evaluation;
  const std::string worst =
      fmt::format("<section><h3>Worst mistakes</h3>{}</section>", mistakes(report));
  const bool has_units =
      has_label_columns(report.network.preprocessing()) && evaluation.classes() > 1;
  const std::string overview = has_units
                                   ? table_of_outputs(evaluation, report.network.class_names())
                                   : scatter_chart(inspection.estimates);
  if (report.network.config().input.rank() == 3) {
    return fmt::format("<div class='columns'>{}</div>{}\n", overview, worst);
  }
  const ForecastRecord& forecasts = inspection.forecasts;
  return fmt::format("{}<div class='columns'>{}{}</div>\n",
                     forecasts.is_empty() ? "" : forecasts.html(*inspection.set, evaluation),
                     overview, worst);
}

std::string decision_note(const Report& report, const Comparison& comparison) {
  std::string text = comparison.decision();
  if (report.has_chosen_thresholds) {
    text += report.split == "validation" ? " That was chosen on these examples, so the figures "
                                           "that depend on it are a little high."
                                         : " That was chosen on the validation data.";
  }
  text += " " + comparison.omission();
  return text == " " ? "" : fmt::format("<p class='note'>{}</p>\n", escaped(text));
}

std::string findings(const Report& report, const Comparison& comparison) {
  const Inspection& inspection = *report.inspection;
  if (report.network.preprocessing().text) return text_findings(inspection, report.network);
  const Evaluation& evaluation = inspection.evaluation;
  std::string figures;
  for (const Headline& one : comparison.headlines()) {
    figures += fmt::format("{} {}, ", escaped(one.label), figure_text(one.value));
  }
  if (!std::isnan(evaluation.r2())) figures += fmt::format("R² {}, ", figure_text(evaluation.r2()));
  figures += "score " + figure_text(evaluation.score());
  const std::string head =
      fmt::format("<h2>On {}</h2><p>{} examples: {}.</p>\n", inspection.set->description(),
                  count_text(evaluation.examples()), figures);
  if (has_positions(report.network.task())) return head + position_findings(report, comparison);
  if (evaluation.is_regression()) return head + number_findings(report);
  const bool has_several = evaluation.is_multi_label();
  const std::vector<std::string>& names = report.network.class_names();
  return fmt::format(
      "{}{}<h3>Worst mistakes</h3><p class='note'>Those that {} come first. The network's figure "
      "for each {} is in brackets.</p>\n{}",
      head + decision_note(report, comparison) + score_curves(evaluation, comparison, names),
      has_several ? label_section(evaluation, comparison, names)
                  : class_sections(evaluation, comparison, names),
      has_several ? "were surest of a wrong answer" : "gave the right class the least",
      has_several ? "label" : "class", mistakes(report));
}

std::string layers(const NetworkConfig& network) {
  HtmlTable table({"layer", "type", "activation", "output", ">parameters", ">MFLOPs"});
  table.add({"input", "", "", to_string(network.input), "", ""});
  Index parameters = 0;
  double flops = 0;
  for (const LayerSummary& layer : layer_summaries(network)) {
    parameters += layer.parameters;
    flops += layer.flops;
    table.add({layer.name, layer.type, layer.activation == "identity" ? "" : layer.activation,
               to_string(layer.output_shape), count_text(layer.parameters),
               fmt::format("{:.3f}", layer.flops / 1e6)});
  }
  table.add({"in all", "", "", "", count_text(parameters), fmt::format("{:.3f}", flops / 1e6)});
  return table.html();
}

}  // namespace

std::string to_html(const Report& report) {
  std::optional<Comparison> comparison;
  if (report.inspection != nullptr) comparison.emplace(report.inspection->evaluation);
  return fmt::format(
      "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
      "<meta http-equiv='Content-Security-Policy' "
      "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
      "<title>{0} · Lamina</title><style>{1}</style></head><body>\n"
      "<h1>{0}</h1><p class='note'>{2}</p>\n{3}{4}{5}"
      "<h2>Layers</h2><div class='layers'>{6}</div>\n"
      "<h2>Config</h2><pre>{7}</pre>\n</body></html>\n",
      escaped(report.title), report_style, escaped(report.status),
      tiles(report, comparison ? &*comparison : nullptr), curves(report),
      (comparison ? findings(report, *comparison) : "") +
          (report.importance ? importance_section(*report.importance) : ""),
      layers(report.network.config()), escaped_lines(report.config));
}

}  // namespace lamina::training
