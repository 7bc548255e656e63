// The CUDA runtime, and the launch of Lamina's own kernels.

#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "cudnn_helpers/kernels.hpp"
#include "tests/cudnn/stand_in/rules.hpp"

using stand_in::Call;
using stand_in::ledger;
using stand_in::require;
using stand_in::resolve;

namespace {

/// The second card exists only so that a program can have another one current.
constexpr int cards = 2;
thread_local int current_card = 0;
thread_local cudaError_t last_error = cudaSuccess;

/// A download reaches the host only when the stream is waited for.
struct Stream {
  std::vector<std::pair<void*, std::vector<char>>> downloads;
};

Stream& stream_of(cudaStream_t stream) { return *reinterpret_cast<Stream*>(stream); }

cudaError_t give(int* result, int value) {
  *result = value;
  return cudaSuccess;
}

void require_host(const void* address) {
  require(address != nullptr && !stand_in::is_on_card(address),
          "a card pointer where a host pointer belongs");
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) { return give(count, cards); }
cudaError_t cudaGetDevice(int* device) { return give(device, current_card); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, 0); }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error of the stand-in"; }

cudaError_t cudaSetDevice(int device) {
  require(device >= 0 && device < cards, "no such card");
  return give(&current_card, device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
  *prop = {};
  std::string_view("a stand-in for tests: no card, and not cuDNN's arithmetic")
      .copy(prop->name, sizeof(prop->name) - 1);
  prop->totalGlobalMem = stand_in::controls().capacity;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned int /*flags*/) {
  *stream = reinterpret_cast<cudaStream_t>(new Stream);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete &stream_of(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Call call(stream);
  for (const auto& [to, bytes] : std::exchange(stream_of(stream).downloads, {})) {
    std::memcpy(to, bytes.data(), bytes.size());
  }
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t size) {
  require(current_card == 0, "an allocation on the wrong card");
  *address = stand_in::allocate(size);
  return *address == nullptr ? last_error = cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  stand_in::release(address);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = stand_in::controls().capacity;
  *free = *total - ledger().bytes_in_use;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t count, cudaStream_t stream) {
  const Call call(stream);
  std::memset(resolve(address, count), value, count);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const Call call(stream);
  if (kind == cudaMemcpyHostToDevice) {
    require_host(src);
    std::memcpy(resolve(dst, count), src, count);
    ledger().bytes_uploaded += count;
  } else if (kind == cudaMemcpyDeviceToHost) {
    require_host(dst);
    const auto* bytes = static_cast<const char*>(resolve(src, count));
    stream_of(stream).downloads.emplace_back(dst, std::vector(bytes, bytes + count));
    ledger().bytes_downloaded += count;
  } else {
    require(kind == cudaMemcpyDeviceToDevice, "a copy must give its direction");
    stand_in::require_apart(dst, count, src, count);
    std::memcpy(resolve(dst, count), resolve(src, count), count);
  }
  return cudaSuccess;
}

namespace lamina::cudnn {

template <class T>
T& CardPointer<T>::operator[](Index position) const {
  require(address_ != nullptr, "a kernel follows a null pointer");
  return *stand_in::resolve_array(address_ + position, 1);
}

// Backwards, so that a kernel that relies on the order of its indices goes wrong.
cudaError_t launch(cudaStream_t stream, Index count, const Kernel& kernel) {
  const Call call(stream);
  require(count > 0, "an empty launch");
  std::visit(
      [&](const auto& body) {
        for (Index i = count - 1; i >= 0; --i) body(i);
      },
      kernel);
  return cudaSuccess;
}

}  // namespace lamina::cudnn
