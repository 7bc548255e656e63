#include "training/propose/mask_sample.hpp"

#include <algorithm>
#include <cmath>

#include "loaders/images/decode.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/warp.hpp"

namespace lamina::training {

ClassCounts count_classes(const MaskSurvey& survey) {
  const std::size_t classes = survey.encoding.values.size();
  ClassCounts counts{std::vector<double>(classes), std::vector<Index>(classes)};
  for (const MaskContent& mask : survey.masks) {
    const std::vector<std::uint8_t> ids = classes_of_values(mask, survey.encoding);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto pixels = static_cast<double>(mask.values[i].pixels);
      (ids[i] == no_class ? counts.unlabelled : counts.labelled) += pixels;
      if (ids[i] == no_class) continue;
      counts.pixels[ids[i]] += pixels;
      ++counts.masks[ids[i]];
    }
  }
  return counts;
}

MaskSample::MaskSample(const MaskSurvey& survey, int threads)
    : classes_(std::ssize(survey.encoding.values)) {
  constexpr Index most_pixels = Index{1} << 25;
  const Extent first = survey.masks.front().size;
  const Index count = std::ssize(survey.files);
  masks_.resize(
      std::min(count, std::clamp<Index>(most_pixels / (first.height * first.width), 1, 32)));
  throw_first(for_each_image(threads, std::ssize(masks_), [&](Index i) {
    const std::string& file = survey.files[i * count / std::ssize(masks_)];
    masks_[i] = decode_mask(read_image_file(file), survey.encoding);
  }));
}

double MaskSample::iou_at(double scale) const {
  std::vector<double> both(no_class + 1);
  std::vector<double> either(no_class + 1);
  for (const Picture& mask : masks_) {
    const auto shrunk = [&](Index side) {
      return std::max<Index>(std::llround(static_cast<double>(side) * scale), 1);
    };
    const Picture again = resized_mask(
        resized_mask(mask, {shrunk(mask.size.height), shrunk(mask.size.width)}), mask.size);
    for (std::size_t i = 0; i < mask.bytes.size(); ++i) {
      ++either[mask.bytes[i]];
      ++(again.bytes[i] == mask.bytes[i] ? both : either)[again.bytes[i]];
    }
  }
  either.resize(classes_);
  *std::ranges::max_element(either) = 0;
  double sum = 0;
  double occurring = 0;
  for (Index id = 0; id < classes_; ++id) {
    if (either[id] == 0) continue;
    sum += both[id] / either[id];
    ++occurring;
  }
  return occurring == 0 ? 1 : sum / occurring;
}

bool MaskSample::has_sides() const {
  // For each class: the masks that have it, and those that have nearly all of it on each side.
  std::vector<std::array<Index, 3>> counts(classes_);
  for (const Picture& mask : masks_) {
    std::vector<std::array<Index, 2>> halves(no_class + 1);
    for (Index y = 0; y < mask.size.height; ++y) {
      for (Index x = 0; x < mask.size.width; ++x) ++halves[*mask.at(y, x)][2 * x / mask.size.width];
    }
    for (Index id = 0; id < classes_; ++id) {
      const auto [left, right] = halves[id];
      counts[id][0] += left + right > 0 ? 1 : 0;
      counts[id][1] += left > 9 * right ? 1 : 0;
      counts[id][2] += right > 9 * left ? 1 : 0;
    }
  }
  return std::ranges::any_of(counts, [](const std::array<Index, 3>& count) {
    return count[0] >= 8 && 10 * std::max(count[1], count[2]) >= 9 * count[0];
  });
}

}  // namespace lamina::training
