#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <lamina/network.hpp>
#include "loaders/input_watch.hpp"

namespace lamina {

struct ImageOutputs {
  /// Those that could be read, with a row of `outputs` each.
  std::vector<std::string> files{};
  Tensor outputs{};
  /// A line for each of the others.
  std::vector<std::string> unreadable{};
};
/// A `watch` sees each image that can be read.
[[nodiscard]] ImageOutputs outputs_for_images(const MultiLayerNetwork& model,
                                              const std::vector<std::string>& files,
                                              std::string_view layer = {},
                                              InputWatch* watch = nullptr);

}  // namespace lamina
