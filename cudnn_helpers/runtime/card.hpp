#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "core/device.hpp"
#include "cudnn_helpers/kernels.hpp"
#include "cudnn_helpers/runtime/owned.hpp"

namespace lamina::cudnn {

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using ExecutableGraph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// On the current card.
[[nodiscard]] Stream make_stream();

/// Makes our card the thread's current one, and then puts the program's own choice back.
class CurrentCard {
 public:
  CurrentCard();
  CurrentCard(const CurrentCard&) = delete;
  CurrentCard& operator=(const CurrentCard&) = delete;
  ~CurrentCard();

 private:
  int previous_ = 0;
};

/// The first card that CUDA_VISIBLE_DEVICES leaves visible. All work goes in order on one stream.
class Card final : public Device {
 public:
  /// Throws an Error that says why no card is usable.
  Card();

  /// Its name, and the versions of the libraries.
  [[nodiscard]] const std::string& description() const { return description_; }

  [[nodiscard]] void* allocate(std::size_t bytes) const override;
  void release(void* memory) const noexcept override;
  void fill(void* memory, unsigned char value, std::size_t bytes) const override;
  void copy(void* to, const void* from, std::size_t bytes) const override;
  void upload(void* to, const void* from, std::size_t bytes) const override;
  void download(void* to, const void* from, std::size_t bytes) const override;
  void synchronize() const override;

 private:
  friend class Turn;

  mutable std::recursive_mutex mutex_;
  /// Not null while the thread whose turn it is captures a graph.
  mutable const StepState* captured_state_ = nullptr;
  Stream stream_;
  Owned<void*, cudaFree> cublas_workspace_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasHandle_t, cublasDestroy> cublas_;
  std::string description_;
};

/// One thread's turn to queue work. A handle serves one thread at a time, so this is the only way
/// to reach one. Turns may nest.
class Turn {
 public:
  explicit Turn(const Card& card) : card_(card), lock_(card.mutex_) {}

  [[nodiscard]] const Card& card() const { return card_; }
  [[nodiscard]] cudaStream_t stream() const { return card_.stream_; }
  [[nodiscard]] cudnnHandle_t cudnn() const { return card_.cudnn_; }
  [[nodiscard]] cublasHandle_t cublas() const { return card_.cublas_; }
  void launch(Index count, const Kernel& kernel) const {
    check(cudnn::launch(card_.stream_, count, kernel), "launch a kernel");
  }

  /// Makes a graph of all that `queue_work` queues, and runs none of it.
  [[nodiscard]] ExecutableGraph capture(const StepState* state,
                                        const std::function<void()>& queue_work) const;
  /// During a capture, where kernels find what changes between steps. Otherwise null.
  [[nodiscard]] const StepState* captured_state() const { return card_.captured_state_; }

 private:
  const Card& card_;
  std::scoped_lock<std::recursive_mutex> lock_;
  CurrentCard current_;
};

}  // namespace lamina::cudnn
