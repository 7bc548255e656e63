#pragma once

// The vector kernels, as a table of functions for each instruction set. Each runs on one thread and
// on a block that its caller has sized for the cache. Callers need no Highway header.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include <lamina/layer_config.hpp>
#include <lamina/layers/loss.hpp>
#include <lamina/precision.hpp>
#include "core/arithmetic.hpp"
#include "cpu_helpers/sweep.hpp"
#include "cpu_helpers/upcoming.hpp"
#include "layers/builtin/window.hpp"
#include "layers/contract/activation_function.hpp"
#include "optim/updater.hpp"

namespace lamina::cpu {

/// The rows of a product's register tile: what leaves room for two vectors per row in 16 registers,
/// and for four in 32.
constexpr Index tile_rows = 6;
/// How much of a product's depth is summed in registers at a time, while the rows pass over it.
constexpr Index depth_block = 256;

/// An activation that is cheap enough for a kernel to apply as it stores. NaN is no bound.
template <class T>
struct Clamp {
  T low = std::numeric_limits<T>::quiet_NaN();
  T high = std::numeric_limits<T>::quiet_NaN();

  /// Empty if the activation is not of that kind.
  [[nodiscard]] static std::optional<Clamp> of(Activation activation) {
    if (activation == Activation::relu) return Clamp{0};
    if (activation == Activation::relu6) return Clamp{0, 6};
    return activation == Activation::identity ? std::optional(Clamp{}) : std::nullopt;
  }
};

/// Whether the kernels can take this activation's slope from its input.
[[nodiscard]] constexpr bool has_slope_from_input(Activation activation) {
  return slope_needs_input(activation) || activation == Activation::relu ||
         activation == Activation::relu6;
}

/// to = clamp(((x - centre) * slope + offset + g) * scale), with a coefficient for each column.
template <class T>
struct ColumnMap {
  const T* centre;
  const T* slope;
  const T* offset;
  const T* scale = nullptr;  ///< null for ones
  Clamp<T> clamp{};
};

/// to = clamp(sum * scale + bias), with a coefficient for each column. Either may be null.
template <class T>
struct SumsMap {
  const T* scale = nullptr;
  const T* bias = nullptr;
  Clamp<T> clamp{};
};

template <class T>
struct SparseTerm {
  Index offset;
  T weight;
};

/// Row r of a sparse matrix has the terms from starts[r] up to starts[r + 1].
template <class T>
struct SparseRows {
  const Index* starts;
  const SparseTerm<T>* terms;
};

/// Two bfloat16 values, the first in the lower bits, as the instructions that multiply them take
/// them. It has the type float so that the kernels which only move floats serve it too.
using Pair = float;

/// c(i, j) = sum over k of a(i, k) * b(k, j), where a(i, k) = a[a_rows[i] + a_depth[k]].
///
/// Offsets from tables make one kernel serve dense layers and all three passes of a convolution,
/// with no im2col: a row is the corner of a window, and a depth is a place within it.
template <class T>
struct Product {
  const T* a;
  std::span<const Index> a_rows;
  std::span<const Index> a_depth{};
  /// Packed as [panel][depth][panel_width], with zeros up to the end of the last vector.
  const T* b = nullptr;
  Index panel_width = 0;
  Index columns = 0;
  /// Row i starts at c[c_rows[i]].
  T* c;
  const Index* c_rows;
  /// Either adds to c, or overwrites it and adds `bias` (one per column) unless that is null.
  bool accumulate = false;
  const T* bias = nullptr;
  std::optional<Clamp<T>> clamp{};
  /// A hint that a is a plain matrix that is not in the cache.
  bool a_is_far = false;
  /// What else to fetch meanwhile, or null.
  Upcoming* upcoming = nullptr;
  /// For a b that is not packed: the distances between its rows, and between its panels.
  Index b_step = panel_width;
  Index panel_step = panel_width * std::ssize(a_depth);
  /// It may stand for several products of one shape, whose operands are evenly spaced.
  struct Repeats {
    Index count = 1;
    Index a = 0;
    Index b = 0;
    Index c = 0;
  };
  Repeats repeats{};
};

/// One of Winograd's three transforms along an axis, between the n coefficients of a polynomial and
/// its values at `points` points. simd/winograd.inl has the maths.
struct Transform {
  enum class Kind {
    /// n lines to `points` lines: the weights, or a tile of the output's gradient.
    evaluate,
    /// Its transpose: a tile of the output, or the weights' gradient.
    collect,
    /// `points` lines to as many: a tile of the input.
    spread
  };

