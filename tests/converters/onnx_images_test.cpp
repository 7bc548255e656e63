#include <catch2/catch.hpp>

#include <cmath>

#include "tests/converters/foreign.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test::images {
namespace {

using Catch::Contains;
using converters::ElementType;
using converters::free_size;
using Values = std::vector<double>;

auto about(const Values& values) { return Catch::Approx(values).margin(1e-6); }

std::string layers_of(const Foreign& graph) { return types_of(graph.convert().network); }

/// A 1x1 convolution that changes nothing, so that what follows comes after a layer with weights.
std::string add_copy(Foreign& graph, const std::string& x, Index channels) {
  Tensor weight({channels, channels, 1, 1});
  for (Index c = 0; c < channels; ++c) weight.values<float>()[c * (channels + 1)] = 1;
  return graph.op("Conv", {x, graph.constant(weight)});
}

std::string add_resize(Foreign& graph, const Sizes& sizes, const Attributes& attributes) {
  return graph.op("Resize", {"x", "", "", graph.list(sizes)}, attributes);
}

/// As PyTorch's default exporter spells it, but for the operands that are only the Loop's own.
std::string add_as_strided(Foreign& graph, const std::string& x, const std::string& sizes,
                           const Sizes& strides) {
  const std::string steps = graph.list(strides);
  const std::string indices =
      graph.op("Loop", {graph.integer(4), "", graph.integer(0), graph.op("SequenceEmpty", {})});
  graph.set_body({{"Sub"},
                  {"Sub"},
                  {"Reshape"},
                  {"Gather", {sizes}},
                  {"Slice"},
                  {"Gather", {steps}},
                  {"Expand"},
                  {"Range"},
                  {"Mul"},
                  {"Equal"},
                  {"If"},
                  {"Reshape"},
                  {"Add"},
                  {"SequenceInsert"},
                  {"Identity"}});
  return graph.op("Gather", {graph.op("Reshape", {x, graph.list({-1})}),
                             graph.op("Add", {indices, graph.integer(0)})});
}

}  // namespace

TEST_CASE("an import for fine-tuning says nothing of the head that is to be replaced") {
  Foreign graph({2, 3, 3});
  graph.op("Flatten", {graph.op("GlobalAveragePool", {add_copy(graph, "x", 2)})});
  CHECK_THAT(notices_of(graph.convert()), Contains("name the task"));
  CHECK(graph.convert({.for_fine_tuning = true}).notices.empty());
}

TEST_CASE("a gate multiplies each channel or each pixel, on either side of the product") {
  Foreign graph({"x", ElementType::float32, {GENERATE(Index{1}, free_size), 2, 1, 2}}, 17);
  const std::vector<float> x{1, 3, -2, 4};
  const std::string mean = graph.op("GlobalAveragePool", {"x"});
  graph.op("Mul", {mean, "x"});
  CHECK_THAT(graph.outputs(x), about({2, 6, -2, 4}));
  CHECK(layers_of(graph) == "global_pool multiply loss");
  graph.op("Mul", {graph.op("Expand", {mean, graph.op("Shape", {"x"})}), "x"});
  CHECK_THAT(graph.outputs(x), about({2, 6, -2, 4}));
  CHECK(layers_of(graph) == "global_pool multiply loss");
  graph.op("Mul",
           {"x", graph.op("Slice", {"x", graph.list({1}), graph.list({2}), graph.list({1})})});
  CHECK_THAT(graph.outputs(x), about({-2, 12, 4, 16}));
  graph.op("Sub", {"x", graph.op("Mul", {"x", "x"})});
  CHECK_THAT(graph.outputs(x), about({0, -6, -6, -12}));

  // These means broadcast along the width, which has the channels' size only by chance.
  graph.op("Mul", {"x", graph.transpose(mean, {0, 2, 3, 1})});
  CHECK_THAT(graph.outputs(x), about({2, 3, -4, 4}));
  graph.node("Mul", "crossed", {"x", graph.transpose("x", {0, 3, 2, 1})});
  CHECK_THAT(graph.refusal(), Contains("\"crossed\"") && Contains("a factor for each channel"));
}

TEST_CASE("a constant factor trains, unless it normalises the input") {
  Foreign graph({2, 1, 1});
  graph.floats("factors", {2, 1, 1}, {2, 3});
  graph.op("Mul", {"factors", add_copy(graph, graph.op("Mul", {"x", "factors"}), 2)});
  CHECK_THAT(graph.outputs({1, -1}), about({4, -9}));
  const NetworkConfig network = graph.convert().network;
  CHECK(types_of(network) == "batch_norm conv2d scale output");
  CHECK(network.layers[0].wiring.frozen);
  CHECK_FALSE(network.layers[2].wiring.frozen);
}

