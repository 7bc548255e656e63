#include <cmath>

#include "loaders/images/decode.hpp"
#include "tests/support/pictures.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

class Explained : public Job {
 public:
  Explained() {
    Random random(1);
    picture = painted({8, 12}, 1, [&](Index, Index, Index) { return random.below(256); });
    write("a.png", png_of(picture));
  }

  static MultiLayerNetwork model_with(std::string_view layers) {
    return MultiLayerNetwork(NetworkConfig::from_json(fmt::format(
        R"({{"dtype": "float64", "input": [1, 8, 12], "frozen_through": "site", "layers": [{}]}})",
        layers)));
  }

  /// A layer's bias moves each of its channels at all positions, so its slope is the sum of the
  /// gradients that Grad-CAM weighs that channel by.
  [[nodiscard]] std::vector<double> by_differences(MultiLayerNetwork& model, Index id) const {
    const Tensor pixels({1, 1, 8, 12}, picture.bytes);
    const Tensor activations = model.output(pixels, "site");
    const Tensor bias = model.parameter("site.bias");
    std::vector<double> map(activations.size() / bias.size());
    for (Index c = 0; c < bias.size(); ++c) {
      const auto logit_after = [&](double change) {
        Tensor moved = bias;
        moved.values<double>()[c] += change;
        model.set_parameter("site.bias", moved);
        return model.output(pixels).at(id);
      };
      const double slope = (logit_after(1e-5) - logit_after(-1e-5)) / 2e-5;
      for (Index p = 0; p < std::ssize(map); ++p)
        map[p] += slope * activations.at(c * std::ssize(map) + p);
    }
    model.set_parameter("site.bias", bias);
    const double highest = std::ranges::max(map);
    for (double& value : map) value = value > 0 ? value / highest : 0;
    return map;
  }

  Picture picture;
};

TEST_CASE_METHOD(Explained, "Grad-CAM weighs the last maps, or the patches, by their gradients") {
  const std::string body = GENERATE(
      R"({"type": "conv2d", "n_out": 6, "kernel": 3, "padding": 1, "activation": "tanh"},
         {"type": "conv2d", "n_out": 6, "kernel": 4, "stride": 4, "name": "site"},
         {"type": "dense", "n_out": 5, "activation": "tanh"})",
      R"({"type": "conv2d", "n_out": 6, "kernel": 4, "stride": 4},
         {"type": "reshape", "shape": [6, 6], "name": "patches"},
         {"type": "layer_norm", "name": "site"}, {"type": "attention", "heads": 2, "name": "mixed"},
         {"type": "add", "inputs": ["patches", "mixed"]}, {"type": "global_pool"})");
  MultiLayerNetwork model =
      model_with(body + R"(, {"type": "output", "n_out": 3, "activation": "identity"})");
  double total = 0;
  for (Index id = 0; id < 3; ++id) {
    const Explanation explanation = explain_image(model, *this / "a.png", id);
    CHECK(explanation.layer == "site");
    REQUIRE(explanation.map.shape() == Shape{2, 3});
    const std::vector<double> expected = by_differences(model, id);
    for (Index p = 0; p < 6; ++p) {
      CHECK(explanation.map.at(p) == Approx(expected[p]).margin(1e-5));
      total += expected[p];
    }
  }
  CHECK(total >= 1);  // some map is not empty
  CHECK(explain_image(model, *this / "a.png").id ==
        top_classes(model, predict_images(model, {*this / "a.png"}))[0][0].id);
}

TEST_CASE_METHOD(Explained, "predict --explain and the report show overlays") {
  for (Index n = 0; n < 10; ++n) write(fmt::format("p/{}/{}.png", n % 2, n), png_of(picture));
  run("init p --out c.json --set training.epochs=1");
  run("train c.json --out run --threads 1");
  CHECK_THAT(report(), Contains("Grad-CAM"));
  CHECK_THAT(run("predict run/model.safetensors a.png --explain"), Contains("a.png\t"));
  const Picture overlay = decode_image(read_file(*this / "explanations/a.gradcam.png")).picture;
  CHECK((overlay.size == picture.size && overlay.channels == 3));
  run("predict run/model.safetensors p --explain --out why/");
  CHECK(exists(*this / "why/1/9.gradcam.png"));
  for (int round = 0; round < 2; ++round) {
    const std::string result = run("predict run/model.safetensors p --explain --out p/1/ --json");
    CHECK(Json::parse(result)["predictions"].size() == 10);
  }
  CHECK(Json::parse(run("eval run/model.safetensors p --json"))["examples"] == 10);

  const MultiLayerNetwork flat = model_with(R"({"type": "output", "n_out": 2, "name": "site"})");
  CHECK_THAT(input_error_of([&] { (void)explain_image(flat, *this / "a.png"); }),
             Contains("convolutional network"));
}

}  // namespace
}  // namespace lamina::test
