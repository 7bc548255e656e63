#pragma once

// What the masks of a source hold. Proposing a config and training both read them through this.

#include <string>
#include <vector>

#include "loaders/images/masks.hpp"
#include "loaders/images/pairing.hpp"

namespace lamina {

struct MaskSurvey {
  MaskEncoding encoding{};
  /// Of those that can be read.
  std::vector<MaskContent> masks{};
  std::vector<std::string> files{};
};

/// Reads every mask. Throws InputError unless they have two classes or more.
[[nodiscard]] MaskSurvey survey_masks(const DataSource& source, const std::vector<ImagePair>& pairs,
                                      const MaskOptions& options, int threads);

}  // namespace lamina
