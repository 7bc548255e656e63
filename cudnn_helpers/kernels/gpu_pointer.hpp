#pragma once

#include "core/random.hpp"

namespace lamina::cudnn {

/// An address on the GPU, which only a kernel may follow.
template <class T>
class GpuPointer {
 public:
  GpuPointer(T* address) : address_(address) {}

  [[nodiscard]] LAMINA_HOST_DEVICE bool is_null() const { return address_ == nullptr; }
  /// Defined beside `launch`.
  LAMINA_HOST_DEVICE T& operator[](Index position) const;

 private:
  T* address_;
};

}  // namespace lamina::cudnn
