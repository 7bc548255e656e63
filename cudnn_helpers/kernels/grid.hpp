#pragma once

// How kernels see a batch, in either layout and any storage.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <type_traits>

#include "core/layout.hpp"
#include "cudnn_helpers/kernels/gpu_pointer.hpp"

namespace lamina::cudnn {

/// A position in a tensor. A GPU divides 32 bits several times as fast as 64.
using Position = unsigned;

/// The threads that share a sum.
inline constexpr Position warp_lanes = 32;

/// The address of values whose type a Grid's storage gives.
template <class Byte>
struct StoredPointer : GpuPointer<Byte> {
  using Void = std::conditional_t<std::is_const_v<Byte>, const void, void>;
  StoredPointer(Void* address = nullptr) : GpuPointer<Byte>(static_cast<Byte*>(address)) {}
  /// From a Target to a Source.
  template <class Other>
  StoredPointer(StoredPointer<Other> other) : GpuPointer<Byte>(other.template as<Byte>()) {}
};
using Source = StoredPointer<const std::byte>;
using Target = StoredPointer<std::byte>;

/// A batch as [outer, channels, inner]. Channels-last and flat features have an `inner` of 1.
struct Grid {
  Position outer;
  Position channels;
  Position inner;
  Storage storage;
  /// How many neighbouring values a thread takes at once. It is 1, or else fills 16 bytes, which is
  /// what it takes to reach the memory's bandwidth. A pack never straddles the last axis.
  Position width = 1;

  [[nodiscard]] LAMINA_HOST_DEVICE Position size() const { return outer * channels * inner; }
  [[nodiscard]] LAMINA_HOST_DEVICE Position packs() const { return size() / width; }
  /// The pixels of all examples.
  [[nodiscard]] LAMINA_HOST_DEVICE Position pixels() const { return outer * inner; }
  [[nodiscard]] LAMINA_HOST_DEVICE bool is_planar() const { return inner > 1; }
  [[nodiscard]] LAMINA_HOST_DEVICE Position channel_of(Position value) const {
    return (is_planar() ? value / inner : value) % channels;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position pixel_of(Position value) const {
    if (!is_planar()) return value / channels;
    return value / (channels * inner) * inner + value % inner;
  }
  /// That of value j of the pack that starts at `first`.
  [[nodiscard]] LAMINA_HOST_DEVICE Position pixel_in_pack(Position first, int j) const {
    return pixel_of(first) + (is_planar() ? j : 0);
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position at(Position pixel, Position channel) const {
    if (!is_planar()) return pixel * channels + channel;
    return (pixel / inner * channels + channel) * inner + pixel % inner;
  }
};

template <class T, int Width>
struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Pack {
  T values[Width];

  LAMINA_HOST_DEVICE T& operator[](int i) { return values[i]; }
  LAMINA_HOST_DEVICE const T& operator[](int i) const { return values[i]; }
};

template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T load_one(Source from, Storage storage, Position i) {
  if (storage == Storage::full) return from.as<const T>()[i];
  if (storage == Storage::bfloat16) return static_cast<float>(from.as<const __nv_bfloat16>()[i]);
  return static_cast<float>(from.as<const __half>()[i]);
}

template <class T>
LAMINA_HOST_DEVICE void store_one(Target to, Storage storage, Position i, T value) {
  if (storage == Storage::full) {
    to.as<T>()[i] = value;
  } else if (storage == Storage::bfloat16) {
    to.as<__nv_bfloat16>()[i] = static_cast<float>(value);
  } else {
    to.as<__half>()[i] = static_cast<float>(value);
  }
}

/// Reads and writes a grid's packs as values of type T. Single values serve every storage, and then
/// `Stored` is T.
template <class T, class Stored, int Width>
struct Packing {
  static constexpr int width = Width;
  using Values = Pack<T, Width>;
  /// Long sums of full values need double. Half values come too fast for that, and are too coarse.
  using Sum = std::conditional_t<std::is_same_v<T, Stored>, double, float>;

  /// Zeros if `from` is null, so that a kernel can start all its loads before it waits for one.
  [[nodiscard]] LAMINA_HOST_DEVICE static Values load(const Grid& grid, Source from,
                                                      Position first) {
    Values values{};
    if constexpr (Width == 1) {
      if (!from.is_null()) values[0] = load_one<T>(from, grid.storage, first);
    } else {
      using Words = Pack<unsigned, 4>;
      Words words{};
      if (!from.is_null()) words = from.as<const Words>()[first / Width];
      Pack<Stored, Width> stored;
      memcpy(static_cast<void*>(&stored), &words, sizeof(stored));
      for (int j = 0; j < Width; ++j) values[j] = static_cast<T>(stored[j]);
    }
    return values;
  }

  LAMINA_HOST_DEVICE static void store(const Grid& grid, Target to, Position first,
                                       const Values& values) {
    if constexpr (Width == 1) {
      store_one(to, grid.storage, first, values[0]);
    } else {
      using Words = Pack<unsigned, 4>;
      Pack<Stored, Width> stored;
      for (int j = 0; j < Width; ++j) stored[j] = values[j];
      Words words;
      memcpy(&words, static_cast<const void*>(&stored), sizeof(words));
      to.as<Words>()[first / Width] = words;
    }
  }

  /// For each value of a pack that starts in `channel`, its channel's entry of `table`.
  [[nodiscard]] LAMINA_HOST_DEVICE static Values of_channels(const Grid& grid,
                                                             GpuPointer<const T> table,
                                                             Position channel, T fallback = 0) {
    if (!table.is_null() && !grid.is_planar()) {
      return table.template as<const Values>()[channel / Width];
    }
    const T entry = table.is_null() ? fallback : table[channel];
    Values values;
    for (int j = 0; j < Width; ++j) values[j] = entry;
    return values;
  }
};

/// Calls `function.operator()<P>()` with the Packing that suits the grid.
template <class T, class Function>
auto with_packing(const Grid& grid, const Function& function) {
  if constexpr (std::is_same_v<T, float>) {
    if (grid.width > 1) {
      switch (grid.storage) {
        case Storage::full: return function.template operator()<Packing<T, float, 4>>();
        case Storage::bfloat16: return function.template operator()<Packing<T, __nv_bfloat16, 8>>();
        case Storage::float16: return function.template operator()<Packing<T, __half, 8>>();
      }
    }
  }
  return function.template operator()<Packing<T, T, 1>>();
}

}  // namespace lamina::cudnn
