#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <system_error>

#include <nlohmann/json.hpp>

#include <lamina/layer_tester.hpp>
#include "core/files.hpp"
#include "core/text.hpp"
#include "nn/config/config_json.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(TestModule /*module*/) {
  static constexpr std::string_view names[] = {"gradients", "independence", "round_trip", "helpers",
                                               "performance"};
  return names;
}

static std::span<const std::string_view> names_of(Verdict /*verdict*/) {
  static constexpr std::string_view names[] = {"passed", "failed", "skipped"};
  return names;
}

namespace {

using Row = std::vector<std::string>;

/// The rows that the text and the Markdown share. Headings are as Table takes them.
struct Grid {
  Row headings;
  std::vector<Row> rows{};
};

std::string word_for(Verdict verdict) {
  return verdict == Verdict::failed ? "FAILED" : std::string(name_of(verdict));
}

std::string shapes_text(const std::vector<Shape>& shapes) {
  Row texts(shapes.size());
  std::ranges::transform(shapes, texts.begin(), [](const Shape& s) { return to_string(s); });
  return fmt::to_string(fmt::join(texts, ", "));
}

std::string verdict_line(const LayerTestReport& report) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(report.modules, verdict, &ModuleResult::verdict);
  };
  return fmt::format("{}: of {} modules, {} passed, {} failed and {} skipped",
                     report.passed() ? "PASSED" : "FAILED", report.modules.size(),
                     count(Verdict::passed), count(Verdict::failed), count(Verdict::skipped));
}

Grid settings_grid(const LayerTestReport& report) {
  const LayerTest& test = report.test;
  Grid grid{{"setting", "value"},
            {{"layer", report.layer_json},
             {"inputs", shapes_text(test.inputs)},
             {"output", to_string(report.output)},
             {"seed", fmt::to_string(test.seed)},
             {"helpers", std::string(name_of(test.helpers))},
             {"threads", fmt::to_string(test.threads.value_or(0))}}};
  if (test.range) {
    grid.rows.push_back({"range", fmt::format("{} to {}", test.range->low, test.range->high)});
  }
  for (const auto& [key, value] : report.environment) grid.rows.push_back({key, value});
  return grid;
}

Grid modules_grid(const LayerTestReport& report) {
  Grid grid{{"module", "result", ">seconds"}};
  for (const ModuleResult& result : report.modules) {
    grid.rows.push_back({std::string(name_of(result.module)), word_for(result.verdict()),
                         fmt::format("{:.3f}", result.seconds)});
  }
  return grid;
}

Grid checks_grid(const LayerTestReport& report) {
  const auto cell = [](const std::optional<double>& number) {
    return number ? fmt::format("{:.1e}", *number) : "";
  };
  Grid grid{{"module", "check", "result", ">error", ">limit", "detail"}};
  for (const ModuleResult& result : report.modules) {
    for (const LayerCheck& check : result.checks) {
      grid.rows.push_back({std::string(name_of(result.module)), check.name, word_for(check.verdict),
                           cell(check.error), cell(check.limit), check.detail});
    }
  }
  return grid;
}

std::string performance_caption(const LayerTest& test) {
  return fmt::format("Batch size {}, {} trials, {}, inputs {}.", test.batch_size, test.trials,
                     to_string(test.dtype), shapes_text(test.inputs));
}

Grid performance_grid(const LayerTestReport& report) {
  const auto cell = [](const PassTimes& times) {
    return fmt::format("{:.4f} ± {:.4f} [{:.4f}, {:.4f}]", times.mean, times.deviation,
                       times.minimum, times.maximum);
  };
  Grid grid{{"helper", "pass", "milliseconds: mean ± deviation [minimum, maximum]"}};
  for (const LayerPerformance& result : report.performance) {
    grid.rows.push_back({result.helper, "evaluation (forward)", cell(result.evaluation)});
    grid.rows.push_back({result.helper, "learning (forward and backward)", cell(result.learning)});
  }
  return grid;
}

std::string as_text(const Grid& grid) {
  Table table(grid.headings);
  for (const Row& row : grid.rows) table.add(row);
  return table.to_text();
}

/// Text that cannot become markup, a link or another cell. A bracket is harmless unless a
/// parenthesis follows it, and so is an underscore inside a word.
std::string escaped(std::string_view raw) {
  const std::string text = fmt::format(" {} ", printable(raw));
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0; };
  std::string result;
  for (std::size_t i = 1; i + 1 < text.size(); ++i) {
    const char letter = text[i];
    if (std::string_view("\\`*<>|&~$@").find(letter) != std::string_view::npos ||
        (letter == '(' && text[i - 1] == ']') || (letter == ':' && text[i + 1] == '/') ||
        (letter == '_' && !(is_letter(text[i - 1]) && is_letter(text[i + 1])))) {
      result += '\\';
    }
    result += letter;
  }
  return result;
}

