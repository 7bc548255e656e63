#include "commands/info.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <lamina/version.hpp>
#include "commands/conversion.hpp"
#include "core/json.hpp"

namespace lamina::commands {
namespace {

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

Part part_built_if(bool is_built, std::string_view name, std::string_view job,
                   std::string_view needs) {
  return {std::string(name), is_built,
          is_built
              ? std::string(job)
              : fmt::format("this build was made without {}; scripts/build adds this part", needs)};
}

Info info(const RuntimeConfig& runtime, std::vector<Part> parts) {
  parts.push_back(part_built_if(has_converters(), "converters", "ONNX and Deeplearning4j",
                                "ONNX, protobuf and libzip"));
  const SystemInfo system = system_info(runtime);
  return {fmt::format("lamina {}\nprocessor: {}\ninstruction set: {}\nthreads: {}\n"
                      "back ends:{}\noptional parts:{}",
                      LAMINA_VERSION, system.processor, system.instruction_set, system.threads,
                      lines_of(system.backends), lines_of(parts)),
          dump_json({{"version", LAMINA_VERSION},
                     {"processor", system.processor},
                     {"instruction_set", system.instruction_set},
                     {"threads", system.threads},
                     {"back_ends", json_of(system.backends)},
                     {"optional_parts", json_of(parts)}},
                    2)};
}

}  // namespace lamina::commands
