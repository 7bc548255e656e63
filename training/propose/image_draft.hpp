#pragma once

// What the proposals for all kinds of images share.

#include <optional>
#include <string>
#include <vector>

#include <lamina/layers/output.hpp>
#include "loaders/images/image_examples.hpp"
#include "training/propose/draft.hpp"
#include "training/propose/image_survey.hpp"
#include "training/propose/pretrained.hpp"
#include "training/propose/residual_network.hpp"

namespace lamina::training {

/// The base of a class that surveys some images, and then fills a draft in.
class ImageDraft {
 protected:
  explicit ImageDraft(const ProposeOptions& options);

  Json& images() { return draft_.data["images"]; }
  void warn(const std::vector<std::string>& warnings) const;
  /// `data.images` as the overrides would leave it.
  [[nodiscard]] ImageOptions overridden_images(const Json& images) const;
  /// The draft's data after the overrides, with paths that work before the config's folder exists.
  [[nodiscard]] DataConfig data_from_here() const;

  /// Reads every set as training will, for a network that ends with those layers.
  void survey_sets(const DataConfig& sets, Extent size, std::vector<LayerEntry> last_layers);
  /// The same for images that are named by something else than their folders. A few that cannot be
  /// used are left out, but many show a fault of the whole, and are refused.
  void survey_named_images(DataConfig sets, Index count, std::vector<LayerEntry> last_layers);
  /// For a network that gives one result for a whole picture, unless it is pretrained.
  [[nodiscard]] Extent small_input() const;
  void choose_input(Extent size);

  void add_sizes();
  /// Counts the examples of each set, once the draft has its sets. A file may give several.
  void add_workload(double examples_per_file = 1);
  /// With its augmentation and its training.
  void add_network_for(ImageLabels labels, Index outputs, const std::vector<ListedImage>& examples);
  /// How the levels of pictures with 16 bits are normalised.
  enum class Levels { standardised, divided, kept };
  /// Those for unreadable files, transparency and 16 bits. They come after a pretrained model's.
  void add_reading_rules(Levels levels = Levels::standardised);

  const ProposeOptions& options_;
  int threads_;
  std::optional<Pretrained> base_;
  ImageSample sample_;
  ImageSurvey survey_;
  /// The training images that can be read.
  std::vector<std::string> files_;
  Shape input_;
  Draft draft_;

 private:
  void add_augmentation(const ResidualJob& job, const std::vector<ListedImage>& examples);
  void add_residual_network(const ResidualJob& job);
  void add_network_for_numbers(Index outputs);
  void add_unreadable();
  void add_background();
  void add_bit_depth(Levels levels);
  void add_normalisation(const ImageOptions& chosen, Levels levels);
};

/// The last layer for that many classes, numbers or labels.
[[nodiscard]] Output output_for(ImageLabels labels, Index outputs);

}  // namespace lamina::training
