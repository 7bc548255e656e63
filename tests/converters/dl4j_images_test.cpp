#include <catch2/catch.hpp>

#include <cmath>

#include <lamina/layers.hpp>
#include "tests/support/dl4j.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test::dl4j {
namespace {

using Catch::Contains;

void add_pixel_loss(Saved& saved, std::string_view activation = "Identity",
                    std::string_view loss = "MSE") {
  saved.add_output(0, 0, activation, loss, "CnnLossLayer");
}

Numbers image_outputs(Saved& saved, const Numbers& parameters, const Shape& input,
                      const Numbers& x) {
  saved.entries["coefficients.bin"] = nd4j_row(parameters);
  saved.convert({.input = input});
  return saved.outputs(x);
}

}  // namespace

TEST_CASE("depthwise filters are saved with their channels last") {
  Saved saved;
  saved.add("DepthwiseConvolution2D", "Identity",
            {{"nin", 2}, {"nout", 4}, {"depthMultiplier", 2}, {"kernelSize", {1, 2}}});
  add_pixel_loss(saved);
  CHECK(image_outputs(saved, {0.5, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8}, {2, 1, 2},
                      {1, 10, 100, 1000}) == Numbers{51.5, 62, 7300, 8400});
}

TEST_CASE("a separable convolution becomes two layers, which share its training settings") {
  Saved saved{.rule = updater("Nesterovs", {{"learningRate", 0.5}, {"momentum", 0.9}})};
  saved.add("SeparableConvolution2D", "Identity",
            {{"nin", 2},
             {"nout", 1},
             {"depthMultiplier", 2},
             {"kernelSize", {1, 1}},
             {"regularization", Json::array({penalty("L2Regularization", "l2", 0.25)})}});
  add_pixel_loss(saved);
  saved.entries["updaterState.bin"] = nd4j_row(counting(9));
  // The first channel's filters are 1 and 3, and the second's 2 and 4.
  CHECK(image_outputs(saved, {0.5, 1, 2, 3, 4, 1, 10, 100, 1000}, {2, 1, 1}, {1, 2}) ==
        Numbers{8431.5});
  const Model model = saved.convert({.input = Shape{2, 1, 1}});
  CHECK(model.network.layers[0].config.get_if<DepthwiseConv2D>()->l2 == 0.25);
  CHECK(model.network.layers[1].config.get_if<Conv2D>()->l2 == 0.25);
  CHECK(values_of(model.tensors.at("updater.layer0_depthwise.weight.velocity")) ==
        Numbers{1, 3, 2, 4});
  CHECK(values_of(model.tensors.at("updater.layer0.weight.velocity")) == counting(4, 5));
}

TEST_CASE("a deconvolution's mode decides what comes off its output") {
  const auto spread = [](const char* mode, Index padding, Numbers filter) {
    Saved saved;
    saved.add("Deconvolution2D", "Identity",
              {{"nin", 1},
               {"nout", 1},
               {"kernelSize", {1, filter.size()}},
               {"stride", {1, 2}},
               {"padding", {0, padding}},
               {"convolutionMode", mode}});
    add_pixel_loss(saved);
    filter.insert(filter.begin(), 0.5);
    return image_outputs(saved, filter, {1, 1, 2}, {1, 10});
  };
  CHECK(spread("Truncate", 1, {1, 2, 3}) == Numbers{2.5, 13.5, 20.5});
  CHECK(spread("Same", 0, {1, 2, 3}) == Numbers{1.5, 2.5, 13.5, 20.5});
  CHECK(spread("Same", 0, {1, 2, 3, 4}) == Numbers{2.5, 13.5, 24.5, 30.5});
  CHECK(spread("Same", 0, {2}) == Numbers{2.5, 0.5, 20.5, 0.5});
}

TEST_CASE("the input is worked back through padding, upsampling and cropping") {
  Saved saved;
  saved.add("ZeroPaddingLayer", "Identity", {{"padding", {0, 0, 1, 0}}});
  saved.add("Upsampling2D", "Identity", {{"size", {2, 2}}});
  saved.add("convolutional.Cropping2D", "Identity", {{"cropping", {1, 0, 1, 2}}});
  saved.add_output(3, 1, "Identity", "MSE");
  saved.network["inputPreProcessors"]["3"] =
      java("deeplearning4j.nn.conf.preprocessor.CnnToFeedForwardPreProcessor",
           {{"numChannels", 1}, {"inputHeight", 1}, {"inputWidth", 3}});
  saved.entries["coefficients.bin"] = nd4j_row({1, 10, 100, 0});
  CHECK(saved.convert().network.input == Shape{1, 1, 2});
  CHECK(saved.outputs({3, 7}) == Numbers{330});
  saved.layer(1)["format"] = "NHWC";
  CHECK_THAT(saved.refusal(), Contains("NHWC"));
}

TEST_CASE("a CnnLossLayer adds up its pixels' losses") {
  const auto score = [](std::string_view activation, std::string_view loss) {
    Saved saved;
    saved.add("ConvolutionLayer", "Identity", {{"nin", 1}, {"nout", 2}, {"kernelSize", {1, 1}}});
    add_pixel_loss(saved, activation, loss);
    saved.entries["coefficients.bin"] = nd4j_row({0, 0, 1, 1});
    saved.convert({.input = Shape{1, 1, 3}});
    return MultiLayerNetwork::load(saved.folder / "out.safetensors", {.threads = 1})
        .score(DataSet{Tensor({1, 1, 1, 3}, Numbers{2, 3, 4}),
                       Tensor({1, 2, 1, 3}, Numbers{1, 1, 1, 0, 0, 0})});
  };
  CHECK(score("Identity", "MAE") == Approx(7.5));
  CHECK(score("Identity", "L1") == Approx(15));
  CHECK(score("Identity", "MSE") == Approx(21.5));
  CHECK(score("Softmax", "MCXENT") == Approx(3 * std::log(2)));
}

TEST_CASE("Deeplearning4j's hard sigmoid keeps its own slope") {
  Saved saved;
  saved.add("ConvolutionLayer", "HardSigmoid", {{"nin", 1}, {"nout", 1}, {"kernelSize", {1, 1}}});
  add_pixel_loss(saved);
  CHECK_THAT(image_outputs(saved, {0, 1}, {1, 1, 3}, {-2.6, 1, 2.6}),
             Catch::Approx(Numbers{0, 0.7, 1}));
  saved.layer(1)["activationFn"] = saved.layer(0)["activationFn"];
  CHECK_THAT(saved.refusal(), Contains("layer 1") && Contains("HardSigmoid"));
}

}  // namespace lamina::test::dl4j
