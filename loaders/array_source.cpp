#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "data/data_fields.hpp"
#include "data/image_config.hpp"
#include "data/rows.hpp"
#include "loaders/array_source.hpp"
#include "loaders/images/thumbnail.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/source.hpp"
#include "nn/config/input_kind.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/sequences.hpp"
#include "nn/tasks/task_of.hpp"

namespace lamina {
namespace {

class ArrayExamples final : public Examples {
 public:
  ArrayExamples(DataSource source, std::shared_ptr<const DataSet> arrays, std::vector<Index> rows,
                std::optional<ByteTargets> byte_targets, const Opening& opening)
      : source_(std::move(source)),
        arrays_(std::move(arrays)),
        rows_(std::move(rows)),
        input_(opening.config.network.input),
        dtype_(opening.config.network.dtype),
        images_(opening.data.preprocessing.images.value_or(ImagePreprocessing{})),
        byte_targets_(byte_targets) {
    if (takes_ids(opening.config.network)) images_ = {};
  }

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
      if (arrays_->lengths.size() > 0) content.add(arrays_->lengths.rows(row, 1).bytes());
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
      const Tensor& lengths = set_.arrays_->lengths;
      gather_rows(lengths, std::span(rows_).first(lengths.size() > 0 ? count : 0), batch.lengths);
      gather_rows(set_.arrays_->labels, rows_, set_.byte_targets_ ? pixels_ : batch.labels);
      if (!set_.byte_targets_) return;
      batch.labels.resize(pixels_.shape(), set_.dtype_);
      cast_values(pixels_, set_.dtype_, batch.labels.bytes().data(),
                  set_.byte_targets_ == ByteTargets::pixels ? 255 : 1);
    }

   private:
    const ArrayExamples& set_;
    std::vector<Index> rows_;
    Tensor pixels_;
  };

  [[nodiscard]] Index values_per_example() const override {
    return arrays_->features.shape().example().elements();
  }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }

  DataSource source_;
  std::shared_ptr<const DataSet> arrays_;
  std::vector<Index> rows_;
  Shape input_;
  DType dtype_;
  ImagePreprocessing images_;
  /// Unset if the labels are passed on as they are.
  std::optional<ByteTargets> byte_targets_;
};

class ArraySource final : public Source {
 public:
  ArraySource(const DataSource& source, Opening& opening)
      : source_(source), graph_(opening.config.network), task_(opening.task), opening_(opening) {
    const auto read = source.type == DataFormat::idx ? read_idx : read_npy;
    arrays_ = std::make_shared<DataSet>(DataSet{read(source.features), read(source.labels)});
    if (!source.lengths.empty()) arrays_->lengths = read_npy(source.lengths);
    BatchView checked(arrays_->features);
    if (!source.lengths.empty()) checked.lengths = arrays_->lengths;
    // Other labels may be pixels, which are no probabilities until they have been scaled.
    if (graph_.steps() > 0) checked.labels = arrays_->labels;
    const Index examples = check_files(graph_, checked, source);
    if (checked.lengths) clear_padding(graph_, *arrays_);
    naming(source.labels.string(), [&] {
      task_.check_labels(examples, arrays_->labels);
      settle_byte_targets();
      if (byte_targets_ != ByteTargets::pixels) check_probabilities(task_, arrays_->labels);
    });
  }

  [[nodiscard]] std::vector<Index> strata() const override {
    std::vector<Index> strata(arrays_->size());
    const Tensor& labels = arrays_->labels;
    if (has_positions(task_) || task_.kind_for(labels) == TaskKind::regression) return strata;
    for (Index n = 0; n < arrays_->size(); ++n) {
      strata[n] = task_.is_labelled(labels, n) ? class_of_example(n) : task_.classes();
    }
    return strata;
  }

  [[nodiscard]] std::optional<TaskKind> task() const override {
    if (arrays_->lengths.size() == 0) return task_.settled_by(arrays_->labels).kind();
    return task_.settled_by(labels_without_padding(graph_, *arrays_)).kind();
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
    const DType dtype = opening_.config.network.dtype;
    require_finite(arrays_->features, rows, dtype, source_.features);
    require_finite(arrays_->labels, rows, dtype, source_.labels);
    if (graph_.vocabulary() == 0) {
      opening_.data.watch.add_array(*arrays_, source_.features.string(), rows);
    }
    return std::make_unique<ArrayExamples>(source_, arrays_, std::move(rows), byte_targets_,
                                           opening_);
  }

