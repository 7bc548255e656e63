#include "cpu_helpers/bfloat16/pair_bands.hpp"

#include <algorithm>
#include <numeric>

namespace lamina::cpu {
namespace {

/// A wider band would have so few rows that most of its lines were its neighbours' too.
constexpr Index most_band_columns = 64;

Sweep flattened_for(const Sweep& sweep, Index images) {
  const Index pixels = sweep.batch * sweep.rows.outputs * sweep.columns.outputs;
  return sweep.is_pointwise() && pixels % images == 0 ? sweep.in_long_rows(images) : sweep;
}

}  // namespace

PairBands::PairBands(const Kernels<float>& kernels, const Sweep& sweep, Pairing pairing,
                     Index channels, Index outputs)
    : kernels_(kernels),
      sweep_(flattened_for(sweep, pairing == Pairing::images ? 2 : 1)),
      pairing_(pairing),
      most_channels_(channels),
      window_stride_(staggered<Pair>(window_size(channels))) {
  // A band's copy takes about half of the second-level cache.
  const Index budget = kernels.cache_bytes / 2 / Index{sizeof(Pair)} / window_stride_;
  const Index reach = std::min(sweep_.rows.corners.step, sweep_.rows.taps);
  const Index most = std::min(std::max(budget / reach, 4 * tile_side), outputs);
  columns_ = sweep_.rows.outputs == 1 ? Blocks::up_to(sweep_.columns.outputs, most, tile_side)
                                      : Blocks::up_to(sweep_.columns.outputs, most_band_columns);
  const Index columns = columns_[0].size();
  rows_ = Blocks::up_to(sweep_.rows.outputs, most / columns);
  plan_lines();
  const Index image_outputs = rows_.size() * columns;
  const Index fitting =
      std::max(budget / (std::ssize(line_rows_) * columns), ceil_div(2 * tile_side, image_outputs));
  images_ = Blocks::up_to(ceil_div(sweep_.batch, images_in_one()),
                          std::min(most / image_outputs, fitting));
}

// Two rows of the kernel share lines if they lie a whole number of strides apart.
void PairBands::plan_lines() {
  const SweepAxis& axis = sweep_.rows;
  const Index stride = axis.corners.step;
  const Index period = stride / std::gcd(stride, axis.spacing);
  const Index shift = std::min(period * axis.spacing / stride, rows_.size());
  first_lines_.resize(axis.taps);
  for (Index phase = 0; phase < std::min(period, axis.taps); ++phase) {
    for (Index tap = phase; tap < axis.taps; tap += period) {
      const Index shared = tap == phase ? 0 : rows_.size() - shift;
      first_lines_[tap] = std::ssize(line_rows_) - shared;
      for (Index y = shared; y < rows_.size(); ++y) {
        line_rows_.push_back(y * stride + tap * axis.spacing);
      }
    }
  }
}

PairBands::Band PairBands::operator[](Index index) const {
  const Index strip = index / columns_.count();
  return {images_[strip / rows_.count()], rows_[strip % rows_.count()],
          columns_[index % columns_.count()]};
}

// After the lines comes room for the rest of the last tile, and then for `copy_windows`.
Index PairBands::buffer_size() const {
  const Band band = (*this)[0];
  const Index spare_pixels = windows_overlap() ? sweep_.columns.span(band.columns.size()) : 0;
  return (std::ssize(line_rows_) * band.line_outputs() + tile_side) * window_stride_ +
         spare_pixels * pixel_size(most_channels_);
}

PairBands::Run PairBands::run_of(Index image, Index row, Index column, Index first_output) const {
  const Progression& rows = sweep_.rows.destination;
  const Progression& columns = sweep_.columns.destination;
  const Index pixel = sweep_.destination_pixel();
  const Index image_size = rows.extent * columns.extent * pixel;
  return {.first_output = first_output,
          .offset = image * images_in_one() * image_size +
                    (rows[row] * columns.extent + columns[column]) * pixel,
          .pixel_step = columns.step * pixel,
          .partner = has_partner(image) ? image_size : 0};
}

void PairBands::load(const Band& band, const float* source, Index channels, Pair* buffer) const {
  const Index height = sweep_.rows.corners.extent;
  const Index row_size = sweep_.columns.corners.extent * sweep_.source_pixel();
  const Index run_size = band.columns.size() * window_stride_;
  Pair* const end = buffer + std::ssize(line_rows_) * band.images.size() * run_size;
  Pair* const spare = end + tile_side * window_stride_;
  const bool has_gaps = window_size(channels) > sweep_.columns.taps * pixel_size(channels);
  Pair* windows = buffer;
  for (const Index line_row : line_rows_) {
    const Index y = sweep_.rows.corners[band.rows.begin] + line_row;
    const bool is_padding = y < 0 || y >= height;
    for (Index image = band.images.begin; image < band.images.end; ++image, windows += run_size) {
      if (is_padding || has_gaps) std::fill_n(windows, run_size, Pair{0});
      if (is_padding) continue;
      const float* first = source + (image * images_in_one() * height + y) * row_size;
      copy_windows({first, has_partner(image) ? first + height * row_size : nullptr, channels},
                   band.columns, windows, spare);
    }
  }
  // Where outputs are the depth, the last step reads on past them.
  if (pairing_ == Pairing::images) std::fill(end, spare, Pair{0});
}

void PairBands::copy_windows(const SourceRow& row, Range outputs, Pair* windows,
                             Pair* spare) const {
  const SweepAxis& axis = sweep_.columns;
  const Index pixel = pixel_size(row.channels);
  const Index left = axis.corners[outputs.begin];
  if (!windows_overlap()) {
    for (Index tap = 0; tap < axis.taps; ++tap) {
      convert(row, {left + tap * axis.spacing, axis.corners.step, axis.corners.extent},
              outputs.size(), windows + tap * pixel, window_stride_);
    }
    return;
  }
  // Copying costs less than rounding, so each pixel is rounded only once.
  convert(row, {left, 1, axis.corners.extent}, axis.span(outputs.size()), spare, pixel);
  for (Index x = 0; x < outputs.size(); ++x) {
    std::copy_n(spare + x * axis.corners.step * pixel, axis.taps * pixel,
                windows + x * window_stride_);
  }
}

void PairBands::convert(const SourceRow& row, Progression columns, Index count, Pair* to,
                        Index to_stride) const {
  const Range inside = columns.inside(count);
  for (const Range padding : {Range{0, inside.begin}, Range{inside.end, count}}) {
    for (Index x = padding.begin; x < padding.end; ++x) {
      std::fill_n(to + x * to_stride, pixel_size(row.channels), Pair{0});
    }
  }
  if (inside.size() == 0) return;
  const Index offset = columns[inside.begin] * sweep_.source_pixel();
  const Rows pixels{inside.size(), row.channels, columns.step * sweep_.source_pixel()};
  Pair* const first = to + inside.begin * to_stride;
  if (pairing_ == Pairing::channels) {
    kernels_.pair_columns(row.first + offset, pixels, first, to_stride);
  } else {
    kernels_.pair_rows(row.first + offset, row.partner == nullptr ? nullptr : row.partner + offset,
                       pixels, first, to_stride);
  }
}

}  // namespace lamina::cpu