  Kind kind;
  /// 1, 4, 6 or 8.
  Index points;
  Index n = points;
};

/// Lines of values that are `step` apart, and again `next` further on for each repeat.
template <class T>
struct Lines {
  T* first;
  Index step;
  Index next;
  /// The lines that exist, of which `first` is the first. The others read as zeros, and are not
  /// written. Lines that are written start from 0.
  Range present{0, 8};
};

template <class T>
struct LineTransform {
  Lines<const T> from;
  Lines<T> to;
  Index repeats;
  Index count;  ///< of the values in a line
  /// Unless null, `collect` adds this line to each that it writes.
  const T* bias = nullptr;
};

/// Returns false if `collect` wrote NaN or infinity.
template <class T>
using TransformKernel = bool (*)(const LineTransform<T>& lines);

/// The table of a plain matrix: 0, stride, 2 * stride, and so on.
[[nodiscard]] inline std::vector<Index> strided_offsets(Index count, Index stride) {
  std::vector<Index> offsets(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

/// One row of outputs of a sweep in which each channel reads only itself.
template <class T>
struct DepthwiseRow {
  SweepAxis columns;
  Index channels;
  /// The source's row under the first of `row_taps` taps, which are `row_step` values apart.
  const T* source;
  Index row_taps;
  Index row_step;
  /// The source rows past the last tap that are to be fetched for the next row of outputs.
  Index new_rows;
  /// The distance to that row of outputs.
  Index next_outputs = 0;
};

/// Channels-last pooling of one image.
struct Pooling {
  Window window;
  Index channels = 0;
  bool count_padding = false;
  /// The bytes from one output pixel's winners to the next one's.
  Index winner_stride = 0;

  /// The cell that won a maximum is saved as a byte where it fits, else as a float.
  [[nodiscard]] bool winners_are_bytes() const { return window.taps() <= 256; }
  /// Sets `winner_stride`, and returns the bytes of an image's winners.
  template <class T>
  Index plan_winners(Index lanes) {
    winner_stride = round_up(channels, lanes) * (winners_are_bytes() ? 1 : Index{sizeof(T)});
    return window.rows.output * window.columns.output * winner_stride;
  }
};

template <class T>
struct Normalisation {
  T k;
  T alpha;
  T beta;
  Index reach;  ///< channels to each side
};

/// The part of a dropout mask that covers a block, whose value (r, c) has the position
/// first + r + c * column_step within its example.
struct MaskBlock {
  std::uint64_t key;
  std::uint32_t threshold;
  double scale;
  Index first;
  Index column_step;
};

/// The kernels for planes keep a value for each position on the stack.
constexpr Index most_plane_positions = 512;

/// Some positions of one image that has a plane for each channel.
template <class T>
struct LossPlanes {
  Loss kind;
  /// Huber's, or 0 for the absolute error.
  T delta;
  Rows planes;
  /// The logits for a cross-entropy, and else the outputs.
  const T* values;
  const T* targets;
  const T* weights;
  const T* class_weights;
};

/// A run of one tensor's trained values.
template <class T>
struct UpdatePiece {
  Index count;
  double weight_decay;
  const T* gradients;
  T* values;
  std::array<T*, 2> state;
};

/// One example at one step of a recurrent layer. Each gate has `units` values in a row of sums.
template <class T>
struct CellRow {
  Index units;
  /// The input's sums, which forward replaces with the gates themselves.
  T* gates;
  /// The state before the step: an LSTM's cell, or a GRU's hidden values.
  const T* before;
  /// An LSTM's new cell, or the hidden sums of a GRU's last gate. Forward writes it.
  T* kept;
};

/// The gradients of one such row.
template <class T>
struct CellGradients {
  /// Of the new hidden values: from the output, and from the next step's sums.
  const T* of_output;
  const T* of_hidden;
  /// Of `CellRow::before`. It holds that of the next step, and gets this one's.
  T* carried;
  T* input_sums;
  /// An LSTM's are the same as those of the input's sums, and are not written.
  T* hidden_sums;
};

/// What layer norm finds in a row: normalised = (x - centre - shift) * scale. The shift makes up
/// for the rounding of the centre, so that a mean far from zero costs no precision.
template <class T>
struct RowMoments {
  T centre;
  T shift;
  T scale;
};

template <class T>
struct Kernels {
  Index lanes;
  /// The most vectors across one panel of a product.
  Index panel_vectors;
  /// The least second-level cache that processors with these instructions are assumed to have.
  Index cache_bytes;

  void (*multiply)(const Product<T>& product);
  /// As `pack`, with panels that are `panel_step` apart.
  void (*pack_apart)(const T* from, Rows rows, Index panel_width, T* panels, Index panel_step);
  void (*transpose)(const T* from, Rows rows, T* to, Index to_stride);
  TransformKernel<T> (*transform_kernel)(Transform transform);
  /// Does nothing but multiply and add, as fast as the core can. Returns how many operations.
  double (*spin)(Index rounds, T* sink);
  /// to = a + b, where `to` may be either.
  void (*add)(const T* a, const T* b, Index count, T* to);

  /// Weights and sums are [row tap][column tap][channel]. `bias` may be null.
  void (*depthwise)(const DepthwiseRow<T>& row, const T* weights, const T* bias, Clamp<T> clamp,
                    T* to);
  /// Adds the row's share of the weights' gradient to `sums`.
  void (*depthwise_weights)(const DepthwiseRow<T>& row, const T* upstream, T* sums);
  /// Writes each value `times` times. It may write a vector's worth past the end.
  void (*repeat)(const T* from, Index count, Index times, T* to);

  /// `from` and `to` may be the same.
  void (*activate)(Activation activation, const T* from, Rows rows, T* to);
  /// `kept` is the activation's output, or its input if `slope_needs_input`.
  void (*activate_backward)(Activation activation, const T* kept, const T* upstream, Rows rows,
                            T* to);
  /// For one whose `slope_needs_input`. It replaces x with the slopes, which share most of the
  /// work.
  void (*activate_with_slopes)(Activation activation, T* x, Rows rows, T* to);
  void (*dropout)(const MaskBlock& mask, const T* from, Rows rows, T* to);
  /// The losses take the values of one position.
  T (*cross_entropy)(const T* logits, const T* targets, Index classes);
  void (*cross_entropy_backward)(const T* logits, const T* targets, Index classes, T scale, T* to);
  T (*binary_cross_entropy)(const T* logits, const T* targets, const T* weights, Index count);
  T (*squared_error)(const T* outputs, const T* targets, const T* weights, Index count);
  /// to = (outputs - targets) * weights * scale
  void (*weigh_errors)(const T* outputs, const T* targets, const T* weights, Index count, T scale,
                       T* to);
  /// The weighted sum of Huber's loss, or of the absolute errors if `delta` is 0.
  T (*huber)(const T* outputs, const T* targets, const T* weights, Index count, T delta);
  /// to = the slopes of those terms * weights * scale
  void (*huber_backward)(const T* outputs, const T* targets, const T* weights, Index count, T delta,
                         T scale, T* to);
  void (*softmax_planes)(const T* x, Rows planes, T* to);
  /// The weighted sum over the positions and the channels, and `scale` times its gradient.
  T (*loss_of_planes)(const LossPlanes<T>& loss);
  void (*loss_of_planes_backward)(const LossPlanes<T>& loss, T scale, T* to);

  // Each of these gives or takes one value per column.
  void (*column_sums)(const T* x, Rows rows, double* sums);
  /// The sums of d and d^2, where d = x - centre, all in double.
  void (*column_moments)(const T* x, Rows rows, const double* centre, double* sums,
                         double* squares);
  /// The sums of g and g * (x - centre). Unless y is null, g first becomes zero where y is clamped.
  void (*column_covariance)(const T* x, T* g, const T* y, Clamp<T> clamp, Rows rows,
                            const T* centre, T* sums, T* products);
  /// The same sums for a g that is taken as zero where `norm` clamps x. It stores nothing else.
  void (*clamped_covariance)(const T* x, const T* g, Rows rows, const ColumnMap<T>& norm, T* sums,
                             T* products);
  /// `column_affine` for such a g. The map's centre and scale are the norm's centre and slope.
  void (*clamped_affine)(const T* x, const T* g, Rows rows, const ColumnMap<T>& norm,
                         const ColumnMap<T>& map, T* to);
  /// g may be null.
  void (*column_affine)(const T* x, const T* g, Rows rows, ColumnMap<T> map, T* to);
  /// The same map with no g, scale or clamp, and then an activation that `has_slope_from_input`.
  void (*map_and_activate)(Activation activation, const T* x, Rows rows, const ColumnMap<T>& map,
                           T* to);
  /// Maps x again, and takes `gradient` back through the activation alone, in place.
  void (*map_and_activate_backward)(Activation activation, const T* x, Rows rows,
                                    const ColumnMap<T>& map, T* gradient);
  /// to = x * factor + g, where g may be null.
  void (*scale_columns)(const T* x, const T* g, Rows rows, const T* factors, T* to);
  /// The sums of x * upstream and, unless `to` is null, to = upstream * factor.
  void (*scale_columns_backward)(const T* x, const T* upstream, Rows rows, const T* factors,
                                 T* sums, T* to);
  /// Row r of `to` is the sum of weight * the line at `source + offset`, over the terms of row r.
  void (*combine)(SparseRows<T> matrix, const T* source, Rows rows, T* to);

  // Forward fills output row `row` of the image `output`, and backward fills `to` with input row
  // `row`. `winners` may be null going forward.
  void (*max_pool)(const Pooling& pooling, Index row, const T* input, T* output, void* winners);
  /// The same of the input as `norm` maps it. Unless it is null, `picked` is an image like the
  /// output, and gets the inputs that won.
  void (*max_pool_of_norm)(const Pooling& pooling, Index row, const T* input,
                           const ColumnMap<T>& norm, T* output, void* winners, T* picked);
  void (*max_pool_backward)(const Pooling& pooling, Index row, const T* upstream,
                            const void* winners, T* to);
  void (*average_pool)(const Pooling& pooling, Index row, const T* input, T* output);
  void (*average_pool_backward)(const Pooling& pooling, Index row, const T* upstream, T* to);

  // `scratch` holds rows.count * (rows.columns + 2 * reach) values going forward, and twice that
  // going backward.
  void (*lrn)(const Normalisation<T>& settings, const T* x, Rows rows, T* scratch, T* to);
  void (*lrn_backward)(const Normalisation<T>& settings, const T* x, const T* upstream, Rows rows,
                       T* scratch, T* to);

  /// Both write the row's new hidden values. Those of a GRU may replace `row.before`.
  void (*lstm)(CellRow<T> row, const T* hidden_sums, T* hidden);
  void (*gru)(CellRow<T> row, const T* hidden_sums, T* hidden);
  void (*lstm_backward)(CellRow<T> row, CellGradients<T> gradients);
  void (*gru_backward)(CellRow<T> row, CellGradients<T> gradients);

  /// Replaces scores with softmax(scale * scores). Row r sees its first `seen + r` columns, as far
  /// as there are any, and the others become 0.
  void (*attend)(T* scores, Rows rows, Index seen, T scale);
  /// Turns the gradient of those probabilities into that of the scores, in place.
  void (*attend_backward)(const T* probabilities, Rows rows, Index seen, T scale, T* gradient);

  void (*layer_norm)(const T* x, Rows rows, const T* weight, const T* bias, T eps,
                     RowMoments<T>* moments, T* to);
  /// Writes the rows' sums for both parameters, and the input's gradient unless `to` is null. That
  /// may replace `upstream`.
  void (*layer_norm_backward)(const T* x, const T* upstream, Rows rows, const T* weight,
                              const RowMoments<T>* moments, T* weight_sums, T* bias_sums, T* to);

  /// Returns the penalty, and adds its gradient unless `gradients` is null.
  T (*regularize)(const T* values, Index count, T l1, T l2, T* gradients);
  T (*sum_of_squares)(const T* values, Index count);
  void (*update)(UpdateRule rule, UpdatePiece<T> piece);

  // These exist for float32 alone.
  /// Rounds to a half type, as `rounded` does. `from` and `to` may be the same.
  void (*round_to_half)(Precision precision, const T* from, Index count, T* to);
  /// Pairs the neighbours in each row, and an odd last one with zero.
  void (*pair_columns)(const T* from, Rows rows, Pair* to, Index to_stride);
  /// Pairs each value of `low` with that of `high`, or with zero if that is null.
  void (*pair_rows)(const T* low, const T* high, Rows rows, Pair* to, Index to_stride);
  void (*store_sums)(const T* sums, Rows rows, SumsMap<T> map, T* to, Index to_stride);

  /// Packs rows of [depth, columns] as `Product::b`.
  void pack(const T* from, Rows rows, Index panel_width, T* panels) const {
    pack_apart(from, rows, panel_width, panels, panel_width * rows.count);
  }

  /// The width that cuts `columns` into the fewest panels, as evenly as it can.
  [[nodiscard]] Index panel_width(Index columns) const {
    return Blocks::up_to(columns, panel_vectors * lanes, lanes).size();
  }
};

struct Bfloat16Unit;

struct InstructionSet {
  std::string_view name;
  std::tuple<Kernels<float>, Kernels<double>> tables;
  /// The instructions that multiply bfloat16, or null if they are not to be used.
  const Bfloat16Unit* bfloat16_unit = nullptr;

  template <class T>
  [[nodiscard]] const Kernels<T>& kernels() const {
    return std::get<Kernels<T>>(tables);
  }
};

/// Those that this machine can run, best first. There is always one.
[[nodiscard]] std::span<const InstructionSet> instruction_sets();

}  // namespace lamina::cpu
