#include "validation/random_lengths.hpp"

#include <algorithm>
#include <limits>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina::validation {
namespace {

/// Branches with other strides may agree on the number of steps at only some lengths.
bool takes_length(const Graph& graph, Index length) {
  const Shape one_example{1, graph.input().elements() / graph.steps(), length};
  try {
    check_lengths(graph, TensorView(one_example, graph.dtype(), nullptr));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

Index shortest_length(const Graph& graph) {
  Index length = 1;
  for (const Layer& layer : graph.layers()) {
    if (layer.output_steps) length = std::max(length, layer.output_steps->shortest());
  }
  while (!takes_length(graph, length)) ++length;
  return length;
}

template <class T>
void fill_padding(Tensor& tensor, const Lengths& lengths, T filling) {
  const Index runs = tensor.size() / lengths.steps;
  const Index channels = runs / tensor.shape()[0];
  for (Index run = 0; run < runs; ++run) {
    const std::span steps = tensor.values<T>().subspan(run * lengths.steps, lengths.steps);
    std::ranges::fill(steps.subspan(lengths[run / channels]), filling);
  }
}

/// Bytes are left as they are, because all of their values may be valid.
void spoil_padding(Tensor& tensor, const Lengths& lengths) {
  if (tensor.dtype() == DType::int64) {
    fill_padding(tensor, lengths, std::numeric_limits<Index>::max());
  } else if (is_floating(tensor.dtype())) {
    with_float_type(tensor.dtype(), [&]<class T>() {
      fill_padding(tensor, lengths, std::numeric_limits<T>::quiet_NaN());
    });
  }
}

}  // namespace

bool takes_lengths(const Graph& graph) {
  return graph.steps() > 0 && graph.first_reaching(StepReach::fixed_steps) == nullptr;
}

bool is_causal(const Graph& graph) {
  return graph.steps() > 0 && graph.first_reaching(StepReach::any_steps) == nullptr;
}

std::vector<Index> draw_lengths(const Graph& graph, std::span<const Index> most, Random& random) {
  const Index shortest = shortest_length(graph);
  const std::size_t count = most.size();
  std::vector<Index> lengths(count);
  for (std::size_t n = 0; n < count; ++n) {
    lengths[n] = shortest + random.below(most[n] - shortest + 1);
  }
  if (count > 1) {
    lengths[count / 2] = most[count / 2];
    lengths[(count / 2 + 1) % count] = shortest;
  }
  for (Index& length : lengths) {
    while (!takes_length(graph, length)) --length;
  }
  return lengths;
}

Index short_length(const Graph& graph) {
  constexpr Index most_extra_steps = 11;
  const Index shortest = shortest_length(graph);
  return shortest + std::min((graph.steps() - shortest) / 3, most_extra_steps);
}

DataSet with_random_lengths(const Graph& graph, DataSet batch, Index longest, Random& random) {
  std::vector<Index> most;
  read_lengths(graph, batch, most);
  for (Index& length : most) length = std::min(length, longest);
  const std::vector<Index> lengths = draw_lengths(graph, most, random);
  const Index steps = steps_of(graph, batch.features);
  batch.lengths = Tensor({std::ssize(lengths)}, lengths);
  spoil_padding(batch.features, {lengths.data(), {}, steps});
  if (const std::optional<StepMap>& map = graph.layers().back().output_steps) {
    spoil_padding(batch.labels, {lengths.data(), *map, (*map)(steps)});
  }
  return batch;
}

void zero_padding(Tensor& tensor, const Lengths& lengths) {
  with_type(tensor.dtype(), [&]<class T>() { fill_padding(tensor, lengths, T{0}); });
}

Tensor select_steps(TensorView tensor, Index total, Range steps) {
  const Lengths counts{.steps = std::min(steps.end, total) - steps.begin};
  Tensor selected;
  copy_steps(tensor, {total, counts, steps.begin}, tensor.dtype(), selected, steps.size());
  return selected;
}

}  // namespace lamina::validation
