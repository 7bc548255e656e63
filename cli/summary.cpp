#include <lamina/summary.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace lamina::cli {

int summary(const NetworkOptions& options) {
  const NetworkSummary description = summary_of(load_config_or_model(options.config, options));
  print_line(options.json ? description.to_json() : description.to_text());
  return exit_success;
}

}  // namespace lamina::cli
