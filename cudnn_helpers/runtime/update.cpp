#include "cudnn_helpers/runtime/update.hpp"

#include <algorithm>

#include "core/dtype.hpp"

namespace lamina::cudnn {
namespace {

/// A sum starts as up to this many partial sums, and each fold leaves a 32nd of them.
constexpr Index most_lanes = Index{32} * 32 * 32;
constexpr Index sums_per_fold = 32;

/// The updater's state by its meaning. Null where it keeps none.
struct State {
  void* mean_squares = nullptr;
  void* momenta = nullptr;
};

State state_of(UpdateRule::Kind kind, const FlatParameters& flat) {
  switch (kind) {
    case UpdateRule::Kind::nesterovs: return {.momenta = flat.state[0]};
    case UpdateRule::Kind::rmsprop: return {.mean_squares = flat.state[0]};
    case UpdateRule::Kind::adam: return {.mean_squares = flat.state[0], .momenta = flat.state[1]};
    case UpdateRule::Kind::sgd: break;
  }
  return {};
}

template <class T>
void penalize(const LockedQueue& queue, const Segment& segment, const FlatParameters& flat,
              double* sums, Index lanes) {
  const Range range = segment.range;
  queue.launch(std::min(lanes, range.size()),
               Penalize<T>{.weights = advance<T>(flat.values, range.begin),
                           .gradients = advance<T>(flat.gradients, range.begin),
                           .sums = sums,
                           .count = range.size(),
                           .lanes = lanes,
                           .l1 = segment.l1,
                           .l2 = segment.l2});
}

template <class T>
void descend(const LockedQueue& queue, const UpdateRule& rule, const Segment& segment,
             const FlatParameters& flat) {
  const Index first = segment.range.begin;
  const State state = state_of(rule.kind, flat);
  const Descend<T> pass{.rule = rule,
                        .captured = queue.captured_state(),
                        .weight_decay = segment.weight_decay,
                        .rate_factor = segment.rate_factor,
                        .weights = advance<T>(flat.values, first),
                        .gradients = advance<T>(flat.gradients, first),
                        .mean_squares = advance<T>(state.mean_squares, first),
                        .momenta = advance<T>(state.momenta, first)};
  if (segment.lazy_row == 0) return queue.launch(segment.range.size(), pass);
  queue.launch(segment.range.size() / segment.lazy_row, DescendLazily<T>{pass, segment.lazy_row});
}

bool share_a_launch(const Segment& first, const Segment& second, DType dtype) {
  const bool are_neighbours =
      bytes_of(second.range.begin - first.range.end, dtype) < memory_alignment;
  return are_neighbours && first.weight_decay == second.weight_decay &&
         first.rate_factor == second.rate_factor && first.lazy_row == 0 && second.lazy_row == 0;
}

}  // namespace

GpuUpdate::GpuUpdate(const Gpu& gpu) : gpu_(gpu), sums_(gpu, most_lanes * sizeof(double)) {}

double GpuUpdate::regularize(const FlatParameters& flat) const {
  const LockedQueue queue(gpu_);
  return fetch(queue_penalty(queue, flat));
}

void GpuUpdate::scale_gradients(const FlatParameters& flat, double factor) const {
  if (flat.segments.empty()) return;
  const LockedQueue queue(gpu_);
  const Range all{flat.segments.front().range.begin, flat.segments.back().range.end};
  with_float_type(flat.dtype, [&]<class T>() {
    queue.launch(all.size(), ScaleGradients<T>{advance<T>(flat.gradients, all.begin), factor,
                                               queue.captured_state()});
  });
}

double GpuUpdate::squared_norm(const FlatParameters& flat) const {
  const LockedQueue queue(gpu_);
  return fetch(queue_squared_norm(queue, flat));
}

// The padding between tensors holds zeros, which an update leaves as they are. So neighbouring
// tensors with the same weight decay and rate share one launch, and usually all of them do.
void GpuUpdate::update(const UpdateRule& rule, const FlatParameters& flat) const {
  const LockedQueue queue(gpu_);
  for (auto next = flat.segments.begin(); next != flat.segments.end();) {
    Segment run = *next++;
    for (; next != flat.segments.end() && share_a_launch(run, *next, flat.dtype); ++next) {
      run.range.end = next->range.end;
    }
    with_float_type(flat.dtype, [&]<class T>() { descend<T>(queue, rule, run, flat); });
  }
}

const double* GpuUpdate::queue_penalty(const LockedQueue& queue, const FlatParameters& flat) const {
  Index longest = 0;
  for (const Segment& segment : flat.segments) {
    if (segment.is_penalised()) longest = std::max(longest, segment.range.size());
  }
  if (longest == 0) return nullptr;
  const Index lanes = std::min(longest, most_lanes);
  gpu_.zero(sums(), lanes * sizeof(double));
  for (const Segment& segment : flat.segments) {
    if (!segment.is_penalised()) continue;
    with_float_type(flat.dtype,
                    [&]<class T>() { penalize<T>(queue, segment, flat, sums(), lanes); });
  }
  return fold(queue, lanes);
}

// The padding between tensors holds zeros, which add nothing, so one launch covers all segments.
const double* GpuUpdate::queue_squared_norm(const LockedQueue& queue,
                                            const FlatParameters& flat) const {
  if (flat.segments.empty()) return nullptr;
  const Range all{flat.segments.front().range.begin, flat.segments.back().range.end};
  const Index lanes = std::min(all.size(), most_lanes);
  with_float_type(flat.dtype, [&]<class T>() {
    queue.launch(lanes,
                 SumSquares<T>{advance<T>(flat.gradients, all.begin), sums(), all.size(), lanes});
  });
  return fold(queue, lanes);
}

const double* GpuUpdate::fold(const LockedQueue& queue, Index lanes) const {
  while (lanes > 1) {
    const Index fewer = ceil_div(lanes, sums_per_fold);
    queue.launch(fewer, FoldSums{sums(), lanes, fewer});
    lanes = fewer;
  }
  return sums();
}

double GpuUpdate::fetch(const double* total) const {
  double result = 0;
  if (total != nullptr) gpu_.download(&result, total, sizeof(result));
  return result;
}

}  // namespace lamina::cudnn
