#include "converters/onnx/layers/attention.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <lamina/layers/conv1d.hpp>
#include <lamina/layers/conv2d.hpp>
#include "converters/fixed_layers.hpp"
#include "converters/onnx/geometry.hpp"
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"
#include "converters/onnx/windows.hpp"
#include "core/arithmetic.hpp"
#include "core/limits.hpp"
#include "layers/builtin/convolution.hpp"
#include "layers/sequences/attention.hpp"

namespace lamina::converters {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();
/// A score that is lowered by this much weighs nothing after the softmax. Models use -1e4 or less.
constexpr double mildest_mask = -1e3;

std::string write_projection(LayerWriter& writer, const std::string& x, std::string_view weight,
                             std::string_view bias) {
  const std::string matrix = writer.transpose(writer.parameter(weight), {1, 0});
  return writer.node("Add", {writer.node("MatMul", {x, matrix}), writer.parameter(bias)});
}

std::string write_causal_mask(LayerWriter& writer, const std::string& scores) {
  const std::string sizes = writer.node("Shape", {writer.input()});
  const std::string count = writer.node("Gather", {sizes, writer.integer(2)});
  const std::string keys = writer.node("Range", {writer.integer(0), count, writer.integer(1)});
  const std::string queries = writer.node("Unsqueeze", {keys, writer.list({1})});
  return writer.node(
      "Where", {writer.node("Greater", {keys, queries}), writer.scalar(minus_infinity), scores});
}

std::string write_attention(LayerWriter& writer) {
  const attention::Heads heads(writer.layer());
  const std::string all = write_projection(writer, writer.transpose(writer.input(), {0, 2, 1}),
                                           attention::in_weight, attention::in_bias);
  const std::string apart =
      writer.node("Reshape", {all, writer.list({0, 0, 3, heads.count, heads.size})});
  const auto part = [&](Index index, Sizes order) {
    return writer.transpose(
        writer.node("Gather", {apart, writer.integer(index)}, {{"axis", Index{2}}}),
        std::move(order));
  };
  std::string scores = writer.node("MatMul", {part(0, {0, 2, 1, 3}), part(1, {0, 2, 3, 1})});
  scores = writer.node("Mul", {scores, writer.scalar(heads.score_scale())});
  if (heads.is_causal) scores = write_causal_mask(writer, scores);
  const std::string weights = writer.node("Softmax", {scores}, {{"axis", Index{3}}});
  const std::string results = writer.node("MatMul", {weights, part(2, {0, 2, 1, 3})});
  const std::string together = writer.node(
      "Reshape", {writer.transpose(results, {0, 2, 1, 3}), writer.list({0, 0, heads.channels})});
  return writer.transpose(
      write_projection(writer, together, attention::out_weight, attention::out_bias), {0, 2, 1});
}

/// Queries, keys or values, which the graph holds as [..., T, size].
struct HeadOperand {
  HeadInput input;
  Index size = 0;
  Index steps = 0;
  /// The axes before those two, which run over the batch and the heads.
  View outer;
};

HeadOperand head_operand(const Translation& state, const Flow& x) {
  const std::vector<Loops> axes = x.view.axes();
  const std::size_t rank = axes.size();
  bool fits = !x.scores && !x.are_ids && rank >= 2 && state.draft.shape_of(x.layer).rank() > 1;
  const Index steps = pixels_of(state.draft.shape_of(x.layer));
  fits = fits && runs_over(axes[rank - 2], Role::position, steps) &&
         has_only(axes[rank - 1], Role::channel);
  require(fits,
          "it multiplies two computed values, which Lamina can only as self-attention: all steps "
          "with all steps of one sequence, within each example");
  require(x.view.count(Role::channel) <= limits::onnx_list_length,
          "its heads have more channels than the limit");
  return {{x.layer, visited(x.view.loops, Role::channel, x.view.first_channel), x.scale},
          x.view.sizes.back(),
          steps,
          View::of_axes(std::span(axes).first(rank - 2)).renumbered()};
}

/// `outer`, and then an axis for each of two loops.
View followed_by(const View& outer, const Loop& rows, const Loop& columns) {
  Loops loops = outer.loops;
  loops.insert(loops.end(), {rows, columns});
  Sizes sizes = outer.sizes;
  sizes.insert(sizes.end(), {rows.size, columns.size});
  return {sizes, tidy(loops)};
}

View view_of_scores(const HeadOperand& x) {
  (void)calculate("Mul", calculate("Mul", product(x.outer.sizes), x.steps), x.steps);
  return followed_by(x.outer, {Role::position, x.steps, x.steps}, {Role::position, x.steps});
}

/// Both are [..., T, size].
Flow scores_of(const Translation& state, const Flow& queries, const Flow& keys) {
  HeadOperand query = head_operand(state, queries);
  HeadOperand key = head_operand(state, keys);
  require(query.outer == key.outer && query.size == key.size && query.steps == key.steps,
          "its queries and keys differ in their heads or their steps");
  const double scale = std::exchange(query.input.scale, 1) * std::exchange(key.input.scale, 1);
  const View view = view_of_scores(query);
  return {.layer = queries.layer,
          .view = view,
          .scale = scale,
          .scores = AttentionScores{{query.size, false, {query.input}, {key.input}}, query.steps}};
}

/// `added` gives what a value of the constant adds to a score.
template <class Added>
Flow with_mask(Flow x, const Tensor& constant, const Added& added) {
  const Spread mask(constant, x.view);
  AttentionScores& scores = *x.scores;
  require(!scores.are_probabilities, "it changes attention's weights after their softmax");
  const Index steps = mask.varies_by_position() ? scores.steps : 1;
  const Index heads = mask.varies_by_channel() ? x.view.count(Role::channel) : 1;
  bool keeps_earlier = true;
  bool keeps_later = true;
  double mildest = minus_infinity;
  for (Index i = 0; i < heads * steps * steps; ++i) {
    const Index position = i % (steps * steps);
    const double value = added(mask.at(i / (steps * steps), position));
    const bool is_later = position % steps > position / steps;
    (is_later ? keeps_later : keeps_earlier) &= value == 0;
    if (is_later) mildest = std::isnan(value) ? 0 : std::max(mildest, value);
  }
  if (keeps_earlier && keeps_later) return x;
  require(
      keeps_earlier && mildest <= mildest_mask,
      "its mask is not the causal one, which hides just the later steps, and Lamina's attention "
      "has no other mask or bias");
  scores.heads.is_causal = true;
  scores.mask = mildest / x.scale;
  return x;
}

bool is_linear_at_each_step(const Draft& draft, Index layer) {
  if (!draft.is<Conv1D, Conv2D>(layer)) return false;
  const Layer& linear = draft.layer(layer);
  const Window& window = window_of(linear);
  return linear.activation == Activation::identity && groups_of(linear) == 1 &&
         window.taps() == 1 && padded_cells(window) == 0 && window.rows.stride == 1 &&
         window.columns.stride == 1;
}

/// The sequence of which all queries, keys and values are projections, or plain channels.
std::optional<Index> source_of(const Draft& draft, const AttentionHeads& heads) {
  const auto before = [&](Index layer) {
    return is_linear_at_each_step(draft, layer) ? draft.layer(layer).inputs.front() : layer;
  };
  const Index first = heads.queries.front().layer;
  for (const Index source : {before(first), first}) {
    const auto reads_it = [&](const HeadInput& x) {
      return x.layer == source || before(x.layer) == source;
    };
    if (std::ranges::all_of(heads.queries, reads_it) && std::ranges::all_of(heads.keys, reads_it) &&
        std::ranges::all_of(heads.values, reads_it)) {
      return source;
    }
  }
  return std::nullopt;
}

Index channels_in(const AttentionHeads& heads) {
  Index count = 0;
  for (const HeadInput& x : heads.values) count += std::ssize(x.channels);
  return count;
}

/// The layer's `in_weight` and `in_bias`.
class InProjection {
 public:
  InProjection(const Draft& draft, Index source, Index width)
      : draft_(draft),
        source_(source),
        width_(width),
        weight_({3 * width, width}, DType::float64),
        bias_({3 * width}, DType::float64) {}

