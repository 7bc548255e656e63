// The CUDA runtime's GPUs, memory and copies.

#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/cudnn_helpers/stand_in/streams.hpp"

using namespace stand_in;

namespace {

/// The second GPU exists only so that a program can have another one current.
constexpr int gpus = 2;
thread_local int current_gpu = 0;
thread_local cudaError_t last_error = cudaSuccess;

/// The host memory that a GPU may reach on its own. It is safe from many threads.
class PinnedMemory {
 public:
  void* allocate(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    std::vector<char> block(bytes);
    char* start = block.data();
    blocks_.emplace(start, std::move(block));
    return start;
  }

  void release(void* address) {
    const std::scoped_lock lock(mutex_);
    require(blocks_.erase(static_cast<char*>(address)) == 1, "freeing memory that is not pinned");
  }

  [[nodiscard]] bool holds(const void* address, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto* first = static_cast<const char*>(address);
    const auto below = blocks_.lower_bound(first);
    return below != blocks_.end() &&
           std::less_equal<>()(first + bytes, below->first + below->second.size());
  }

 private:
  std::mutex mutex_;
  std::map<const char*, std::vector<char>, std::greater<>> blocks_;
};

PinnedMemory& pinned() {
  static auto* const memory = new PinnedMemory;  // outlives static networks
  return *memory;
}

cudaError_t give(int* result, int value) {
  *result = value;
  return cudaSuccess;
}

void require_host(const void* address) {
  require(address != nullptr && !is_on_gpu(address), "a GPU pointer where a host pointer belongs");
}

void upload(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  require_host(from);
  const auto copy = [=] {
    std::memcpy(resolve(to, bytes), from, bytes);
    ledger().bytes_uploaded += bytes;
  };
  if (!pinned().holds(from, bytes)) {
    forbid_during_capture("a copy from memory that is not pinned");
    return submit(stream, copy);
  }
  // The copy may start now and end late, so until then its target is of no use to other streams.
  if (is_idle(stream)) std::memset(resolve(to, bytes), 0xff, bytes);
  defer(stream, [=] {
    require(pinned().holds(from, bytes), "pinned memory that was freed");
    copy();
  });
}

/// Unless it is pinned, the host's memory changes only when the stream is waited for.
void download(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  require_host(to);
  if (pinned().holds(to, bytes)) {
    return defer(stream, [=] {
      require(pinned().holds(to, bytes), "pinned memory that was freed");
      std::memcpy(to, resolve(from, bytes), bytes);
      ledger().bytes_downloaded += bytes;
    });
  }
  forbid_during_capture("a copy to memory that is not pinned");
  submit(stream, [=] {
    const auto* first = static_cast<const char*>(resolve(from, bytes));
    after_synchronizing(stream, [=, copy = std::vector(first, first + bytes)] {
      std::memcpy(to, copy.data(), bytes);
    });
    ledger().bytes_downloaded += bytes;
  });
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) { return give(count, gpus); }
cudaError_t cudaGetDevice(int* device) { return give(device, current_gpu); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, 0); }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error of the stand-in"; }

cudaError_t cudaSetDevice(int device) {
  require(device >= 0 && device < gpus, "no such GPU");
  return give(&current_gpu, device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
  *prop = {};
  std::string_view("a stand-in for tests: no GPU, and not cuDNN's arithmetic")
      .copy(prop->name, sizeof(prop->name) - 1);
  prop->major = controls().compute_major;
  prop->totalGlobalMem = controls().capacity;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int /*device*/) {
  require(attr == cudaDevAttrComputeCapabilityMajor, "an attribute that it lacks");
  return give(value, controls().compute_major);
}

cudaError_t cudaMalloc(void** address, size_t size) {
  forbid_during_capture("an allocation");
  require(current_gpu == 0, "an allocation on the wrong GPU");
  *address = allocate(size);
  return *address == nullptr ? last_error = cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  forbid_during_capture("freeing memory");
  require(ledger().hanging_sums == 0, "freeing memory, which would wait for a sum forever");
  release(address);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** address, size_t size) {
  forbid_during_capture("an allocation");
  *address = pinned().allocate(size);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  forbid_during_capture("freeing memory");
  pinned().release(address);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = controls().capacity;
  *free = *total - ledger().bytes_in_use;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t count, cudaStream_t stream) {
  submit(stream, [=] { std::memset(resolve(address, count), value, count); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind == cudaMemcpyHostToDevice) {
    upload(dst, src, count, stream);
  } else if (kind == cudaMemcpyDeviceToHost) {
    download(dst, src, count, stream);
  } else {
    require(kind == cudaMemcpyDeviceToDevice, "a copy must give its direction");
    require_apart(dst, count, src, count);
    submit(stream, [=] { std::memcpy(resolve(dst, count), resolve(src, count), count); });
  }
  return cudaSuccess;
}
