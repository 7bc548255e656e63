#include <algorithm>
#include <array>
#include <numeric>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"
#include "optim/update_kernel.hpp"

namespace lamina::cpu {
namespace {

constexpr Index most_tasks = 2 * enough_tasks;
/// The most that one kernel call takes, which bounds the rounding of a float32 penalty.
constexpr Index piece_values = 8192;

/// Calls `body(task, segment, range)` for pieces that cover every segment, in one parallel region.
template <class Body>
void for_pieces(const FlatParameters& flat, const Body& body) {
  if (flat.segments.empty()) return;
  const Blocks tasks = Blocks::split(flat.segments.back().range.end, most_tasks, piece_values);
  run_tasks(flat.threads, tasks.count(), [&](Index task, int /*worker*/) {
    const Range share = tasks[task];
    auto segment = std::ranges::upper_bound(flat.segments, share.begin, {},
                                            [](const Segment& s) { return s.range.end; });
    for (; segment != flat.segments.end() && segment->range.begin < share.end; ++segment) {
      const Index end = std::min(share.end, segment->range.end);
      for (Index i = std::max(share.begin, segment->range.begin); i < end; i += piece_values) {
        body(task, *segment, Range{i, std::min(i + piece_values, end)});
      }
    }
  });
}

/// Calls `body(range)` for a piece, or in a lazy tensor for each row that starts in the piece and
/// has a gradient.
template <class T, class Body>
void for_moving_runs(const Segment& segment, Range piece, const T* gradients, const Body& body) {
  const Index row = segment.lazy_row;
  if (row == 0) return body(piece);
  const Index start = segment.range.begin + round_up(piece.begin - segment.range.begin, row);
  for (Index first = start; first < piece.end; first += row) {
    int moves = 0;  // with no early exit, the loop is vectorised
    for (const T gradient : std::span(gradients + first, row)) moves |= gradient != 0 ? 1 : 0;
    if (moves != 0) body(Range{first, first + row});
  }
}

class VectorUpdate final : public UpdateKernel {
 public:
  explicit VectorUpdate(const InstructionSet& set) : set_(set) {}

  [[nodiscard]] double regularize(const FlatParameters& flat) const override {
    if (std::ranges::none_of(flat.segments, &Segment::is_penalised)) return 0;
    std::array<double, most_tasks> penalties{};
    with_float_type(flat.dtype, [&]<class T>() {
      for_pieces(flat, [&](Index task, const Segment& segment, Range piece) {
        if (!segment.is_penalised()) return;
        penalties[task] += set_.kernels<T>().regularize(
            advance<T>(flat.values, piece.begin), piece.size(), static_cast<T>(segment.l1),
            static_cast<T>(segment.l2), advance<T>(flat.gradients, piece.begin));
      });
    });
    return std::accumulate(penalties.begin(), penalties.end(), 0.0);
  }

  void scale_gradients(const FlatParameters& flat, double factor) const override {
    with_float_type(flat.dtype, [&]<class T>() {
      for_pieces(flat, [&, scale = static_cast<T>(factor)](
                           Index /*task*/, const Segment& /*segment*/, Range piece) {
        T* gradients = advance<T>(flat.gradients, piece.begin);
        for (T& gradient : std::span(gradients, piece.size())) gradient *= scale;
      });
    });
  }

  [[nodiscard]] double squared_norm(const FlatParameters& flat) const override {
    std::array<double, most_tasks> sums{};
    with_float_type(flat.dtype, [&]<class T>() {
      for_pieces(flat, [&](Index task, const Segment& /*segment*/, Range piece) {
        sums[task] += sum_of_squares(set_.kernels<T>(), advance<T>(flat.gradients, piece.begin),
                                     piece.size());
      });
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  void update(const UpdateRule& rule, const FlatParameters& flat) const override {
    std::array<void*, 2> state{};
    std::ranges::copy(flat.state, state.begin());
    with_float_type(flat.dtype, [&]<class T>() {
      for_pieces(flat, [&](Index /*task*/, const Segment& segment, Range piece) {
        UpdateRule own = rule;
        own.rate *= segment.rate_factor;
        for_moving_runs(segment, piece, advance<T>(flat.gradients, 0), [&](Range run) {
          const auto at = [&](void* buffer) { return advance<T>(buffer, run.begin); };
          set_.kernels<T>().update(own, {run.size(),
                                         segment.weight_decay,
                                         at(flat.gradients),
                                         at(flat.values),
                                         {at(state[0]), at(state[1])}});
        });
      });
    });
  }

  [[nodiscard]] std::unique_ptr<MatrixUpdate> make_matrix_update(
      const FlatParameters& matrices) const override {
    return make_muon_update(matrices, set_);
  }

 private:
  const InstructionSet& set_;
};

}  // namespace

std::unique_ptr<UpdateKernel> make_update_kernel(const InstructionSet& set) {
  return std::make_unique<VectorUpdate>(set);
}

}  // namespace lamina::cpu