  /// Rows that are left over stay zero, and so do the heads that they make.
  void fill(Index part, const std::vector<HeadInput>& inputs) {
    Index row = part * width_;
    for (const HeadInput& x : inputs) {
      for (const Index channel : x.channels) fill_row(row++, x, channel);
    }
  }

  void give_to(Draft& draft, Index layer) && {
    draft.set(layer, attention::in_weight, std::move(weight_));
    draft.set(layer, attention::in_bias, std::move(bias_));
  }

 private:
  void fill_row(Index row, const HeadInput& x, Index channel) {
    const std::span weights = weight_.values<double>().subspan(row * width_);
    if (x.layer == source_) {
      weights[channel] = x.scale;
      return;
    }
    const TensorView stored = draft_.tensor(x.layer, "weight").rows(channel, 1);
    for (Index i = 0; i < stored.size(); ++i) weights[i] = x.scale * stored.at(i);
    if (draft_.layer(x.layer).parameters.back().name != "bias") return;
    bias_.values<double>()[row] = x.scale * draft_.tensor(x.layer, "bias").at(channel);
  }

  const Draft& draft_;
  Index source_;
  Index width_;
  Tensor weight_;
  Tensor bias_;
};

/// The heads' results are its first channels. Our attention is as wide as its input, so an input
/// that is narrower, or that the heads do not divide, is widened with zeros.
Index add_open_attention(Translation& state, const Node& node, const AttentionHeads& heads) {
  Draft& draft = state.draft;
  const std::optional<Index> source = source_of(draft, heads);
  require(source.has_value(),
          "its queries, keys and values are not linear projections of one sequence");
  const Index channels = draft.shape_of(*source)[0];
  const Index width = std::max(ceil_div(channels, heads.size) * heads.size, channels_in(heads));
  check_computed_size({width, width}, DType::float32);
  const Index sequence = as_sequence(state, *source);
  const Index input = width == channels ? sequence
                                        : add_choice(draft, node.name + "/widened", sequence,
                                                     counting_from(0, channels), width);
  const Index layer = draft.add(
      node.name, Attention{.heads = width / heads.size, .causal = heads.is_causal}, {input});
  InProjection projection(draft, *source, width);
  projection.fill(0, heads.queries);
  projection.fill(1, heads.keys);
  projection.fill(2, heads.values);
  std::move(projection).give_to(draft, layer);
  draft.set(layer, attention::out_weight, one_hot_rows(width, width, counting_from(0, width)));
  draft.set(layer, attention::out_bias, Tensor({width}));
  state.open_attention[layer] = heads;
  return layer;
}

Flow results_of(Translation& state, const Node& node, const Flow& weights, const Flow& values) {
  require(weights.scores->are_probabilities, "it weighs values by scores that had no softmax");
  HeadOperand value = head_operand(state, values);
  AttentionHeads heads = weights.scores->heads;
  require(weights.view.rank() >= 2 && are_alike(weights.view, view_of_scores(value)) &&
              value.size == heads.size && value.steps == weights.scores->steps,
          "its values differ from the keys in their heads, their size or their steps");
  value.input.scale *= weights.scale;
  heads.values = {value.input};
  if (std::abs(heads.queries.front().scale - 1) > 1e-6) {
    state.findings.notice(
        "attention does not divide its scores by the root of a head's size, as Lamina's does, so "
        "the difference is multiplied into the queries' weights");
  }
  View outer = value.outer;
  outer.sizes.assign(weights.view.sizes.begin(), weights.view.sizes.end() - 2);
  while (outer.rank() < value.outer.rank()) outer.sizes.insert(outer.sizes.begin(), 1);
  for (Loop& loop : outer.loops) loop.stride *= loop.role == Role::channel ? heads.size : 1;
  return {add_open_attention(state, node, heads),
          followed_by(outer, {Role::position, value.steps}, {Role::channel, heads.size})};
}

Flow with_last_axes_swapped(Flow x) {
  require(x.view.rank() >= 2, "it multiplies two computed rows");
  Sizes order = counting_from(0, x.view.rank());
  std::swap(order.back(), order[order.size() - 2]);
  x.view = x.view.transposed(order);
  return x;
}

Flow product_of(Translation& state, const Node& node, const Flow& left, const Flow& right) {
  return left.scores ? results_of(state, node, left, right)
                     : scores_of(state, left, with_last_axes_swapped(right));
}

Flow import_where(Translation& state, const Node& node) {
  state.require_inputs(node, 0);
  const std::size_t kept = state.constants.find(node.input(1)) == nullptr ? 1 : 2;
  const Flow& x = state.movable(node, kept);
  const Tensor* condition = state.constants.find(node.input(0));
  const std::optional<double> fill = state.constants.scalar(node.input(3 - kept));
  require(x.scores && condition != nullptr && fill && *fill <= mildest_mask,
          "Lamina can choose between values only to put a constant mask on attention's scores");
  return with_mask(x, *condition,
                   [&](double is_true) { return (is_true != 0) == (kept == 1) ? 0 : *fill; });
}

/// Where each of the `wanted` letters is among an operand's.
Sizes order_of(std::string_view wanted, std::string_view letters) {
  Sizes order;
  for (const char letter : wanted) order.push_back(static_cast<Index>(letters.find(letter)));
  return order;
}

/// Takes the equations that are a MatMul between transposes.
Flow import_einsum(Translation& state, const Node& node) {
  auto equation = node.get<std::string>("equation", "");
  std::erase(equation, ' ');
  const std::size_t comma = equation.find(',');
  const std::size_t arrow = equation.find("->");
  const std::string reason = "its equation is not a product of two batches of matrices";
  require(node.inputs.size() == 2 && comma < arrow && arrow != std::string::npos, reason);
  const std::string left = equation.substr(0, comma);
  const std::string right = equation.substr(comma + 1, arrow - comma - 1);
  const std::string result = equation.substr(arrow + 2);
  const auto letters = [](const std::string& among, const std::string& other, bool are_shared) {
    std::string found = among;
    std::erase_if(found,
                  [&](char c) { return (other.find(c) != std::string::npos) != are_shared; });
    return found;
  };
  const std::string outer = letters(letters(result, left, true), right, true);
  const std::string rows = letters(left, right, false);
  const std::string columns = letters(right, left, false);
  const std::string summed = letters(left, result, false);
  require(rows.size() == 1 && columns.size() == 1 && summed.size() == 1, reason);
  const auto operand = [&](std::size_t i, const std::string& own, const std::string& wanted) {
    Flow x = state.movable(node, i);
    require(std::ssize(own) == x.view.rank(), reason);
    x.view = x.view.transposed(order_of(wanted, own));
    return x;
  };
  Flow y = product_of(state, node, operand(0, left, outer + rows + summed),
                      operand(1, right, outer + summed + columns));
  y.view = y.view.transposed(order_of(result, outer + rows + columns));
  return y;
}

/// The operator takes [N, T, heads * size] as well as [N, heads, T, size].
Flow operand_by_head(const Translation& state, const Node& node, std::size_t i) {
  Flow x = state.movable(node, i);
  if (x.view.rank() != 3) return x;
  const Index heads = node.get<Index>(i == 0 ? "q_num_heads" : "kv_num_heads", 0);
  const Sizes& sizes = x.view.sizes;
  require(heads > 0 && sizes[2] % heads == 0, "its heads do not divide its channels");
  x.view = x.view.resized({sizes[0], sizes[1], heads, sizes[2] / heads}).transposed({0, 2, 1, 3});
  return x;
}

Flow import_attention(Translation& state, const Node& node) {
  require(node.number("softcap", 0) == 0, "it caps its scores");
  require(node.input(4).empty() && node.input(5).empty() && node.input(6).empty(),
          "it takes earlier keys and values, or lengths");
  Flow x = scores_of(state, operand_by_head(state, node, 0), operand_by_head(state, node, 1));
  x.scale *= node.attributes.contains("scale") ? node.get("scale", 1.0F)
                                               : 1 / std::sqrt(x.scores->heads.size);
  if (!node.input(3).empty()) {
    state.require_inputs(node, 3);
    const Tensor& mask = state.constants.at(node.input(3));
    x = with_mask(x, mask, [&](double value) {
      if (mask.dtype() != DType::uint8) return value;
      return value != 0 ? 0 : minus_infinity;
    });
  }
  if (node.get<Index>("is_causal", 0) != 0) {
    x.scores->heads.is_causal = true;
    x.scores->mask = minus_infinity / x.scale;
  }
  Flow y = results_of(state, node, as_probabilities(x, {-1}), operand_by_head(state, node, 2));
  if (const View& queries = state.movable(node).view; queries.rank() == 3) {
    y.view = y.view.transposed({0, 2, 1, 3}).resized(queries.sizes);
  }
  return y;
}

/// Attention with no projection after it is built again from its heads, which would lose a bias.
bool absorb_out_bias(Translation& state, Index layer, const FixedScaling& scaling) {
  if (state.open_attention.contains(layer) || scaling.scale != std::vector{1.0} ||
      scaling.centre != std::vector{0.0}) {
    return false;
  }
  state.draft.rescale(layer, attention::out_bias, scaling);
  return true;
}

}  // namespace

