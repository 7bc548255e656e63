#include "converters/onnx/selection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <lamina/layers/concat.hpp>
#include <lamina/layers/conv1d.hpp>
#include <lamina/layers/crop2d.hpp>
#include <lamina/layers/gru.hpp>
#include <lamina/layers/lstm.hpp>
#include <lamina/layers/pad2d.hpp>
#include <lamina/layers/reshape.hpp>
#include <lamina/layers/slice.hpp>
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

/// A layer without parameters, which is named after its input.
Index derive_part(Translation& state, Index source, const std::string& how,
                  const LayerConfig& settings) {
  return derive(state, source, how, [&] {
    return state.draft.add(fmt::format("{}_{}", state.draft.name_of(source), how), settings,
                           {source});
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
bool is_causal_part(const Draft& draft, Index layer, Index first, Index count) {
  if (!draft.is<Conv1D>(layer)) return false;
  const WindowAxis& steps = window_of(draft.layer(layer)).columns;
  return first == 0 && count == steps.input && steps.stride == 1 &&
         steps.before == steps.dilation * (steps.kernel - 1);
}

Index layer_for_steps(Translation& state, Index layer, Index first, const Loops& steps) {
  require(steps.size() == 1 && steps[0].stride == 1,
          "its input skips or reverses the steps of a sequence, and Lamina can take only a run of "
          "them; to skip steps, use a pool with a kernel of 1");
  const Index count = steps[0].size;
  if (is_causal_part(state.draft, layer, first, count)) {
    return derive_copy(state, layer, "causal", [](LayerConfig& config) {
      config.get_if<Conv1D>()->padding = Padding1D::causal();
    });
  }
  const Index part = derive_part(state, layer, fmt::format("steps_{}_{}", first, count),
                                 Slice{.axis = 1, .start = first, .size = count});
  state.notice_fixed_steps(part);
  return part;
}

Index layer_for_box(Translation& state, Index layer, Index first, const Loops& pixels) {
  const Index height = state.draft.shape_of(layer)[1];
  const Index width = state.draft.shape_of(layer)[2];
  const Index top = first / width;
  const Index left = first % width;
  // Whole rows make one run.
  const Index run = !pixels.empty() && pixels.back().stride == 1 ? pixels.back().size : 1;
  const Index columns = std::min(run, width - left);
  const Index rows = View{.loops = pixels}.count(Role::position) / columns;
  require(pixels == tidy({{Role::position, rows, width}, {Role::position, columns}}),
          "its input skips or mirrors the pixels of an image, and Lamina can only crop; to skip "
          "pixels, use a pool with a kernel of 1");
  return derive_part(state, layer, fmt::format("crop_{}_{}_{}x{}", top, left, rows, columns),
                     Crop2D{{top, height - top - rows, left, width - left - columns}});
}

/// The run's layer, with only the positions of the view.
Index layer_for_positions(Translation& state, const ChannelRun& run, const View& view) {
  Loops positions = loops_over(view.loops, Role::position);
  std::ranges::sort(positions, std::greater{}, &Loop::stride);
  positions = tidy(positions);
  if (!is_sequence(state.draft.shape_of(run.layer))) {
    return layer_for_box(state, run.layer, view.first_position, positions);
  }
  return positions.empty() ? layer_for_step(state, run, view.first_position)
                           : layer_for_steps(state, run.layer, view.first_position, positions);
}

bool has_all_positions(const Draft& draft, const Flow& x) {
  return x.view.first_position == 0 &&
         x.view.count(Role::position) == draft.shape_of(x.layer).example().elements();
}

bool is_whole(const Draft& draft, const ChannelRun& run) {
  return run.count == draft.shape_of(run.layer)[0];
}

std::vector<ChannelRun> runs_in_view(const Flow& x) {
  Loops outer = loops_over(x.view.loops, Role::channel);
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
  if (runs.size() == 1) {
    const ChannelRun& run = runs.front();
    return derive_part(state, run.layer, fmt::format("channels_{}_{}", run.first, run.count),
                       Slice{.start = run.first, .size = run.count});
  }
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

/// Whether a layer could give the value by a reshape.
bool is_in_order(const View& view) {
  const Loops loops = tidy({{Role::batch, view.count(Role::batch)},
                            {Role::channel, view.count(Role::channel)},
                            {Role::position, view.count(Role::position)}});
  return view.rank() >= 2 && view.rank() <= 4 && view.starts_with_batch() &&
         view.renumbered().loops == loops;
}

Flow with_padding_layer(Translation& state, const Flow& x) {
  if (!x.border || x.border->value != 0 || x.view.rank() != 4 ||
      x.view != state.output_of(x.layer).view) {
    return x;
  }
  const Sizes& cells = x.border->cells;
  return state.output_of(state.draft.add(state.draft.name_of(x.layer) + "_padded",
                                         Pad2D{{cells[0], cells[2], cells[1], cells[3]}},
                                         {x.layer}));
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
  std::vector<ChannelRun> runs = runs_in_view(x);
  if (runs.size() == 1 && state.draft.is<Concat>(x.layer) &&
      (is_cut || !is_whole(state.draft, runs.front()))) {
    runs = runs_before_concat(state.draft, runs.front());
  }
  for (ChannelRun& run : std::span(runs).first(is_cut ? runs.size() : 0)) {
    run.layer = layer_for_positions(state, run, x.view);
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
  if (std::abs(scale - 1) > 1e-12) {
    x.layer = derive(state, layer, fmt::format("scale {}", scale), [&] {
      return state.draft.add_scaling(state.draft.name_of(layer) + "_scaled", layer,
                                     {.scale = {scale}});
    });
  }
  return x;
}

Index in_shape(Translation& state, Index layer, const Shape& shape) {
  if (state.draft.shape_of(layer) == shape) return layer;
  require_axes(state.reshaping != Reshaping::none, "its input needs another shape");
  const Index result =
      derive_part(state, layer, fmt::format("as_{}", fmt::join(shape, "x")), Reshape{shape});
  state.notice_fixed_steps(result);
  return result;
}

Index as_sequence(Translation& state, Index layer) {
  const Shape shape = state.draft.shape_of(layer);
  return in_shape(state, layer, {shape[0], pixels_of(shape)});
}

Flow with_own_shape(Translation& state, const Node& reader, const Flow& x) {
  if (state.reshaping == Reshaping::none || x.scores || x.are_ids || !is_in_order(x.view)) return x;
  const Shape shape = example_of(x);
  Flow y = settled(state, reader, {x.layer, x.view});
  if (state.draft.shape_of(y.layer) == shape) return x;
  y = state.output_of(in_shape(state, y.layer, shape));
  y.border = x.border;
  y.scale = x.scale;
  return y;
}

bool add_waiting_layers(Translation& state, const Node& reader) {
  bool has_added = false;
  for (const std::string& name : reader.inputs) {
    const auto found = state.flows.find(name);
    if (found == state.flows.end()) continue;
    Flow x = with_padding_layer(state, with_own_shape(state, reader, found->second));
    has_added = has_added || x.layer != found->second.layer;
    found->second = std::move(x);
  }
  return has_added;
}

}  // namespace lamina::converters
