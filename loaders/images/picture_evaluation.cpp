#include "loaders/images/picture_evaluation.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>

#include "data/rows.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/masks.hpp"
#include "loaders/images/tiles.hpp"
#include "nn/tasks/pixel_tally.hpp"

namespace lamina {
namespace {

struct PictureUnderWay {
  Index position = 0;
  /// These two go once all tiles have been handed out.
  Picture picture;
  Picture target;
  Mosaic mosaic;
  double squared_errors = 0;
};

/// Hands the tiles of some pictures out as batches, and takes their outputs in the same order. Each
/// rank runs its share of the tiles, and sees the outputs of all.
class TilePass final : public DataSetIterator {
 public:
  TilePass(const MultiLayerNetwork& model, const ImageExamples& set,
           std::span<const Index> examples)
      : model_(model),
        set_(set),
        examples_(examples),
        task_(model.task()),
        threads_(static_cast<int>(model.threads())),
        share_(share_in(model.team())),
        batch_size_(tiles_at_once(model) * share_.ranks),
        result_{Evaluation(task_, model.class_names())} {}

  /// There is one pass.
  void reset(Index /*epoch*/) override {}

  bool next(DataSet& batch) override {
    while (std::ssize(waiting_) < batch_size_ && next_position_ < std::ssize(examples_))
      load_some();
    const Index count = std::min(batch_size_, std::ssize(waiting_));
    if (count == 0) return false;
    const Range own = part_of({0, count}, share_);
    if (own.size() == 0) {
      batch = {};
    } else {
      write_tiles(own, batch);
    }
    for (Index i = 0; i < count; ++i, waiting_.pop_front()) {
      const auto [picture, tile] = waiting_.front();
      if (tile + 1 < picture->mosaic.tiles().size()) continue;
      picture->picture = {};
      picture->target = {};
    }
    return true;
  }

  void see(TensorView outputs, TensorView labels) {
    std::size_t complete = 0;
    for (Index n = 0; n < outputs.shape()[0]; ++n) {
      PictureUnderWay& picture = pictures_[complete];
      picture.mosaic.add(outputs.rows(n, 1));
      if (!set_.has_masks()) add_errors(outputs.rows(n, 1), labels.rows(n, 1), picture);
      if (picture.mosaic.is_complete()) ++complete;
    }
    const std::size_t first = result_.errors.size();
    result_.errors.resize(first + complete);
    throw_first(for_each_image(threads_, static_cast<Index>(complete), [&](Index i) {
      result_.errors[first + i] = {pictures_[i].position, error_of(pictures_[i])};
    }));
    for (; complete > 0; --complete) pictures_.pop_front();
  }

  [[nodiscard]] PictureEvaluation finish(const Evaluation& of_tiles) && {
    if (!set_.has_masks()) result_.evaluation = of_tiles;
    for (const Index id : unlabelled_classes(set_.mask_encoding())) {
      detail::PictureEvaluator::leave_out(result_.evaluation, id);
    }
    detail::PictureEvaluator::finish(result_.evaluation, of_tiles, std::ssize(result_.errors));
    return std::move(result_);
  }

 private:
  void load_some() {
    const bool is_tiled = set_.plain_transform().makes_tiles();
    std::vector<Index> positions;
    for (Index& at = next_position_;
         at < std::ssize(examples_) && std::ssize(positions) < (is_tiled ? threads_ : batch_size_);
         ++at) {
      if (at == 0 || !set_.share_a_file(examples_[at - 1], examples_[at])) positions.push_back(at);
    }
    std::vector<std::pair<Picture, Picture>> loaded(positions.size());
    throw_first(for_each_image(threads_, std::ssize(positions), [&](Index i) {
      const Index example = examples_[positions[i]];
      loaded[i] = {set_.plain_picture(example), set_.prepared_target(example)};
    }));
    for (std::size_t i = 0; i < positions.size(); ++i) {
      Mosaic mosaic(loaded[i].first.size, set_.plain_transform().size());
      pictures_.push_back({positions[i], std::move(loaded[i].first), std::move(loaded[i].second),
                           std::move(mosaic)});
      for (std::size_t tile = 0; tile < pictures_.back().mosaic.tiles().size(); ++tile) {
        waiting_.emplace_back(&pictures_.back(), tile);
      }
    }
  }

  void write_tiles(Range own, DataSet& batch) {
    const ImageTransform& transform = set_.plain_transform();
    const bool is_normalised = normalises(transform.preprocessing());
    Tensor& pixels = is_normalised ? pixels_ : batch.features;
    transform.resize_batch(pixels, own.size());
    set_.resize_labels(batch.labels, own.size());
    throw_first(for_each_image(threads_, own.size(), [&](Index n) {
      const auto [picture, tile] = waiting_[own.begin + n];
      const Placement placement =
          transform.write_tile(picture->picture, picture->mosaic.tiles()[tile], pixels, n);
      set_.write_target(picture->target, placement, batch.labels, n);
    }));
    if (!is_normalised) return;
    normalise_pixels(transform.preprocessing(), pixels, model_.config().dtype, batch.features);
  }

  static void add_errors(TensorView outputs, TensorView targets, PictureUnderWay& picture) {
    const Tensor values(outputs, DType::float32);
    const float* target = targets.values<float>().data();
    for (const float value : values.values<float>()) {
      const double error = value - *target++;
      picture.squared_errors += error * error;
    }
  }

  double error_of(PictureUnderWay& picture) {
    if (!set_.has_masks()) {
      const Index values = std::ssize(picture.mosaic.tiles()) * task_.outputs().elements();
      return std::sqrt(picture.squared_errors / static_cast<double>(values));
    }
    const Picture mask = set_.whole_target(examples_[picture.position]);
    const Tensor scores = class_scores(task_, std::move(picture.mosaic.outputs()));
    EnlargedPlanes planes(scores, mask.size);
    PixelTally pixels(task_.classes());
    for (Index y = 0; y < mask.size.height; ++y) {
      pixels.add(planes.row(y), std::span(mask.at(y, 0), mask.size.width));
    }
    const std::scoped_lock lock(mutex_);
    detail::PictureEvaluator::add(result_.evaluation, pixels);
    return 1 - pixels.mean_iou();
  }

  const MultiLayerNetwork& model_;
  const ImageExamples& set_;
  std::span<const Index> examples_;
  Task task_;
  int threads_;
  Share share_;
  Index batch_size_;
  Index next_position_ = 0;
  /// Those whose outputs have not all come, and their tiles that have not been handed out.
  std::deque<PictureUnderWay> pictures_;
  std::deque<std::pair<PictureUnderWay*, std::size_t>> waiting_;
  Tensor pixels_;
  std::mutex mutex_;
  PictureEvaluation result_;
};

}  // namespace

const ImageExamples* as_image_pairs(const Examples* examples) {
  const auto* images = dynamic_cast<const ImageExamples*>(examples);
  return images != nullptr && images->has_targets() ? images : nullptr;
}

PictureEvaluation evaluate_pictures(const MultiLayerNetwork& model, const ImageExamples& set,
                                    std::span<const Index> examples,
                                    const std::function<void()>& before_part) {
  TilePass pass(model, set, examples);
  const Evaluation of_tiles = model.evaluate(pass, [&](TensorView outputs, TensorView labels) {
    if (before_part) before_part();
    pass.see(outputs, labels);
  });
  return std::move(pass).finish(of_tiles);
}

}  // namespace lamina
