#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/optional_parts.hpp"

namespace lamina::cli {
namespace {

enum class Format { model, onnx, deeplearning4j };

/// By content, because Deeplearning4j's zips are often named .bin.
Format format_of(const std::filesystem::path& path) {
  if (is_safetensors_file(path) || path.extension() == ".safetensors") return Format::model;
  std::string start(2, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), 2);  // the import reports any failure
  return start == "PK" || path.extension() == ".zip" ? Format::deeplearning4j : Format::onnx;
}

std::optional<TaskKind> task_named(std::string_view name) {
  using enum TaskKind;
  for (const TaskKind kind : {classification, multi_label, regression}) {
    if (to_string(kind) == name) return kind;
  }
  return std::nullopt;
}

std::optional<Precision> storage_named(std::string_view name) {
  if (name.empty()) return std::nullopt;
  if (name == "float32") return Precision::full;
  return name == "bfloat16" ? Precision::bfloat16 : Precision::float16;
}

void check_ending(const ConvertOptions& options, Format format) {
  const std::filesystem::path ending = std::filesystem::path(options.out).extension();
  const bool is_export = format == Format::model && options.dtype.empty();
  if (ending == (is_export ? ".onnx" : ".safetensors")) return;
  if (is_export) {
    throw InputError(
        fmt::format("{}: {} can only become a .onnx file, or with --dtype a smaller .safetensors "
                    "file; give OUT that ending",
                    options.out, options.in));
  }
  throw InputError(fmt::format("{}: {} can only become a .safetensors file{}; give OUT that ending",
                               options.out, options.in,
                               options.dtype.empty() ? "" : " with --dtype"));
}

Conversion run_conversion(const ConvertOptions& options) {
  const Format format = format_of(options.in);
  check_ending(options, format);
  const std::optional<Precision> storage = storage_named(options.dtype);
  if (options.with_preprocessing && (format != Format::model || storage)) {
    throw InputError("--with-preprocessing is for an export to ONNX; leave it out");
  }
  if (format == Format::model) {
    if (!options.input.empty() || !options.task.empty() || options.weights_only) {
      throw InputError("--input, --task and --weights-only are for an import; leave them out");
    }
    return storage ? convert_model(options.in, options.out, *storage)
                   : export_onnx(options.in, options.out,
                                 {.with_preprocessing = options.with_preprocessing});
  }
  ImportOptions import{
      .weights_only = options.weights_only, .task = task_named(options.task), .stored_as = storage};
  if (!options.input.empty()) {
    import.input = blaming("--input", [&] { return parse_shape(options.input); });
  }
  return format == Format::onnx ? import_onnx(options.in, options.out, import)
                                : import_deeplearning4j(options.in, options.out, import);
}

/// Logs its notices, or its refusal, which has a line for each node.
template <class Convert>
std::optional<Conversion> logged(const Convert& convert) {
  try {
    Conversion result = convert();
    for (const std::string& notice : result.notices) log_warning(notice);
    return result;
  } catch (const InputError& error) {
    std::istringstream lines(error.what());
    for (std::string line; std::getline(lines, line);) log_error(line);
    return std::nullopt;
  }
}

}  // namespace

bool has_converters() { return true; }

bool convert_for_fine_tuning(const std::string& onnx, const std::string& model) {
  return logged([&] { return import_onnx(onnx, model, {.for_fine_tuning = true}); }).has_value();
}

int convert(const ConvertOptions& options) {
  const std::optional<Conversion> result = logged([&] { return run_conversion(options); });
  if (!result) return exit_bad_input;
  const auto& [network, notices] = *result;
  if (options.json) {
    print_json({{"file", options.out},
                {"input", std::vector(network.input.begin(), network.input.end())},
                {"layers", network.layers.size()},
                {"notices", notices}});
  } else {
    print_line(fmt::format("{}: {} layers, for an input of {}{}", terminal_safe(options.out),
                           network.layers.size(), to_string(network.input),
                           options.dtype.empty() ? "" : ", with weights in " + options.dtype));
  }
  return exit_success;
}

}  // namespace lamina::cli