Flow import_attention_product(Translation& state, const Node& node) {
  return product_of(state, node, state.movable(node, 0), state.movable(node, 1));
}

Flow with_added_mask(Flow scores, const Tensor& mask) {
  return with_mask(std::move(scores), mask, [](double value) { return value; });
}

Flow as_probabilities(Flow scores, const Sizes& axes) {
  AttentionScores& known = *scores.scores;
  const std::vector<Loops> all = scores.view.axes();
  require(!known.are_probabilities && axes.size() == 1 &&
              runs_over(all[axis_among(axes[0], scores.view.rank())], Role::position, known.steps),
          "it does not run over the keys of attention's scores");
  require(!known.heads.is_causal || known.mask * scores.scale <= mildest_mask,
          "the mask before it does not hide the later steps");
  // Float32 constants stand for the usual scale only to within their rounding.
  const double factor = std::exchange(scores.scale, 1) * std::sqrt(known.heads.size);
  known.heads.queries.front().scale = std::abs(factor - 1) > 1e-6 ? factor : 1;
  known.are_probabilities = true;
  return scores;
}

std::optional<Index> add_projected_attention(Translation& state, const Node& node, Index input,
                                             const Tensor& weight) {
  Draft& draft = state.draft;
  if (!state.open_attention.contains(input) || weight.shape()[0] != draft.shape_of(input)[0]) {
    return std::nullopt;
  }
  const Layer open = draft.layer(input);
  const Index layer = state.add(node, open.config, open.inputs);
  for (const ParameterSpec& spec : open.parameters) {
    draft.set(layer, spec.name,
              spec.name == attention::out_weight ? weight : draft.tensor(input, spec.name));
  }
  return layer;
}

