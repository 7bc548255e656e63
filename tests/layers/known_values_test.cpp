// Small cases that are worked out by hand, on the reference and on every instruction set. Many are
// faults that other frameworks have shipped.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <catch2/catch.hpp>

#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Values = std::vector<double>;

/// Repeats a test for each back end and precision.
class OnEveryBackend {
 protected:
  TestEngine& engine(const Shape& input, const std::vector<LayerConfig>& layers) {
    backend_ = GENERATE(from_range(host_backends()));
    dtype_ = GENERATE(DType::float32, DType::float64);
    UNSCOPED_INFO(label_of(*backend_) << " in " << to_string(dtype_));
    engine_ = make_engine(network_of(input, layers, dtype_), *backend_);
    return *engine_;
  }

  [[nodiscard]] DType dtype() const { return dtype_; }

  [[nodiscard]] Tensor tensor(const Shape& shape, const Values& values) const {
    return {Tensor(shape, values), dtype_};
  }

  void set(std::string_view name, const Values& values) {
    const Parameters::Entry& entry = engine_->parameters().at(name);
    engine_->parameters().set_value(entry, tensor(entry.spec->shape, values));
  }

  [[nodiscard]] Values get(std::string_view name) const {
    return values_of(engine_->parameters().value(engine_->parameters().at(name)));
  }

  [[nodiscard]] Values output(const Values& features, Mode mode = Mode::inference) const {
    const Shape& input = engine_->graph().input();
    const Index examples = std::ssize(features) / input.elements();
    return values_of(first_output(*engine_, tensor(input.batched(examples), features), mode));
  }

 private:
  const Backend* backend_ = nullptr;
  DType dtype_ = DType::float32;
  std::unique_ptr<TestEngine> engine_;
};

TEST_CASE_METHOD(OnEveryBackend, "padding never wins a maximum") {
  engine({1, 2, 2}, {Pool2D{.kernel = 2, .stride = 2, .padding = 1}});
  CHECK(output({-1, -2, -3, -4}) == Values{-1, -2, -3, -4});
}

TEST_CASE_METHOD(OnEveryBackend, "a NaN anywhere in a window wins its maximum") {
  constexpr Index channels = 17;
  engine({channels, 3, 3}, {Pool2D{.kernel = 3}});
  for (Index place = 0; place < channels * 9; ++place) {
    Values image(channels * 9);
    std::iota(image.begin(), image.end(), 0);
    image[place] = std::nan("");
    const Values result = output(image);
    CHECK(std::isnan(result[place / 9]));
    CHECK(std::ranges::count_if(result, [](double x) { return std::isnan(x); }) == 1);
  }
}

TEST_CASE_METHOD(OnEveryBackend, "the first of equal maxima takes the whole gradient") {
  TestEngine& pool = engine({1, 2, 3}, {Pool2D{.kernel = {2, 3}}});
  const Tensor gradient =
      first_input_gradient(pool, tensor({1, 1, 2, 3}, {1, 5, 5, 5, 2, 5}), tensor({1}, {3}));
  CHECK(values_of(gradient) == Values{0, 3, 0, 0, 0, 0});
}

TEST_CASE_METHOD(OnEveryBackend, "a mean counts padding only on request") {
  const bool count = GENERATE(false, true);
  engine(
      {1, 1, 1},
      {Pool2D{
          .mode = PoolMode::avg, .kernel = 2, .stride = 2, .padding = 1, .count_padding = count}});
  CHECK(output({8}) == Values{count ? 2.0 : 8.0});
}

TEST_CASE_METHOD(OnEveryBackend, "inputs that a strided convolution skips get no gradient") {
  TestEngine& conv =
      engine({1, 6, 6}, {Conv2D{.n_out = 1, .kernel = 3, .stride = 2, .bias = false}});
  set("0.weight", Values(9, 1));
  const Values line{1, 1, 2, 1, 1, 0};
  Values expected;
  for (const double row : line) {
    for (const double column : line) expected.push_back(row * column);
  }
  CHECK(values_of(first_input_gradient(conv, tensor({1, 1, 6, 6}, Values(36, 1)),
                                       tensor({4}, Values(4, 1)))) == expected);
}

TEST_CASE_METHOD(OnEveryBackend, "the odd cell of same padding goes to the right") {
  engine(
      {1, 1, 4},
      {Conv2D{
          .n_out = 1, .kernel = {1, 3}, .stride = 2, .padding = Padding::same(), .bias = false}});
  set("0.weight", {1, 1, 1});
  CHECK(output({1, 2, 3, 4}) == Values{6, 7});
}

TEST_CASE_METHOD(OnEveryBackend, "convolution does not flip its kernel") {
  engine({1, 2, 2}, {Conv2D{.n_out = 1, .kernel = 2}});
  set("0.weight", {1000, 100, 10, 1});
  set("0.bias", {0.5});
  CHECK(output({1, 2, 3, 4}) == Values{1234.5});
}

TEST_CASE_METHOD(OnEveryBackend, "LRN does not divide alpha by n") {
  engine({1, 1, 1}, {LRN{.k = 1, .n = 3, .alpha = 1, .beta = 0.75}});
  CHECK(output({2})[0] == Approx(0.59814).margin(1e-5));
}

