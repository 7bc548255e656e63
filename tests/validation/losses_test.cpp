// The validator and the layer tester on each way in which a network can end.

#include <algorithm>
#include <cmath>

#include <catch2/catch.hpp>

#include <lamina/custom_loss.hpp>
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

/// The sum of log(cosh(error)) over the channels.
struct LogCosh {
  static constexpr std::string_view type = "log_cosh";
  double slope_factor = 1;  ///< any other value makes the gradient wrong

  void fields(FieldList& list) { list.optional("slope_factor", slope_factor); }
  template <class T>
  [[nodiscard]] T loss(std::span<const T> outputs, std::span<const T> targets) const {
    T sum = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      sum += std::log(std::cosh(outputs[i] - targets[i]));
    }
    return sum;
  }
  template <class T>
  void gradient(std::span<const T> outputs, std::span<const T> targets, std::span<T> result) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      result[i] = T(slope_factor) * std::tanh(outputs[i] - targets[i]);
    }
  }
};

LogCosh registered_log_cosh() {
  [[maybe_unused]] static const bool once = (register_loss<LogCosh>(), true);
  return {};
}

std::vector<LayerConfig> built_in_endings() {
  using enum Loss;
  return {
      LossLayer{},
      LossLayer{
          .activation = Activation::identity, .label_smoothing = 0.1, .class_weights = {1, 2, 0.5}},
      LossLayer{.loss = binary_cross_entropy},
      LossLayer{.loss = mse},
      LossLayer{.loss = mae},
      LossLayer{.activation = Activation::tanh, .loss = huber, .delta = 0.4},
      Output{.n_out = 3, .loss = mae},
      Output{.n_out = 3, .loss = huber, .delta = 0.4}};
}

ValidationReport validate_ending(const LayerConfig& ending, DType dtype) {
  const NetworkConfig config = NetworkConfig::builder()
                                   .dtype(dtype)
                                   .input({2, 7, 6})
                                   .layer(Conv2D{.n_out = 3, .kernel = 3})
                                   .layer(ending, {"end"})
                                   .build();
  return validate(config, standard_cases(config, {.batch_size = 3}), {.threads = 1});
}

LayerTestReport test_ending(const LayerConfig& ending, const Shape& input) {
  return test_layer({.layer = ending, .inputs = {input}, .trials = 1, .helpers = Helpers::cpu});
}

TEST_CASE("the validator passes each built-in loss on images") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  for (const LayerConfig& ending : built_in_endings()) {
    const ValidationReport report = validate_ending(ending, dtype);
    INFO(report.to_text());
    CHECK(report.passed());
    CHECK(report.cases.back().algorithms.contains("end"));
  }
}

TEST_CASE("the layer tester passes each built-in loss, and skips none of its checks") {
  const Shape input = GENERATE(Shape{3}, Shape{3, 5, 4});
  for (const LayerConfig& ending : built_in_endings()) {
    const LayerTestReport report = test_ending(ending, input);
    INFO(report.to_text());
    for (const auto& module : report.modules) {
      for (const LayerCheck& check : module.checks) CHECK(check.verdict == Verdict::passed);
    }
  }
}

TEST_CASE("the validator checks the layers before a user's loss, and says that it left that out") {
  const ValidationReport report =
      validate_ending(registered_log_cosh(), GENERATE(DType::float32, DType::float64));
  INFO(report.to_text());
  CHECK(report.passed());
  CHECK(report.cases.back().max_relative_error() > 0);
  CHECK_THAT(report.to_text(), Catch::Contains("log_cosh has no cpu helper"));
}

TEST_CASE("the layer tester tells a user's right gradient of a loss from a wrong one") {
  const Shape input = GENERATE(Shape{3}, Shape{3, 5, 4});
  LogCosh loss = registered_log_cosh();
  CHECK(test_ending(loss, input).passed());
  loss.slope_factor = 1.001;
  const LayerTestReport report = test_ending(loss, input);
  CHECK_FALSE(report.passed());
  CHECK_THAT(report.to_text(), Catch::Contains("finite differences give"));
}

}  // namespace
}  // namespace lamina::test
