#include "converters/onnx/selection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <lamina/layers/concat.hpp>
#include <lamina/layers/conv1d.hpp>
#include <lamina/layers/gru.hpp>
#include <lamina/layers/lstm.hpp>
#include "converters/fixed_layers.hpp"
#include "converters/onnx/operators.hpp"
#include "core/limits.hpp"
#include "layers/builtin/window.hpp"
#include "layers/sequences/recurrent.hpp"

namespace lamina::converters {
namespace {

/// Several readers of one part get the same layer for it.
template <class Make>
Index derive(Translation& state, Index source, const std::string& how, const Make& make) {
  const auto found = state.derived.find({source, how});
  return found != state.derived.end() ? found->second : state.derived[{source, how}] = make();
}

template <class Change>
Index derive_copy(Translation& state, Index source, const std::string& how, const Change& change) {
  return derive(state, source, how, [&] {
    LayerConfig config = state.draft.layer(source).config;
    change(config);
    return state.draft.add_copy(source, how, config);
  });
}

/// The reverse direction ends at the first step.
bool holds_final_states(const Draft& draft, const ChannelRun& run, Index step) {
  if (!draft.is<LSTM, GRU>(run.layer)) return false;
  const Recurrence& recurrence = recurrence_of(draft.layer(run.layer));
  return run.first < recurrence.units
             ? run.first + run.count <= recurrence.units && step == recurrence.steps - 1
             : step == 0;
}

Index layer_for_step(Translation& state, const ChannelRun& run, Index step) {
  if (holds_final_states(state.draft, run, step)) return final_states_of(state, run.layer);
  return derive(state, run.layer, fmt::format("step {}", step),
                [&] { return add_step(state.draft, run.layer, step, state.findings); });
}

/// PyTorch has no causal padding, so its users pad both ends and cut the later one off.
Index layer_for_early_steps(Translation& state, Index layer, const View& view) {
  bool is_causal = state.draft.is<Conv1D>(layer) && view.first_position == 0;
  if (is_causal) {
    const WindowAxis& steps = window_of(state.draft.layer(layer)).columns;
    Loops positions = view.loops;
    std::erase_if(positions, [](const Loop& loop) { return loop.role != Role::position; });
    is_causal = runs_over(positions, Role::position, steps.input) && steps.stride == 1 &&
                steps.before == steps.dilation * (steps.kernel - 1);
  }
  require(is_causal,
          "its input has only some of a sequence's steps, or has them in another order; Lamina can "
          "take all of them, one, or those of a causal convolution");
  return derive_copy(state, layer, "causal", [](LayerConfig& config) {
    config.get_if<Conv1D>()->padding = Padding1D::causal();
  });
}

bool has_all_positions(const Draft& draft, const Flow& x) {
  return x.view.first_position == 0 &&
         x.view.count(Role::position) == draft.shape_of(x.layer).example().elements();
}

bool is_whole(const Draft& draft, const ChannelRun& run) {
  return run.count == draft.shape_of(run.layer)[0];
}

std::vector<ChannelRun> runs_in_view(const Flow& x) {
  Loops outer = x.view.loops;
  std::erase_if(outer, [](const Loop& loop) { return loop.role != Role::channel; });
  outer = tidy(outer);
  Index count = 1;
  if (!outer.empty() && outer.back().stride == 1) {
    count = outer.back().size;
    outer.pop_back();
  }
  require(x.view.count(Role::channel) / count <= limits::onnx_list_length,
          "it reorders more channels than the limit");
  std::vector<ChannelRun> runs;
  for (const Index first : visited(outer, Role::channel, x.view.first_channel)) {
    runs.push_back({x.layer, first, count});
  }
  return runs;
}

/// The same channels in the inputs of a concat layer.
std::vector<ChannelRun> runs_before_concat(const Draft& draft, const ChannelRun& run) {
  std::vector<ChannelRun> runs;
  Index start = 0;
  for (const Index input : draft.layer(run.layer).inputs) {
    const Index first = std::max<Index>(run.first - start, 0);
    const Index end = std::min(run.first + run.count - start, draft.shape_of(input)[0]);
    if (first < end) runs.push_back({input, first, end - first});
    start += draft.shape_of(input)[0];
  }
  return runs;
}

std::vector<ChannelRun> merge_neighbours(std::span<const ChannelRun> runs) {
  std::vector<ChannelRun> merged;
  for (const ChannelRun& run : runs) {
    if (!merged.empty() && merged.back().layer == run.layer &&
        merged.back().first + merged.back().count == run.first) {
      merged.back().count += run.count;
    } else {
      merged.push_back(run);
    }
  }
  return merged;
}

/// The runs are all of one layer.
Index layer_for_runs(Translation& state, const Node& reader, std::span<const ChannelRun> runs) {
  if (is_whole(state.draft, runs.front())) return runs.front().layer;
  std::string how = "channels";
  Sizes channels;
  for (const ChannelRun& run : runs) {
    how += fmt::format(" {}+{}", run.first, run.count);
    require(std::ssize(channels) + run.count <= limits::onnx_list_length,
            "it picks more channels than the limit");
    std::ranges::copy(counting_from(run.first, run.count), std::back_inserter(channels));
  }
  return derive(state, runs.front().layer, how, [&] {
    return add_choice(state.draft, reader.name + "/channels", runs.front().layer, channels,
                      std::ssize(channels));
  });
}

}  // namespace

Index final_states_of(Translation& state, Index recurrent) {
  return derive_copy(state, recurrent, "last", [](LayerConfig& config) {
    if (auto* lstm = config.get_if<LSTM>()) lstm->keep = Keep::last;
    if (auto* gru = config.get_if<GRU>()) gru->keep = Keep::last;
  });
}

std::vector<ChannelRun> runs_of(Translation& state, const Node& reader, const Flow& x) {
  if (std::abs(x.scale - 1) > 1e-12) return runs_in_view(settled(state, reader, x));
  const bool is_cut = !has_all_positions(state.draft, x);
  require(!is_cut || is_sequence(state.draft.shape_of(x.layer)),
          "its input is a part of an image, and Lamina has no layer that crops");
  std::vector<ChannelRun> runs = runs_in_view(x);
  if (runs.size() == 1 && state.draft.is<Concat>(x.layer) &&
      (is_cut || !is_whole(state.draft, runs.front()))) {
    runs = runs_before_concat(state.draft, runs.front());
  }
  for (ChannelRun& run : std::span(runs).first(is_cut ? runs.size() : 0)) {
    run.layer = x.view.count(Role::position) == 1
                    ? layer_for_step(state, run, x.view.first_position)
                    : layer_for_early_steps(state, run.layer, x.view);
  }
  return runs;
}

Index join_runs(Translation& state, const Node& reader, std::span<const ChannelRun> runs) {
  const std::vector<ChannelRun> merged = merge_neighbours(runs);
  std::vector<Index> parts;
  for (auto first = merged.begin(); first != merged.end();) {
    const auto end = std::find_if(first + 1, merged.end(), [&](const ChannelRun& run) {
      return run.layer != first->layer || is_whole(state.draft, run) ||
             is_whole(state.draft, *first);
    });
    parts.push_back(layer_for_runs(state, reader, {first, end}));
    first = end;
  }
  return parts.size() == 1 ? parts.front() : state.add(reader, Concat{}, alike(state, parts));
}

Flow settled(Translation& state, const Node& reader, Flow x) {
  const double scale = std::exchange(x.scale, 1);
  const Index layer = join_runs(state, reader, runs_of(state, reader, x));
  // Other flows may reach the layers that this one has led to.
  x.is_shared = x.is_shared || layer != x.layer;
  x.layer = layer;
  x.view = x.view.renumbered();
  x.view.first_position = 0;
  if (std::abs(scale - 1) > 1e-12) {
    x.layer = derive(state, layer, fmt::format("scale {}", scale), [&] {
      return state.draft.add_scaling(state.draft.name_of(layer) + "_scaled", layer,
                                     {.scale = {scale}});
    });
  }
  return x;
}

}  // namespace lamina::converters
