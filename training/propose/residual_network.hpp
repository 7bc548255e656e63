#pragma once

// The network and the recipe for classes or labels of whole pictures, learnt from nothing.

#include "core/json.hpp"
#include "loaders/images/image_examples.hpp"

namespace lamina::training {

/// Past these, a longer run gains little.
constexpr Index most_image_epochs = 200;

/// Of 3x3, which keeps the size and has no bias.
void add_convolution(Json& layers, Index channels);
/// With ReLU.
void add_norm(Json& layers, const std::string& name = "");

struct ResidualJob {
  Shape input;
  ImageLabels labels = ImageLabels::classes;
  Index outputs = 0;
  /// Those that it trains on.
  Index examples = 0;
};

struct ResidualNetwork {
  ResidualJob job;
  /// The channels of the first residual block. They double with each halving of the picture.
  Index width = 0;
  Index epochs = 1;

  /// The one that makes the best use of that much work.
  [[nodiscard]] static ResidualNetwork within(const ResidualJob& job, double flops);
  /// With the work that suits the data's size, which is the same on every machine.
  [[nodiscard]] static ResidualNetwork usual(const ResidualJob& job);

  [[nodiscard]] Index batch_size() const;
  [[nodiscard]] double flops_per_epoch() const;
  /// The `network` of a config.
  [[nodiscard]] Json to_json() const;
};

}  // namespace lamina::training
