#pragma once

// A causal convolution in a pass that carries state. The state holds the last steps of its input,
// which take the place of its padding, so any back end's ordinary helper serves.

#include "layers/contract/backend.hpp"

namespace lamina {

[[nodiscard]] bool needs_history(const HelperRequest& request);
[[nodiscard]] HelperChoice make_with_history(const HelperRequest& request, const Backend& backend);

}  // namespace lamina
