#pragma once

// CUDA's objects for ordering work. Each belongs to the GPU that is current when it is made.

#include <cstddef>

#include "cudnn_helpers/runtime/owned.hpp"

namespace lamina::cudnn {

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using ExecutableGraph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
/// Host memory that the GPU reads and writes while the host goes on.
using PinnedMemory = Owned<void*, cudaFreeHost>;

[[nodiscard]] Stream make_stream();
[[nodiscard]] Event make_event();
[[nodiscard]] PinnedMemory make_pinned(std::size_t bytes);

/// The event is reached once the stream has done all that it holds now.
void record(cudaEvent_t event, cudaStream_t stream);

}  // namespace lamina::cudnn
