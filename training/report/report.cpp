#include "training/report/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/generate.hpp>
#include <lamina/summary.hpp>
#include "loaders/positions.hpp"
#include "training/report/classes.hpp"
#include "training/report/html.hpp"
#include "training/report/style.hpp"

namespace lamina::training {
namespace {

std::string tile(std::string_view label, std::string_view value) {
  return fmt::format("<div><b>{}</b>{}</div>", value, label);
}

std::string tiles(const Report& report) {
  std::string html;
  for (const char* split : {"test", "validation"}) {
    for (const auto& [name, value] : report.history.latest(split)) {
      html += tile(fmt::format("{} {}", split, label_of(name)), figure_text(value));
    }
  }
  if (report.best) html += tile("best epoch", count_text(report.best->epoch + 1));
  html += tile("epochs", count_text(report.network.epoch()));
  html += tile("iterations", count_text(report.network.iteration()));
  return fmt::format("<div class='tiles'>{}</div>\n", html);
}

std::string curves(const Report& report) {
  const auto chart = [&](const std::string& title, const std::string& figure, bool marks_best) {
    return line_chart(
        title,
        {{"train", report.history.curve("train", figure)},
         {"validation", report.history.curve("validation", figure)}},
        report.best && marks_best ? std::optional(report.best->iterations) : std::nullopt);
  };
  const std::string charts = chart("Score", "score", true) + chart("Accuracy", "accuracy", true) +
                             chart("RMSE", "rmse", true) +
                             chart("Learning rate", "learning_rate", false);
  if (charts.empty()) return {};
  const char* advice =
      report.history.latest("validation").empty()
          ? "<p class='note'>Validation data adds a curve of its accuracy or error.</p>"
          : "";
  return fmt::format("<h2>Curves</h2><div class='charts'>{}</div>{}\n", charts, advice);
}

std::string mistake_figure(const Mistake& mistake, const EvaluationSet& examples) {
  std::string image;
  if (const auto thumbnail = examples.thumbnail(mistake.example)) {
    image = fmt::format("<img alt='' src='{}'>", data_url(thumbnail->media_type, thumbnail->bytes));
  }
  return fmt::format(
      "<figure>{}<span>is <b>{}</b></span><span>taken for <b>{}</b></span>"
      "<span class='note'>{}</span></figure>\n",
      image, escaped(mistake.actual), escaped(mistake.predicted),
      escaped(examples.name(mistake.example)));
}

std::string mistakes(const Inspection& inspection) {
  if (inspection.mistakes.empty()) return "<p>There are none.</p>\n";
  const EvaluationSet& examples = *inspection.set;
  if (examples.thumbnail(inspection.mistakes.front().example)) {
    std::string figures;
    for (const Mistake& mistake : inspection.mistakes) figures += mistake_figure(mistake, examples);
    return fmt::format("<div class='mistakes'>{}</div>\n", figures);
  }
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

std::string findings(const Report& report) {
  if (report.inspection == nullptr) return {};
  const Inspection& inspection = *report.inspection;
  if (report.network.preprocessing().text) return text_findings(inspection, report.network);
  const Evaluation& evaluation = inspection.evaluation;
  std::string figures;
  for (const auto& [name, value] : evaluation.figures()) {
    figures +=
        fmt::format("{}{} {}", figures.empty() ? "" : ", ", label_of(name), figure_text(value));
  }
  const std::string head =
      fmt::format("<h2>On {}</h2><p>{} examples: {}.</p>\n", inspection.set->description(),
                  count_text(evaluation.examples()), figures);
  // One example with many positions is neither right nor wrong, so no mistakes are listed.
  if (has_positions(report.network.task())) {
    return fmt::format(
        "{}<p class='note'>Each labelled position counts as a prediction.</p>\n{}", head,
        evaluation.is_regression()
            ? fmt::format("<div class='columns'>{}</div>\n", scatter_chart(inspection.estimates))
            : class_sections(evaluation, report.network.class_names()));
  }
  if (evaluation.is_regression()) {
    const ForecastRecord& forecasts = inspection.forecasts;
    return fmt::format(
        "{}{}<div class='columns'>{}<section><h3>Worst mistakes</h3>{}</section></div>\n", head,
        forecasts.is_empty() ? "" : forecasts.html(*inspection.set, evaluation),
        scatter_chart(inspection.estimates), mistakes(inspection));
  }
  return fmt::format(
      "{}{}<h3>Worst mistakes</h3><p class='note'>Those that gave the right class the least come "
      "first. The network's figure for each class is in brackets.</p>\n{}",
      head, class_sections(evaluation, report.network.class_names()), mistakes(inspection));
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
  return fmt::format(
      "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
      "<meta http-equiv='Content-Security-Policy' "
      "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
      "<title>{0} · Lamina</title><style>{1}</style></head><body>\n"
      "<h1>{0}</h1><p class='note'>{2}</p>\n{3}{4}{5}"
      "<h2>Layers</h2><div class='layers'>{6}</div>\n"
      "<h2>Config</h2><pre>{7}</pre>\n</body></html>\n",
      escaped(report.title), report_style, escaped(report.status), tiles(report), curves(report),
      findings(report), layers(report.network.config()), escaped_lines(report.config));
}

}  // namespace lamina::training
