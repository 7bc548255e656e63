#include "cpu_helpers/convolution/bands.hpp"

#include <algorithm>
#include <cstring>

namespace lamina::cpu {

template <class T>
Bands<T>::Bands(const Sweep& sweep, Index outputs, Reading reading)
    : sweep_(sweep.is_pointwise() ? sweep.in_long_rows(1) : sweep),
      is_in_place_(reading == Reading::in_place_if_possible &&
                   sweep.source_layout == Layout::nhwc && sweep.rows.is_unpadded_point() &&
                   sweep.columns.is_unpadded_point()),
      planes_(sweep.source_channels, sweep.source_layout == Layout::nchw
                                         ? 1
                                         : std::min(sweep.source_channels, line_values<T>)),
      columns_(sweep_.rows.outputs == 1 ? Blocks::up_to(sweep_.columns.outputs, outputs, tile_rows)
                                        : Blocks::split(sweep_.columns.outputs, 1)),
      rows_(Blocks::up_to(sweep_.rows.outputs, outputs / columns_.size())),
      images_(
          Blocks::up_to(sweep_.batch, outputs / (sweep_.rows.outputs * sweep_.columns.outputs))) {
  if (columns_.count() == 1) columns_ = Blocks::split(columns_.total(), 1);
  if (is_in_place_) {
    pixel_size_ = sweep_.source_pixel();
    row_size_ = sweep_.columns.corners.extent * pixel_size_;
    image_size_ = sweep_.rows.corners.extent * row_size_;
    plane_size_ = planes_.size();
  } else {
    pixel_size_ = planes_.size();
    row_size_ = sweep_.columns.span(columns_.size()) * pixel_size_;
    image_size_ = sweep_.rows.span(rows_.size()) * row_size_;
    plane_size_ = image_size_ == 0 ? 0 : staggered<T>(images_.size() * image_size_);
  }
}

template <class T>
template <class Offset>
std::span<const Index> Bands<T>::by_output(const OffsetTable& table, const Offset& offset) const {
  return table.get(most_outputs(), [&](std::vector<Index>& offsets) {
    for (Index image = 0; image < images_.size(); ++image) {
      for (Index y = 0; y < rows_.size(); ++y) {
        for (Index x = 0; x < columns_.size(); ++x) offsets.push_back(offset(image, y, x));
      }
    }
  });
}

template <class T>
template <class Offset>
std::span<const Index> Bands<T>::by_depth(const OffsetTable& table, const Offset& offset) const {
  return table.get(depth(), [&](std::vector<Index>& offsets) {
    for (Index plane = 0; plane < planes(); ++plane) {
      const Range channels = planes_[plane];
      for (Index tap = 0; tap < sweep_.taps(); ++tap) {
        for (Index c = channels.begin; c < channels.end; ++c) {
          offsets.push_back(offset(plane, c, tap / sweep_.columns.taps, tap % sweep_.columns.taps));
        }
      }
    }
  });
}

template <class T>
std::span<const Index> Bands<T>::tap_offsets() const {
  return by_depth(tap_offsets_, [&](Index plane, Index channel, Index i, Index j) {
    return plane * plane_size_ + i * sweep_.rows.spacing * row_size_ +
           j * sweep_.columns.spacing * pixel_size_ + channel - planes_[plane].begin;
  });
}

template <class T>
std::span<const Index> Bands<T>::weight_offsets() const {
  return by_depth(weight_offsets_, [&](Index /*plane*/, Index channel, Index i, Index j) {
    return sweep_.weight_of_tap(i, j) + channel * sweep_.source_weight_stride;
  });
}

template <class T>
std::span<const Index> Bands<T>::destination_offsets() const {
  const Progression& rows = sweep_.rows.destination;
  const Progression& columns = sweep_.columns.destination;
  return by_output(destination_offsets_, [&](Index image, Index y, Index x) {
    return ((image * rows.extent + y * rows.step) * columns.extent + x * columns.step) *
           sweep_.destination_pixel();
  });
}

template <class T>
Range Bands<T>::depth_of(Range planes) const {
  const Index taps = sweep_.taps();
  return {planes_[planes.begin].begin * taps, planes_[planes.end - 1].end * taps};
}

template <class T>
typename Bands<T>::Band Bands<T>::operator[](Index index) const {
  const Index strip = index / columns_.count();
  return {images_[strip / rows_.count()], rows_[strip % rows_.count()],
          columns_[index % columns_.count()]};
}

template <class T>
std::span<const Index> Bands<T>::corner_offsets(const Band& band) const {
  const auto corner = [&](Index image, Index y, Index x) -> Index {
    if (plane_size_ == 0) return 0;
    return image * image_size_ + y * sweep_.rows.corners.step * row_size_ +
           x * sweep_.columns.corners.step * pixel_size_;
  };
  return by_output(corner_offsets_, corner)
      .first(band.images.size() * band.rows.size() * band.columns.size());
}

template <class T>
Index Bands<T>::destination_start(const Band& band) const {
  const Progression& rows = sweep_.rows.destination;
  const Progression& columns = sweep_.columns.destination;
  return ((band.images.begin * rows.extent + rows[band.rows.begin]) * columns.extent +
          columns[band.columns.begin]) *
         sweep_.destination_pixel();
}

template <class T>
const T* Bands<T>::load(const Band& band, Range planes, const T* source, T* buffer) const {
  const Index top = sweep_.rows.corners[band.rows.begin];
  const Index left = sweep_.columns.corners[band.columns.begin];
  if (is_in_place_) {
    return source + band.images.begin * image_size_ + top * row_size_ + left * pixel_size_;
  }
  if (plane_size_ == 0) return buffer;
  const Index height = sweep_.rows.span(band.rows.size());
  const Range columns{left, left + sweep_.columns.span(band.columns.size())};
  for (Index image = 0; image < band.images.size(); ++image) {
    for (Index y = 0; y < height; ++y) {
      load_row(band.images.begin + image, top + y, columns, planes, source,
               buffer + image * image_size_ + y * row_size_);
    }
  }
  return buffer;
}

template <class T>
void Bands<T>::add_source(const Band& band, Range planes, const T* source,
                          Upcoming& upcoming) const {
  const auto under = [](const SweepAxis& axis, Range outputs) {
    const Index first = axis.corners[outputs.begin];
    return Range{std::max<Index>(first, 0),
                 std::min(first + axis.span(outputs.size()), axis.corners.extent)};
  };
  const Range rows = under(sweep_.rows, band.rows);
  const Range columns = under(sweep_.columns, band.columns);
  if (rows.size() <= 0 || columns.size() <= 0) return;
  const Index width = sweep_.columns.corners.extent;
  const Index area = sweep_.rows.corners.extent * width;
  const Index first = rows.begin * width + columns.begin;
  const Index pixels = (rows.size() - 1) * width + columns.size();
  const Index pixel = sweep_.source_pixel();
  const Range channels{planes_[planes.begin].begin, planes_[planes.end - 1].end};
  for (Index image = band.images.begin; image < band.images.end; ++image) {
    if (sweep_.source_layout == Layout::nhwc) {
      upcoming.add(source + (image * area + first) * pixel + channels.begin,
                   {pixels, channels.size(), pixel});
    } else {
      upcoming.add(source + (image * pixel + channels.begin) * area + first,
                   {channels.size(), pixels, area});
    }
  }
}

template <class T>
void Bands<T>::load_row(Index image, Index row, Range columns, Range planes, const T* source,
                        T* lines) const {
  const Index height = sweep_.rows.corners.extent;
  const Index width = sweep_.columns.corners.extent;
  Range inside{std::max<Index>(columns.begin, 0), std::min(columns.end, width)};
  if (row < 0 || row >= height || inside.size() <= 0) inside = {columns.begin, columns.begin};
  T* const to = lines + (inside.begin - columns.begin) * pixel_size_;
  for (Index p = 0; inside.size() < columns.size() && p < planes.size(); ++p) {
    const Index plane = p * plane_size_;
    std::fill(lines + plane, to + plane, T{0});
    std::fill(to + plane + inside.size() * pixel_size_,
              lines + plane + columns.size() * pixel_size_, T{0});
  }
  if (inside.size() == 0) return;

  const Index channels = sweep_.source_pixel();
  if (sweep_.source_layout == Layout::nhwc) {
    const T* from = source + ((image * height + row) * width + inside.begin) * channels;
    copy_pixels(from, inside.size(), planes, to);
    return;
  }
  for (Index plane = planes.begin; plane < planes.end; ++plane) {
    std::copy_n(source + ((image * channels + plane) * height + row) * width + inside.begin,
                inside.size(), to + (plane - planes.begin) * plane_size_);
  }
}

// It reads the source in order and scatters the writes, because the source may have to come from
// main memory while the buffer is in the cache.
template <class T>
void Bands<T>::copy_pixels(const T* from, Index count, Range planes, T* to) const {
  const Index channels = sweep_.source_pixel();
  if (pixel_size_ == channels) {
    std::copy_n(from, count * channels, to);
    return;
  }
  const Index first = planes_[planes.begin].begin;
  const Index values = planes_[planes.end - 1].end - first;
  const Index whole_lines = values / line_values<T>;
  const Index rest = values % line_values<T>;
  const Index plane_size = plane_size_;
  for (Index x = 0; x < count; ++x) {
    const T* pixel = from + x * channels + first;
    T* place = to + x * pixel_size_;
    for (Index line = 0; line < whole_lines; ++line) {  // a constant size compiles to vector moves
      std::memcpy(place + line * plane_size, pixel + line * line_values<T>, cache_line);
    }
    if (rest > 0) std::copy_n(pixel + values - rest, rest, place + whole_lines * plane_size);
  }
}

template class Bands<float>;
template class Bands<double>;

}  // namespace lamina::cpu
