#pragma once

// The only part of this folder that programs link. The rest is a module, because merely loading
// cuDNN and cuBLAS is costly, and one build must also start on a machine without them.

#include <string>
#include <variant>

#include <lamina/cudnn_options.hpp>
#include "layers/contract/backend.hpp"

namespace lamina {

/// The back end, or the reason why it cannot run on this machine. Only the first call searches.
[[nodiscard]] std::variant<const Backend*, std::string> cudnn_backend(
    const CudnnOptions& options, Storage storage = Storage::full);

}  // namespace lamina