TEST_CASE("the hard activations are recognised in each of their spellings") {
  Foreign graph({3});
  const std::vector<float> x{-4, 1.5, 4};
  const auto check = [&](const Values& expected) {
    CHECK_THAT(graph.outputs(x), about(expected));
    CHECK(layers_of(graph) == "activation output");
  };
  const std::string six = graph.scalar(6);
  const std::string clipped =
      graph.op("Clip", {graph.op("Add", {"x", graph.scalar(3)}), graph.scalar(0), six});
  const std::string gate = graph.op("Div", {clipped, six});
  check({0, 0.75, 1});
  graph.op("Mul", {gate, "x"});
  check({0, 1.125, 4});
  graph.op("Div", {graph.op("Mul", {"x", clipped}), six});
  check({0, 1.125, 4});
  graph.op("Mul", {"x", graph.op("HardSigmoid", {"x"}, {{"alpha", 1.0F / 6}})});
  check({0, 1.125, 4});
  graph.op("Mul", {"x", graph.op("HardSigmoid", {"x"})});
  CHECK_THAT(graph.outputs(x), about({0, 1.2, 4}));
}

TEST_CASE("group norm is one layer, from its operator or from an instance norm of groups") {
  Foreign graph({4, 1, 1}, 21);
  graph.floats("each", {4}, {1, 2, 3, 4}).floats("pair", {2}, {2, 5}).floats("none", {2}, {0, 0});
  const Attributes eps{{"epsilon", 1e-12F}};
  const auto check = [&](const Values& expected) {
    CHECK_THAT(graph.outputs({1, 3, 9, 5}), about(expected));
    CHECK(layers_of(graph) == "group_norm output");
  };
  const Attributes two{{"epsilon", 1e-12F}, {"num_groups", Index{2}}};
  graph.op("GroupNormalization", {"x", "each", "each"}, two);
  check({0, 4, 6, 0});
  graph.op("GroupNormalization", {"x", "pair", "none"}, two);
  check({-2, 2, 5, -5});
  const std::string groups = graph.op("Reshape", {"x", graph.list({0, 2, -1})});
  const std::string normalised = graph.op("InstanceNormalization", {groups, "pair", "none"}, eps);
  graph.op("Mul", {graph.op("Reshape", {normalised, graph.op("Shape", {"x"})}),
                   graph.op("Reshape", {"each", graph.list({4, 1, 1})})});
  check({-2, 4, 15, -20});
}

TEST_CASE("a Resize is taken by what it does, and otherwise refused with a remedy") {
  Foreign graph({1, 1, 2});
  const auto resized = [&](const char* mode, const char* coordinates) {
    add_resize(graph, {1, 1, 1, 4},
               {{"mode", mode}, {"coordinate_transformation_mode", coordinates}});
    return graph.outputs({0, 12});
  };
  CHECK_THAT(resized("nearest", "half_pixel"), about({0, 0, 12, 12}));
  CHECK_THAT(resized("linear", "pytorch_half_pixel"), about({0, 3, 9, 12}));
  CHECK_THAT(resized("linear", "align_corners"), about({0, 4, 8, 12}));
  graph.floats("scales", {4}, {1, 1, 1, 3}).op("Upsample", {"x", "scales"});
  CHECK_THAT(graph.outputs({0, 12}), about({0, 0, 0, 12, 12, 12}));

  add_resize(graph, {1, 1, 1, 6}, {{"coordinate_transformation_mode", "asymmetric"}});
  CHECK_THAT(graph.refusal(), Contains("neither nearest"));
  add_resize(graph, {1, 1, 1, 4}, {{"mode", "cubic"}});
  CHECK_THAT(graph.refusal(), Contains("neither nearest"));
  add_resize(graph, {1, 1, 1, 5}, {});
  CHECK_THAT(graph.refusal(), Contains("1x2 to 1x5") && Contains("multiples"));
}

TEST_CASE("a Resize that moves channels is refused, even if their number stays") {
  Foreign graph({4, 1, 1});
  graph.floats("scales", {4}, {1, 1.2F, 2, 2}).op("Upsample", {"x", "scales"});
  CHECK_THAT(graph.refusal(), Contains("neither nearest"));
}

TEST_CASE("a mean image that is added to the input does not train") {
  Foreign graph({2, 2, 2});
  add_copy(graph, graph.op("Add", {"x", graph.constant(wavy_tensor({2, 2, 2}, 0))}), 2);
  const NetworkConfig network = graph.convert().network;
  CHECK(std::ranges::count_if(network.layers, [](const LayerEntry& layer) {
          return layer.config.type() == PositionEmbedding::type && layer.wiring.frozen;
        }) == 1);
}

