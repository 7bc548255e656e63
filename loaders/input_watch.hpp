#pragma once

// Looks at each image and each row of an array as it is read, for training, evaluation and
// prediction alike, and says once for all of them what the user should know.

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <lamina/preprocessing.hpp>
#include <lamina/tensor.hpp>
#include "loaders/images/facts.hpp"
#include "nn/runtime/batch_view.hpp"

namespace lamina {

class Team;

/// How many examples have something in common.
struct Tally {
  Index count = 0;
  std::string first{};
};

class InputWatch {
 public:
  InputWatch() = default;
  /// Compares the examples with what a model of that preprocessing was trained on.
  InputWatch(const Shape& input, const Preprocessing& preprocessing);

  // With each of these, what it has counted stays, and `range` starts afresh.
  /// For training examples, which are compared with nothing.
  void start(const Shape& input, const std::optional<ImagePreprocessing>& images);
  /// As the constructor.
  void expect(const Shape& input, const Preprocessing& preprocessing);

  void add_image(const ImageFacts& facts, const std::string& file);
  /// Some `rows` of an array as its file has it, or all if none are given. It passes over NaN,
  /// padding, and features that do not fit the network.
  void add_array(const BatchView& array, const std::string& file, std::span<const Index> rows = {});

  /// For a rank's share of some examples, which `add_shares` then takes.
  [[nodiscard]] InputWatch for_a_share() const;
  /// Adds those of all ranks, each of which must make this call. The team may be null.
  void add_shares(const InputWatch& share, Team* team);

  /// Of the examples since the last start, as the network gets them. Unset if there were none.
  [[nodiscard]] std::optional<FeatureRange> range() const;
  [[nodiscard]] const Tally& images_with(ImageTrait trait) const {
    return found_.images[static_cast<std::size_t>(trait)];
  }
  /// Empty if no image has the trait, or it does no harm.
  [[nodiscard]] std::string warning_of(ImageTrait trait) const;
  [[nodiscard]] std::vector<std::string> warnings() const;

  struct Findings {
    std::array<Tally, image_traits> images{};
    Tally far_outside{};
    /// Since the last start: all examples, whether any are floats, and their values.
    Tally examples{};
    bool has_floats = false;
    FeatureRange range{};
  };

 private:
  template <class Name>
  void add_example(const FeatureRange& values, bool are_floats, const Name& name);
  [[nodiscard]] std::optional<std::string> scale_warning() const;

  Shape input_;
  bool takes_tables_ = false;
  bool may_expect_gamma_ = false;
  ImagePreprocessing images_;
  /// Both are empty if it is not known what the model was trained on.
  FeatureRange trained_;
  FeatureRange tolerated_;
  Findings found_;
};

}  // namespace lamina
