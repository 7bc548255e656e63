#include "loaders/images/warp.hpp"

#include <algorithm>
#include <cmath>

#include "loaders/images/masks.hpp"

namespace lamina {
namespace {

/// Pixel (0, 0) reaches from 0 to 1 along each axis.
struct Point {
  double y = 0;
  double x = 0;
};

Point point_of(Index y, Index x) { return {static_cast<double>(y), static_cast<double>(x)}; }
Point corner_of(Extent size) { return point_of(size.height, size.width); }

/// From a point of a result to its source, both measured in their frames.
struct Warp {
  Extent source_frame;
  Extent result_frame;
  /// Where the result's top left corner comes from, and a step along each of its axes.
  Point origin{};
  Point down{1, 0};
  Point across{0, 1};
};

template <class Sample>
void interpolate(const Picture& picture, Point from, Sample* to) {
  const double y = std::max(from.y - 0.5, 0.0);
  const double x = std::max(from.x - 0.5, 0.0);
  const auto top = static_cast<Index>(y);
  const auto left = static_cast<Index>(x);
  const Point share{y - static_cast<double>(top), x - static_cast<double>(left)};
  const Index next = left + 1 < picture.size.width ? picture.channels : 0;
  const auto* above = picture.at<Sample>(top, left);
  const auto* below = picture.at<Sample>(std::min(top + 1, picture.size.height - 1), left);
  for (Index c = 0; c < picture.channels; ++c) {
    const double upper = above[c] + share.x * (above[c + next] - above[c]);
    const double lower = below[c] + share.x * (below[c + next] - below[c]);
    // The half makes the cast round, since no level is negative.
    const double level = upper + share.y * (lower - upper) + 0.5;
    to[c] = static_cast<Sample>(level);
  }
}

Picture warped(const Picture& picture, const Warp& warp, Extent size, Content content) {
  const auto ratio = [](Extent a, Extent b) {
    return Point{corner_of(a).y / corner_of(b).y, corner_of(a).x / corner_of(b).x};
  };
  const Point into_frame = ratio(warp.result_frame, size);
  const Point out_of_frame = ratio(picture.size, warp.source_frame);
  const Point end = corner_of(picture.size);
  Picture result(size, picture.channels, picture.bit_depth);
  if (content == Content::mask) std::ranges::fill(result.bytes, no_class);
  with_sample_type(picture.bit_depth, [&]<class Sample>() {
    auto* to = result.at<Sample>(0, 0);
    for (Index row = 0; row < size.height; ++row) {
      const double y = (static_cast<double>(row) + 0.5) * into_frame.y;
      for (Index column = 0; column < size.width; ++column, to += picture.channels) {
        const double x = (static_cast<double>(column) + 0.5) * into_frame.x;
        const Point from{(warp.origin.y + y * warp.down.y + x * warp.across.y) * out_of_frame.y,
                         (warp.origin.x + y * warp.down.x + x * warp.across.x) * out_of_frame.x};
        if (from.y < 0 || from.y >= end.y || from.x < 0 || from.x >= end.x) continue;
        if (content == Content::mask) {
          *to = picture.bytes[static_cast<Index>(from.y) * picture.size.width +
                              static_cast<Index>(from.x)];
        } else {
          interpolate(picture, from, to);
        }
      }
    }
  });
  return result;
}

Picture shifted_and_mirrored(Picture picture, const Placement& placement, Content content) {
  if (placement.down == 0 && placement.right == 0 && !placement.is_mirrored) return picture;
  const Extent frame = placement.size;
  const Index left = placement.is_mirrored ? frame.width : 0;
  return warped(picture,
                {.source_frame = frame,
                 .result_frame = frame,
                 .origin = point_of(-placement.down, left - placement.right),
                 .across = point_of(0, placement.is_mirrored ? -1 : 1)},
                picture.size, content);
}

}  // namespace

Region in_proportion(const Region& region, Extent from, Extent to) {
  const Index top = region.top * to.height / from.height;
  const Index left = region.left * to.width / from.width;
  return {top,
          left,
          {(region.top + region.size.height) * to.height / from.height - top,
           (region.left + region.size.width) * to.width / from.width - left}};
}

Picture cropped(const Picture& picture, const Placement& placement, Extent size, Content content) {
  const Region& crop = placement.crop;
  const bool is_inside = crop.top + crop.size.height <= picture.size.height &&
                         crop.left + crop.size.width <= picture.size.width;
  if (picture.size == placement.whole && crop.size == size && is_inside) {
    return resized(picture, crop, size, ResizeFilter::bilinear);  // which only copies
  }
  return warped(picture, {placement.whole, crop.size, point_of(crop.top, crop.left)}, size,
                content);
}

Picture turned(Picture picture, const Placement& placement, Content content) {
  if (placement.angle == 0 && !placement.is_upside_down) return picture;
  const double sign = placement.is_upside_down ? -1 : 1;
  const Point down{sign * std::cos(placement.angle), std::sin(placement.angle)};
  const Point across{-sign * std::sin(placement.angle), std::cos(placement.angle)};
  const Point centre{corner_of(placement.size).y / 2, corner_of(placement.size).x / 2};
  const Point origin{centre.y - centre.y * down.y - centre.x * across.y,
                     centre.x - centre.y * down.x - centre.x * across.x};
  return warped(picture, {placement.size, placement.size, origin, down, across}, picture.size,
                content);
}

Picture placed(const Picture& picture, const Placement& placement, Extent size, Content content) {
  Picture result = shifted_and_mirrored(
      turned(cropped(picture, placement, size, content), placement, content), placement, content);
  if (content == Content::picture || !placement.erased) return result;
  const Region erased = in_proportion(*placement.erased, placement.size, size);
  for (Index row = 0; row < erased.size.height; ++row) {
    std::fill_n(result.at(erased.top + row, erased.left), erased.size.width, no_class);
  }
  return result;
}

Picture resized_mask(const Picture& mask, Extent size) {
  return cropped(mask, {mask.size, {.size = mask.size}}, size, Content::mask);
}

}  // namespace lamina
