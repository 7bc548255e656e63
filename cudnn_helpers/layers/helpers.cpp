#include "cudnn_helpers/layers/helpers.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace lamina::cudnn {

Grid grid_of(const Shape& batch, DType dtype, Layout layout, Storage storage) {
  require_addressable(batch);
  const auto channels = static_cast<Position>(batch[1]);
  const auto inner = static_cast<Position>(layout == Layout::nchw ? pixels_of(batch.example()) : 1);
  Grid grid{static_cast<Position>(batch.elements()) / channels / inner, channels, inner, storage};
  // A single double is wide enough.
  const Position width = dtype == DType::float64 ? 1 : 16 / bytes_of(1, dtype, storage);
  if ((grid.is_planar() ? inner : channels) % width == 0) grid.width = width;
  return grid;
}

Grid output_grid(const HelperRequest& request, const Requirements& needs) {
  return grid_of(request.layer->output_shape.batched(request.batch), request.dtype,
                 needs.output_layout, needs.output_storage);
}

// The parts depend on the shape alone, so that every GPU adds in the same order.
ColumnSums::ColumnSums(const Grid& grid, ScratchBytes& scratch_bytes, Index segments)
    : grid_(grid), segments_(static_cast<Position>(segments)) {
  constexpr Index warps_to_fill_a_gpu = 4096;
  constexpr Index least_packs_of_a_warp = Index{4} * warp_lanes;
  const ColumnWalk walk{grid, {}, segments_};
  parts_ = std::clamp<Index>(warps_to_fill_a_gpu / walk.columns() / segments, 1,
                             ceil_div(walk.rows(), least_packs_of_a_warp));
  sums_ = Slot<SumPair>(scratch_bytes, entries() * parts_);
}

void clear_padding(const PaddedValue& value, const Context& context) {
  const DType dtype = value.element_bytes == sizeof(double) ? DType::float64 : DType::float32;
  // Zero has the same bits in both half types.
  const Storage storage = value.element_bytes < sizeof(float) ? Storage::float16 : Storage::full;
  const Grid grid =
      grid_of({value.batch, value.channels, value.lengths.steps}, dtype, value.layout, storage);
  const GpuLengths lengths = gpu_lengths(value.lengths, value.device_lengths);
  with_float_type(dtype, [&]<class T>() {
    LockedQueue(context.gpu).launch(grid.size(), ClearPadding<T>{grid, lengths, value.memory});
  });
}

}  // namespace lamina::cudnn
