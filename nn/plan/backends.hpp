#pragma once

// Which back end runs each layer.

#include <functional>
#include <string>
#include <vector>

#include <lamina/runtime_config.hpp>
#include "layers/contract/backend.hpp"
#include "nn/plan/graph.hpp"

namespace lamina {

[[nodiscard]] const Backend& reference_backend();

/// A back end, or the reason why it cannot run on this machine.
struct Candidate {
  const Backend* backend = nullptr;
  std::string obstacle{};
};

/// The fast back ends to try for a layer, best first. The reference takes what they decline.
using Preference = std::function<std::vector<Candidate>(const Layer& layer)>;

/// What the config asks for, for this type of layer.
[[nodiscard]] Helpers helpers_for(const Layer& layer, const RuntimeConfig& runtime);

/// Throws UnavailableError if the config asks by name for a back end that cannot run here.
[[nodiscard]] Preference preference_of(const RuntimeConfig& runtime);

/// Throws InputError for a half type with a network that is not float32.
void check_precision(Precision precision, DType dtype);

struct Assignment {
  const Backend* backend = nullptr;
  /// Why each better candidate was passed over, as in "cpu: the padded input is too large".
  std::vector<std::string> passed_over{};
};

/// All that a plan is made from. A layer keeps one back end for all batch sizes and modes, so that
/// its parameters have one home.
struct Blueprint {
  Blueprint(NetworkConfig config, const RuntimeConfig& runtime, const Preference& preference);
  Blueprint(NetworkConfig config, const RuntimeConfig& runtime);
  /// Every layer is given to `backend`. If that declines one, making a plan throws DeclinedError.
  Blueprint(const Fragment& fragment, const Backend& backend, int thread_count);

  Graph graph;
  Workspaces workspace;
  int threads;
  Precision precision = Precision::full;
  std::vector<Assignment> assignments;  ///< one for each layer
  /// What the check of the GPU found, for the user.
  std::vector<std::string> warnings;
};

}  // namespace lamina
