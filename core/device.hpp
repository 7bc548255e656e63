#pragma once

#include <cstddef>
#include <memory>

namespace lamina {

/// Every allocation, and every offset into an arena, is a multiple of this. It covers a cache line
/// and what GPU libraries ask for.
constexpr std::size_t memory_alignment = 256;

[[nodiscard]] constexpr std::size_t aligned(std::size_t bytes) {
  return (bytes + memory_alignment - 1) / memory_alignment * memory_alignment;
}

/// A place where values live: the host's memory, or a GPU's. Devices last as long as the program.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// Throws an Error that gives the size if there is no room.
  [[nodiscard]] virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const noexcept = 0;
  /// Sets every byte to `value`.
  virtual void fill(void* memory, unsigned char value, std::size_t bytes) const = 0;
  void zero(void* memory, std::size_t bytes) const { fill(memory, 0, bytes); }
  /// Within the device.
  virtual void copy(void* to, const void* from, std::size_t bytes) const = 0;
  /// From the host. The host's memory may be reused once this returns.
  virtual void upload(void* to, const void* from, std::size_t bytes) const = 0;
  /// To the host, after all earlier work on the device.
  virtual void download(void* to, const void* from, std::size_t bytes) const = 0;
  /// Waits for all earlier work on the device.
  virtual void synchronize() const = 0;
  /// How many more bytes there is room for, as far as it knows.
  [[nodiscard]] virtual std::size_t available() const { return static_cast<std::size_t>(-1); }
};

[[nodiscard]] const Device& host_device();

/// Owns uninitialised memory on a device.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Device& device, std::size_t bytes);

  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return memory_ ? bytes_ : 0; }

 private:
  struct Release {
    const Device* device;
    void operator()(std::byte* memory) const noexcept { device->release(memory); }
  };

  std::unique_ptr<std::byte, Release> memory_{nullptr, Release{nullptr}};
  std::size_t bytes_ = 0;
};

}  // namespace lamina
