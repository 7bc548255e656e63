#pragma once

// Our own kernels. Each is called once for every index of a launch, in no order, and no two calls
// write the same value. So results repeat, and the same bodies can run on the host in tests.

#include <cuda_runtime_api.h>

#include <variant>

#include "cudnn_helpers/kernels/batch_norm.hpp"
#include "cudnn_helpers/kernels/branches.hpp"
#include "cudnn_helpers/kernels/elementwise.hpp"
#include "cudnn_helpers/kernels/losses.hpp"
#include "cudnn_helpers/kernels/step_state.hpp"
#include "cudnn_helpers/kernels/update.hpp"
#include "cudnn_helpers/kernels/windows.hpp"

namespace lamina::cudnn {

/// Launching it shows whether the build has code for the GPU.
struct Idle {
  LAMINA_HOST_DEVICE void operator()(Index /*index*/) const {}
};

template <template <class> class... Kernels>
using InBothPrecisions =
    std::variant<Idle, ClipByNorm, FoldSums, Kernels<float>..., Kernels<double>...>;

/// Every kernel is listed here. Both `launch` and the tests' stand-in are compiled for all of them.
using Kernel =
    InBothPrecisions<Activate, ActivateBackward, AddValues, ApplyDropout, ClearWeightless,
                     CopyIfSound, CutTile, Descend, DiscountPadding, FixedNormBackward, MapChannels,
                     Penalize, PlaceTile, PlaneCovariance, PlaneMaximum, PlaneMean, PlaneMoments,
                     PositionLoss, PositionLossBackward, ResizePlanes, SetScore, SpreadOverPlane,
                     SumPositions, SumSquares>;

/// Queues `kernel` for the indices below `count`, which is at least 1.
[[nodiscard]] cudaError_t launch(cudaStream_t stream, Index count, const Kernel& kernel);

}  // namespace lamina::cudnn