TEST_CASE("a transposed convolution takes uneven pads by a crop") {
  Foreign graph({1, 1, 2});
  graph.floats("w", {1, 1, 1, 3}, {1, 2, 3});
  const auto spread = [&](Attributes attributes) {
    attributes["strides"] = Sizes{1, 2};
    graph.op("ConvTranspose", {"x", "w"}, attributes);
    return graph.outputs({1, 10});
  };
  CHECK_THAT(spread({{"output_padding", Sizes{0, 1}}}), about({1, 2, 13, 20, 30, 0}));
  CHECK_THAT(spread({{"pads", Sizes{0, 2, 0, 0}}}), about({13, 20, 30}));
  CHECK_THAT(spread({{"auto_pad", "SAME_UPPER"}}), about({1, 2, 13, 20}));
  CHECK_THAT(spread({{"output_shape", Sizes{1, 4}}}), about({2, 13, 20, 30}));
  CHECK(layers_of(graph) == "conv_transpose2d loss");
  graph.op("ConvTranspose", {"x", "w"}, {{"dilations", Sizes{1, 2}}});
  CHECK_THAT(graph.refusal(), Contains("no dilation"));
}

TEST_CASE("a skip connection is padded or cropped to fit") {
  Foreign graph({1, 2, 3});
  const std::vector<float> x{1, 2, 3, 4, 5, 6};
  const std::string part =
      graph.op("Slice", {"x", graph.list({0, 1}), graph.list({2, 3}), graph.list({2, 3})});
  const auto pad = [&](const std::string& y, Index left) {
    return graph.op("Pad", {y, graph.list({0, 0, 0, left, 0, 0, 0, 0})});
  };
  const Attributes channels{{"axis", Index{1}}};
  graph.op("Concat", {pad("x", 0), pad(part, 1)}, channels);
  CHECK_THAT(graph.outputs(x), about({1, 2, 3, 4, 5, 6, 0, 2, 3, 0, 5, 6}));
  CHECK(layers_of(graph) == "crop2d pad2d concat loss");
  graph.op("Concat", {part, pad("x", -1)}, channels);
  CHECK_THAT(graph.outputs(x), about({2, 3, 5, 6, 2, 3, 5, 6}));
  graph.op("Conv", {part, graph.constant({{1, 1, 1, 1}, std::vector{2.0F}})},
           {{"pads", Sizes{0, 1, 0, 0}}});
  CHECK_THAT(graph.outputs(x), about({0, 4, 6, 0, 10, 12}));
  graph.op("Slice", {add_copy(graph, "x", 1), graph.list({0}), graph.list({3}), graph.list({3}),
                     graph.list({2})});
  CHECK_THAT(graph.refusal(), Contains("skips or mirrors the pixels"));
}

TEST_CASE("padding that the graph clips to zero is worked out") {
  Foreign graph({1, 1, 2});
  const std::string wanted = graph.list({0, 0, -2, 0, 0, 0, -1, 3});
  const std::string pads =
      graph.op("Min", {graph.op("Clip", {wanted, graph.integer(0)}), graph.integer(1)});
  graph.op("Pad", {"x", pads}, {{"mode", "edge"}});
  CHECK_THAT(graph.outputs({1, 2}), about({1, 2, 2}));
}

TEST_CASE("shuffled channels may be split at any place") {
  Foreign graph({6, 1, 1});
  const std::string apart = graph.op("Reshape", {"x", graph.list({1, 2, 3, 1, 1})});
  const std::string dealt =
      graph.op("Reshape", {graph.transpose(apart, {0, 2, 1, 3, 4}), graph.list({1, 6, 1, 1})});
  graph.op("Relu", {graph.op("Split", {dealt}, {{"axis", Index{1}}}, 2) + ".1"});
  CHECK_THAT(graph.outputs({0, 1, 2, 3, 4, 5}), about({4, 2, 5}));
  CHECK(layers_of(graph) == "channel_shuffle slice activation output");
}

