#include <stdexcept>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

/// The same as `mse`, times a factor.
struct ScaledError {
  static constexpr std::string_view type = "scaled_error";
  double factor = 1;
  bool has_wrong_gradient = false;

  void fields(FieldList& list) {
    list.optional("factor", factor);
    list.optional("has_wrong_gradient", has_wrong_gradient);
  }

  template <class T>
  [[nodiscard]] T loss(std::span<const T> outputs, std::span<const T> targets) const {
    if (factor < 0) throw std::domain_error("a negative factor");
    double sum = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      sum += (outputs[i] - targets[i]) * (outputs[i] - targets[i]);
    }
    return static_cast<T>(factor * sum / static_cast<double>(outputs.size()));
  }

  template <class T>
  void gradient(std::span<const T> outputs, std::span<const T> targets, std::span<T> result) const {
    const double slope =
        (has_wrong_gradient ? 1 : 2) * factor / static_cast<double>(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      result[i] += static_cast<T>(slope * (outputs[i] - targets[i]));
    }
  }
};

NetworkConfig ending_in(const LayerConfig& loss) {
  [[maybe_unused]] static const bool is_registered = (register_loss<ScaledError>(), true);
  return NetworkConfig::builder()
      .dtype(DType::float64)
      .input({2, 4, 3})
      .layer(Conv2D{.n_out = 3, .kernel = 2})
      .layer(loss)
      .build();
}

TEST_CASE("a user's loss gets weights and unlabelled positions as a built-in one does") {
  MultiLayerNetwork own(ending_in(ScaledError{}));
  MultiLayerNetwork built_in(ending_in(LossLayer{.loss = Loss::mse}));
  DataSet data = random_data(own.config(), 3);
  data.labels.values<Index>()[1] = -1;
  data.weights = Tensor({3}, std::vector{2.0, 0.0, 0.5});
  for (int step = 0; step < 3; ++step)
    CHECK(own.fit(data) == Approx(built_in.fit(data)).epsilon(1e-12));
  CHECK_THAT(mismatch(parameters_of(own), parameters_of(built_in), 1e-12), Catch::Equals(""));
  CHECK(own.task().kind() == TaskKind::classification);
  CHECK(own.evaluate(data).accuracy() == built_in.evaluate(data).accuracy());

  const Tensor upstream = own.output(data.features);
  CHECK_THAT(mismatch(own.backward(data.features, upstream).gradients,
                      built_in.backward(data.features, upstream).gradients, 1e-12),
             Catch::Equals(""));
}

TEST_CASE("a user's loss survives a model's bytes, and is registered once") {
  const MultiLayerNetwork network(ending_in(ScaledError{.factor = 3}));
  const DataSet data = random_data(network.config(), 2);
  CHECK(MultiLayerNetwork::from_bytes(network.to_bytes()).score(data) == network.score(data));
  CHECK_THAT(input_error_of(register_loss<ScaledError>), Catch::Contains("already"));
}

TEST_CASE("the tester judges a user's loss, and what the loss throws names it") {
  MultiLayerNetwork network(ending_in(ScaledError{.factor = -1}));
  CHECK_THROWS_WITH(network.fit(random_data(network.config(), 2)),
                    Catch::Contains("(scaled_error), in loss: a negative factor"));
  CHECK(network.iteration() == 0);
  CHECK(test_layer({.layer = ScaledError{}, .inputs = {{3, 2, 2}}}).passed());
  CHECK(!test_layer({.layer = ScaledError{.has_wrong_gradient = true}, .inputs = {{3}}}).passed());
}

}  // namespace
}  // namespace lamina::test