TEST_CASE_METHOD(OnEveryBackend, "running statistics take the unbiased variance, in a step only") {
  TestEngine& norm = engine({1}, {BatchNorm{.decay = 0.9}});
  set("0.running_mean", {0});
  set("0.running_var", {1});
  const DataSet batch{tensor({2, 1}, {1, 3}), Tensor({2}, DType::int64)};
  (void)trace(norm, batch);
  CHECK(get("0.running_mean") == Values{0});
  norm.train(batch);
  CHECK(get("0.running_mean")[0] == Approx(0.2));
  CHECK(get("0.running_var")[0] == Approx(1.1));

  const Values before = get("0.running_var");
  norm.train({tensor({1, 1}, {100}), Tensor({1}, DType::int64)});
  CHECK(get("0.running_var") == before);
}

TEST_CASE_METHOD(OnEveryBackend, "batch norm keeps its precision far from zero") {
  engine({1}, {BatchNorm{.eps = 1e-12}});
  set("0.weight", {1});
  set("0.bias", {0});
  const double sigma = std::sqrt(2.0) / 3;
  CHECK_THAT(output({1e6, 1e6, 1e6 + 1}, Mode::training),
             Catch::Approx(Values{-1 / (3 * sigma), -1 / (3 * sigma), 2 / (3 * sigma)}));
}

TEST_CASE_METHOD(OnEveryBackend, "ReLU's slope at zero is zero") {
  TestEngine& relu = engine({3}, {ActivationLayer{Activation::relu}});
  CHECK(values_of(first_input_gradient(relu, tensor({1, 3}, {-1, 0, 1}), tensor({3}, {5, 5, 5}))) ==
        Values{0, 0, 5});
}

TEST_CASE_METHOD(OnEveryBackend, "the hard activations have the outer slopes at their kinks") {
  const auto [activation, values, slopes] = GENERATE(table<Activation, Values, Values>(
      {{Activation::hard_sigmoid, {0, 0, 0.25, 0.5, 0.75, 1, 1}, {0, 0, 1, 1, 1, 0, 0}},
       {Activation::hard_swish, {0, 0, -0.375, 0, 1.125, 3, 7}, {0, 0, 0, 3, 6, 6, 6}}}));
  const Values inputs{-7, -3, -1.5, 0, 1.5, 3, 7};
  TestEngine& layer = engine({7}, {ActivationLayer{activation}});
  CHECK_THAT(output(inputs), Catch::Approx(values).margin(1e-6));
  CHECK_THAT(
      values_of(first_input_gradient(layer, tensor({1, 7}, inputs), tensor({7}, Values(7, 6)))),
      Catch::Approx(slopes).margin(1e-6));
}

TEST_CASE_METHOD(OnEveryBackend,
                 "a transposed convolution adds up unflipped copies of its kernel") {
  engine({1, 1, 2}, {ConvTranspose2D{.n_out = 1, .kernel = {1, 3}, .stride = {1, 2}}});
  set("0.weight", {1, 10, 100});
  set("0.bias", {0.5});
  CHECK(output({1, 2}) == Values{1.5, 10.5, 102.5, 20.5, 200.5});
}

TEST_CASE_METHOD(OnEveryBackend, "output padding gives back what padding took off the end") {
  engine({1, 1, 2}, {ConvTranspose2D{.n_out = 1,
                                     .kernel = {1, 3},
                                     .stride = {1, 2},
                                     .padding = {0, 1},
                                     .output_padding = {0, 1},
                                     .bias = false}});
  set("0.weight", {1, 10, 100});
  CHECK(output({1, 2}) == Values{10, 102, 20, 200});
}

TEST_CASE_METHOD(OnEveryBackend, "a transposed convolution's weight has its inputs first") {
  engine({2, 1, 1}, {ConvTranspose2D{.n_out = 3, .kernel = 1, .bias = false}});
  set("0.weight", {1, 2, 3, 4, 5, 6});
  CHECK(output({1, 10}) == Values{41, 52, 63});
}

TEST_CASE_METHOD(OnEveryBackend, "the layers that move values put each in its place") {
  using enum UpsampleMode;
  const auto [input, layer, expected] = GENERATE(table<Shape, LayerConfig, Values>({
      {Shape{1, 1, 3}, Upsample2D{{1, 2}}, {0, 0, 1, 1, 2, 2}},
      {Shape{1, 3, 1}, Upsample2D{{2, 1}, bilinear}, {0, 0.25, 0.75, 1.25, 1.75, 2}},
      {Shape{1, 1, 3}, Upsample2D{{1, 2}, bilinear, true}, {0, 0.4, 0.8, 1.2, 1.6, 2}},
      {Shape{1, 2, 2}, Pad2D{{1, 0, 0, 1}}, {0, 0, 0, 0, 1, 0, 2, 3, 0}},
      {Shape{1, 1, 3}, Pad2D{{0, 0, 2, 1}, PadMode::reflect}, {2, 1, 0, 1, 2, 1}},
      {Shape{1, 3, 1}, Pad2D{{1, 2, 0, 0}, PadMode::replicate}, {0, 0, 1, 2, 2, 2}},
      {Shape{1, 3, 4}, Crop2D{{1, 0, 2, 1}}, {6, 10}},
      {Shape{3, 2}, Slice{.start = 1}, {2, 3, 4, 5}},
      {Shape{2, 3}, Slice{.axis = 1, .start = 1, .size = 1}, {1, 4}},
      {Shape{6}, ChannelShuffle{2}, {0, 3, 1, 4, 2, 5}},
      {Shape{2, 1, 3}, Reshape{{3, 2}}, {0, 1, 2, 3, 4, 5}},
  }));
  engine(input, {layer});
  Values counting(input.elements());
  std::iota(counting.begin(), counting.end(), 0);
  CHECK_THAT(output(counting), Catch::Approx(expected).margin(1e-6));
}

