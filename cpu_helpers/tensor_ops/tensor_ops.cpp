#include <lamina/tensor_ops.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <new>
#include <utility>
#include <vector>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/limits.hpp"
#include "core/threads.hpp"
#include "cpu_helpers/tensor_ops/row_ranker.hpp"
#include "cpu_helpers/tensor_ops/tensor_kernels.hpp"

namespace lamina {
namespace {

// Waking a sleeping thread can take tens of microseconds. Each of these is about a hundred
// microseconds of work, and anything less stays on the calling thread.
constexpr Index least_shared_bytes = Index{1} << 22;
constexpr Index least_shared_powers = Index{1} << 18;
constexpr Index least_shared_keys = Index{1} << 18;

constexpr Index scalar_task_values = Index{1} << 16;
/// An output this large would not stay in the cache beside its input.
constexpr Index least_streamed_bytes = Index{1} << 24;

template <class T>
const cpu::TensorKernels<T>& best_kernels() {
  return cpu::tensor_kernel_sets().front().kernels<T>();
}

int team_size(std::optional<Index> threads, bool worth_sharing) {
  if (threads && (*threads < 1 || *threads > limits::threads)) {
    throw InputError(fmt::format("threads is {}; give 1 to {}, or leave it out to use every CPU",
                                 *threads, limits::threads));
  }
  if (!worth_sharing) return 1;
  if (threads) return static_cast<int>(*threads);
  static const int cpus = available_cpus();  // which reads several files
  return cpus;
}

void require_floating(std::string_view operation, TensorView input) {
  if (is_floating(input.dtype())) return;
  throw InputError(fmt::format(
      "{} takes float32 or float64, but the tensor holds {}; cast it with Tensor(tensor, dtype)",
      operation, to_string(input.dtype())));
}

bool overlap(std::span<const std::byte> one, std::span<const std::byte> other) {
  const std::less<> before;
  return before(one.data(), other.data() + other.size()) &&
         before(other.data(), one.data() + one.size());
}

template <class T>
void apply_scalar_to(std::span<const T> input, ScalarOp op, T scalar, int threads, T* output) {
  const bool streams =
      input.data() != output && std::cmp_greater_equal(input.size_bytes(), least_streamed_bytes);
  const cpu::Stores stores = streams ? cpu::Stores::streaming : cpu::Stores::cached;
  const Index size = std::ssize(input);
  const Blocks tasks(
      size, threads == 1 ? size : std::max(scalar_task_values, size / (16 * Index{threads})));
  const auto kernel = best_kernels<T>().apply_scalar;
  parallel_for(threads, tasks.count(), Denormals::keep, [&](Index task, int /*worker*/) {
    const Range part = tasks[task];
    kernel(op, scalar, input.data() + part.begin, part.size(), stores, output + part.begin);
  });
}

/// Checks the arguments of top_k, and gives the shape of its results.
Shape top_k_shape(TensorView input, Index k) {
  require_floating("top_k", input);
  const Shape& shape = input.shape();
  if (shape.rank() == 0) throw InputError("top_k needs an axis to rank along, but got a scalar");
  const Index length = shape[shape.rank() - 1];
  if (k < 1 || k > length) {
    throw InputError(fmt::format(
        "top_k: k is {}, but the last axis of {} holds {} values; give a k from 1 to that length",
        k, to_string(shape), length));
  }
  if (length > std::numeric_limits<cpu::Position>::max()) {
    throw InputError(fmt::format(
        "top_k: the last axis of {} is past the limit of 2^31 - 1 values; rank it in parts",
        to_string(shape)));
  }
  std::array<Index, Shape::max_rank> sizes{};
  std::ranges::copy(shape, sizes.begin());
  sizes[shape.rank() - 1] = k;
  return Shape(std::span(sizes.data(), shape.rank()));
}

template <class T>
std::vector<cpu::RowRanker<T>> make_rankers(int count, Index length, Index k) try {
  std::vector<cpu::RowRanker<T>> rankers;
  rankers.reserve(count);
  for (int i = 0; i < count; ++i) rankers.emplace_back(best_kernels<T>(), length, k);
  return rankers;
} catch (const std::bad_alloc&) {
  throw Error(
      fmt::format("out of memory: top_k cannot sort {} rows of {} values at once; use fewer "
                  "threads or shorter rows",
                  count, length));
}

template <class T>
void rank_rows(const T* input, Index rows, Index length, Index k, int threads, TopK& result) {
  std::vector<cpu::RowRanker<T>> rankers = make_rankers<T>(threads, length, k);
  T* values = result.values.values<T>().data();
  Index* indices = result.indices.values<Index>().data();
  const Blocks tasks = Blocks::split(rows, 8 * Index{threads});
  parallel_for(threads, tasks.count(), Denormals::keep, [&](Index task, int worker) {
    for (Index row = tasks[task].begin; row < tasks[task].end; ++row) {
      rankers[worker].rank(input + row * length, values + row * k, indices + row * k);
    }
  });
}

}  // namespace

TopK top_k(TensorView input, Index k, std::optional<Index> threads) {
  TopK result;
  top_k(input, k, result, threads);
  return result;
}

void top_k(TensorView input, Index k, TopK& result, std::optional<Index> threads) {
  const Shape shape = top_k_shape(input, k);
  if (overlap(input.bytes(), result.values.bytes()) ||
      overlap(input.bytes(), result.indices.bytes())) {
    throw InputError("top_k would overwrite its input; give it another result to fill");
  }
  const Index length = input.shape()[shape.rank() - 1];
  const Index rows = input.size() / length;
  constexpr Index sorting_cost = 16;  // of a key that is sorted, against one that is only scanned
  const Index work = rows * (length + sorting_cost * k);
  const int team = team_size(threads, rows > 1 && work >= least_shared_keys);
  result.values.resize(shape, input.dtype());
  result.indices.resize(shape, DType::int64);
  if (rows == 0) return;
  with_float_type(input.dtype(), [&]<class T>() {
    rank_rows(input.values<T>().data(), rows, length, k, team, result);
  });
}

Tensor apply_scalar(TensorView input, ScalarOp op, double scalar, std::optional<Index> threads) {
  Tensor output;
  apply_scalar(input, op, scalar, output, threads);
  return output;
}

void apply_scalar(TensorView input, ScalarOp op, double scalar, Tensor& output,
                  std::optional<Index> threads) {
  require_floating("apply_scalar", input);
  const std::span<const std::byte> from = input.bytes();
  const std::span<const std::byte> to = output.bytes();
  if (overlap(from, to) && (from.data() != to.data() || from.size() != to.size())) {
    throw InputError("apply_scalar: the input is a part of the output; give it another output");
  }
  const int team =
      team_size(threads, op == ScalarOp::power ? input.size() >= least_shared_powers
                                               : std::ssize(from) >= least_shared_bytes);
  output.resize(input.shape(), input.dtype());
  with_float_type(input.dtype(), [&]<class T>() {
    apply_scalar_to(input.values<T>(), op, static_cast<T>(scalar), team, output.values<T>().data());
  });
}

void apply_scalar_in_place(Tensor& tensor, ScalarOp op, double scalar,
                           std::optional<Index> threads) {
  apply_scalar(tensor, op, scalar, tensor, threads);
}

}  // namespace lamina
