#include "loaders/images/tiles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/machine.hpp"
#include "nn/plan/evaluation_batch.hpp"

namespace lamina {
namespace {

std::vector<Index> tile_starts(Index whole, Index tile) {
  const Index room = std::max<Index>(whole - tile, 0);
  const Index steps = ceil_div(room, std::max<Index>(tile * 3 / 4, 1));
  std::vector<Index> starts(steps + 1);
  for (Index i = 1; i <= steps; ++i) starts[i] = room * i / steps;
  return starts;
}

float tile_weight(Index position, Index tile) {
  return static_cast<float>(std::min(position + 1, tile - position));
}

std::vector<float> total_tile_weights(Index whole, Index tile) {
  std::vector<float> totals(whole);
  for (const Index start : tile_starts(whole, tile)) {
    for (Index i = 0; i < std::min(tile, whole); ++i) totals[start + i] += tile_weight(i, tile);
  }
  return totals;
}

}  // namespace

ImagePreprocessing for_whole_pictures(ImagePreprocessing preprocessing) {
  if (preprocessing.resize == Resize::crop) preprocessing.resize = Resize::stretch;
  preprocessing.shorter_side.reset();
  return preprocessing;
}

void check_tiles(const ImageTransform& transform, const Task& task) {
  if (!transform.makes_tiles() || (task.has_pixels() && output_size(task) == transform.size())) {
    return;
  }
  throw InputError(
      fmt::format("data.images.resize: tiles need outputs of the input's size, but the network "
                  "makes {} of {}; use \"stretch\"",
                  to_string(task.outputs()), to_string(transform.input())));
}

Index tiles_at_once(const MultiLayerNetwork& model) {
  const Index values = model.config().input.elements() + model.task().outputs().elements();
  return evaluation_batch(values, std::max(least_batch(model), model.threads()));
}

Mosaic::Mosaic(Extent whole, Extent tile)
    : whole_(whole),
      row_totals_(total_tile_weights(whole.height, tile.height)),
      column_totals_(total_tile_weights(whole.width, tile.width)) {
  for (const Index top : tile_starts(whole.height, tile.height)) {
    for (const Index left : tile_starts(whole.width, tile.width))
      tiles_.push_back({top, left, tile});
  }
}

void Mosaic::add(TensorView outputs) {
  Tensor own(outputs, DType::float32);
  const Region& tile = tiles_.at(added_++);
  if (tile.size == whole_) {
    outputs_ = std::move(own);
    return;
  }
  const Index channels = outputs.shape()[1];
  if (added_ == 1) {
    const Shape shape{1, channels, whole_.height, whole_.width};
    require_memory(shape.elements() * sizeof(float), "the outputs for all tiles of a picture");
    outputs_ = Tensor(shape);
  }
  const auto [height, width] = tile.size;
  std::vector<float> across(std::min(width, whole_.width));
  for (Index x = 0; x < std::ssize(across); ++x) {
    across[x] = tile_weight(x, width) / column_totals_[tile.left + x];
  }
  for (Index c = 0; c < channels; ++c) {
    for (Index y = 0; y < std::min(height, whole_.height); ++y) {
      const float down = tile_weight(y, height) / row_totals_[tile.top + y];
      const float* from = &own.values<float>()[(c * height + y) * width];
      float* to =
          &outputs_.values<float>()[(c * whole_.height + tile.top + y) * whole_.width + tile.left];
      for (Index x = 0; x < std::ssize(across); ++x) to[x] += down * across[x] * from[x];
    }
  }
}

EnlargedPlanes::EnlargedPlanes(TensorView planes, Extent size)
    : planes_(planes),
      from_{planes.shape()[planes.shape().rank() - 2], planes.shape()[planes.shape().rank() - 1]},
      size_(size),
      source_row_(from_.width),
      row_(planes.size() / (from_.height * from_.width) * size.width) {
  for (Index x = 0; x < size.width; ++x) columns_.push_back(between(x, size.width, from_.width));
}

EnlargedPlanes::Between EnlargedPlanes::between(Index position, Index count, Index source_count) {
  // In units of half a pixel of the result, so that equal sizes meet exactly.
  const Index centre = std::max<Index>((2 * position + 1) * source_count - count, 0);
  const Index first = centre / (2 * count);
  return {first, std::min(first + 1, source_count - 1),
          static_cast<float>(centre % (2 * count)) / static_cast<float>(2 * count)};
}

std::span<const float> EnlargedPlanes::row(Index y) {
  const Between rows = between(y, size_.height, from_.height);
  const float* plane = planes_.values<float>().data();
  for (auto to = row_.begin(); to != row_.end(); plane += from_.height * from_.width) {
    const float* above = plane + rows.first * from_.width;
    const float* below = plane + rows.second * from_.width;
    for (Index x = 0; x < from_.width; ++x) {
      source_row_[x] = above[x] + rows.share * (below[x] - above[x]);
    }
    for (const auto& [first, second, share] : columns_) {
      *to++ = source_row_[first] + share * (source_row_[second] - source_row_[first]);
    }
  }
  return row_;
}

Tensor class_scores(const Task& task, Tensor outputs) {
  if (!task.is_binary()) return outputs;
  Tensor scores({1, 2, outputs.shape()[2], outputs.shape()[3]});
  const bool are_logits = task.says_yes(0.25);
  std::ranges::fill(scores.values<float>(), are_logits ? 0.0F : 0.5F);
  std::ranges::copy(outputs.values<float>(), scores.values<float>().begin() + outputs.size());
  return scores;
}

Picture best_classes_at(TensorView scores, Extent size) {
  EnlargedPlanes planes(scores, size);
  Picture classes(size, 1);
  for (Index y = 0; y < size.height; ++y) {
    const std::span<const float> row = planes.row(y);
    for (Index x = 0; x < size.width; ++x) {
      Index best = x;
      for (Index i = x + size.width; i < std::ssize(row); i += size.width) {
        if (row[i] > row[best]) best = i;
      }
      *classes.at(y, x) = static_cast<std::uint8_t>(best / size.width);
    }
  }
  return classes;
}

Picture picture_at(TensorView outputs, Extent size, Index bit_depth) {
  EnlargedPlanes planes(outputs, size);
  const Index channels = outputs.shape()[1];
  Picture picture(size, channels, bit_depth);
  with_sample_type(bit_depth, [&]<class Sample>() {
    for (Index y = 0; y < size.height; ++y) {
      const std::span<const float> row = planes.row(y);
      auto* to = picture.at<Sample>(y, 0);
      for (Index x = 0; x < size.width; ++x) {
        for (Index c = 0; c < channels; ++c) {
          const float level = std::fmin(std::fmax(row[c * size.width + x], 0.0F), 1.0F);
          *to++ = static_cast<Sample>(std::lrint(level * white<Sample>));
        }
      }
    }
  });
  return picture;
}

}  // namespace lamina
