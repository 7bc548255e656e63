#pragma once

// Whether a mirror image keeps its labels. A small network learns from the pictures as they are. If
// it then knows mirrored ones as well as plain ones, mirroring gives more examples of the same
// kind.

#include <vector>

#include "training/propose/residual_network.hpp"

namespace lamina::training {

enum class Mirroring {
  keeps_labels,
  /// As with letters, or with things that all face one way.
  misleads,
  /// There are too few examples, or the trial learnt too little of them.
  unknown
};

/// Tries a sample of the `images`, and passes over those that it cannot read.
[[nodiscard]] Mirroring try_mirroring(const ResidualJob& job,
                                      const std::vector<ListedImage>& images,
                                      const ImagePreprocessing& preprocessing, int threads);

}  // namespace lamina::training