void merge_heads(Translation& state, const Node& node, std::vector<Flow>& parts) {
  AttentionHeads all;
  Sizes starts;
  for (const Flow& part : parts) {
    const auto found = state.open_attention.find(part.layer);
    if (found == state.open_attention.end()) return;
    const AttentionHeads& heads = found->second;
    if (part.view != part.view.renumbered() ||
        part.view.count(Role::channel) != channels_in(heads) ||
        (all.size != 0 && (all.size != heads.size || all.is_causal != heads.is_causal))) {
      return;
    }
    starts.push_back(channels_in(all));
    if (starts.back() > limits::onnx_list_length) return;
    all.size = heads.size;
    all.is_causal = heads.is_causal;
    for (const auto list :
         {&AttentionHeads::queries, &AttentionHeads::keys, &AttentionHeads::values}) {
      std::ranges::copy(heads.*list, std::back_inserter(all.*list));
    }
  }
  if (!source_of(state.draft, all)) return;
  const Index layer = add_open_attention(state, node, all);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i].layer = layer;
    parts[i].view.first_channel = starts[i];
  }
}

void add_attention(OnnxTable& table) {
  table.add_layer<Attention>(write_attention, absorb_out_bias);
  table.add_operator("Attention", import_attention,
                     {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale",
                      "softcap", "softmax_precision"});
  table.add_operator("Einsum", import_einsum, {"equation"});
  table.add_operator("Where", import_where);
}

}  // namespace lamina::converters