TEST_CASE_METHOD(OnEveryBackend, "class tokens are rows, and come before the steps") {
  engine({2, 1}, {ClassToken{2}});
  set("0.weight", {1, 2, 3, 4});
  CHECK(output({8, 9}) == Values{1, 3, 8, 2, 4, 9});
}

TEST_CASE_METHOD(OnEveryBackend,
                 "group norm takes runs of channels, and is precise far from zero") {
  engine({4, 1, 1}, {GroupNorm{.groups = 2, .eps = 1e-12}});
  set("0.weight", {1, 2, 3, 4});
  set("0.bias", {0, 0, 0, 10});
  CHECK_THAT(output({1e6, 1e6 + 1, 7, -1}), Catch::Approx(Values{-1, 2, 3, 6}));
}

TEST_CASE_METHOD(OnEveryBackend, "activations hold from tiny to huge inputs") {
  using Function = double (*)(double);
  const auto [activation, function] = GENERATE(table<Activation, Function>(
      {{Activation::elu, [](double x) { return x < 0 ? std::expm1(x) : x; }},
       {Activation::tanh, [](double x) { return std::tanh(x); }},
       {Activation::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }}}));
  const Values inputs{-1e30, -800, -50, -3, -1e-10, 0, 1e-10, 0.5, 3, 50, 800, 1e30};
  engine({std::ssize(inputs)}, {ActivationLayer{activation}});
  Values expected;
  for (const double x : inputs) expected.push_back(function(x));
  CHECK_THAT(output(inputs), Catch::Approx(expected).epsilon(1e-6));
}

TEST_CASE_METHOD(OnEveryBackend,
                 "sigmoid's tail is right to a few bits, down to the least numbers") {
  constexpr Index steps = 4096;
  engine({steps}, {ActivationLayer{Activation::sigmoid}});
  const bool is_single = dtype() == DType::float32;
  const double epsilon =
      is_single ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  const double step = (is_single ? -87.0 : -708.0) / steps;
  Values inputs(steps);
  for (Index i = 0; i < steps; ++i) inputs[i] = static_cast<double>(i) * step;
  const Values outputs = output(inputs);
  long double worst = 0;
  for (Index i = 0; i < steps; ++i) {
    const long double exact = 1 / (1 + std::exp(-static_cast<long double>(inputs[i])));
    const long double error = std::abs(outputs[i] / exact - 1);
    if (std::isnan(error) || error > worst) worst = error;
  }
  CHECK(worst < 3 * epsilon);

  inputs[0] = std::nan("");
  inputs[1] = -std::numeric_limits<double>::infinity();
  const Values limits = output(inputs);
  CHECK(std::isnan(limits[0]));
  CHECK(limits[1] == 0);
}

TEST_CASE_METHOD(OnEveryBackend, "the loss comes from the logits, however sure the network is") {
  TestEngine& head = engine({1}, {Output{.n_out = 2, .bias = false}});
  set("0.weight", {1000, -1000});
  const NamedTensors result = trace(head, {tensor({1, 1}, {1}), tensor({1, 2}, {0, 1})});
  CHECK(result.at("score").at(0) == 2000);
  CHECK(values_of(result.at("0.weight.grad")) == Values{1, -1});
}

TEST_CASE_METHOD(OnEveryBackend, "dropout drops its share, scales the rest, and varies its mask") {
  constexpr Index size = 20000;
  TestEngine& dropout = engine({size}, {Dropout{.rate = 0.75}});
  const Values ones(2 * size, 1);
  const Values first = output(ones, Mode::training);
  const auto dropped = std::ranges::count(first, 0.0);
  CHECK(dropped == Approx(1.5 * size).epsilon(0.02));
  CHECK(std::ranges::count(first, 4.0) == 2 * size - dropped);
  CHECK(!std::equal(first.begin(), first.begin() + size, first.begin() + size));
  CHECK((output(ones, Mode::training) == first));
  CHECK((output(ones) == ones));

  // The mask follows the position in the batch, and not the batch's size.
  CHECK((output(Values(size, 1), Mode::training) == Values(first.begin(), first.begin() + size)));
  dropout.progress().iteration = 1;
  CHECK((output(ones, Mode::training) != first));
}

}  // namespace
}  // namespace lamina::test
