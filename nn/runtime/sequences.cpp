#include "nn/runtime/sequences.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string>

#include <lamina/error.hpp>

namespace lamina {
namespace {

Index length_of(const BatchView& batch, Index example, Index steps) {
  return batch.lengths ? static_cast<Index>(batch.lengths->at(example)) : steps;
}

/// Why the layer cannot run if the network's input has this length, as the rest of a sentence.
std::optional<std::string> obstacle_in(const Layer& layer, Index length) {
  const std::optional<StepMap>& input = layer.input_steps.front();
  if (!input) return std::nullopt;
  if (layer.output_steps && length < layer.output_steps->shortest()) {
    return fmt::format(
        R"(the window of {} needs at least {}; leave the example out, or give the layer "padding": "same")",
        place_of(layer), layer.output_steps->shortest());
  }
  if (layer.most_steps && (*input)(length) > *layer.most_steps) {
    return fmt::format(
        "{} has positions for only {}; cut the example, or give network.input more steps",
        place_of(layer), *layer.most_steps);
  }
  for (const std::optional<StepMap>& other : layer.input_steps) {
    if (!other || (*other)(length) == (*input)(length)) continue;
    return fmt::format(
        "the inputs of {} then have {} and {}; give their branches the same strides and padding",
        place_of(layer), (*input)(length), (*other)(length));
  }
  return std::nullopt;
}

void check_given_lengths(const Graph& graph, TensorView lengths, Index examples, Index steps) {
  if (graph.steps() == 0) {
    throw InputError(fmt::format(
        "there are lengths, but the network takes {}, which is no sequence; leave them out",
        to_string(graph.input())));
  }
  if (const Layer* layer = graph.first_reaching(StepReach::fixed_steps)) {
    throw InputError(fmt::format(
        R"({} needs every step of a sequence, so it takes no lengths; put a global_pool or a recurrent layer with "keep": "last" before it)",
        place_of(*layer)));
  }
  if (lengths.shape() != Shape{examples}) {
    throw InputError(
        fmt::format("the lengths are {}, but should be [{}]; give one for each example",
                    to_string(lengths.shape()), examples));
  }
  for (Index n = 0; n < examples; ++n) {
    const double length = lengths.at(n);
    if (length >= 1 && length <= static_cast<double>(steps) && length == std::floor(length))
      continue;
    throw InputError(
        fmt::format("the length of example {} is {}; give a whole number from 1 to the {} steps of "
                    "the features",
                    n, length, steps));
  }
}

/// Four sizes to each doubling, so that from 32 steps on, padding adds less than a quarter.
Index round_steps_up(Index steps) {
  constexpr Index least_grain = 8;
  const auto octave = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(steps)));
  return round_up(steps, std::max(octave / 4, least_grain));
}

Index channels_of(TensorView batch, Index steps) { return batch.size() / batch.shape()[0] / steps; }

Tensor without_padding(const Graph& graph, const BatchView& batch, TensorView part, StepMap map) {
  std::vector<Index> lengths;
  read_lengths(graph, batch, lengths);
  return pack_steps(part, {lengths.data(), map, map(steps_of(graph, batch.features))});
}

}  // namespace

std::optional<std::string> obstacle_in(const Graph& graph, Index length) {
  for (const Layer& layer : graph.layers()) {
    if (std::optional<std::string> obstacle = obstacle_in(layer, length)) return obstacle;
  }
  return std::nullopt;
}

Index steps_of(const Graph& graph, TensorView features) {
  if (graph.steps() == 0) return 0;
  return features.shape().example().elements() / (graph.input().elements() / graph.steps());
}

bool is_plain(const Graph& graph, const BatchView& batch) {
  return !batch.lengths && steps_of(graph, batch.features) == graph.steps();
}

void check_lengths(const Graph& graph, const BatchView& batch) {
  if (is_plain(graph, batch)) return;
  const Index examples = batch.features.shape()[0];
  const Index steps = steps_of(graph, batch.features);
  if (batch.lengths) check_given_lengths(graph, *batch.lengths, examples, steps);
  for (Index n = 0; n < (batch.lengths ? examples : 1); ++n) {
    const Index length = length_of(batch, n, steps);
    if (const std::optional<std::string> obstacle = obstacle_in(graph, length)) {
      throw InputError(fmt::format("example {} has {} step{}, but {}", n, length,
                                   length == 1 ? "" : "s", *obstacle));
    }
  }
}

