#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converters/onnx/file.hpp"
#include "converters/onnx/view.hpp"

namespace lamina::converters {

/// One way to read the axes of a graph's input.
struct InputLayout {
  /// The network's input.
  Shape example;
  /// The graph's.
  View view;
  /// Whether it is an image or a row, which may take the shape that its first reader sees.
  bool is_flat = false;
  bool has_free_steps = false;
  /// Whether the user gave another number of steps than the one that the file fixes.
  bool passes_over_steps = false;
  /// Unless it is empty, how the graph's axes differ from the network's.
  std::string notice{};
};

/// A file does not say which axis is the batch, the channels or the steps; only its nodes show it.
/// These are the readings to try, the likeliest first. `given` is the user's shape. Throws
/// InputError if there is none.
[[nodiscard]] std::vector<InputLayout> input_layouts(const Port& input,
                                                     const std::optional<Shape>& given);

}  // namespace lamina::converters
