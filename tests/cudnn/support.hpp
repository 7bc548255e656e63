#pragma once

#include <utility>

#include "cudnn_helpers/module.hpp"
#include "tests/cudnn/stand_in/stand_in.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {

/// The cuDNN back end over the stand-in that is linked into this program.
[[nodiscard]] inline const Backend& stand_in_backend(const CudnnOptions& options = {}) {
  return *lamina_cudnn_backend(options);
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