std::string as_markdown(const Grid& grid) {
  std::string headings = "|";
  std::string rule = "|";
  for (const std::string& heading : grid.headings) {
    const bool to_the_right = heading.starts_with('>');
    headings += fmt::format(" {} |", heading.substr(to_the_right ? 1 : 0));
    rule += to_the_right ? "---:|" : "---|";
  }
  std::string text = fmt::format("{}\n{}\n", headings, rule);
  for (Row row : grid.rows) {
    std::ranges::transform(row, row.begin(), escaped);
    text += fmt::format("| {} |\n", fmt::join(row, " | "));
  }
  return text;
}

Json json_of(const Shape& shape) { return std::vector<Index>(shape.begin(), shape.end()); }

Json json_of(const PassTimes& times) {
  return {{"mean", times.mean},
          {"stdev", times.deviation},
          {"min", times.minimum},
          {"max", times.maximum}};
}

Json json_of(const ModuleResult& result) {
  Json checks = Json::array();
  for (const LayerCheck& check : result.checks) {
    Json& json =
        checks.emplace_back(Json{{"name", check.name}, {"result", name_of(check.verdict)}});
    if (check.error) json["error"] = *check.error;
    if (check.limit) json["limit"] = *check.limit;
    if (!check.detail.empty()) json["detail"] = check.detail;
  }
  return {{"name", name_of(result.module)},
          {"result", name_of(result.verdict())},
          {"seconds", result.seconds},
          {"checks", checks}};
}

Json settings_json(const LayerTestReport& report) {
  const LayerTest& test = report.test;
  Json json{{"layer", parse_json(report.layer_json)}, {"inputs", Json::array()},
            {"batch_size", test.batch_size},          {"trials", test.trials},
            {"dtype", to_string(test.dtype)},         {"helpers", name_of(test.helpers)},
            {"threads", test.threads.value_or(0)}};
  for (const Shape& input : test.inputs) json["inputs"].push_back(json_of(input));
  if (test.range) json["range"] = {test.range->low, test.range->high};
  return json;
}

void write_whole(const std::filesystem::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace

Verdict ModuleResult::verdict() const {
  for (const Verdict verdict : {Verdict::failed, Verdict::passed}) {
    if (std::ranges::count(checks, verdict, &LayerCheck::verdict) > 0) return verdict;
  }
  return Verdict::skipped;
}

bool LayerTestReport::passed() const {
  return std::ranges::count(modules, Verdict::failed, &ModuleResult::verdict) == 0 &&
         std::ranges::count(modules, Verdict::passed, &ModuleResult::verdict) > 0;
}

const ModuleResult& LayerTestReport::result_of(TestModule module) const {
  const auto found = std::ranges::find(modules, module, &ModuleResult::module);
  if (found == modules.end()) {
    throw InputError(
        fmt::format("the module {} did not run; add it to the test's modules", name_of(module)));
  }
  return *found;
}

std::string LayerTestReport::to_text() const {
  std::string text =
      fmt::format("{}\n\n{}\n\n", as_text(settings_grid(*this)), as_text(checks_grid(*this)));
  if (!performance.empty()) {
    text += fmt::format("{}\n{}\n\n", performance_caption(test), as_text(performance_grid(*this)));
  }
  return text + verdict_line(*this);
}

std::string LayerTestReport::to_markdown() const {
  std::string text =
      fmt::format("# Layer test: {}\n\n{}.\n\n{}\n## Settings\n\n{}\n## Checks\n\n{}",
                  escaped(test.layer.type()), verdict_line(*this), as_markdown(modules_grid(*this)),
                  as_markdown(settings_grid(*this)), as_markdown(checks_grid(*this)));
  if (!performance.empty()) {
    text += fmt::format("\n## Performance\n\n{}\n\n{}", performance_caption(test),
                        as_markdown(performance_grid(*this)));
  }
  return text;
}

std::string LayerTestReport::to_json() const {
  Json json{
      {"passed", passed()},        {"seed", test.seed},        {"settings", settings_json(*this)},
      {"output", json_of(output)}, {"modules", Json::array()}, {"performance", Json::array()},
      {"environment", environment}};
  for (const ModuleResult& result : modules) json["modules"].push_back(json_of(result));
  for (const LayerPerformance& result : performance) {
    json["performance"].push_back({{"helper", result.helper},
                                   {"evaluation_ms", json_of(result.evaluation)},
                                   {"learning_ms", json_of(result.learning)}});
  }
  return dump_json(json, 2);
}

void LayerTestReport::save(const std::filesystem::path& folder) const {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    throw InputError(fmt::format("{}: cannot make this folder: {}; choose another", folder.string(),
                                 error.message()));
  }
  write_whole(folder / "report.md", to_markdown());
  write_whole(folder / "report.json", to_json() + "\n");
}

}  // namespace lamina
