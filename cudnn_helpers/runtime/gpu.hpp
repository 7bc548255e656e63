#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/pixel_device.hpp"
#include "cudnn_helpers/kernels.hpp"
#include "cudnn_helpers/runtime/uploader.hpp"

namespace lamina::cudnn {

/// Work on another stream that may never end, because it waits for other processes.
class SideWork {
 public:
  /// Waits for it or aborts it. Freeing memory waits for every stream, so this comes first.
  virtual void settle() noexcept = 0;

 protected:
  ~SideWork() = default;
};

/// Makes our GPU the thread's current one, and then puts the program's own choice back.
class CurrentGpu {
 public:
  CurrentGpu();
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  int previous_ = 0;
};

/// The first GPU that CUDA_VISIBLE_DEVICES leaves visible. All work goes in order on one stream.
class Gpu final : public PixelDevice {
 public:
  /// Throws an Error that says why no GPU is usable.
  Gpu();

  /// The GPU's name, and the versions of the libraries.
  [[nodiscard]] const std::string& description() const { return description_; }
  /// For one convolution, to which cuDNN might otherwise give all the memory. It does not follow
  /// what is free, because then the choice of algorithm, and so the bits, would too.
  [[nodiscard]] std::size_t workspace_limit() const { return workspace_limit_; }
  /// Before compute 8.0, neither cuDNN nor cuBLAS multiplies that type.
  [[nodiscard]] bool multiplies_bfloat16() const;

  /// From `watch` to `forget`, the work is settled before any memory is freed.
  void watch(SideWork& work) const;
  void forget(SideWork& work) const noexcept;

  [[nodiscard]] void* allocate(std::size_t bytes) const override;
  void release(void* memory) const noexcept override;
  void fill(void* memory, unsigned char value, std::size_t bytes) const override;
  void copy(void* to, const void* from, std::size_t bytes) const override;
  void upload(void* to, const void* from, std::size_t bytes) const override;
  void download(void* to, const void* from, std::size_t bytes) const override;
  void synchronize() const override;
  void upload_pixels(void* to, DType dtype, std::span<const std::uint8_t> from) const override;
  void copy_pixels(void* to, DType dtype, const void* from, Index count) const override;

 private:
  friend class LockedQueue;

  mutable std::recursive_mutex mutex_;
  /// It is set while the thread that holds the lock captures a graph, and is otherwise null.
  mutable const StepState* captured_state_ = nullptr;
  mutable std::vector<SideWork*> side_work_;
  Stream stream_;
  std::unique_ptr<Uploader> uploader_;
  /// One piece of an upload, on its way to being scaled.
  Owned<void*, cudaFree> pixels_;
  Owned<void*, cudaFree> cublas_workspace_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasHandle_t, cublasDestroy> cublas_;
  std::string description_;
  std::size_t workspace_limit_ = 0;
};

/// The GPU's stream and library handles, locked for one thread. A cuDNN or cuBLAS handle serves one
/// thread at a time, so this is the only way to reach one. A thread may lock it again.
class LockedQueue {
 public:
  explicit LockedQueue(const Gpu& gpu) : gpu_(gpu), lock_(gpu.mutex_) {}

  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] cudaStream_t stream() const { return gpu_.stream_; }
  [[nodiscard]] cudnnHandle_t cudnn() const { return gpu_.cudnn_; }
  [[nodiscard]] cublasHandle_t cublas() const { return gpu_.cublas_; }
  void launch(Index count, const Kernel& kernel) const {
    check(cudnn::launch(gpu_.stream_, count, kernel), "launch a kernel");
  }

  /// Makes a graph of all that `queue_work` queues, and runs none of it.
  [[nodiscard]] ExecutableGraph capture(const StepState* state,
                                        const std::function<void()>& queue_work) const;
  /// During a capture, where kernels find what changes between steps. Otherwise null.
  [[nodiscard]] const StepState* captured_state() const { return gpu_.captured_state_; }

 private:
  const Gpu& gpu_;
  std::scoped_lock<std::recursive_mutex> lock_;
  CurrentGpu current_;
};

}  // namespace lamina::cudnn
