#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cudnn_helpers/runtime/module.hpp"
#include "tests/cudnn_helpers/probes.hpp"
#include "tests/cudnn_helpers/stand_in/stand_in.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {

/// The cuDNN back end over the stand-in that is linked into this program.
[[nodiscard]] inline const Backend& stand_in_backend(const CudnnOptions& options = {},
                                                     Storage storage = Storage::full) {
  return *lamina_cudnn_backend(options, storage);
}

/// From a config in this folder.
[[nodiscard]] inline NetworkConfig network_named(const std::string& name, DType dtype) {
  NetworkConfig config = Config::load(source_path("tests/cudnn_helpers/" + name + ".json")).network;
  config.dtype = dtype;
  return config;
}

[[nodiscard]] inline NetworkConfig every_layer(DType dtype = DType::float64) {
  return network_named("every_layer", dtype);
}
[[nodiscard]] inline NetworkConfig every_sequence_layer(DType dtype = DType::float64) {
  return network_named("every_sequence_layer", dtype);
}
[[nodiscard]] inline NetworkConfig every_causal_layer(DType dtype = DType::float64) {
  return network_named("every_causal_layer", dtype);
}
[[nodiscard]] inline NetworkConfig every_pixel_layer(DType dtype = DType::float64) {
  return network_named("every_pixel_layer", dtype);
}
[[nodiscard]] inline NetworkConfig every_patch_layer(DType dtype = DType::float64) {
  return network_named("every_patch_layer", dtype);
}

/// A line for each claim that does not hold.
[[nodiscard]] inline std::vector<std::string> failures(const std::vector<Finding>& findings) {
  std::vector<std::string> lines;
  for (const Finding& finding : findings) {
    if (!finding.problem.empty()) lines.push_back(finding.probe + ": " + finding.problem);
  }
  return lines;
}

/// Changes the stand-in's controls until the end of the scope.
class ScopedControls {
 public:
  explicit ScopedControls(const stand_in::Controls& controls)
      : previous_(std::exchange(stand_in::controls(), controls)) {}
  ScopedControls(const ScopedControls&) = delete;
  ScopedControls& operator=(const ScopedControls&) = delete;
  ~ScopedControls() { stand_in::controls() = previous_; }

 private:
  stand_in::Controls previous_;
};

}  // namespace lamina::test
