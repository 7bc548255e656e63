#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/generate.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace lamina::cli {
namespace {

void print_character(std::string_view character) {
  print_text(character == "\n" || character == "\t" ? std::string(character)
                                                    : terminal_safe(character));
}

}  // namespace

int generate(const GenerateCommandOptions& options) {
  const auto model = MultiLayerNetwork::load(options.model, runtime_of(options));
  log_warnings_of(model, options.model, options);
  GenerateOptions settings{
      .prompt = options.prompt, .seed = options.seed, .on_warning = log_warning};
  settings.length = options.length.value_or(settings.length);
  settings.temperature = options.temperature.value_or(settings.temperature);
  // The prompt waits for the first character, so that a call that is refused prints nothing.
  std::string_view prompt = options.prompt;
  if (!options.json) {
    settings.on_character = [&](std::string_view character) {
      print_text(std::exchange(prompt, {}));
      print_character(character);
    };
  }
  const std::string text = lamina::generate(model, settings);
  if (options.json) {
    print_json({{"prompt", options.prompt}, {"text", text}});
  } else {
    print_line(prompt);
  }
  return exit_success;
}

}  // namespace lamina::cli
