#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <lamina/layer_tester.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace lamina::cli {
namespace {

/// The shell splits an unquoted [3, 8, 8] into words, which are joined again here.
std::vector<Shape> parse_shapes(const std::vector<std::string>& words) {
  std::vector<Shape> shapes;
  std::string text;
  for (const std::string& word : words) {
    text += word;
    if (text.ends_with(',') && &word != &words.back()) continue;
    shapes.push_back(blaming(fmt::format("--input {}", text), [&] { return parse_shape(text); }));
    text.clear();
  }
  return shapes;
}

LayerConfig read_layer(const std::string& argument, std::size_t input_count) {
  std::error_code ignored;  // JSON may be too long to be a path
  const bool is_text =
      argument.find('{') != std::string::npos && !std::filesystem::exists(argument, ignored);
  const std::string place = is_text ? "LAYER_JSON" : argument;
  const std::string text = is_text ? argument : read_json_text(argument);
  return blaming(place, [&] {
    LayerConfig layer = layer_from_json(text);
    const Json json =
        Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    if (json.contains("inputs") && json["inputs"].size() != input_count) {
      throw InputError(
          fmt::format("\"inputs\" names {}, but --input gives {}; give a shape for each",
                      json["inputs"].size(), input_count));
    }
    return layer;
  });
}

LayerTest test_of(const TestLayerOptions& options) {
  const RuntimeConfig runtime = runtime_of(options);
  LayerTest test{.inputs = parse_shapes(options.inputs),
                 .seed = options.seed,
                 .dtype = options.dtype == "float64" ? DType::float64 : DType::float32,
                 .threads = runtime.threads,
                 .cudnn = runtime.cudnn};
  test.batch_size = options.batch.value_or(test.batch_size);
  test.trials = options.trials.value_or(test.trials);
  test.layer = read_layer(options.layer, test.inputs.size());
  const auto own = runtime.helpers_by_type.find(test.layer.type());
  test.helpers = own == runtime.helpers_by_type.end() ? runtime.helpers : own->second;
  if (!options.range.empty()) test.range = {options.range.front(), options.range.back()};
  return test;
}

}  // namespace

int test_layer(const TestLayerOptions& options) {
  const LayerTestReport report = lamina::test_layer(test_of(options));
  print_line(options.json ? report.to_json() : report.to_text());
  report.save(options.out);
  log_info(fmt::format("wrote report.md and report.json in {}", options.out));
  return report.passed() ? exit_success : exit_failed;
}

}  // namespace lamina::cli
