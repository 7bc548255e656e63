#pragma once

// Moves a picture and its mask or target alike.

#include <optional>

#include "loaders/images/picture.hpp"

namespace lamina {

/// A picture is interpolated, and is black beyond its edges. A mask takes the nearest pixel, so
/// that classes never mix, and is unlabelled there.
enum class Content { picture, mask };

/// How a prepared picture became a network's input, in the order of the steps.
struct Placement {
  /// Of the prepared picture.
  Extent whole{};
  /// It may reach past that.
  Region crop{};
  /// Of the input, in whose pixels the rest is measured.
  Extent size{};
  bool is_upside_down = false;
  /// In radians.
  double angle = 0;
  Index down = 0;
  Index right = 0;
  bool is_mirrored = false;
  std::optional<Region> erased{};
};

/// The same part of a picture of another size.
[[nodiscard]] Region in_proportion(const Region& region, Extent from, Extent to);

// Each of these takes a picture at any scale.

[[nodiscard]] Picture cropped(const Picture& picture, const Placement& placement, Extent size,
                              Content content);
/// Upside down and by the angle.
[[nodiscard]] Picture turned(Picture picture, const Placement& placement, Content content);
/// All the steps. What is erased is unlabelled in a mask, but a target keeps it.
[[nodiscard]] Picture placed(const Picture& picture, const Placement& placement, Extent size,
                             Content content);

/// The whole of a mask, at another size.
[[nodiscard]] Picture resized_mask(const Picture& mask, Extent size);

}  // namespace lamina
