#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "commands/conversion.hpp"

namespace lamina::cli {

int convert(const ConvertOptions& options) {
  commands::ConversionRequest request{.in = options.in,
                                      .out = options.out,
                                      .task = options.task,
                                      .dtype = options.dtype,
                                      .weights_only = options.weights_only,
                                      .with_preprocessing = options.with_preprocessing,
                                      .mirrored = options.mirrored};
  if (!options.input.empty()) {
    request.input = blaming("--input", [&] { return parse_shape(options.input); });
  }
  const auto [text, json] = commands::convert(console(), request);
  print_line(options.json ? json : text);
  return exit_success;
}

}  // namespace lamina::cli
