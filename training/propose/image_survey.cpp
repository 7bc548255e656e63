#include "training/propose/image_survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/timing.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/opened_data.hpp"

namespace lamina::training {
namespace {

std::vector<std::string> evenly_spread(const std::vector<std::string>& files, std::size_t most) {
  std::vector<std::string> some(std::min(files.size(), most));
  for (std::size_t i = 0; i < some.size(); ++i) some[i] = files[i * files.size() / some.size()];
  return some;
}

/// Of one channel of one picture.
struct LevelSums {
  Index count = 0;
  Index sum = 0;
  Index squares = 0;
};

}  // namespace

ImageSample sample_of(const std::vector<std::string>& files, int threads) {
  const std::vector some = evenly_spread(files, 48);
  std::vector<ImageSample> seen(some.size());
  const auto problems = for_each_image(threads, std::ssize(some), [&](Index i) {
    const Picture picture = decode_image(read_image_file(some[i])).picture;
    const bool has_alpha = PictureView(picture).has_alpha();
    seen[i] = {{picture.size},
               has_alpha ? has_colour(over_background(picture, 1)) : has_colour(picture),
               picture.bit_depth == 16};
  });
  ImageSample sample;
  for (std::size_t i = 0; i < some.size(); ++i) {
    if (!problems[i].empty()) continue;  // the survey names it
    sample.sizes.push_back(seen[i].sizes.front());
    sample.has_colour = sample.has_colour || seen[i].has_colour;
    sample.has_sixteen_bits = sample.has_sixteen_bits || seen[i].has_sixteen_bits;
  }
  if (sample.sizes.empty()) {
    throw InputError(
        fmt::format("none of the {} images that were tried can be read, as with {}: {}",
                    some.size(), some.front(), problems.front()));
  }
  std::ranges::sort(sample.sizes, {},
                    [](Extent size) { return std::pair(size.height * size.width, size.height); });
  return sample;
}

ImageFolder ImageSurvey::without_unreadable(ImageFolder folder) const {
  ImageFolder readable{.classes = std::move(folder.classes)};
  for (std::size_t i = 0; i < folder.files.size(); ++i) {
    if (std::ranges::binary_search(unreadable, folder.files[i])) continue;
    readable.files.push_back(std::move(folder.files[i]));
    readable.labels.push_back(folder.labels[i]);
  }
  return readable;
}

ImageSurvey survey_images(DataConfig sets, const NetworkConfig& stand_in, int threads) {
  sets.images.cache_mib = 0;
  sets.images.subfolders = Subfolders::classes;
  const Stopwatch reading;
  OpenedData data = open_data({.network = stand_in, .data = sets, .runtime = {.threads = threads}});
  // The background has yet to be chosen.
  std::erase(data.warnings, data.watch.warning_of(ImageTrait::vanishes));
  std::ranges::sort(data.skipped_files);
  return {std::move(data.watch),
          std::move(data.skipped_files),
          std::move(data.warnings),
          data.validation ? data.validation->size() : 0,
          data.test ? data.test->size() : 0,
          reading.milliseconds() / 1000};
}

ChannelStatistics statistics_of(const std::vector<std::string>& files, const Shape& input,
                                const ImagePreprocessing& preprocessing, int threads) {
  const std::vector some = evenly_spread(files, 256);
  const ImageTransform transform(preprocessing, input);
  const Index channels = input[0];
  std::vector sums(channels, std::vector<LevelSums>(some.size()));
  (void)for_each_image(threads, std::ssize(some), [&](Index n) {
    const Picture picture = with_bit_depth(transform.prepare(read_image_file(some[n])), 16);
    Index i = 0;
    for (const Index level : picture.samples<std::uint16_t>()) {
      LevelSums& one = sums[i++ % channels][n];
      one = {one.count + 1, one.sum + level, one.squares + level * level};
    }
  });
  ChannelStatistics statistics;
  for (const std::vector<LevelSums>& of_channel : sums) {
    const auto total = [&](Index LevelSums::* part) {
      double sum = 0;
      for (const LevelSums& one : of_channel) sum += static_cast<double>(one.*part);
      return sum;
    };
    const double count = std::max(total(&LevelSums::count), 1.0);
    const double mean = total(&LevelSums::sum) / count;
    const double variance = total(&LevelSums::squares) / count - mean * mean;
    statistics.mean.push_back(mean / white<std::uint16_t>);
    // A spread of under one level is none.
    statistics.std.push_back(std::sqrt(std::max(variance, 1.0)) / white<std::uint16_t>);
  }
  return statistics;
}

}  // namespace lamina::training
