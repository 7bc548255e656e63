#pragma once

#include <cstdint>
#include <span>

#include <lamina/tensor.hpp>
#include "core/device.hpp"

namespace lamina {

/// A device that scales pixels itself, so that they travel to it as bytes. Both functions write
/// values of `dtype` in [0, 1], with the bits that `cast_values` gives on the host.
class PixelDevice : public Device {
 public:
  /// From the host. The host's memory may be reused once this returns.
  virtual void upload_pixels(void* to, DType dtype, std::span<const std::uint8_t> from) const = 0;
  /// Within the device.
  virtual void copy_pixels(void* to, DType dtype, const void* from, Index count) const = 0;
};

}  // namespace lamina
