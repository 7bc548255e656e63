#include <lamina/system_info.hpp>

#include <variant>

#include "core/machine.hpp"
#include "core/threads.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "cudnn_helpers/runtime/loader.hpp"
#include "nn/plan/backends.hpp"

namespace lamina {
namespace {

BackendInfo info_of(const Backend& backend) {
  return {std::string(backend.name()), true, backend.description()};
}

BackendInfo cudnn_info() {
  const auto loaded = cudnn_backend({});
  if (const auto* obstacle = std::get_if<std::string>(&loaded)) return {"cudnn", false, *obstacle};
  return info_of(*std::get<const Backend*>(loaded));
}

}  // namespace

SystemInfo system_info(const RuntimeConfig& runtime) {
  return {.processor = processor_name(),
          .instruction_set = cpu_backend().description(),
          .threads = thread_count(runtime.threads),
          .backends = {info_of(reference_backend()), info_of(cpu_backend()), cudnn_info()}};
}

}  // namespace lamina
