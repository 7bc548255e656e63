#pragma once

// Grad-CAM (Selvaraju and others, 2017): where in a picture a network finds a class.

#include <optional>
#include <string>

#include <lamina/network.hpp>
#include "loaders/images/picture.hpp"

namespace lamina {

struct HeatMap {
  /// The class, or the output of a regression, that it is of.
  Index id = 0;
  /// [rows, columns] in float32, from 0 to 1. It is all 0 if nothing speaks for the class.
  Tensor values{};
};

/// The layers after the chosen one are copied into a small network of their own. So the gradient
/// goes back no further than it must, and the model may be frozen.
class GradCam {
 public:
  /// It refers to the model. Throws InputError unless that gives classes or numbers for a whole
  /// picture, by way of maps of features or a vision transformer's patches.
  explicit GradCam(const MultiLayerNetwork& model);

  /// The last that keeps the picture's rows and columns, or what the last attention layer reads.
  [[nodiscard]] const std::string& layer() const { return site_.layer; }
  /// For one example's features, and by default its likeliest class.
  [[nodiscard]] HeatMap of(TensorView features, std::optional<Index> id) const;

  struct Site {
    std::string layer{};
    /// The last layer up to that one whose output is all that the later ones need.
    std::string start{};
    /// A transformer's patches are the last steps of its sequence.
    Extent grid{};
    bool has_patches = false;
  };

 private:
  const MultiLayerNetwork& model_;
  Site site_;
  MultiLayerNetwork tail_;
};

/// A picture with the map laid over the part that the network saw.
[[nodiscard]] Picture with_heat_map(const Picture& picture, const Region& seen, const HeatMap& map);

}  // namespace lamina