void check_ids(const Graph& graph, const BatchView& batch) {
  if (graph.vocabulary() == 0) return;
  const Index steps = steps_of(graph, batch.features);
  const auto vocabulary = static_cast<double>(graph.vocabulary());
  with_type(batch.features.dtype(), [&]<class Id>() {
    const auto is_faulty = [&](Id id) {
      const auto value = static_cast<double>(id);
      return !(value >= 0 && value < vocabulary) || value != std::floor(value);
    };
    for (Index n = 0; n < batch.features.shape()[0]; ++n) {
      const auto ids = batch.features.values<Id>().subspan(n * steps, length_of(batch, n, steps));
      const auto found = std::ranges::find_if(ids, is_faulty);
      if (found == ids.end()) continue;
      throw InputError(fmt::format(
          "example {} has the id {} at step {}, but ids are whole numbers from 0 to {}; renumber "
          "them, raise the embedding's vocabulary, or give lengths if it is padding",
          n, *found, found - ids.begin(), graph.vocabulary() - 1));
    }
  });
}

void read_lengths(const Graph& graph, const BatchView& batch, std::vector<Index>& lengths) {
  lengths.resize(batch.features.shape()[0]);
  if (lengths.empty()) return;
  const Index steps = steps_of(graph, batch.features);
  for (Index n = 0; n < std::ssize(lengths); ++n) lengths[n] = length_of(batch, n, steps);
}

Index planned_steps(const Graph& graph, const BatchView& batch) {
  if (is_plain(graph, batch)) return 0;
  const Index steps = steps_of(graph, batch.features);
  Index longest = 0;
  for (Index n = 0; n < batch.features.shape()[0]; ++n) {
    longest = std::max(longest, length_of(batch, n, steps));
  }
  const Index rounded = round_steps_up(longest);
  if (longest <= graph.steps() && rounded >= graph.steps()) return 0;
  return obstacle_in(graph, rounded) ? longest : rounded;
}

void copy_steps(TensorView from, const StepSelection& selection, DType dtype, void* to,
                Index to_steps) {
  const Index channels = channels_of(from, selection.total);
  with_type(from.dtype(), [&]<class From>() {
    with_type(dtype, [&]<class To>() {
      for (Index run = 0; run < from.shape()[0] * channels; ++run) {
        const Index count = selection.counts[run / channels];
        const std::span result(static_cast<To*>(to) + run * to_steps, to_steps);
        std::ranges::fill(result.subspan(count), To{0});
        if (count == 0) continue;
        std::ranges::transform(
            from.values<From>().subspan(run * selection.total + selection.first, count),
            result.begin(), [](From value) { return static_cast<To>(value); });
      }
    });
  });
}

void copy_steps(TensorView from, const StepSelection& selection, DType dtype, Tensor& to,
                Index to_steps) {
  to.resize({from.shape()[0], channels_of(from, selection.total), to_steps}, dtype);
  copy_steps(from, selection, dtype, to.bytes().data(), to_steps);
}

Tensor pack_steps(TensorView from, const Lengths& lengths) {
  const Index examples = from.shape()[0];
  const Index channels = channels_of(from, lengths.steps);
  Tensor packed({1, channels, lengths.total(examples)}, from.dtype());
  std::byte* to = packed.bytes().data();
  for (Index c = 0; c < channels; ++c) {
    for (Index n = 0; n < examples; ++n) {
      const auto run =
          from.bytes().subspan(bytes_of((n * channels + c) * lengths.steps, from.dtype()),
                               bytes_of(lengths[n], from.dtype()));
      to = std::ranges::copy(run, to).out;
    }
  }
  return packed;
}

bool has_finite_values(const Graph& graph, const BatchView& batch) {
  if (!batch.lengths) return all_finite(batch.features) && all_finite(batch.labels.value());
  return batch.is_empty() || (all_finite(without_padding(graph, batch, batch.features, {})) &&
                              all_finite(labels_without_padding(graph, batch)));
}

Tensor labels_without_padding(const Graph& graph, const BatchView& batch) {
  const std::optional<StepMap>& map = graph.layers().back().output_steps;
  const TensorView labels = batch.labels.value();
  return map && batch.lengths ? without_padding(graph, batch, labels, *map) : Tensor(labels);
}

}  // namespace lamina
