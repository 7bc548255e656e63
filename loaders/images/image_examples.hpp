#pragma once

// A set of image files, whatever gives them their labels.

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/arithmetic.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/source.hpp"

namespace lamina {

/// Of the kinds of label, each example of a set has the same one.
struct ListedImage {
  std::string path;
  /// A class id.
  Index label = 0;
  /// A number for each output.
  std::vector<double> values{};
  /// The file of a mask or a picture.
  std::string target{};
  /// Unless it is empty, why the image is no example.
  std::string fault{};
};

enum class ImageLabels { classes, numbers, several, masks, pictures };

class ImageExamples final : public Examples {
 public:
  /// Checks every file, and leaves those at fault to the `opening`, whose preprocessing it takes.
  ImageExamples(std::vector<ListedImage> images, ImageLabels labels, Mode mode, Opening& opening);

  [[nodiscard]] Index size() const override { return std::ssize(file_of_); }
  [[nodiscard]] std::string name(Index example) const override { return file(example).path; }
  [[nodiscard]] std::optional<EncodedImage> thumbnail(Index example) const override;
  [[nodiscard]] Json fingerprint() const override;

  /// Whether each image has a mask or a picture as its label.
  [[nodiscard]] bool has_targets() const {
    return labels_ == ImageLabels::masks || labels_ == ImageLabels::pictures;
  }
  [[nodiscard]] bool has_masks() const { return labels_ == ImageLabels::masks; }
  [[nodiscard]] const MaskEncoding& mask_encoding() const { return masks_; }
  /// Training on tiles makes several examples of one file.
  [[nodiscard]] bool share_a_file(Index first, Index second) const {
    return file_of_[first] == file_of_[second];
  }

  // These are safe from many threads, and their errors name the file.

  /// With no augmentation.
  [[nodiscard]] const ImageTransform& plain_transform() const { return plain_; }
  /// As that transform prepares them.
  [[nodiscard]] Picture plain_picture(Index example) const;
  [[nodiscard]] Picture prepared_target(Index example) const;
  /// At its own size.
  [[nodiscard]] Picture whole_target(Index example) const;

  void resize_labels(Tensor& labels, Index count) const;
  void write_target(const Picture& prepared, const Placement& placement, Tensor& labels,
                    Index n) const;

 private:
  class Reader;

  struct File : ListedImage {
    std::uint32_t checksum = 0;
    /// That of EXIF, for a target that was made without regard to it.
    int target_orientation = 1;
    bool has_rounded_target = false;
    /// How many tiles of the input's size the picture would fill.
    Index tiles = 1;
    /// The picture and its target. The cache takes them until it is full, and then keeps them: a
    /// shuffled epoch uses each once, so replacing any would gain nothing. A rank caches an image
    /// that another rank checked when it first needs it.
    mutable std::array<Picture, 2> cached{};
  };
  /// By the index of the file.
  using Faults = std::map<Index, std::string>;

  [[nodiscard]] const File& file(Index example) const { return files_[file_of_[example]]; }
  void check_all(Opening& opening);
  void check(Range range, Share share, Faults& faults, InputWatch& watch,
             std::array<Tally, 2>& turned);
  void warn_of_rounded_targets(std::vector<std::string>& warnings) const;
  void check_target(File& file, std::string_view bytes, const ImageFacts& picture) const;
  [[nodiscard]] Picture decode_target(std::string_view bytes) const;
  [[nodiscard]] Picture as_target(Picture decoded) const;
  [[nodiscard]] Picture prepare_target(const Picture& whole) const;
  [[nodiscard]] Picture read_target(const File& file) const;

  // A part is a file's picture, at twice its index, or its target, which follows that.
  [[nodiscard]] Picture& cached(Index part) const { return files_[part / 2].cached[part % 2]; }
  [[nodiscard]] Picture load(Index part) const;
  void offer_to_cache(Picture& slot, Picture picture) const;
  void write_label(const File& file, Tensor& labels, Index n) const;

  [[nodiscard]] Index values_per_example() const override { return transform_.input().elements(); }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override;

  std::vector<File> files_;
  /// For each example.
  std::vector<Index> file_of_;
  ImageLabels labels_;
  Task task_;
  ImageTransform transform_;
  ImageTransform plain_;
  MaskEncoding masks_;
  DType dtype_;
  int threads_;
  std::shared_ptr<std::atomic<Index>> cache_bytes_left_;
};

}  // namespace lamina
