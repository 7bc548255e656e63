#include <fmt/format.h>
#include <catch2/catch.hpp>

#include <algorithm>
#include <cmath>

#include "tests/converters/foreign.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test::sequences {
namespace {

using Catch::Contains;
using converters::ElementType;
using converters::free_size;
using Row = std::vector<double>;
/// A row for each step.
using Steps = std::vector<Row>;

auto close_to(const Row& values) { return Catch::Approx(values).margin(2e-6); }

Foreign graph_of(const Sizes& input, ElementType type = ElementType::float32) {
  return {{"x", type, input}, 17};
}

Steps steps_of(const Tensor& example) {
  Steps steps(example.shape()[2]);
  for (Index i = 0; i < example.size(); ++i) steps[i % std::ssize(steps)].push_back(example.at(i));
  return steps;
}

Row channels_first(const Steps& steps) {
  Row values;
  for (std::size_t c = 0; c < steps.front().size(); ++c) {
    for (const Row& step : steps) values.push_back(step[c]);
  }
  return values;
}

Row side_by_side(Row left, const Row& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Row times(const Row& x, const Tensor& weight) {
  Row y(weight.shape()[1]);
  for (Index i = 0; i < weight.size(); ++i)
    y[i % std::ssize(y)] += x[i / std::ssize(y)] * weight.at(i);
  return y;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// By PyTorch's equations.
Steps states_of(const Direction& weights, Steps x, bool is_reversed = false) {
  if (is_reversed) std::ranges::reverse(x);
  const Index units = weights.of_state.shape()[0];
  Row h(units);
  Row c(units);
  for (Row& step : x) {
    const Row a = times(step, weights.of_input);
    const Row b = times(h, weights.of_state);
    for (Index u = 0; u < units; ++u) {
      const auto of_step = [&](Index g) {
        return a[g * units + u] + weights.input_bias.at(g * units + u);
      };
      const auto of_state = [&](Index g) {
        return b[g * units + u] + weights.state_bias.at(g * units + u);
      };
      const auto gate = [&](Index g) { return logistic(of_step(g) + of_state(g)); };
      if (weights.op == "GRU") {
        h[u] = std::lerp(std::tanh(of_step(2) + gate(0) * of_state(2)), h[u], gate(1));
      } else {
        c[u] = gate(1) * c[u] + gate(0) * std::tanh(of_step(2) + of_state(2));
        h[u] = gate(3) * std::tanh(c[u]);
      }
    }
    step = h;
  }
  if (is_reversed) std::ranges::reverse(x);
  return x;
}

/// ONNX's LSTM has the gates input, output, forget and cell, and its GRU update, reset and hidden.
void append_gates(std::vector<float>& to, const Direction& weights, const Tensor& columns) {
  const Index units = weights.of_state.shape()[0];
  const Index sums = weights.input_bias.size();
  for (const Index gate : weights.op == "LSTM" ? Sizes{0, 3, 1, 2} : Sizes{1, 0, 2}) {
    for (Index column = gate * units; column < (gate + 1) * units; ++column) {
      for (Index i = column; i < columns.size(); i += sums)
        to.push_back(columns.values<float>()[i]);
    }
  }
}

/// The node is "rnn", and its final states are "rnn.1".
void add_recurrent_node(Foreign& graph, const std::string& x,
                        const std::vector<Direction>& directions, Attributes attributes = {},
                        const std::vector<std::string>& more_inputs = {}) {
  std::vector<float> w;
  std::vector<float> r;
  std::vector<float> b;
  for (const Direction& one : directions) {
    append_gates(w, one, one.of_input);
    append_gates(r, one, one.of_state);
    append_gates(b, one, one.input_bias);
    append_gates(b, one, one.state_bias);
  }
  const Direction& first = directions.front();
  const Index count = std::ssize(directions);
  const Index sums = first.input_bias.size();
  std::vector inputs{x, graph.constant({{count, sums, first.of_input.shape()[0]}, w}),
                     graph.constant({{count, sums, first.of_state.shape()[0]}, r}),
                     graph.constant({{count, 2 * sums}, b})};
  inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
  if (count == 2) attributes.emplace("direction", "bidirectional");
  if (first.op == "GRU") attributes.emplace("linear_before_reset", Index{1});
  graph.node(first.op, "rnn", inputs, attributes, first.op == "GRU" ? 2 : 3);
}

/// Two heads of two channels, from a weight of [4, 12].
Steps attended(const Steps& x, const Tensor& weight, double scale, bool is_causal) {
  Steps parts(x.size());
  std::ranges::transform(x, parts.begin(), [&](const Row& step) { return times(step, weight); });
  Steps y(x.size(), Row(4));
  for (std::size_t t = 0; t < x.size(); ++t) {
    for (std::size_t c = 0; c < 4; ++c) {
      const std::size_t head = c / 2 * 2;
      double total = 0;
      for (const Row& other : std::span(parts).first(is_causal ? t + 1 : x.size())) {
        const double share = std::exp(
            scale * (parts[t][head] * other[4 + head] + parts[t][head + 1] * other[5 + head]));
        total += share;
        y[t][c] += share * other[8 + c];
      }
      y[t][c] /= total;
    }
  }
  return y;
}

std::string add_scores(Foreign& graph, const std::vector<std::string>& heads, float scale) {
  const std::string product =
      graph.op("MatMul", {heads[0], graph.transpose(heads[1], {0, 1, 3, 2})});
  return graph.op("Mul", {product, graph.scalar(scale)});
}

}  // namespace

TEST_CASE("a recurrent node gives ONNX's states, however the input's axes lie") {
  const Direction weights(GENERATE("LSTM", "GRU"), 2, 3, 0);
  const Index batch = GENERATE(Index{1}, Index{4}, free_size);
  const Tensor x = wavy_tensor({1, 2, 5}, 7);
  const auto check = [&](const Sizes& input, const Sizes& order) {
    Foreign graph = graph_of(input);
    add_recurrent_node(graph, graph.transpose("x", order), {weights});
    graph.op("Squeeze", {"rnn", graph.list({1})});
    CHECK_THAT(values_of(graph.model().output(x)),
               close_to(channels_first(states_of(weights, steps_of(x)))));
    CHECK(types_of(graph.convert().network).ends_with(" loss"));
    return notices_of(graph.convert());
  };
  CHECK_THAT(check({batch, 2, 5}, {2, 0, 1}),
             !Contains("the graph takes") && Contains("the graph gives [T, "));
  CHECK_THAT(check({batch, 5, 2}, {1, 0, 2}), Contains("the graph takes [N, T, C]"));
  CHECK_THAT(check({5, batch, 2}, {0, 1, 2}), Contains("the graph takes [T, N, C]"));
}

TEST_CASE("free steps are asked for, alone or with the channels") {
  Foreign graph = graph_of({free_size, free_size, 2});
  add_recurrent_node(graph, "x", {{"GRU", 2, 3, 0}}, {{"layout", Index{1}}});
  graph.op("Flatten", {"rnn.1"});
  CHECK_THAT(graph.refusal(), Contains("C,T"));
  for (const Shape& given : {Shape{9}, Shape{2, 9}, Shape{9, 2}}) {
    CHECK(graph.convert({.input = given}).network.input == Shape{2, 9});
  }
}

TEST_CASE("what a graph takes from a bidirectional layer decides what that keeps") {
  const Direction forward("LSTM", 2, 3, 0);
  const Direction reverse("LSTM", 2, 3, 50);
  const Tensor x = wavy_tensor({1, 2, 5}, 7);
  const Steps ahead = states_of(forward, steps_of(x));
  const Steps back = states_of(reverse, steps_of(x), true);
  Foreign graph = graph_of({5, free_size, 2});
  add_recurrent_node(graph, "x", {forward, reverse});
  const auto join = [&](const std::string& left, const std::string& right) {
    graph.op("Concat", {left, right}, {{"axis", Index{1}}});
    return values_of(graph.model().output(x));
  };
  const auto at = [&](Index step, Index direction) {
    return graph.pick(graph.pick("rnn", 0, step), 0, direction);
  };

  const Row ends = side_by_side(ahead.back(), back.front());
  CHECK_THAT(join(graph.pick("rnn.1", 0, -2), graph.pick("rnn.1", 0, -1)), close_to(ends));
  CHECK(types_of(graph.convert().network) == "lstm output");
  CHECK_THAT(join(at(-1, 0), at(0, 1)), close_to(ends));
  CHECK(types_of(graph.convert().network) == "lstm output");
  CHECK_THAT(join(at(0, 1), at(-1, 0)), close_to(side_by_side(back.front(), ahead.back())));
  CHECK_THAT(join(at(0, 0), at(-1, 0)), close_to(side_by_side(ahead.front(), ahead.back())));
  CHECK_THAT(notices_of(graph.convert()), Contains("train apart"));

  graph.op("ReduceMean", {"rnn.1"}, {{"axes", Sizes{0}}, {"keepdims", Index{0}}});
  CHECK(graph.model().output(x).at(1) == Approx((ends[1] + ends[4]) / 2));

  // At the last step the reverse direction has only begun, so that is no final state.
  const std::string last = graph.op("GatherND", {"rnn", graph.list({-1})});
  graph.op("Flatten", {graph.transpose(last, {1, 0, 2})});
  CHECK_THAT(values_of(graph.model().output(x)), close_to(side_by_side(ahead.back(), back.back())));
  CHECK_THAT(notices_of(graph.convert()), Contains("only its input's own length"));
  CHECK_THROWS_AS(graph.model().output(wavy_tensor({1, 2, 6}, 0)), InputError);
}

TEST_CASE("a layer that runs only in reverse is half of a bidirectional one") {
  const Direction weights("GRU", 2, 3, 0);
  const Tensor x = wavy_tensor({1, 2, 5}, 7);
  Foreign graph = graph_of({5, 1, 2});
  add_recurrent_node(graph, "x", {weights}, {{"direction", "reverse"}});
  graph.pick("rnn.1", 0, 0);
  CHECK_THAT(values_of(graph.model().output(x)),
             close_to(states_of(weights, steps_of(x), true).front()));
}

TEST_CASE("steps that are spelt out become one recurrent layer") {
  const std::string op = GENERATE("LSTM", "GRU");
  const Direction forward(op, 2, 3, 0);
  const Direction reverse(op, 2, 3, 50);
  Foreign graph = graph_of({4, 1, 2});
  const std::vector ahead = add_unrolled(graph, "x", 4, forward, false);
  const Tensor longer = wavy_tensor({1, 2, 7}, 7);
  Steps expected = states_of(forward, steps_of(longer));
  CHECK_THAT(values_of(graph.model().output(longer)), close_to(expected.back()));

  const std::vector back = add_unrolled(graph, "x", 4, reverse, true);
  const Attributes along_steps{{"axis", Index{0}}};
  graph.op("Concat",
           {graph.op("Concat", ahead, along_steps), graph.op("Concat", back, along_steps)},
           {{"axis", Index{2}}});
  std::ranges::transform(expected, states_of(reverse, steps_of(longer), true), expected.begin(),
                         side_by_side);
  CHECK_THAT(values_of(graph.model().output(longer)), close_to(channels_first(expected)));
  CHECK(graph.convert().network.layers.size() == 2);
}

TEST_CASE("steps that a file fixes are kept, so that its pool over all of them stays one") {
  Foreign graph = graph_of({1, 2, 8});
  graph.op("Flatten", {graph.op("MaxPool", {"x"}, {{"kernel_shape", Sizes{8}}})});
  const Conversion conversion = graph.convert({.input = Shape{2, 14}});
  CHECK(conversion.network.input == Shape{2, 8});
  CHECK(conversion.network.layers.front().config.type() == "global_pool");
  CHECK_THAT(notices_of(conversion), Contains("the file fixes its input as [2, 8]"));
}

TEST_CASE("a recurrent node that Lamina cannot express is named, with the reason") {
  const auto refusal = [](const std::string& op, const Attributes& attributes,
                          const std::vector<std::string>& inputs = {},
                          const std::string& read = "rnn.1") {
    Foreign graph = graph_of({5, free_size, 2});
    graph.tensor("state", wavy_tensor({1, 1, 3}, 0)).tensor("peepholes", wavy_tensor({1, 9}, 0));
    add_recurrent_node(graph.integers("lengths", {1}, {4}), "x", {{op, 2, 3, 0}}, attributes,
                       inputs);
    graph.pick(read, 0, 0);
    const std::string message = graph.refusal();
    CHECK_THAT(message, Contains(fmt::format("node \"rnn\" ({})", op)));
    return message;
  };
  CHECK_THAT(refusal("LSTM", {{"activations", "HardSigmoid,Tanh,Tanh"}}), Contains("HardSigmoid"));
  CHECK_THAT(refusal("LSTM", {{"clip", 3.0F}}), Contains("clips"));
  CHECK_THAT(refusal("LSTM", {{"input_forget", Index{1}}}), Contains("couples"));
  CHECK_THAT(refusal("GRU", {{"linear_before_reset", Index{0}}}), Contains("linear_before_reset"));
  CHECK_THAT(refusal("GRU", {}, {"", "state"}), Contains("first state is not zero"));
  CHECK_THAT(refusal("LSTM", {}, {"", "", "state"}), Contains("first state is not zero"));
  CHECK_THAT(refusal("LSTM", {}, {"", "", "", "peepholes"}), Contains("peepholes"));
  CHECK_THAT(refusal("LSTM", {}, {}, "rnn.2"), Contains("cell state"));
  CHECK_THAT(refusal("GRU", {{"hidden_size", Index{4}}}), Contains("do not fit"));
}

TEST_CASE("attention is recognised in each of its spellings") {
  const Tensor weight = wavy_tensor({4, 12}, 0);
  const Tensor x = wavy_tensor({1, 4, 5}, 70);
  const auto usual = static_cast<float>(std::sqrt(0.5));
  Foreign graph = graph_of({GENERATE(Index{1}, Index{3}, free_size), 6, 4});
  const std::vector heads = add_heads(graph, "x", weight);
  const auto check = [&](double scale, bool is_causal) {
    CHECK(types_of(graph.convert().network) == "attention loss");
    CHECK_THAT(values_of(graph.model().output(x)),
               close_to(channels_first(attended(steps_of(x), weight, scale, is_causal))));
  };
  const auto join_heads = [&](const std::string& results) {
    return graph.op("Reshape", {graph.transpose(results, {0, 2, 1, 3}), graph.list({0, 0, 4})});
  };

  add_weighing(graph, add_scores(graph, heads, usual), heads[2]);
  check(usual, false);
  CHECK_THAT(notices_of(graph.convert()), !Contains("root of a head's size"));
  add_weighing(graph, add_causal_mask(graph, add_scores(graph, heads, 3)), heads[2]);
  check(3, true);
  CHECK_THAT(notices_of(graph.convert()), Contains("root of a head's size"));
  add_weighing(graph, graph.op("Einsum", {heads[0], heads[1]}, {{"equation", "bhid,bhjd->bhij"}}),
               heads[2]);
  check(1, false);
  join_heads(graph.op("Attention", heads, {{"is_causal", Index{1}}}));
  check(usual, true);

  std::vector<std::string> apart;
  for (const Index head : {0, 1}) {
    const auto own = [&](int i) { return graph.pick(heads[i], 1, head); };
    const std::string scores = graph.op("MatMul", {own(0), graph.transpose(own(1), {0, 2, 1})});
    apart.push_back(graph.op("MatMul", {graph.op("Softmax", {scores}), own(2)}));
  }
  const std::string together = graph.op("Concat", apart, {{"axis", Index{-1}}});
  check(1, false);

  const Tensor out = wavy_tensor({4, 4}, 90);
  graph.op("Add", {graph.op("MatMul", {together, graph.constant(out)}), graph.scalar(2)});
  CHECK(types_of(graph.convert().network) == "attention loss");
  CHECK(graph.model().output(x).at(0) ==
        Approx(times(attended(steps_of(x), weight, 1, false)[0], out)[0] + 2));
}

TEST_CASE("attention that Lamina cannot express is named, with the reason") {
  Foreign graph = graph_of({free_size, 3, 4});
  const std::vector heads = add_heads(graph, "x", wavy_tensor({4, 12}, 0));
  const std::string scores = add_scores(graph, heads, 1);
  const auto refusal_of_mask = [&](const std::vector<float>& mask) {
    graph.node("Add", fmt::format("mask{}", mask[1]), {scores, graph.constant({{3, 3}, mask})});
    add_weighing(graph, graph.file().outputs.front().name, heads[2]);
    return graph.refusal();
  };
  CHECK_THAT(refusal_of_mask({0, -1e9F, -1e9F, 0, 0, -1e9F, -1e9F, 0, 0}),
             Contains("(Add): its mask is not the causal one"));
  CHECK_THAT(refusal_of_mask({0, -1, -2, 0, 0, -1, 0, 0, 0}), Contains("\"mask-1\""));
  graph.op("MatMul", {graph.op("Softmax", {scores}, {{"axis", Index{2}}}), heads[2]});
  CHECK_THAT(graph.refusal(), Contains("(Softmax): it does not run over the keys"));
  graph.op("MatMul", {scores, heads[2]});
  CHECK_THAT(graph.refusal(), Contains("no softmax"));
  graph.op("MatMul", {graph.transpose(graph.op("Softmax", {scores}), {0, 1, 3, 2}), heads[2]});
  CHECK_THAT(graph.refusal(), Contains("its values differ"));
  add_weighing(graph, scores, graph.op("Relu", {heads[2]}));
  CHECK_THAT(graph.refusal(), Contains("not linear projections of one sequence"));
}

TEST_CASE("ids are looked up, scaled and given the positions that the graph computes") {
  Foreign graph = graph_of({free_size, free_size}, ElementType::int64);
  graph.floats("table", {3, 2}, {1, 2, 3, 4, 5, 6}).floats("rates", {2}, {1, 0.5});
  const std::string rows = graph.op("Mul", {graph.op("Gather", {"table", "x"}), graph.scalar(10)});
  const std::string count = graph.pick(graph.op("Shape", {"x"}), 0, 1);
  const std::string range = graph.op("Range", {graph.integer(0), count, graph.integer(1)});
  const std::string column =
      graph.op("Unsqueeze", {graph.op("Cast", {range}, {{"to", Index{1}}}), graph.list({1})});
  graph.op("Add", {rows, graph.op("Sin", {graph.op("Mul", {column, "rates"})})});
  CHECK_THAT(graph.refusal(), Contains("give the input shape T"));
  const MultiLayerNetwork model = graph.model({}, Shape{4});
  CHECK(types_of(model.config()) == "embedding batch_norm position_embedding loss");
  CHECK_THAT(values_of(model.output(Tensor({1, 2}, Sizes{2, 0}))),
             close_to({50, 10 + std::sin(1), 60, 20 + std::sin(0.5)}));

  graph.node("Equal", "padding", {"x", graph.integer(0)});
  CHECK_THAT(graph.refusal({.input = Shape{4}}), Contains("\"padding\"") && Contains("lengths"));
}

TEST_CASE("layer norm is taken over the channels, wherever those lie") {
  const Tensor x({1, 2, 2}, std::vector<float>{1, 8, 3, 2});
  const Row expected{-1, 3, 4, -2};
  Foreign graph = graph_of({free_size, 2, 2});
  graph.floats("weight", {2}, {2, 3}).floats("bias", {2}, {1, 1});
  const std::string steps = graph.transpose(
      graph.op("Conv", {"x", graph.constant({{2, 2, 1}, std::vector<float>{1, 0, 0, 1}})}),
      {0, 2, 1});
  graph.op("LayerNormalization", {steps, "weight", "bias"}, {{"epsilon", 1e-9F}});
  CHECK_THAT(values_of(graph.model().output(x)), close_to(expected));

  const auto mean = [&](const std::string& of) {
    return graph.op("ReduceMean", {of}, {{"axes", Sizes{-1}}});
  };
  const std::string centred = graph.op("Sub", {steps, mean(steps)});
  const std::string variance = mean(graph.op("Pow", {centred, graph.scalar(2)}));
  const std::string root = graph.op("Sqrt", {graph.op("Add", {variance, graph.scalar(1e-9F)})});
  graph.op("Add", {graph.op("Mul", {graph.op("Div", {centred, root}), "weight"}), "bias"});
  CHECK_THAT(values_of(graph.model().output(x)), close_to(expected));
  CHECK(types_of(graph.convert().network) == "conv1d layer_norm loss");

  graph.node("LayerNormalization", "both", {steps}, {{"axis", Index{1}}});
  CHECK_THAT(graph.refusal(), Contains("\"both\"") && Contains("channels alone"));
}

TEST_CASE("windows along steps keep their padding at other lengths") {
  const Tensor x({1, 1, 5}, std::vector<float>{1, 2, 3, 4, 5});
  Foreign graph = graph_of({1, 1, 4});
  graph.floats("w", {1, 1, 2}, {10, 1});
  const auto outputs = [&] { return values_of(graph.model().output(x)); };
  const Row causal{1, 12, 23, 34, 45};
  graph.op("Conv", {graph.op("Pad", {"x", graph.list({0, 0, 1, 0, 0, 0})}), "w"});
  CHECK_THAT(outputs(), close_to(causal));
  const std::string padded = graph.op("Conv", {"x", "w"}, {{"pads", Sizes{1, 1}}});
  graph.op("Slice", {padded, graph.list({0}), graph.list({-1}), graph.list({2})});
  CHECK_THAT(outputs(), close_to(causal));
  graph.op("MaxPool", {"x"},
           {{"kernel_shape", Sizes{2}}, {"strides", Sizes{2}}, {"ceil_mode", Index{1}}});
  CHECK_THAT(outputs(), close_to({2, 4, 5}));
  graph.op("Conv", {"x", graph.constant(wavy_tensor({1, 1, 3}, 0))},
           {{"strides", Sizes{2}}, {"auto_pad", "SAME_LOWER"}});
  CHECK_THAT(notices_of(graph.convert()), !Contains("not at every other"));
  graph.op("Conv", {"x", "w"}, {{"strides", Sizes{2}}, {"auto_pad", "SAME_LOWER"}});
  CHECK_THAT(notices_of(graph.convert()), Contains("not at every other"));

  graph.op("Relu",
           {graph.op("Slice", {padded, graph.list({1}), graph.list({4}), graph.list({2})})});
  CHECK(types_of(graph.convert().network) == "conv1d slice activation loss");
  CHECK_THAT(notices_of(graph.convert()), Contains("only its input's own length"));
  graph.op("Slice", {padded, graph.list({0}), graph.list({4}), graph.list({2}), graph.list({2})});
  CHECK_THAT(graph.refusal(), Contains("skips or reverses the steps"));
  graph.node("Conv", "lopsided", {"x", "w"}, {{"pads", Sizes{3, 1}}});
  CHECK_THAT(graph.refusal(), Contains("\"lopsided\"") && Contains("pads [3, 1]"));
}

TEST_CASE("a filter as wide as a sequence's channels runs along its steps") {
  Foreign graph = graph_of({free_size, 3}, ElementType::int64);
  graph.floats("table", {2, 2}, {1, 2, 3, 4}).floats("w", {1, 1, 2, 2}, {1000, 100, 10, 1});
  graph.op("Conv",
           {graph.op("Unsqueeze", {graph.op("Gather", {"table", "x"}), graph.list({1})}), "w"});
  CHECK_THAT(values_of(graph.model().output(Tensor({1, 3}, Sizes{0, 1, 0}))),
             close_to({1234, 3412}));
}

TEST_CASE("a dense layer reads steps that the graph flattens in its own order") {
  Foreign graph = graph_of({free_size, 2, 2});
  graph.floats("w", {4, 1}, {1000, 100, 10, 1}).floats("same", {2, 2, 1}, {1, 0, 0, 1});
  const std::string sequence = graph.op("Conv", {"x", "same"});
  graph.op("MatMul", {graph.op("Flatten", {graph.transpose(sequence, {0, 2, 1})}), "w"});
  CHECK_THAT(values_of(graph.model().output(Tensor({1, 2, 2}, std::vector<float>{1, 2, 3, 4}))),
             close_to({1324}));

  graph.node("ReduceMean", "all", {sequence}, {{"axes", Sizes{0}}});
  CHECK_THAT(graph.refusal(), Contains("\"all\""));
  graph.node("Gather", "first", {sequence, graph.integer(0)});
  CHECK_THAT(graph.refusal(), Contains("\"first\"") && Contains("picks among the examples"));
}

TEST_CASE("assignments to slices and weight normalisation are worked out") {
  Foreign graph = graph_of({1, 1, 1});
  graph.floats("zeros", {2, 1, 2}, {0, 0, 0, 0}).floats("row", {1, 1, 2}, {3, 4});
  const std::string ones =
      graph.op("Add", {"zeros", graph.op("Tile", {graph.constant({{1, 1, 1}, std::vector{1.0F}}),
                                                  graph.list({2, 1, 2})})});
  const std::string v = graph.op("ScatterND", {ones, graph.constant({{1, 1}, Sizes{1}}), "row"});
  const std::string w = graph.op("Div", {v, graph.op("ReduceL2", {v}, {{"axes", Sizes{1, 2}}})});
  graph.op("Conv", {"x", w}, {{"pads", Sizes{1, 1}}});
  CHECK_THAT(values_of(graph.model().output(Tensor({1, 1, 1}, std::vector{1.0F}))),
             close_to({std::sqrt(0.5), std::sqrt(0.5), 0.8, 0.6}));

  graph.op("Add", {"x", graph.op("Expand", {"row", graph.list({1 << 20, 1 << 10, 2})})});
  CHECK_THAT(graph.refusal(), Contains("past the limit"));
}

}  // namespace lamina::test::sequences
