#include "cli/info.hpp"

#include <fmt/format.h>

#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <lamina/system_info.hpp>
#include <lamina/version.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/optional_parts.hpp"

namespace lamina::cli {
namespace {

/// An optional part of the program is listed as a back end is.
using Part = BackendInfo;

Part part_built_if(bool is_built, std::string_view name, std::string_view job,
                   std::string_view needs) {
  return {std::string(name), is_built,
          is_built
              ? std::string(job)
              : fmt::format("this build was made without {}; scripts/build adds this part", needs)};
}

std::vector<Part> optional_parts() {
  return {part_built_if(has_mpi(), "mpi", "training under mpirun", "MPI"),
          part_built_if(has_converters(), "converters", "ONNX and Deeplearning4j",
                        "ONNX, protobuf and libzip")};
}

std::string lines_of(const std::vector<Part>& parts) {
  std::string text;
  for (const auto& [name, is_available, detail] : parts) {
    text += fmt::format("\n  {:<11} {}{}", name, is_available ? "" : "unavailable: ", detail);
  }
  return text;
}

Json json_of(const std::vector<Part>& parts) {
  Json json;
  for (const auto& [name, is_available, detail] : parts) {
    json[name] = {{"available", is_available}, {is_available ? "description" : "reason", detail}};
  }
  return json;
}

}  // namespace

std::string info_text(const RuntimeConfig& runtime) {
  const SystemInfo system = system_info(runtime);
  return fmt::format(
      "lamina {}\nprocessor: {}\ninstruction set: {}\nthreads: {}\nback ends:{}\noptional parts:{}",
      LAMINA_VERSION, system.processor, system.instruction_set, system.threads,
      lines_of(system.backends), lines_of(optional_parts()));
}

int info(const CommonOptions& options) {
  const RuntimeConfig runtime = runtime_of(options);
  if (!options.json) {
    print_line(info_text(runtime));
    return exit_success;
  }
  const SystemInfo system = system_info(runtime);
  print_json({{"version", LAMINA_VERSION},
              {"processor", system.processor},
              {"instruction_set", system.instruction_set},
              {"threads", system.threads},
              {"back_ends", json_of(system.backends)},
              {"optional_parts", json_of(optional_parts())}});
  return exit_success;
}

int schema(const CommonOptions& /*options*/) {
  print_line(Config::schema());
  return exit_success;
}

}  // namespace lamina::cli
