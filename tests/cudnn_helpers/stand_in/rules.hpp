#pragma once

// What the parts of the stand-in share: the GPU's memory, and the checks on every call.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string_view>

#include "tests/cudnn_helpers/stand_in/stand_in.hpp"

namespace stand_in {

[[noreturn]] void refuse(std::string_view rule);
inline void require(bool condition, std::string_view rule) {
  if (!condition) refuse(rule);
}

/// Gpu addresses are ones that the processor cannot follow, so a host access crashes. New memory
/// is full of NaN. Null if there is no room.
[[nodiscard]] void* allocate(std::size_t bytes);
void release(void* address);
[[nodiscard]] bool is_on_gpu(const void* address);
/// Where the bytes really are. Refuses all but an aligned range within one live allocation.
[[nodiscard]] void* resolve(const void* address, std::size_t bytes, std::size_t alignment = 1);
void require_apart(const void* written, std::size_t written_bytes, const void* read,
                   std::size_t read_bytes);

template <class T>
[[nodiscard]] T* resolve_array(const T* address, std::size_t count) {
  return static_cast<T*>(resolve(address, count * sizeof(T), sizeof(T)));
}

/// What a handle of cuDNN or cuBLAS points to.
struct Handle {
  cudaStream_t stream = nullptr;
  bool adds_in_full = false;
  bool has_workspace = false;
};

/// Lasts for one call that queues work. It refuses the default stream, a thread whose current
/// GPU is another, and two threads at once.
class LibraryCall {
 public:
  explicit LibraryCall(cudaStream_t stream);
  explicit LibraryCall(const void* handle);
  LibraryCall(const LibraryCall&) = delete;
  LibraryCall& operator=(const LibraryCall&) = delete;
  ~LibraryCall();
};

/// The factors of result = alpha * operation + beta * result. They are read as the libraries read
/// them, and a factor of the wrong type does not come out as 1.
[[nodiscard]] bool adds_to_result(const void* alpha, const void* beta, bool is_double);

/// What multiplies a result that this fault would spoil.
[[nodiscard]] inline double factor_of(PlantedFault fault) {
  return controls().fault == fault ? 1.1 : 1;
}

/// Keeps 10 bits of mantissa, as tensor cores do with float32 operands.
[[nodiscard]] double round_to_tf32(double value);

}  // namespace stand_in
