#include "core/device.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include <lamina/error.hpp>
#include "core/machine.hpp"
#include "core/text.hpp"

namespace lamina {
namespace {

class Host final : public Device {
 public:
  [[nodiscard]] void* allocate(std::size_t bytes) const override {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const bool large = bytes >= huge_page;
    void* memory = nullptr;
    if (posix_memalign(&memory, large ? huge_page : memory_alignment, bytes) != 0) {
      throw Error(fmt::format(
          "out of memory: {} are needed in one piece; use a smaller batch size or network",
          format_bytes(bytes)));
    }
    // Kernels stride across many 4 KiB pages at once. The advice is optional, so it may fail.
    if (large) madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }
  void release(void* memory) const noexcept override { std::free(memory); }
  void fill(void* memory, unsigned char value, std::size_t bytes) const override {
    std::memset(memory, value, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }
  void upload(void* to, const void* from, std::size_t bytes) const override {
    copy(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) const override {
    copy(to, from, bytes);
  }
  void synchronize() const override {}
  [[nodiscard]] std::size_t available() const override { return available_memory(); }
};

}  // namespace

const Device& host_device() {
  static const Host host;
  return host;
}

Buffer::Buffer(const Device& device, std::size_t bytes)
    : memory_(bytes == 0 ? nullptr : static_cast<std::byte*>(device.allocate(bytes)),
              Release{&device}),
      bytes_(bytes) {}

}  // namespace lamina
