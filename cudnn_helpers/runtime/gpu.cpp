#include "cudnn_helpers/runtime/gpu.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace lamina::cudnn {
namespace {

constexpr int our_gpu = 0;
/// This is what cuBLAS asks for on the newest GPUs. Without a workspace it would allocate one of
/// its own, which it may not do while a graph is captured.
constexpr std::size_t cublas_workspace_bytes = std::size_t{32} << 20;

/// cuDNN and cuBLAS both write 9.19.0 as 91900.
std::string dotted(std::size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

/// CUDA writes 13.0 as 13000.
std::string cuda_version(cudaError_t (*query)(int*)) {
  int version = 0;
  check(query(&version), "give its version");
  return fmt::format("{}.{}", version / 1000, version / 10 % 100);
}

std::string describe(const cudaDeviceProp& gpu, cublasHandle_t cublas) {
  int cublas_version = 0;
  check(cublasGetVersion(cublas, &cublas_version), "give its version");
  return fmt::format("{} (compute {}.{}, {}), cuDNN {}, cuBLAS {}, CUDA {}, driver for CUDA {}",
                     static_cast<const char*>(gpu.name), gpu.major, gpu.minor,
                     format_bytes(gpu.totalGlobalMem), dotted(cudnnGetVersion()),
                     dotted(cublas_version), cuda_version(cudaRuntimeGetVersion),
                     cuda_version(cudaDriverGetVersion));
}

void require_gpu() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  if (count == 0) throw Error("CUDA finds no GPU");
}

[[noreturn]] void fail_as_full(std::size_t bytes) {
  std::size_t free = 0;
  std::size_t total = 0;
  (void)cudaGetLastError();
  check(cudaMemGetInfo(&free, &total), "measure the GPU's memory");
  throw Error(
      fmt::format("out of GPU memory: {} are needed in one piece, and {} of {} are free; use a "
                  "smaller batch size or network, or the helpers \"cpu\"",
                  format_bytes(bytes), format_bytes(free), format_bytes(total)));
}

}  // namespace

// Selecting the GPU even if it is current also gives a new thread its context.
CurrentGpu::CurrentGpu() {
  check(cudaGetDevice(&previous_), "name the current GPU");
  check(cudaSetDevice(our_gpu), "select the GPU");
}

CurrentGpu::~CurrentGpu() {
  if (previous_ != our_gpu) (void)cudaSetDevice(previous_);
}

Gpu::Gpu() {
  require_gpu();
  const LockedQueue queue(*this);
  stream_ = make_stream();
  uploader_ = std::make_unique<Uploader>();
  pixels_ = {[](void** memory) { return cudaMalloc(memory, Uploader::piece_bytes); },
             "allocate memory for pixels"};
  cudnn_ = {cudnnCreate, "start"};
  cublas_ = {cublasCreate, "start"};
  check(cudnnSetStream(cudnn_, stream_), "take a stream");
  check(cublasSetStream(cublas_, stream_), "take a stream");
  // The workspace is set after the stream, because setting a stream discards it.
  cublas_workspace_ = {[](void** memory) { return cudaMalloc(memory, cublas_workspace_bytes); },
                       "allocate a workspace for cuBLAS"};
  check(cublasSetWorkspace(cublas_, cublas_workspace_, cublas_workspace_bytes), "take a workspace");
  check(cublasSetMathMode(cublas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "add in full precision");
  check(launch(stream_, 1, Idle{}), "run code built for this CMAKE_CUDA_ARCHITECTURES");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, our_gpu), "describe the GPU");
  description_ = describe(properties, cublas_);
  workspace_limit_ = std::max(std::size_t{1} << 30, properties.totalGlobalMem / 16);
}

bool Gpu::multiplies_bfloat16() const {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, our_gpu),
        "describe the GPU");
  return major >= 8;
}

void Gpu::watch(SideWork& work) const {
  const std::scoped_lock lock(mutex_);
  side_work_.push_back(&work);
}

void Gpu::forget(SideWork& work) const noexcept {
  const std::scoped_lock lock(mutex_);
  std::erase(side_work_, &work);
}

void* Gpu::allocate(std::size_t bytes) const {
  const LockedQueue queue(*this);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) fail_as_full(bytes);
  check(status, "allocate memory");
  return memory;
}

void Gpu::release(void* memory) const noexcept {
  try {
    const LockedQueue queue(*this);
    for (SideWork* work : side_work_) work->settle();
    synchronize();  // queued work may still use it
    check(cudaFree(memory), "free memory");
  } catch (const Error&) {
    // Either the GPU has failed, which the next call reports, or the program is ending.
    return;
  }
}

void Gpu::fill(void* memory, unsigned char value, std::size_t bytes) const {
  const LockedQueue queue(*this);
  check(cudaMemsetAsync(memory, value, bytes, stream_), "fill memory");
}

void Gpu::copy(void* to, const void* from, std::size_t bytes) const {
  const LockedQueue queue(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_), "copy on the GPU");
}

void Gpu::upload(void* to, const void* from, std::size_t bytes) const {
  const LockedQueue queue(*this);
  uploader_->upload(stream_, to, from, bytes);
}

void Gpu::upload_pixels(void* to, DType dtype, std::span<const std::uint8_t> from) const {
  const LockedQueue queue(*this);
  const Blocks pieces(std::ssize(from), Uploader::piece_bytes);
  for (Index i = 0; i < pieces.count(); ++i) {
    const Range piece = pieces[i];
    upload(pixels_, &from[piece.begin], piece.size());
    copy_pixels(static_cast<std::byte*>(to) + bytes_of(piece.begin, dtype), dtype, pixels_,
                piece.size());
  }
}

void Gpu::copy_pixels(void* to, DType dtype, const void* from, Index count) const {
  with_float_type(dtype, [&]<class T>() {
    LockedQueue(*this).launch(
        count, ScalePixels<T>{static_cast<const std::uint8_t*>(from), static_cast<T*>(to)});
  });
}

void Gpu::download(void* to, const void* from, std::size_t bytes) const {
  const LockedQueue queue(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_), "copy from the GPU");
  synchronize();
}

void Gpu::synchronize() const {
  const LockedQueue queue(*this);
  check(cudaStreamSynchronize(stream_), "finish its work");
}

ExecutableGraph LockedQueue::capture(const StepState* state,
                                     const std::function<void()>& queue_work) const {
  // In the default mode, another thread of the program could spoil the capture by allocating.
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "begin a capture");
  gpu_.captured_state_ = state;
  const auto end_capture = [&](cudaGraph_t* graph) {
    gpu_.captured_state_ = nullptr;
    return cudaStreamEndCapture(stream(), graph);
  };
  try {
    queue_work();
  } catch (...) {
    // Until the capture ends, the stream would swallow all work.
    cudaGraph_t partial = nullptr;
    if (end_capture(&partial) == cudaSuccess) (void)cudaGraphDestroy(partial);
    (void)cudaGetLastError();
    throw;
  }
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(end_capture, "end a capture");
  return {[&](cudaGraphExec_t* result) { return cudaGraphInstantiateWithFlags(result, graph, 0); },
          "make a graph executable"};
}

}  // namespace lamina::cudnn
