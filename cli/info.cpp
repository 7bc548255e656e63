#include "cli/info.hpp"

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/optional_parts.hpp"
#include "commands/info.hpp"

namespace lamina::cli {
namespace {

commands::Info program_info(const RuntimeConfig& runtime) {
  return commands::info(
      runtime, {commands::part_built_if(has_mpi(), "mpi", "training under mpirun", "MPI")});
}

}  // namespace

std::string info_text(const RuntimeConfig& runtime) { return program_info(runtime).text; }

int info(const CommonOptions& options) {
  const auto [text, json] = program_info(runtime_of(options));
  print_line(options.json ? json : text);
  return exit_success;
}

int schema(const CommonOptions& /*options*/) {
  print_line(Config::schema());
  return exit_success;
}

}  // namespace lamina::cli
