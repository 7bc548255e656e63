#pragma once

// Our own kernels. A launch runs one for each of its indices, in no order, and no two indices write
// the same value. So results repeat, and the same bodies can run on the host in tests. A kernel is
// one of these kinds, which its members tell apart:
//
//   plain       operator()(index) runs on one thread.
//   packed      run<P>(index) does too, where P is the Packing of the kernel's `grid`.
//   warp sum    partial(index, lane) runs on each lane of a warp. The results are added with +, and
//               each lane then calls finish(index, lane, total).
//   column sum  A ColumnWalk with partial<P>(index, lane), and one call of finish(index, total).

#include <cuda_runtime_api.h>

#include <concepts>
#include <variant>

#include "cudnn_helpers/kernels/attention.hpp"
#include "cudnn_helpers/kernels/batch_norm.hpp"
#include "cudnn_helpers/kernels/branches.hpp"
#include "cudnn_helpers/kernels/channel_sums.hpp"
#include "cudnn_helpers/kernels/elementwise.hpp"
#include "cudnn_helpers/kernels/embeddings.hpp"
#include "cudnn_helpers/kernels/group_norm.hpp"
#include "cudnn_helpers/kernels/layer_norm.hpp"
#include "cudnn_helpers/kernels/lengths.hpp"
#include "cudnn_helpers/kernels/losses.hpp"
#include "cudnn_helpers/kernels/recurrent.hpp"
#include "cudnn_helpers/kernels/resampling.hpp"
#include "cudnn_helpers/kernels/softmax.hpp"
#include "cudnn_helpers/kernels/step_state.hpp"
#include "cudnn_helpers/kernels/update.hpp"
#include "cudnn_helpers/kernels/windows.hpp"

namespace lamina::cudnn {

template <class Body>
concept PlainKernel = std::invocable<Body, Index>;
template <class Body>
concept WarpSumKernel = requires(Body body) { body.partial(0U, 0U); };
template <class Body>
concept ColumnSumKernel = std::derived_from<Body, ColumnWalk>;

/// Calls `function.operator()<P>()` with the Packing of a packed kernel or a column sum.
template <template <class> class Body, class T, class Function>
auto with_packing_of(const Body<T>& body, const Function& function) {
  return with_packing<T>(body.grid, function);
}

/// Launching it shows whether the build has code for the GPU.
struct Idle {
  LAMINA_HOST_DEVICE void operator()(Index /*index*/) const {}
};

template <template <class> class... Kernels>
using InBothPrecisions = std::variant<Idle, ClipByNorm, FoldSums, ListLengths, MergeOccurrences,
                                      ResizePlanes, Kernels<float>..., Kernels<double>...>;

/// Every kernel is listed here. Both `launch` and the tests' stand-in are compiled for all of them.
using Kernel = InBothPrecisions<
    ActivateBackward, AddPositions, ApplyDropout, CarryStates, ClearPadding, Convert, CopyIfSound,
    CopyRounded, DeriveNorm, DeriveNormBackward, Descend, DescendLazily, FoldGroupGradients,
    FoldGroupMoments, FoldGroupParameters, FoldMoments, FoldNormGradients, FoldParts,
    GiveLastStates, GiveLastStatesBackward, JoinHeads, LookUpRows, MoveTile, MultiplyValues,
    NormalisePixels, NormalisePixelsBackward, Penalize, PlaceTokens, Pool, PoolBackward, PoolPlanes,
    Resample, ResampleBackward, ScaleGradients, ScalePixels, SetScore, ShuffleChannels, Softmax,
    SoftmaxBackward, SoftmaxLoss, SoftmaxLossBackward, SplitHeads, SpreadOverPlanes, SumDeviations,
    SumGradients, SumOverExamples, SumPiecesOfRuns, SumPixelGradients, SumPositions, SumRuns,
    SumSquares, TermLoss, TermLossBackward, Transform, WeighKeys>;

/// Queues `kernel` for the indices below `count`, which is at least 1.
[[nodiscard]] cudaError_t launch(cudaStream_t stream, Index count, const Kernel& kernel);

}  // namespace lamina::cudnn
