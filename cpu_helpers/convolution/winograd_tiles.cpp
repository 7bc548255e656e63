#include "cpu_helpers/convolution/winograd_tiles.hpp"

#include <algorithm>
#include <vector>

namespace lamina::cpu {
namespace {

template <class T>
std::vector<Index> candidate_points(const SweepAxis& axis) {
  if (axis.spacing != 1 || axis.corners.step != 1 || axis.destination.step != 1) return {};
  if (axis.taps == 1) return {1};
  std::vector<Index> points;
  // Eight points magnify rounding four times as much as six, so float32 keeps them for large
  // kernels.
  const Index most = sizeof(T) == 8 || axis.taps >= 5 ? 8 : 6;
  for (Index p = 4; p <= most; p += 2) {
    if (axis.taps > 1 && p > axis.taps) points.push_back(p);
  }
  return points;
}

/// The inputs of a tile's window that fall on the source.
Range inputs_inside(const SweepAxis& axis, Index first_output, Index points) {
  const Index corner = axis.corners[first_output];
  const Index begin = std::clamp<Index>(-corner, 0, points);
  return {begin, std::clamp<Index>(axis.corners.extent - corner, begin, points)};
}

}  // namespace

// Costs are in multiply-adds. The factors are rounded from timings.
template <class T>
std::optional<WinogradPoints> choose_winograd(const Sweep& sweep, Index lanes) {
  constexpr double transform_cost = 10;  // of one value of a transformed tile
  constexpr double call_cost = 20;       // the same for a tile's calls, in vectors
  constexpr double weight_cost = 8;      // of making or fetching one weight
  if (sweep.groups != 1 || sweep.source_layout != Layout::nhwc) return std::nullopt;
  const auto inputs = static_cast<double>(sweep.source_channels);
  const auto outputs = static_cast<double>(round_up(sweep.destination_channels, lanes));
  const auto lines = static_cast<double>(round_up(sweep.source_channels, lanes)) + outputs;
  const auto positions =
      static_cast<double>(sweep.batch * sweep.rows.outputs * sweep.columns.outputs);
  double least = static_cast<double>(sweep.taps()) * inputs * outputs * (positions + weight_cost);
  std::optional<WinogradPoints> best;
  for (const Index down : candidate_points<T>(sweep.rows)) {
    for (const Index across : candidate_points<T>(sweep.columns)) {
      const auto tiles = static_cast<double>(
          sweep.batch * ceil_div(sweep.rows.outputs, down - sweep.rows.taps + 1) *
          ceil_div(sweep.columns.outputs, across - sweep.columns.taps + 1));
      const double cost =
          static_cast<double>(down * across) *
          (inputs * outputs * (tiles + weight_cost) +
           tiles * (transform_cost * lines + call_cost * static_cast<double>(lanes)));
      if (cost >= least) continue;
      least = cost;
      best = {down, across};
    }
  }
  return best;
}

template <class T>
typename WinogradTiles<T>::AxisKernels WinogradTiles<T>::kernels_for(const Kernels<T>& kernels,
                                                                     Index points, Index outputs) {
  using enum Transform::Kind;
  return {kernels.transform_kernel({spread, points}),
          kernels.transform_kernel({evaluate, points, outputs}),
          kernels.transform_kernel({collect, points, outputs})};
}

template <class T>
WinogradTiles<T>::WinogradTiles(const PassRequest<T>& request, WinogradPoints points,
                                ScratchBytes& scratch_bytes)
    : sweep_(request.sweep),
      points_(points),
      down_(sweep_.rows.outputs, points.rows - sweep_.rows.taps + 1),
      across_(sweep_.columns.outputs, points.columns - sweep_.columns.taps + 1),
      vertical_(kernels_for(request.kernels, points.rows, down_.size())),
      horizontal_(kernels_for(request.kernels, points.columns, across_.size())),
      halfway_(scratch_bytes, points.count() * most_channels) {}

template <class T>
typename WinogradTiles<T>::Place WinogradTiles<T>::place_of(Index tile) const {
  const Index row = tile / across_.count();
  return {row / down_.count(), down_[row % down_.count()], across_[tile % across_.count()]};
}

template <class T>
void WinogradTiles<T>::advance(Place& place) const {
  const auto step = [](Range& range, const Blocks& blocks) {
    const Index begin = range.end == blocks.total() ? 0 : range.end;
    range = {begin, std::min(begin + blocks.size(), blocks.total())};
    return begin == 0;
  };
  if (step(place.columns, across_) && step(place.rows, down_)) ++place.image;
}

template <class T>
Index WinogradTiles<T>::destination_of(const Place& place) const {
  return ((place.image * down_.total() + place.rows.begin) * across_.total() +
          place.columns.begin) *
         sweep_.destination_channels;
}

template <class T>
void WinogradTiles<T>::add_inputs(Range tiles, const T* source, Index channels,
                                  Upcoming& upcoming) const {
  const auto new_inputs = [](const SweepAxis& axis, Range outputs) {
    const auto after = [&](Index output) {
      return std::clamp<Index>(axis.corners[output] + axis.taps - 1, 0, axis.corners.extent);
    };
    return Range{outputs.begin == 0 ? 0 : after(outputs.begin), after(outputs.end)};
  };
  const Index pixel = sweep_.source_channels;
  const Index width = sweep_.columns.corners.extent;
  for_runs(tiles, [&](const Place& run) {
    const Range rows = new_inputs(sweep_.rows, run.rows);
    const Range columns = new_inputs(sweep_.columns, run.columns);
    for (Index y = rows.begin; y < rows.end; ++y) {
      const Index row = run.image * sweep_.rows.corners.extent + y;
      upcoming.add(source + (row * width + columns.begin) * pixel,
                   {columns.size(), channels, pixel});
    }
  });
}

template <class T>
void WinogradTiles<T>::add_outputs(Range tiles, const T* destination, Index channels,
                                   Upcoming& upcoming) const {
  const Index pixel = sweep_.destination_channels;
  for_runs(tiles, [&](const Place& run) {
    for (Index y = 0; y < run.rows.size(); ++y) {
      upcoming.add(destination + destination_of(run) + y * across_.total() * pixel,
                   {run.columns.size(), channels, pixel});
    }
  });
}

template <class T>
void WinogradTiles<T>::spread_inputs(Range tiles, const T* source, const Transformed& to,
                                     T* workspace) const {
  const Index pixel = sweep_.source_channels;
  const Index row = sweep_.columns.corners.extent * pixel;
  const Index line = round_up(to.channels, cache_line / sizeof(T));
  const Index halfway_row = points_.columns * line;
  Place place = place_of(tiles.begin);
  for (Index t = 0; t < tiles.size(); ++t, advance(place)) {
    const Range rows = inputs_inside(sweep_.rows, place.rows.begin, points_.rows);
    Range columns = inputs_inside(sweep_.columns, place.columns.begin, points_.columns);
    if (rows.size() == 0) columns = {};
    if (columns.size() > 0) {
      const Index y = sweep_.rows.corners[place.rows.begin] + rows.begin;
      const Index x = sweep_.columns.corners[place.columns.begin] + columns.begin;
      const T* corner = source + (place.image * sweep_.rows.corners.extent + y) * row + x * pixel;
      vertical_.spread({{corner, row, pixel, rows},
                        {workspace, halfway_row, line},
                        columns.size(),
                        to.channels});
    }
    horizontal_.spread(
        {{workspace, line, halfway_row, columns},
         {to.first + t * to.tile_step, to.point_step, points_.columns * to.point_step},
         points_.rows,
         to.channels});
  }
}

template <class T>
void WinogradTiles<T>::evaluate_outputs(Range tiles, const T* destination, const Transformed& to,
                                        T* workspace) const {
  const Index pixel = sweep_.destination_channels;
  const Index line = round_up(to.channels, cache_line / sizeof(T));
  const Index halfway_row = points_.columns * line;
  Place place = place_of(tiles.begin);
  for (Index t = 0; t < tiles.size(); ++t, advance(place)) {
    vertical_.evaluate({{destination + destination_of(place),
                         across_.total() * pixel,
                         pixel,
                         {0, place.rows.size()}},
                        {workspace, halfway_row, line},
                        place.columns.size(),
                        to.channels});
    horizontal_.evaluate(
        {{workspace, line, halfway_row, {0, place.columns.size()}},
         {to.first + t * to.tile_step, to.point_step, points_.columns * to.point_step},
         points_.rows,
         to.channels});
  }
}

template <class T>
bool WinogradTiles<T>::collect_outputs(Range tiles, const Transformed& from, const T* bias,
                                       T* destination, T* workspace) const {
  const Index pixel = sweep_.destination_channels;
  const Index line = round_up(from.channels, cache_line / sizeof(T));
  const Index halfway_row = points_.columns * line;
  bool is_finite = true;
  Place place = place_of(tiles.begin);
  for (Index t = 0; t < tiles.size(); ++t, advance(place)) {
    is_finite &= vertical_.collect(
        {{from.first + t * from.tile_step, points_.columns * from.point_step, from.point_step},
         {workspace, halfway_row, line},
         points_.columns,
         from.channels});
    is_finite &= horizontal_.collect({{workspace, line, halfway_row},
                                      {destination + destination_of(place),
                                       pixel,
                                       across_.total() * pixel,
                                       {0, place.columns.size()}},
                                      place.rows.size(),
                                      from.channels,
                                      bias});
  }
  return is_finite;
}

template std::optional<WinogradPoints> choose_winograd<float>(const Sweep&, Index);
template std::optional<WinogradPoints> choose_winograd<double>(const Sweep&, Index);
template class WinogradTiles<float>;
template class WinogradTiles<double>;

}  // namespace lamina::cpu
