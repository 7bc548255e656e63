#pragma once

#include "core/random.hpp"

namespace lamina::cudnn {

/// An address on the GPU, which only a kernel may follow.
template <class T>
class GpuPointer {
 public:
  LAMINA_HOST_DEVICE GpuPointer(T* address = nullptr) : address_(address) {}

  [[nodiscard]] LAMINA_HOST_DEVICE bool is_null() const { return address_ == nullptr; }
  /// Defined beside `launch`.
  LAMINA_HOST_DEVICE T& operator[](Index position) const;

  /// The same memory as an array of another type.
  template <class Other>
  [[nodiscard]] LAMINA_HOST_DEVICE GpuPointer<Other> as() const {
    return reinterpret_cast<Other*>(address_);
  }

 private:
  T* address_;
};

}  // namespace lamina::cudnn
