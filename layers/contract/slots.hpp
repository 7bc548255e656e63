#pragma once

// How a helper divides the memory that it asks the plan for.

#include <algorithm>
#include <cstddef>

#include "core/device.hpp"

namespace lamina {

/// The size of one call's scratch memory.
struct ScratchBytes {
  std::size_t shared = 0;
  std::size_t per_worker = 0;

  /// Makes room for a pass that runs before or after those counted so far.
  void cover(const ScratchBytes& pass) {
    shared = std::max(shared, pass.shared);
    per_worker = std::max(per_worker, pass.per_worker);
  }
};

/// One call's scratch memory. A worker's part is at the same address in every step of a plan, so
/// it stays in the cache of that worker's core. Taking it over from a core that shares no cache
/// would cost a quarter of a small network's step.
struct Scratch {
  void* shared = nullptr;
  std::byte* workers = nullptr;
  std::size_t worker_stride = 0;
};

/// Throws InputError past the limit. It takes a double, which cannot have overflowed.
void check_scratch(double bytes);

/// A typed part of a helper's saved, prepared or shared scratch memory, in one or more copies.
template <class T>
class Slot {
 public:
  Slot() = default;
  /// Adds its size to `total_bytes`.
  Slot(std::size_t& total_bytes, Index count, Index copies = 1) : offset_(total_bytes) {
    check_scratch(static_cast<double>(total_bytes) +
                  static_cast<double>(count) * sizeof(T) * static_cast<double>(copies));
    stride_ = aligned(count * sizeof(T));
    total_bytes += stride_ * copies;
  }
  Slot(ScratchBytes& total_bytes, Index count, Index copies = 1)
      : Slot(total_bytes.shared, count, copies) {}

  [[nodiscard]] T* in(void* memory, Index copy = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(memory) + offset_ + stride_ * copy);
  }
  [[nodiscard]] T* in(const Scratch& scratch, Index copy = 0) const {
    return in(scratch.shared, copy);
  }

 private:
  std::size_t offset_ = 0;
  std::size_t stride_ = 0;
};

/// A typed part of each worker's own scratch memory.
template <class T>
class WorkerSlot {
 public:
  WorkerSlot() = default;
  WorkerSlot(ScratchBytes& total_bytes, Index count) : slot_(total_bytes.per_worker, count) {}

  [[nodiscard]] T* in(const Scratch& scratch, int worker) const {
    return slot_.in(scratch.workers + scratch.worker_stride * worker);
  }

 private:
  Slot<T> slot_;
};

}  // namespace lamina
