// The only file that nvcc compiles.

#include <cub/util_ptx.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "core/arithmetic.hpp"
#include "cudnn_helpers/kernels.hpp"

namespace lamina::cudnn {

template <class T>
LAMINA_HOST_DEVICE T& GpuPointer<T>::operator[](Index position) const {
  return address_[position];
}

namespace {

constexpr Position block_threads = 256;
constexpr Position block_warps = block_threads / warp_lanes;

__device__ Index thread_index() { return Index{blockIdx.x} * block_threads + threadIdx.x; }

/// Only the warp's first lane gets it.
template <class Partial>
__device__ Partial warp_total(const Partial& partial) {
  using Reduce = cub::WarpReduce<Partial, warp_lanes>;
  __shared__ typename Reduce::TempStorage storage[block_warps];
  return Reduce(storage[threadIdx.x / warp_lanes])
      .Reduce(partial, [](const Partial& left, const Partial& right) { return left + right; });
}

template <class Body>
__global__ void run_plain(Index count, Body body) {
  if (thread_index() < count) body(thread_index());
}

template <class Body, class P>
__global__ void run_packed(Index count, Body body) {
  if (thread_index() < count) body.template run<P>(thread_index());
}

template <class Body>
__global__ void run_warp_sum(Index count, Body body) {
  constexpr unsigned all_lanes = ~0U;
  const Index index = thread_index() / warp_lanes;
  const Position lane = threadIdx.x % warp_lanes;
  if (index >= count) return;
  const auto total = warp_total(body.partial(index, lane));
  body.finish(index, lane, cub::ShuffleIndex<warp_lanes>(total, 0, all_lanes));
}

/// Neighbouring threads must read neighbouring memory. With the channels last, that belongs to
/// different indices, so the partial sums change threads before a warp adds them up.
template <class Body, class P>
__global__ void __launch_bounds__(block_threads) run_column_sum(Index count, Body body) {
  using Partial = decltype(body.template partial<P>(0, 0));
  __shared__ Partial partials[block_warps][warp_lanes];
  const Position first = blockIdx.x * block_warps;
  const Position warp = threadIdx.x / warp_lanes;
  const Position lane = threadIdx.x % warp_lanes;
  const Position for_warp = body.grid.is_planar() ? warp : threadIdx.x % block_warps;
  const Position for_lane = body.grid.is_planar() ? lane : threadIdx.x / block_warps;
  if (first + for_warp < count) {
    partials[for_warp][for_lane] = body.template partial<P>(first + for_warp, for_lane);
  }
  __syncthreads();
  if (first + warp >= count) return;
  const Partial total = warp_total(partials[warp][lane]);
  if (lane == 0) body.finish(first + warp, total);
}

template <class Body>
struct Launcher {
  cudaStream_t stream;
  Index count;
  const Body& body;

  // Unlike the <<< >>> syntax, this call returns its own status, and not some earlier one.
  cudaError_t start(void (*kernel)(Index, Body), Index indices_per_block) const {
    const void* arguments[] = {&count, &body};
    return cudaLaunchKernel(kernel, dim3(ceil_div(count, indices_per_block)), dim3(block_threads),
                            const_cast<void**>(arguments), 0, stream);
  }

  template <class P>
  cudaError_t operator()() const {
    if constexpr (ColumnSumKernel<Body>) {
      return start(run_column_sum<Body, P>, block_warps);
    } else {
      return start(run_packed<Body, P>, block_threads);
    }
  }
};

template <class Body>
cudaError_t launch_body(cudaStream_t stream, Index count, const Body& body) {
  const Launcher<Body> launcher{stream, count, body};
  if constexpr (PlainKernel<Body>) {
    return launcher.start(run_plain<Body>, block_threads);
  } else if constexpr (WarpSumKernel<Body>) {
    return launcher.start(run_warp_sum<Body>, block_warps);
  } else {
    return with_packing_of(body, launcher);
  }
}

}  // namespace

cudaError_t launch(cudaStream_t stream, Index count, const Kernel& kernel) {
  return std::visit([&](const auto& body) { return launch_body(stream, count, body); }, kernel);
}

}  // namespace lamina::cudnn
