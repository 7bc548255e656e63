// The only file that nvcc compiles.

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cudnn_helpers/kernels.hpp"

namespace lamina::cudnn {

template <class T>
LAMINA_HOST_DEVICE T& GpuPointer<T>::operator[](Index position) const {
  return address_[position];
}

namespace {

constexpr Index threads_per_block = 256;
/// This many blocks fill any GPU. In a larger launch, each thread takes several indices.
constexpr Index most_blocks = Index{1} << 16;

template <class Body>
__global__ void for_each_index(Index count, Body body) {
  const Index stride = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

// Unlike the <<< >>> syntax, this call returns its own status, and not some earlier one.
template <class Body>
cudaError_t launch_body(cudaStream_t stream, Index count, Body body) {
  const auto blocks =
      static_cast<unsigned>(std::min(ceil_div(count, threads_per_block), most_blocks));
  void* arguments[] = {&count, &body};
  return cudaLaunchKernel(for_each_index<Body>, dim3(blocks), dim3(threads_per_block), arguments, 0,
                          stream);
}

}  // namespace

cudaError_t launch(cudaStream_t stream, Index count, const Kernel& kernel) {
  return std::visit([&](const auto& body) { return launch_body(stream, count, body); }, kernel);
}

}  // namespace lamina::cudnn
