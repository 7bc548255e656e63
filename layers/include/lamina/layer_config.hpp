#pragma once

#include <any>
#include <concepts>
#include <string_view>
#include <utility>

#include <lamina/shape.hpp>

namespace lamina {

/// `softmax` runs over the channels of each pixel. `leaky_relu` has a slope of 0.01, and `gelu` is
/// the exact one, with erf. `hard_sigmoid` is relu6(x + 3) / 6, and `hard_swish` is x times that.
enum class Activation {
  identity,
  relu,
  elu,
  tanh,
  sigmoid,
  softmax,
  relu6,
  leaky_relu,
  selu,
  gelu,
  swish,
  softplus,
  hard_sigmoid,
  hard_swish
};

/// Normal, with variance 2 / (fan_in + fan_out) or 2 / fan_in.
enum class WeightInit { xavier, he };

enum class PoolMode { max, avg };

/// In `training`, dropout drops and batch norm uses the batch's own statistics.
enum class Mode { inference, training };

/// What a layer uses for the settings that it leaves unset.
struct Defaults {
  /// Reaches convolutions, `dense` and `activation` layers only.
  Activation activation = Activation::identity;
  WeightInit weight_init = WeightInit::xavier;
  double bias_init = 0;
  double l1 = 0;
  double l2 = 0;
  double weight_decay = 0;
};

/// Written as `3` or as `{rows, columns}`.
struct Size2D {
  constexpr Size2D(Index both = 0) : rows(both), columns(both) {}
  constexpr Size2D(Index down, Index across) : rows(down), columns(across) {}

  Index rows;
  Index columns;
};

/// Written as `1`, as `{rows, columns}` or as `Padding::same()`.
struct Padding {
  constexpr Padding(Index both = 0) : size(both) {}
  constexpr Padding(Index rows, Index columns) : size(rows, columns) {}

  /// Gives ceil(input / stride) outputs. An odd cell goes to the bottom or the right.
  [[nodiscard]] static constexpr Padding same() {
    Padding padding(0);
    padding.is_same = true;
    return padding;
  }

  Size2D size;
  bool is_same = false;
};

/// Rows and columns around an image. Written as `1`, as `{rows, columns}` for both sides alike, or
/// as `{top, bottom, left, right}`.
struct Margins {
  constexpr Margins(Index all = 0) : Margins(all, all) {}
  constexpr Margins(Index rows, Index columns) : Margins(rows, rows, columns, columns) {}
  constexpr Margins(Index above, Index below, Index before, Index after)
      : top(above), bottom(below), left(before), right(after) {}

  Index top;
  Index bottom;
  Index left;
  Index right;
};

/// Along a sequence. Written as `1`, as `Padding1D::same()` or as `Padding1D::causal()`.
struct Padding1D {
  enum class Kind { both_ends, same, causal };

  constexpr Padding1D(Index at_each_end = 0) : size(at_each_end) {}

  /// Pads dilation * (kernel - 1) steps, at any length and stride. An odd one goes to the end.
  [[nodiscard]] static constexpr Padding1D same() { return {Kind::same, 0}; }
  /// As many, all at the start, so that no output depends on a later step.
  [[nodiscard]] static constexpr Padding1D causal() { return {Kind::causal, 0}; }

  Kind kind = Kind::both_ends;
  Index size;

 private:
  constexpr Padding1D(Kind how, Index steps) : kind(how), size(steps) {}
};

/// What a recurrent layer gives: its state at each step, or only each direction's final one.
enum class Keep { sequence, last };

/// A struct that describes a layer, such as Conv2D. `type` is its name in JSON.
template <class T>
concept LayerSettings = requires {
  { *&T::type } -> std::same_as<const std::string_view&>;
};

/// Holds the settings of a layer of any type.
class LayerConfig {
 public:
  LayerConfig() = default;
  template <LayerSettings T>
  LayerConfig(T settings) : type_(T::type), settings_(std::move(settings)) {}

  [[nodiscard]] std::string_view type() const { return type_; }
  /// Null unless the layer is a T.
  template <LayerSettings T>
  [[nodiscard]] const T* get_if() const {
    return std::any_cast<T>(&settings_);
  }
  template <LayerSettings T>
  [[nodiscard]] T* get_if() {
    return std::any_cast<T>(&settings_);
  }

 private:
  std::string_view type_;
  std::any settings_;
};

}  // namespace lamina
