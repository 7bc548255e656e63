#pragma once

// What a proposal must know of some folders of images. It reads them as training does.

#include <string>
#include <vector>

#include <lamina/network_config.hpp>
#include "loaders/images/folder.hpp"
#include "loaders/input_watch.hpp"

namespace lamina::training {

/// Of a few images from all over a folder, at their full size.
struct ImageSample {
  /// From the smallest on.
  std::vector<Extent> sizes{};
  bool has_colour = false;
  bool has_sixteen_bits = false;
};

/// Throws InputError if none of them can be read.
[[nodiscard]] ImageSample sample_of(const std::vector<std::string>& files, int threads);

struct ImageSurvey {
  InputWatch watch{};
  /// Sorted.
  std::vector<std::string> unreadable{};
  std::vector<std::string> warnings{};
  /// Of those sets, if they were given.
  Index validation_examples = 0;
  Index test_examples = 0;
  /// How long it took.
  double seconds = 0;

  [[nodiscard]] ImageFolder without_unreadable(ImageFolder folder) const;
};

/// Opens every set as training such a network does, and so throws for all that it would refuse.
[[nodiscard]] ImageSurvey survey_images(DataConfig sets, const NetworkConfig& stand_in,
                                        int threads);

/// Of each channel of some of the files, as they are prepared.
struct ChannelStatistics {
  std::vector<double> mean{};
  std::vector<double> std{};
};
[[nodiscard]] ChannelStatistics statistics_of(const std::vector<std::string>& files,
                                              const Shape& input,
                                              const ImagePreprocessing& preprocessing, int threads);

}  // namespace lamina::training
