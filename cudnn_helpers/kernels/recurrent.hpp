#pragma once

// What goes into cuDNN's recurrent calls, and what becomes of their final states.

#include <cstdint>

#include "cudnn_helpers/kernels/lengths.hpp"

namespace lamina::cudnn {

/// cuDNN's backward pass is reported to fail on a sequence with no steps. So an example that has
/// ended runs one step of its padding, and the other kernels here discard the result.
[[nodiscard]] LAMINA_HOST_DEVICE inline std::int32_t length_for_cudnn(Index length) {
  return length > 0 ? static_cast<std::int32_t>(length) : 1;
}

/// One index for each example.
struct ListLengths {
  GpuLengths lengths;
  GpuPointer<std::int32_t> list;

  LAMINA_HOST_DEVICE void operator()(Position n) const { list[n] = length_for_cudnn(lengths[n]); }
};

/// Copies values as `storage` would hold them, but in their own type. One index for each.
template <class T>
struct CopyRounded {
  GpuPointer<const T> from;
  GpuPointer<T> to;
  Storage storage;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    if (storage == Storage::full) {
      to[i] = from[i];
    } else if (storage == Storage::bfloat16) {
      to[i] = static_cast<float>(__nv_bfloat16(static_cast<float>(from[i])));
    } else {
      to[i] = static_cast<float>(__half(static_cast<float>(from[i])));
    }
  }
};

/// The shape of cuDNN's hidden states, and of an LSTM's cells.
struct StateShape {
  Position directions;
  Position batch;
  Position units;

  [[nodiscard]] LAMINA_HOST_DEVICE Position size() const { return directions * batch * units; }
  [[nodiscard]] LAMINA_HOST_DEVICE Position example_of(Position i) const {
    return i / units % batch;
  }
  /// Its place in an output of [batch, directions * units].
  [[nodiscard]] LAMINA_HOST_DEVICE Position in_output(Position i) const {
    return (example_of(i) * directions + i / units / batch) * units + i % units;
  }
};

/// Moves the carried state on, but for the examples that have ended. One index for each value.
template <class T>
struct CarryStates {
  StateShape shape;
  GpuLengths lengths;
  GpuPointer<const T> last;
  GpuPointer<T> carried;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    if (lengths[shape.example_of(i)] > 0) carried[i] = last[i];
  }
};

/// One index for each hidden value.
template <class T>
struct GiveLastStates {
  StateShape shape;
  GpuPointer<const T> last;
  Storage storage;
  Target y;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    store_one(y, storage, shape.in_output(i), last[i]);
  }
};

/// One index for each hidden value.
template <class T>
struct GiveLastStatesBackward {
  StateShape shape;
  GpuLengths lengths;
  Storage storage;
  Source dy;
  GpuPointer<T> gradient;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const bool has_run = lengths[shape.example_of(i)] > 0;
    gradient[i] = has_run ? load_one<T>(dy, storage, shape.in_output(i)) : 0;
  }
};

}  // namespace lamina::cudnn
