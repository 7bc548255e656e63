// Batch norm's sums, where one value or all of them are far from the rest or from zero, and the
// max pool that it takes in.

#include <cmath>
#include <limits>

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

NamedTensors normalised_by(const Backend& backend, DType dtype, const Tensor& features,
                           Index threads = 1) {
  const auto engine = make_engine(network_of(features.shape().example(), {BatchNorm{}}, dtype),
                                  backend, {.threads = threads});
  const Tensor cast(features, dtype);
  const Tensor upstream(Random(2).normal_tensor(features.shape(), DType::float32, 0, 1), dtype);
  return {{"output", first_output(*engine, cast, Mode::training)},
          {"gradient", first_input_gradient(*engine, cast, upstream)}};
}

void check_against_float64(const Tensor& features) {
  const NamedTensors exact = normalised_by(reference_backend(), DType::float64, features);
  for (const Backend* backend : host_backends()) {
    INFO(label_of(*backend));
    const NamedTensors narrow = normalised_by(*backend, DType::float32, features);
    CHECK(mismatch({{"output", narrow.at("output")}}, {{"output", exact.at("output")}}, 3e-7) ==
          "");
    CHECK(mismatch(narrow, exact, 3e-6) == "");
    CHECK(mismatch(normalised_by(*backend, DType::float64, features), exact, 1e-11) == "");
    CHECK(normalised_by(*backend, DType::float32, features, 3) == narrow);
  }
}

TEST_CASE("batch norm is as exact as the reference, wherever an outlier lies") {
  const Shape shape = GENERATE(Shape{8, 1, 64, 64}, Shape{4, 27, 16, 16});
  const float outlier = GENERATE(-9999.F, 1e18F);
  for (const Index place : {Index{0}, Index{1}, Index{2048}, shape.elements() - 1}) {
    CAPTURE(to_string(shape), outlier, place);
    Tensor features = Random(1).normal_tensor(shape, DType::float32, 0, 1);
    features.values<float>()[place] = outlier;
    check_against_float64(features);
  }
}

TEST_CASE("batch norm is as exact as the reference, at any offset and spread") {
  const auto [mean, spread] =
      GENERATE(std::pair(900.0, 1.0), std::pair(1e4, 1.0), std::pair(0.0, 1e18),
               std::pair(1e18, 1e13), std::pair(0.0, 1e25));
  CAPTURE(mean, spread);
  check_against_float64(Random(1).normal_tensor({8, 3, 32, 32}, DType::float32, mean, spread));
}

TEST_CASE("a max pool that is fused with batch norm picks the reference's winner among ties") {
  const Activation activation = GENERATE(Activation::identity, Activation::relu, Activation::relu6);
  const Pool2D pool = GENERATE(Pool2D{.kernel = 2}, Pool2D{.kernel = 3, .stride = 2, .padding = 1});
  const NetworkConfig config = network_of({19, 7, 9}, {BatchNorm{.activation = activation}, pool});
  DataSet batch = random_data(config, 3);
  for (double& value : batch.features.values<double>()) value = std::round(2 * value);
  const NamedTensors expected = trace(*make_engine(config, reference_backend()), batch);
  for (const Backend* backend : host_backends()) {
    INFO(label_of(*backend));
    CHECK(mismatch(trace(*make_engine(config, *backend), batch), expected, 1e-11) == "");
  }
}

TEST_CASE("NaN and infinity pass through batch norm with its max pool") {
  using Limits = std::numeric_limits<double>;
  const NetworkConfig config =
      network_of({5, 4, 4}, {BatchNorm{.activation = Activation::relu}, Pool2D{.kernel = 2}});
  DataSet batch = random_data(config, 2);
  batch.features.values<double>()[37] =
      GENERATE(Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity());
  for (const Backend* backend : host_backends()) {
    INFO(label_of(*backend));
    CHECK(std::isnan(trace(*make_engine(config, *backend), batch).at("score").at(0)));
  }
}

}  // namespace
}  // namespace lamina::test
