#pragma once

#include <map>
#include <optional>
#include <string>

#include <lamina/cpu_options.hpp>
#include <lamina/cudnn_options.hpp>
#include <lamina/precision.hpp>
#include <lamina/shape.hpp>

namespace lamina {

/// Which code runs a layer. `automatic` ("auto" in JSON) takes the fastest that can run here. A
/// layer that a fast back end declines runs on the reference.
enum class Helpers { automatic, reference, cpu, cudnn };

/// `enabled` plans one arena and reuses it. `none` allocates each value and frees it after its use.
enum class WorkspaceMode { enabled, none };

struct Workspaces {
  WorkspaceMode training = WorkspaceMode::enabled;
  WorkspaceMode inference = WorkspaceMode::enabled;
};

/// The `runtime` section of a config: how a network runs, as opposed to what it computes.
struct RuntimeConfig {
  Helpers helpers = Helpers::automatic;
  /// Exceptions to `helpers`, by layer type, such as {{"conv2d", Helpers::reference}}.
  std::map<std::string, Helpers, std::less<>> helpers_by_type{};
  Workspaces workspace{};
  /// If unset, the CPUs that affinity and the cgroup quota allow.
  std::optional<Index> threads{};
  CudnnOptions cudnn{};
  /// A half type is for a float32 network only.
  Precision precision = Precision::full;
  CpuOptions cpu{};
};

}  // namespace lamina
