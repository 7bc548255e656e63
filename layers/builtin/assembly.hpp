#pragma once

// Layers whose output is their inputs side by side.

#include <vector>

#include "layers/contract/layer.hpp"

namespace lamina {

/// A position in an image, or its sizes. Flat features are channels of one pixel.
struct Coordinates {
  Index channel = 0;
  Index row = 0;
  Index column = 0;
};

[[nodiscard]] inline Coordinates sizes_of(const Shape& example) {
  if (is_sequence(example)) return {example[0], 1, example[1]};
  return example.rank() == 3 ? Coordinates{example[0], example[1], example[2]}
                             : Coordinates{example[0], 1, 1};
}

/// Where each input of a resolved layer starts in the output. Inputs fill the output as text fills
/// a page: from left to right, then from top to bottom, and then channel by channel.
[[nodiscard]] std::vector<Coordinates> corners_of(const Layer& layer);

[[nodiscard]] HelperChoice make_reference_assembly(const HelperRequest& request);

}  // namespace lamina
