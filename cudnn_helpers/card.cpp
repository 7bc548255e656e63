#include "cudnn_helpers/card.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace lamina::cudnn {
namespace {

constexpr int our_card = 0;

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

std::string describe(cublasHandle_t cublas) {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, our_card), "describe the card");
  int cublas_version = 0;
  check(cublasGetVersion(cublas, &cublas_version), "give its version");
  return fmt::format("{} (compute {}.{}, {}), cuDNN {}, cuBLAS {}, CUDA {}, driver for CUDA {}",
                     static_cast<const char*>(card.name), card.major, card.minor,
                     format_bytes(card.totalGlobalMem), dotted(cudnnGetVersion()),
                     dotted(cublas_version), cuda_version(cudaRuntimeGetVersion),
                     cuda_version(cudaDriverGetVersion));
}

void require_card() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a card");
  if (count == 0) throw Error("CUDA finds no card");
}

// The default stream would make the program's other streams wait for ours.
cudaError_t create_stream(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
}

[[noreturn]] void fail_as_full(std::size_t bytes) {
  std::size_t free = 0;
  std::size_t total = 0;
  (void)cudaGetLastError();
  check(cudaMemGetInfo(&free, &total), "measure the card's memory");
  throw Error(
      fmt::format("out of card memory: {} are needed in one piece, and {} of {} are free; use a "
                  "smaller batch size or network, or the helpers \"cpu\"",
                  format_bytes(bytes), format_bytes(free), format_bytes(total)));
}

}  // namespace

// Selecting the card even if it is current also gives a new thread its context.
CurrentCard::CurrentCard() {
  check(cudaGetDevice(&previous_), "name the current card");
  check(cudaSetDevice(our_card), "select the card");
}

CurrentCard::~CurrentCard() {
  if (previous_ != our_card) (void)cudaSetDevice(previous_);
}

Card::Card() {
  require_card();
  const Turn turn(*this);
  stream_ = {create_stream, "create a stream"};
  cudnn_ = {cudnnCreate, "start"};
  cublas_ = {cublasCreate, "start"};
  check(cudnnSetStream(cudnn_, stream_), "take a stream");
  check(cublasSetStream(cublas_, stream_), "take a stream");
  check(launch(stream_, 1, Idle{}), "run code built for this CMAKE_CUDA_ARCHITECTURES");
  description_ = describe(cublas_);
}

void* Card::allocate(std::size_t bytes) const {
  const Turn turn(*this);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) fail_as_full(bytes);
  check(status, "allocate memory");
  return memory;
}

void Card::release(void* memory) const noexcept {
  try {
    const Turn turn(*this);
    synchronize();  // queued work may still use it
    check(cudaFree(memory), "free memory");
  } catch (const Error&) {
    // Either the card has failed, which the next call reports, or the program is ending.
    return;
  }
}

void Card::zero(void* memory, std::size_t bytes) const {
  const Turn turn(*this);
  check(cudaMemsetAsync(memory, 0, bytes, stream_), "clear memory");
}

void Card::copy(void* to, const void* from, std::size_t bytes) const {
  const Turn turn(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_), "copy on the card");
}

void Card::upload(void* to, const void* from, std::size_t bytes) const {
  const Turn turn(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_), "copy to the card");
  synchronize();  // if the caller's memory is pinned, it has not been read yet
}

void Card::download(void* to, const void* from, std::size_t bytes) const {
  const Turn turn(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_), "copy from the card");
  synchronize();
}

void Card::synchronize() const {
  const Turn turn(*this);
  check(cudaStreamSynchronize(stream_), "finish its work");
}

}  // namespace lamina::cudnn
