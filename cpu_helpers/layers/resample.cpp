// The upsample2d, pad2d, crop2d and slice layers. Each is a sparse matrix along the rows and one
// along the columns, and its gradient is their transposes.

#include <algorithm>
#include <functional>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include <lamina/layers/upsample2d.hpp>
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"
#include "layers/builtin/excerpt.hpp"

namespace lamina::cpu {
namespace {

struct AxisEntry {
  Index output;
  Index input;
  double weight;
};

/// The matrix of one axis.
struct AxisMap {
  Index inputs;
  Index outputs;
  std::function<std::vector<AxisEntry>()> entries;

  [[nodiscard]] AxisMap transposed() const {
    return {outputs, inputs, [own = entries] {
              std::vector<AxisEntry> swapped = own();
              for (AxisEntry& entry : swapped) std::swap(entry.input, entry.output);
              return swapped;
            }};
  }
};

std::vector<AxisEntry> upsampling(const Upsample2D& settings, Index inputs, Index scale) {
  const Index outputs = inputs * scale;
  const Index last = inputs - 1;
  // Whole numbers count the distance from the first input, in `units` for each.
  const Index units = settings.align_corners ? std::max<Index>(outputs - 1, 1) : 2 * scale;
  std::vector<AxisEntry> entries;
  for (Index output = 0; output < outputs; ++output) {
    Index distance = settings.align_corners ? output * last : 2 * output + 1 - scale;
    if (settings.mode == UpsampleMode::nearest) distance = output / scale * units;
    distance = std::clamp<Index>(distance, 0, last * units);
    const double share = static_cast<double>(distance % units) / static_cast<double>(units);
    entries.push_back({output, distance / units, 1 - share});
    if (share > 0) entries.push_back({output, distance / units + 1, share});
  }
  return entries;
}

std::vector<AxisEntry> excerpt(PadMode outside, Index inputs, Index outputs, Index corner) {
  std::vector<AxisEntry> entries;
  for (Index output = 0; output < outputs; ++output) {
    const Index wanted = corner + output;
    const Index nearest = std::clamp<Index>(wanted, 0, inputs - 1);
    if (wanted != nearest && outside == PadMode::zeros) continue;
    entries.push_back({output, outside == PadMode::reflect ? 2 * nearest - wanted : nearest, 1});
  }
  return entries;
}

/// An AxisMap as the kernel takes it, for inputs that are `stride` values apart. It is filled when
/// it is first read, so that a plan that is only summarised does not pay for it.
template <class T>
class SparseMatrix {
 public:
  SparseMatrix(AxisMap map, Index stride) : map_(std::move(map)), stride_(stride) {}

  [[nodiscard]] SparseRows<T> from_row(Index row) const {
    std::call_once(is_filled_, [this] { fill(); });
    return {&starts_[row], terms_.data()};
  }

 private:
  void fill() const {
    const std::vector<AxisEntry> entries = map_.entries();
    starts_.assign(map_.outputs + 1, 0);
    terms_.resize(entries.size());
    for (const AxisEntry& entry : entries) ++starts_[entry.output + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<Index> next = starts_;
    for (const AxisEntry& entry : entries) {
      terms_[next[entry.output]++] = {entry.input * stride_, static_cast<T>(entry.weight)};
    }
  }

  AxisMap map_;
  Index stride_;
  mutable std::once_flag is_filled_;
  mutable std::vector<Index> starts_;
  mutable std::vector<SparseTerm<T>> terms_;
};

/// Some channels of one side of a pass.
struct ChannelRun {
  Index first;
  Index of;
};

/// One direction. For each row of its result, it first blends the source's rows into a line.
template <class T>
class Resampling {
 public:
  Resampling(const HelperRequest& request, const AxisMap& rows, const AxisMap& columns,
             ChannelRun from, ChannelRun to, ScratchBytes& scratch_bytes)
      : from_(from),
        to_(to),
        line_size_(columns.inputs * from.of),
        image_size_(rows.inputs * line_size_),
        height_(rows.outputs),
        pixels_{columns.outputs, std::min(from.of, to.of), to.of},
        rows_(rows, line_size_),
        columns_(columns, from.of),
        tasks_(request.batch * height_, std::max(columns.outputs * to.of, line_size_),
               request.threads),
        lines_(scratch_bytes, line_size_) {}

