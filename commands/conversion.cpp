#include "commands/conversion.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include "core/json.hpp"
#include "core/text.hpp"

namespace lamina::commands {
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

void check_ending(const Frontend& frontend, const ConversionRequest& request, Format format) {
  const std::filesystem::path ending = std::filesystem::path(request.out).extension();
  if (request.mirrored && (format != Format::model || ending != ".safetensors")) {
    throw InputError(
        frontend.option("mirrored") +
        " makes one .safetensors file of another; import or export in a step of its own");
  }
  const bool is_export = format == Format::model && request.dtype.empty() && !request.mirrored;
  if (ending == (is_export ? ".onnx" : ".safetensors")) return;
  const std::string with_dtype = " with " + frontend.option("dtype");
  const std::string wanted =
      is_export ? fmt::format("a .onnx file, or{} a smaller .safetensors file", with_dtype)
                : "a .safetensors file" + (request.dtype.empty() ? "" : with_dtype);
  throw InputError(fmt::format("{}: {} can only become {}; give the new file that ending",
                               request.out, request.in, wanted));
}

Conversion run_conversion(const Frontend& frontend, const ConversionRequest& request) {
  const Format format = format_of(request.in);
  check_ending(frontend, request, format);
  const std::optional<Precision> storage = storage_named(request.dtype);
  if (request.with_preprocessing && (format != Format::model || storage || request.mirrored)) {
    throw InputError(frontend.option("with_preprocessing") +
                     " is for an export to ONNX; leave it out");
  }
  if (format == Format::model) {
    if (request.input || !request.task.empty() || request.weights_only) {
      throw InputError(fmt::format("{}, {} and {} are for an import; leave them out",
                                   frontend.option("input"), frontend.option("task"),
                                   frontend.option("weights_only")));
    }
    if (request.mirrored) return mirror_model(request.in, request.out, storage);
    return storage ? convert_model(request.in, request.out, *storage)
                   : export_onnx(request.in, request.out,
                                 {.with_preprocessing = request.with_preprocessing});
  }
  const ImportOptions import{.input = request.input,
                             .weights_only = request.weights_only,
                             .task = task_named(request.task),
                             .stored_as = storage};
  return format == Format::onnx ? import_onnx(request.in, request.out, import)
                                : import_deeplearning4j(request.in, request.out, import);
}

template <class Convert>
Conversion reported(Frontend& frontend, const Convert& convert) {
  try {
    Conversion result = convert();
    for (const std::string& notice : result.notices) frontend.warning(notice);
    return result;
  } catch (const InputError& error) {
    throw Refusal(error.what());
  }
}

}  // namespace

bool has_converters() { return true; }

void convert_for_fine_tuning(Frontend& frontend, const std::string& onnx,
                             const std::string& model) {
  reported(frontend, [&] { return import_onnx(onnx, model, {.for_fine_tuning = true}); });
}

ConversionResult convert(Frontend& frontend, const ConversionRequest& request) {
  const auto [network, notices] =
      reported(frontend, [&] { return run_conversion(frontend, request); });
  return {fmt::format("{}: {} layers, for an input of {}{}", printable(request.out),
                      network.layers.size(), to_string(network.input),
                      request.dtype.empty() ? "" : ", with weights in " + request.dtype),
          dump_json({{"file", request.out},
                     {"input", std::vector(network.input.begin(), network.input.end())},
                     {"layers", network.layers.size()},
                     {"notices", notices}},
                    2)};
}

}  // namespace lamina::commands
