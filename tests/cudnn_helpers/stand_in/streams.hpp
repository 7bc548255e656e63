#pragma once

// When work runs. A plain call runs at once, after all that its stream holds. Graphs, waits and
// pinned copies run as late as they may, so that a missing wait shows.

#include <functional>
#include <string_view>

#include "tests/cudnn_helpers/stand_in/rules.hpp"

namespace stand_in {

/// It holds its arguments by value, as a graph does.
using Work = std::function<void()>;

/// Runs the work now, or adds it to the graph that the stream is capturing.
void submit(cudaStream_t stream, Work work);
/// On the stream of a handle of cuDNN or cuBLAS.
void submit(const void* handle, Work work);
/// As `submit`, but it runs only when something waits for it.
void defer(cudaStream_t stream, Work work);
/// Runs once the host has waited for the whole stream.
void after_synchronizing(cudaStream_t stream, Work work);

/// Whether work that is queued now could start at once.
[[nodiscard]] bool is_idle(cudaStream_t stream);
/// Refuses `action` if this thread is capturing, and spoils that capture as CUDA does.
void forbid_during_capture(std::string_view action);

}  // namespace stand_in
