#pragma once

// Kernels that work on each value alone.

#include "cudnn_helpers/kernels/activations.hpp"
#include "cudnn_helpers/kernels/step_state.hpp"
#include "layers/builtin/dropout_mask.hpp"

namespace lamina::cudnn {

/// (x - centre) * scale + shift, with an entry of each for every channel. Any of them may be null.
template <class T>
struct ChannelMap {
  GpuPointer<const T> centre{};
  GpuPointer<const T> scale{};
  GpuPointer<const T> shift{};
  /// If it is not 0, each run of this many values has entries of its own, as an example may.
  Position segment = 0;

  [[nodiscard]] LAMINA_HOST_DEVICE Position entry_of(const Grid& grid, Position value) const {
    return grid.channel_of(value) + (segment == 0 ? 0 : value / segment * grid.channels);
  }

  [[nodiscard]] bool is_identity() const {
    return centre.is_null() && scale.is_null() && shift.is_null();
  }

  template <class P>
  LAMINA_HOST_DEVICE void apply(const Grid& grid, Position entry, typename P::Values& x) const {
    const auto centres = P::of_channels(grid, centre, entry);
    const auto scales = P::of_channels(grid, scale, entry, 1);
    const auto shifts = P::of_channels(grid, shift, entry);
    for (int j = 0; j < P::width; ++j) x[j] = (x[j] - centres[j]) * scales[j] + shifts[j];
  }
};

/// y = activation(map(x) + addend * addend_scale), which covers a bias, a factor, two norms in both
/// directions, a sum and an activation. One index for each pack. `y` may be either operand.
template <class T>
struct Transform {
  Grid grid;
  Source x;
  Target y;
  ChannelMap<T> map{};
  Source addend{};
  /// With entries as the map's.
  GpuPointer<const T> addend_scale{};
  Activation activation = Activation::identity;
  /// Takes the activation's input, unless it is null.
  Target kept{};

  template <class P>
  LAMINA_HOST_DEVICE void run(Position pack) const {
    const Position first = pack * P::width;
    auto values = P::load(grid, x, first);
    const auto addends = P::load(grid, addend, first);
    const Position entry = map.entry_of(grid, first);
    map.template apply<P>(grid, entry, values);
    const auto scales = P::of_channels(grid, addend_scale, entry, 1);
    for (int j = 0; j < P::width; ++j) values[j] += addends[j] * scales[j];
    if (!kept.is_null()) P::store(grid, kept, first, values);
    activate(activation, values);
    P::store(grid, y, first, values);
  }
};

/// The gradient of an activation's input. One index for each pack. `dx` may be `dy`.
template <class T>
struct ActivateBackward {
  Grid grid;
  Activation activation;
  Source kept;
  Source dy;
  Target dx;

  template <class P>
  LAMINA_HOST_DEVICE typename P::Values gradient_at(Position first) const {
    auto gradient = P::load(grid, dy, first);
    activate_backward(activation, P::load(grid, kept, first), gradient);
    if (!dx.is_null()) P::store(grid, dx, first, gradient);
    return gradient;
  }

  template <class P>
  LAMINA_HOST_DEVICE void run(Position pack) const {
    gradient_at<P>(pack * P::width);
  }
};

/// One index for each pack.
template <class T>
struct MultiplyValues {
  Grid grid;
  Source left;
  Source right;
  Target product;

  template <class P>
  LAMINA_HOST_DEVICE void run(Position pack) const {
    auto values = P::load(grid, left, pack * P::width);
    const auto factors = P::load(grid, right, pack * P::width);
    for (int j = 0; j < P::width; ++j) values[j] *= factors[j];
    P::store(grid, product, pack * P::width, values);
  }
};

/// Transposes each of a run of matrices, and changes their storage. One index for each value.
template <class T>
struct Convert {
  Source from;
  Storage from_storage;
  Target to;
  Storage to_storage;
  /// Of the matrices that are read. If either is 1, the order stays.
  Position rows = 1;
  Position columns = 1;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position line = i / rows;
    const Position source = (line / columns * rows + i % rows) * columns + line % columns;
    store_one(to, to_storage, i, load_one<T>(from, from_storage, source));
  }
};

/// One index for each value. It divides, as the host does, because a product would round otherwise.
template <class T>
struct ScalePixels {
  GpuPointer<const std::uint8_t> from;
  GpuPointer<T> to;

  LAMINA_HOST_DEVICE void operator()(Index i) const { to[i] = static_cast<T>(from[i]) / 255; }
};

/// One index for each value.
template <class T>
struct ApplyDropout {
  Grid grid;
  Source from;
  Target to;
  DropoutMask mask;
  Index iteration;
  /// The pixels of one example.
  Position area;
  /// A graph's arguments are fixed, so there the iteration comes from this state. Otherwise null.
  GpuPointer<const StepState> captured = nullptr;
  Index first_example = 0;
  bool is_sequence = false;
  Index first_step = 0;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Index now = captured.is_null() ? iteration : captured[0].iteration;
    const std::uint64_t key = mask.key(now, first_example + grid.pixel_of(i) / area);
    const Position pixel = grid.pixel_of(i) % area;
    const Position channel = grid.channel_of(i);
    const Index place =
        is_sequence ? (first_step + pixel) * grid.channels + channel : channel * area + pixel;
    const auto factor = static_cast<T>(mask.factor(key, place));
    store_one(to, grid.storage, i, load_one<T>(from, grid.storage, i) * factor);
  }
};

}  // namespace lamina::cudnn
