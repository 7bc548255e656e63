#pragma once

// What Resize and Upsample do, alike for constants and for computed values. Faults throw
// InputError.

#include <string>
#include <vector>

#include "converters/onnx/constants.hpp"

namespace lamina::converters {

class ResizeRule {
 public:
  ResizeRule(const Node& node, const Constants& constants, Sizes input);

  [[nodiscard]] const Sizes& output() const { return output_; }
  [[nodiscard]] bool is_cubic() const { return mode_ == "cubic"; }
  /// Where output `i` of an axis lies among the inputs, which may be past the edge. It is a whole
  /// number if the mode is nearest.
  [[nodiscard]] double source(std::size_t axis, Index i) const;
  [[nodiscard]] Tensor resized(const Tensor& tensor) const;

 private:
  void read_sizes(const Node& node, const Constants& constants, bool is_old);
  [[nodiscard]] double coordinate(std::size_t axis, Index i) const;
  /// The share of an input at that distance from the source.
  [[nodiscard]] double share(double distance) const;
  [[nodiscard]] Tensor resized_along(std::size_t axis, const Tensor& tensor) const;

  Sizes input_;
  Sizes output_;
  std::vector<double> scales_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_coefficient_;
};

}  // namespace lamina::converters
