#pragma once

// What the masks of a source hold. Proposing a config and training both read them through this.

#include <string>
#include <vector>

#include "loaders/images/facts.hpp"
#include "loaders/images/masks.hpp"
#include "loaders/images/pairing.hpp"

namespace lamina {

struct MaskSurvey {
  MaskEncoding encoding{};
  /// Of those that can be used.
  std::vector<MaskContent> masks{};
  std::vector<std::string> files{};

  /// Whether some mark their one object with 1, and the others with 255.
  [[nodiscard]] bool mixes_1_and_255() const;
  /// A line for each sign that the classes are not those that are meant.
  [[nodiscard]] std::vector<std::string> doubts() const;
};

/// The EXIF orientation that gives a mask or a target the size of its picture. Throws InputError if
/// none does.
[[nodiscard]] int orientation_to_fit(Extent target, const ImageFacts& picture);

/// Reads every pair. Throws InputError unless they have two classes or more.
[[nodiscard]] MaskSurvey survey_masks(const DataSource& source, const std::vector<ImagePair>& pairs,
                                      const MaskOptions& options, int threads);

}  // namespace lamina
