#pragma once

// Outputs that are images: put together from tiles, and turned into masks and pictures.

#include <span>
#include <vector>

#include <lamina/network.hpp>
#include "loaders/images/transform.hpp"

namespace lamina {

/// Of a task that `has_pixels`.
[[nodiscard]] inline Extent output_size(const Task& task) {
  return {task.outputs()[1], task.outputs()[2]};
}

[[nodiscard]] inline bool gives_masks(const Task& task) {
  const std::optional<TaskKind> kind = task.kind();
  return task.has_pixels() &&
         (kind ? kind == TaskKind::classification : task.gives_probabilities());
}

/// With no crop, so that an output covers all of its picture.
[[nodiscard]] ImagePreprocessing for_whole_pictures(ImagePreprocessing preprocessing);
/// Throws InputError if the transform makes tiles, and the outputs do not match them.
void check_tiles(const ImageTransform& transform, const Task& task);

/// How many tiles one process runs at a time.
[[nodiscard]] Index tiles_at_once(const MultiLayerNetwork& model);

/// The outputs for one prepared picture. Its tiles overlap by a quarter or more, and each counts
/// for less towards its edges, where the network sees the least around a pixel.
class Mosaic {
 public:
  /// A picture of the tile's size is one tile, whose outputs may have any size.
  Mosaic(Extent whole, Extent tile);

  [[nodiscard]] const std::vector<Region>& tiles() const { return tiles_; }
  /// Takes the outputs of the next tile, as [1, C, H, W].
  void add(TensorView outputs);
  [[nodiscard]] bool is_complete() const { return added_ == tiles_.size(); }
  /// [1, C, H, W] in float32, once it is complete.
  [[nodiscard]] Tensor& outputs() { return outputs_; }

 private:
  Extent whole_;
  std::vector<Region> tiles_;
  std::size_t added_ = 0;
  /// For each row and each column, the sum of the weights of the tiles there.
  std::vector<float> row_totals_;
  std::vector<float> column_totals_;
  Tensor outputs_;
};

/// Interpolates planes of float32, whose last two axes are rows and columns, to another size.
class EnlargedPlanes {
 public:
  /// It refers to the planes.
  EnlargedPlanes(TensorView planes, Extent size);

  /// That row of one plane after another. It lasts until the next call.
  [[nodiscard]] std::span<const float> row(Index y);

 private:
  struct Between {
    Index first = 0;
    Index second = 0;
    float share = 0;
  };
  static Between between(Index position, Index count, Index source_count);

  TensorView planes_;
  Extent from_;
  Extent size_;
  std::vector<Between> columns_;
  std::vector<float> source_row_;
  std::vector<float> row_;
};

/// A mosaic's outputs with a plane for each class, of which the highest wins.
[[nodiscard]] Tensor class_scores(const Task& task, Tensor outputs);
/// From those.
[[nodiscard]] Picture best_classes_at(TensorView scores, Extent size);
/// From a mosaic's outputs of one or three channels, in which white is 1.
[[nodiscard]] Picture picture_at(TensorView outputs, Extent size, Index bit_depth);

}  // namespace lamina