 private:
  [[nodiscard]] bool are_features_pixels() const {
    return arrays_->features.dtype() == DType::uint8 && graph_.vocabulary() == 0;
  }

  /// The first set decides for all, unless the config or a model has.
  void settle_byte_targets() {
    const Tensor& labels = arrays_->labels;
    if (!opening_.byte_targets) opening_.byte_targets = guess_byte_targets();
    if (labels.dtype() != DType::uint8 || task_.are_class_ids(labels)) return;
    if (opening_.byte_targets == ByteTargets::pixels) {
      opening_.data.preprocessing.byte_targets = ByteTargets::pixels;
    } else if (!are_byte_targets(task_, labels)) {
      return;
    } else if (!opening_.config.data.byte_targets && are_features_pixels() &&
               are_pictures(task_, arrays_->features, labels)) {
      // The training targets may have been pixels that were scaled already.
      warn_of_byte_targets(ByteTargets::numbers);
    }
    byte_targets_ = opening_.byte_targets;
  }

  void warn_of_byte_targets(ByteTargets taken) const {
    opening_.data.warnings.push_back(fmt::format(
        "{}: its targets are bytes, as the features are, and are taken as {}; data.byte_targets, "
        "\"pixels\" or \"numbers\", settles that",
        source_.labels.string(),
        taken == ByteTargets::pixels ? "pixels and scaled to [0, 1]" : "numbers and not scaled"));
  }

  [[nodiscard]] ByteTargets guess_byte_targets() const {
    const auto& [features, labels] = *arrays_;
    if (!are_features_pixels() || !are_byte_targets(task_, labels)) return ByteTargets::numbers;
    const bool are_pixels = are_pictures(task_, features, labels);
    // Those of a cross-entropy are class ids that lack outputs, which a later check says.
    if (!are_pixels && task_.gives_probabilities()) return ByteTargets::numbers;
    const ByteTargets guess = are_pixels ? ByteTargets::pixels : ByteTargets::numbers;
    warn_of_byte_targets(guess);
    return guess;
  }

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
  Graph graph_;
  std::shared_ptr<DataSet> arrays_;
  const Task& task_;
  Opening& opening_;
  /// Unset if the labels are not such.
  std::optional<ByteTargets> byte_targets_;
};

}  // namespace

void clear_padding(const Graph& graph, DataSet& data) {
  std::vector<Index> lengths;
  read_lengths(graph, data, lengths);
  const Index steps = steps_of(graph, data.features);
  const auto clear = [&](Tensor& values, StepMap map) {
    Tensor cleared(values.shape(), values.dtype());
    copy_steps(values, {map(steps), {lengths.data(), map, map(steps)}}, values.dtype(),
               cleared.bytes().data(), map(steps));
    values = std::move(cleared);
  };
  clear(data.features, {});
  if (const auto& map = graph.layers().back().output_steps) clear(data.labels, *map);
}

void require_finite(TensorView array, const std::vector<Index>& rows, DType dtype,
                    const std::filesystem::path& file) {
  const bool is_narrowed = size_of(array.dtype()) > size_of(dtype);
  if (!is_floating(array.dtype()) || (!is_narrowed && all_finite(array))) return;
  const Index width = array.shape().example().elements();
  const double largest =
      with_float_type(dtype, []<class T>() -> double { return std::numeric_limits<T>::max(); });
  Tally faulty;
  with_float_type(array.dtype(), [&]<class T>() {
    const auto is_faulty = [=](T value) { return !(std::abs(value) <= largest); };
    for (const Index row : rows) {
      const std::span values = array.values<T>().subspan(row * width, width);
      const auto found = std::ranges::find_if(values, is_faulty);
      if (found == values.end() || faulty.count++ > 0) continue;
      faulty.first = fmt::format("row {}, counted from 0, with {} as its value {}", row, *found,
                                 found - values.begin());
    }
  });
  if (faulty.count == 0) return;
  throw InputError(
      fmt::format("{}: {} {} NaN or infinity, as {}; the first is {}; replace those values, or "
                  "remove those rows",
                  file.string(), faulty.count, faulty.count == 1 ? "row holds" : "rows hold",
                  to_string(dtype), faulty.first));
}

std::unique_ptr<Source> array_source(const DataSource& source, Opening& opening) {
  return std::make_unique<ArraySource>(source, opening);
}

}  // namespace lamina
