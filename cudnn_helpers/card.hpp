#pragma once

#include <mutex>
#include <string>

#include "core/device.hpp"
#include "cudnn_helpers/kernels.hpp"
#include "cudnn_helpers/owned.hpp"

namespace lamina::cudnn {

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
  void zero(void* memory, std::size_t bytes) const override;
  void copy(void* to, const void* from, std::size_t bytes) const override;
  void upload(void* to, const void* from, std::size_t bytes) const override;
  void download(void* to, const void* from, std::size_t bytes) const override;
  void synchronize() const override;

 private:
  friend class Turn;

  mutable std::recursive_mutex mutex_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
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
  [[nodiscard]] cudnnHandle_t cudnn() const { return card_.cudnn_; }
  [[nodiscard]] cublasHandle_t cublas() const { return card_.cublas_; }
  void launch(Index count, const Kernel& kernel) const {
    check(cudnn::launch(card_.stream_, count, kernel), "launch a kernel");
  }

 private:
  const Card& card_;
  std::scoped_lock<std::recursive_mutex> lock_;
  CurrentCard current_;
};

}  // namespace lamina::cudnn