  void run(const Kernels<T>& kernels, const T* source, T* result, Scratch scratch) const {
    const Index row_size = pixels_.count * pixels_.stride;
    tasks_.run([&](const Chunk& chunk) {
      for (Index row = chunk.first_row; row < chunk.first_row + chunk.rows.count; ++row) {
        const T* line = blend(kernels, source + row / height_ * image_size_, row % height_,
                              lines_.in(scratch, chunk.worker));
        T* to = result + row * row_size;
        if (line == nullptr || pixels_.columns < pixels_.stride) std::fill_n(to, row_size, T{0});
        if (line == nullptr) continue;
        kernels.combine(columns_.from_row(0), line + from_.first, pixels_, to + to_.first);
      }
    });
  }

 private:
  /// Null for a row of zeros.
  const T* blend(const Kernels<T>& kernels, const T* image, Index row, T* line) const {
    const SparseRows<T> matrix = rows_.from_row(row);
    const Index terms = matrix.starts[1] - matrix.starts[0];
    if (terms == 0) return nullptr;
    const SparseTerm<T>& first = matrix.terms[matrix.starts[0]];
    if (terms == 1 && first.weight == 1) return image + first.offset;
    kernels.combine(matrix, image, {1, line_size_}, line);
    return line;
  }

  ChannelRun from_;
  ChannelRun to_;
  Index line_size_;
  Index image_size_;
  Index height_;
  Rows pixels_;  ///< of one row of the result
  SparseMatrix<T> rows_;
  SparseMatrix<T> columns_;
  RowTasks tasks_;
  WorkerSlot<T> lines_;
};

template <class T>
class ResampleHelper final : public ChannelsLastHelper<T> {
 public:
  ResampleHelper(const HelperRequest& request, const InstructionSet& set, const AxisMap& rows,
                 const AxisMap& columns, Index first_channel)
      : ChannelsLastHelper<T>(set),
        input_{first_channel, request.layer->input_shape()[0]},
        output_{0, request.layer->output_shape[0]},
        forward_(request, rows, columns, input_, output_, this->needs_.forward_scratch_bytes),
        backward_(request, rows.transposed(), columns.transposed(), output_, input_,
                  this->needs_.backward_scratch_bytes) {}

 private:
  void forward(Operands<T> step) const override {
    forward_.run(this->kernels_, step.input(), step.output(), step.scratch());
  }
  void backward(Operands<T> step) const override {
    backward_.run(this->kernels_, step.output_gradient(), step.input_gradient(), step.scratch());
  }

  ChannelRun input_;
  ChannelRun output_;
  Resampling<T> forward_;
  Resampling<T> backward_;
};

/// The plan's check of memory does not count the matrices.
std::optional<Declined> decline_vast_sides(const Layer& layer) {
  const Coordinates in = sizes_of(layer.input_shape());
  const Coordinates out = sizes_of(layer.output_shape);
  if (std::max({in.row, in.column, out.row, out.column}) <= Index{1} << 20) return std::nullopt;
  return Declined{"a side has over 2^20 positions"};
}

}  // namespace

HelperChoice make_upsample2d(const HelperRequest& request, const InstructionSet& set) {
  if (auto declined = decline_vast_sides(*request.layer)) return *declined;
  const auto& settings = request.layer->settings<Upsample2D>();
  const Shape& input = request.layer->input_shape();
  const auto along = [&](Index inputs, Index scale) {
    return AxisMap{inputs, inputs * scale, std::bind_front(upsampling, settings, inputs, scale)};
  };
  return make_helper<ResampleHelper>(request, set, along(input[1], settings.scale.rows),
                                     along(input[2], settings.scale.columns), 0);
}

HelperChoice make_pad2d(const HelperRequest& request, const InstructionSet& set) {
  if (auto declined = decline_vast_sides(*request.layer)) return *declined;
  const Excerpt& box = excerpt_of(*request.layer);
  const Coordinates in = sizes_of(request.layer->input_shape());
  const Coordinates out = sizes_of(request.layer->output_shape);
  const auto along = [&](Index Coordinates::* axis) {
    return AxisMap{in.*axis, out.*axis,
                   std::bind_front(excerpt, box.outside, in.*axis, out.*axis, box.corner.*axis)};
  };
  return make_helper<ResampleHelper>(request, set, along(&Coordinates::row),
                                     along(&Coordinates::column), box.corner.channel);
}

HelperChoice make_crop2d(const HelperRequest& request, const InstructionSet& set) {
  return make_pad2d(request, set);
}

HelperChoice make_slice(const HelperRequest& request, const InstructionSet& set) {
  return make_pad2d(request, set);
}

}  // namespace lamina::cpu
