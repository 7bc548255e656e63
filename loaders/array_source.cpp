#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <nlohmann/json.hpp>

#include "data/data_fields.hpp"
#include "data/image_config.hpp"
#include "data/rows.hpp"
#include "loaders/images/thumbnail.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/source.hpp"

namespace lamina {
namespace {

class ArrayExamples final : public Examples {
 public:
  ArrayExamples(DataSource source, std::shared_ptr<const DataSet> arrays, std::vector<Index> rows,
                const Opening& opening)
      : source_(std::move(source)),
        arrays_(std::move(arrays)),
        rows_(std::move(rows)),
        input_(opening.config.network.input),
        dtype_(opening.config.network.dtype),
        images_(opening.data.preprocessing.images.value_or(ImagePreprocessing{})) {}

  [[nodiscard]] Index size() const override { return std::ssize(rows_); }

  [[nodiscard]] std::string name(Index example) const override {
    return fmt::format("{}[{}]", source_.features.string(), rows_[example]);
  }

  [[nodiscard]] std::optional<EncodedImage> thumbnail(Index example) const override {
    if (input_.rank() != 3) return std::nullopt;
    return thumbnail_of(picture_of(arrays_->features.rows(rows_[example], 1), input_));
  }

  [[nodiscard]] Json fingerprint() const override {
    Digest content;
    for (const Index row : rows_) {
      content.add(arrays_->features.rows(row, 1).bytes());
      content.add(arrays_->labels.rows(row, 1).bytes());
    }
    return fingerprint_of(name_of(source_.type), size(), content);
  }

 private:
  class Reader final : public BatchReader {
   public:
    explicit Reader(const ArrayExamples& set) : set_(set) {}

    void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
      rows_.resize(count);
      for (Index n = 0; n < count; ++n) rows_[n] = set_.rows_[order.examples[first + n]];
      const Tensor& features = set_.arrays_->features;
      const bool is_normalised = features.dtype() == DType::uint8 && normalises(set_.images_);
      gather_rows(features, rows_, is_normalised ? pixels_ : batch.features);
      if (is_normalised) normalise_pixels(set_.images_, pixels_, set_.dtype_, batch.features);
      gather_rows(set_.arrays_->labels, rows_, batch.labels);
    }

   private:
    const ArrayExamples& set_;
    std::vector<Index> rows_;
    Tensor pixels_;
  };

  [[nodiscard]] Index values_per_example() const override { return input_.elements(); }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }

  DataSource source_;
  std::shared_ptr<const DataSet> arrays_;
  std::vector<Index> rows_;
  Shape input_;
  DType dtype_;
  ImagePreprocessing images_;
};

class ArraySource final : public Source {
 public:
  ArraySource(const DataSource& source, Opening& opening)
      : source_(source),
        arrays_(std::make_shared<DataSet>(load_data(source, opening.config.network))),
        task_(opening.task),
        opening_(opening) {}

  [[nodiscard]] std::vector<Index> strata() const override {
    std::vector<Index> strata(arrays_->size());
    const Tensor& labels = arrays_->labels;
    if (task_.positions() > 1 || task_.kind_for(labels) == TaskKind::regression) return strata;
    for (Index n = 0; n < arrays_->size(); ++n) {
      strata[n] = task_.is_labelled(labels, n) ? class_of_example(n) : task_.classes();
    }
    return strata;
  }

  [[nodiscard]] std::optional<TaskKind> task() const override {
    return task_.settled_by(arrays_->labels).kind();
  }

  void learn(const std::vector<Index>& /*rows*/) override {
    const ImagePreprocessing& images = opening_.config.data.images;
    if (images == ImagePreprocessing{}) return;
    check_fit(images, opening_.config.network.input);
    opening_.data.preprocessing.images = images;
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows,
                                                   Mode /*mode*/) override {
    if (opening_.data.preprocessing.table) {
      throw InputError(source_.features.string() +
                       ": the model takes a table's rows, not an array; give a CSV");
    }
    return std::make_unique<ArrayExamples>(source_, arrays_, std::move(rows), opening_);
  }

 private:
  /// Of a target in several classes, the first with the largest value.
  [[nodiscard]] Index class_of_example(Index example) const {
    const TensorView label = arrays_->labels.rows(example, 1);
    // A single output's target is not checked as a class id is, so it may be any number.
    if (label.size() == 1)
      return std::clamp<Index>(std::lround(label.at(0)), 0, task_.classes() - 1);
    Index best = 0;
    for (Index id = 1; id < label.size(); ++id) {
      if (label.at(id) > label.at(best)) best = id;
    }
    return best;
  }

  DataSource source_;
  std::shared_ptr<const DataSet> arrays_;
  const Task& task_;
  Opening& opening_;
};

}  // namespace

std::unique_ptr<Source> array_source(const DataSource& source, Opening& opening) {
  return std::make_unique<ArraySource>(source, opening);
}

}  // namespace lamina
