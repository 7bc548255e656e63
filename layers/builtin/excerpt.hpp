#pragma once

// Layers whose output is a box cut from their input: crop2d, slice, and pad2d, whose box reaches
// past the edges.

#include <lamina/layers/pad2d.hpp>
#include "layers/builtin/assembly.hpp"

namespace lamina {

/// The geometry of such a layer. The box has the sizes of its output.
struct Excerpt {
  /// Where the box starts in the input. Only the row and the column may be negative.
  Coordinates corner;
  PadMode outside = PadMode::zeros;
};

[[nodiscard]] inline const Excerpt& excerpt_of(const Layer& layer) {
  return std::any_cast<const Excerpt&>(layer.geometry);
}

[[nodiscard]] HelperChoice make_reference_excerpt(const HelperRequest& request);

void transfer(const Field& field, Margins& margins);

}  // namespace lamina
