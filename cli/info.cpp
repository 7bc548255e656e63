#include "cli/info.hpp"

#include <fmt/format.h>

#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/optional_parts.hpp"
#include "core/machine.hpp"
#include "core/threads.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "cudnn_helpers/runtime/loader.hpp"
#include "nn/plan/backends.hpp"

namespace lamina::cli {
namespace {

/// A back end or an optional part. `detail` says what it runs on, or why it cannot run.
struct Part {
  std::string_view name;
  bool is_available;
  std::string detail;
};

Part part_of(const Backend& backend) { return {backend.name(), true, backend.description()}; }

std::vector<Part> back_ends() {
  const auto card = cudnn_backend({});
  const auto* obstacle = std::get_if<std::string>(&card);
  return {part_of(reference_backend()), part_of(cpu_backend()),
          obstacle ? Part{"cudnn", false, *obstacle} : part_of(*std::get<const Backend*>(card))};
}

Part part_built_if(bool is_built, std::string_view name, std::string_view job,
                   std::string_view needs) {
  return {name, is_built,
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
    json[std::string(name)] = {{"available", is_available},
                               {is_available ? "description" : "reason", detail}};
  }
  return json;
}

}  // namespace

std::string info_text(Index threads) {
  return fmt::format(
      "lamina {}\nprocessor: {}\ninstruction set: {}\nthreads: {}\nback ends:{}\noptional parts:{}",
      LAMINA_VERSION, processor_name(), cpu_backend().description(), threads, lines_of(back_ends()),
      lines_of(optional_parts()));
}

int info(const CommonOptions& options) {
  const Index threads = thread_count(runtime_of(options).threads);
  if (!options.json) {
    print_line(info_text(threads));
    return exit_success;
  }
  print_json({{"version", LAMINA_VERSION},
              {"processor", processor_name()},
              {"instruction_set", cpu_backend().description()},
              {"threads", threads},
              {"back_ends", json_of(back_ends())},
              {"optional_parts", json_of(optional_parts())}});
  return exit_success;
}

int schema(const CommonOptions& /*options*/) {
  print_line(Config::schema());
  return exit_success;
}

}  // namespace lamina::cli