TEST_CASE("patches gain tokens, and positions that the graph resizes") {
  Foreign graph({"x", ElementType::float32, {GENERATE(Index{1}, free_size), 2, 1, 2}}, 17);
  graph.floats("token", {1, 1, 2}, {10, 20}).floats("register", {1, 1, 2}, {30, 40});
  graph.floats("table", {1, 2, 1}, {0, 64});
  const std::string patches =
      graph.transpose(graph.op("Reshape", {"x", graph.list({0, 2, -1})}), {0, 2, 1});
  const std::string tokens =
      graph.op("Concat", {"token", "register", patches}, {{"axis", Index{1}}});
  const std::string positions =
      graph.op("Resize", {"table", "", "", graph.list({1, 4, 1})}, {{"mode", "cubic"}});
  const std::string sum = graph.op("Add", {tokens, positions});
  const std::vector<float> x{1, 2, 3, 4};
  CHECK_THAT(graph.outputs(x), about({3.25, 44.5, 50.5, 72.75, 13.25, 54.5, 52.5, 74.75}));
  graph.pick(sum, 1, 0);
  CHECK_THAT(graph.outputs(x), about({3.25, 13.25}));
  CHECK(layers_of(graph) == "reshape class_token position_embedding slice reshape output");
  CHECK_THAT(notices_of(graph.convert()), !Contains("length") && !Contains("shorter"));
  graph.op("Concat", {patches, "token"}, {{"axis", Index{1}}});
  CHECK_THAT(graph.refusal(), Contains("tokens only before them"));
}

TEST_CASE("attention between the pixels of an image is added back to it") {
  const auto outputs = [](const Sizes& example) {
    Foreign graph(example, 17);
    const std::string pixels =
        graph.transpose(graph.op("Reshape", {"x", graph.list({1, 4, 6})}), {0, 2, 1});
    const std::vector heads = add_heads(graph, pixels, wavy_tensor({4, 12}, 0));
    const std::string scores =
        graph.op("MatMul", {heads[0], graph.transpose(heads[1], {0, 1, 3, 2})});
    const std::string back = graph.transpose(add_weighing(graph, scores, heads[2]), {0, 2, 1});
    graph.op("Add", {"x", graph.op("Reshape", {back, graph.op("Shape", {"x"})})});
    return values_of(graph.model().output(wavy_tensor(Shape(example).batched(1), 5)));
  };
  CHECK_THAT(outputs({4, 2, 3}), about(outputs({4, 6})));
}

TEST_CASE("an as_strided is taken where it is a reshape") {
  Foreign graph({"x", ElementType::float32, {GENERATE(Index{1}, free_size), 2, 1, 2}}, 18);
  const std::string mean = graph.op("GlobalAveragePool", {"x"});
  const std::string sizes = graph.op("Shape", {mean});
  add_as_strided(graph, mean, sizes, {2, 1, 2, 2});
  CHECK_THAT(graph.outputs({1, 3, 5, 9}), about({2, 7}));
  add_as_strided(graph, mean, sizes, {2, 0, 2, 2});
  CHECK_THAT(graph.refusal(), Contains("skips or reorders"));
}

TEST_CASE("a final LogSoftmax and a squeezed mask each get a notice") {
  Foreign graph({2, 1, 2});
  const std::string logarithms = graph.op("LogSoftmax", {"x"}, {{"axis", Index{1}}});
  CHECK_THAT(graph.outputs({0, 5, std::log(3.0F), 5}), about({0.25, 0.5, 0.75, 0.5}));
  CHECK_THAT(notices_of(graph.convert()), Contains("it gives the probabilities"));
  graph.op("Relu", {logarithms});
  CHECK_THAT(graph.refusal(), Contains("only at the end"));
  graph.op("Sigmoid", {graph.pick("x", 1, 0)});
  CHECK(layers_of(graph) == "slice loss");
  CHECK_THAT(notices_of(graph.convert()), Contains("[N, 1, H, W]"));
}

TEST_CASE("a deep image network clips its gradient") {
  Foreign graph({2, 1, 2});
  std::string y = add_copy(graph, "x", 2);
  const auto limit = [&] { return std::get<Nesterovs>(graph.convert().network.updater).clip_norm; };
  CHECK_FALSE(limit().has_value());
  for (int i = 0; i < 20; ++i) y = add_copy(graph, y, 2);
  CHECK(limit() == 1.0);
  CHECK_THAT(notices_of(graph.convert()), Contains("clips the gradient"));
}

TEST_CASE("a bias that the exporter has given to two convolutions is pointed out") {
  Foreign graph({1, 1, 2});
  graph.floats("x_bias", {1}, {0.5});
  const auto branch = [&](Index outputs) {
    return graph.op("Conv", {"x", graph.constant(wavy_tensor({outputs, 1, 1, 1}, 0)), "x_bias"});
  };
  graph.op("Concat", {branch(1), branch(1)}, {{"axis", Index{1}}});
  CHECK_THAT(notices_of(graph.convert()), Contains("optimize=False"));
  graph.op("Concat", {branch(1), branch(2)}, {{"axis", Index{1}}});
  CHECK_THAT(graph.refusal(), Contains("optimize=False"));
  CHECK(graph.floats("x_bias", {1}, {0}).outputs({0, 0}) == Values(6));
}

}  // namespace lamina::test::images
