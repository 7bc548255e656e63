// Muon's steps, on gradients whose singular values are known.

#include <cmath>

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

/// What the rounds make of one singular value of a matrix whose Euclidean norm is 1.
double after_rounds(double value, Index rounds) {
  for (Index round = 0; round < rounds; ++round) {
    value = 3.4445 * value - 4.775 * std::pow(value, 3) + 2.0315 * std::pow(value, 5);
  }
  return value;
}

/// The sum of two products of orthogonal unit vectors, with those singular values. Both sizes are
/// even.
Tensor of_rank_two(Index rows, Index columns, double first, double second) {
  std::vector<double> values;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) {
      values.push_back((first + ((i + j) % 2 == 0 ? second : -second)) / std::sqrt(rows * columns));
    }
  }
  return {{rows, columns}, values};
}

NamedTensors random_gradients(const MultiLayerNetwork& network) {
  Random random(3);
  NamedTensors gradients = parameters_of(network);
  for (auto& [name, tensor] : gradients) {
    tensor = random.normal_tensor(tensor.shape(), tensor.dtype(), 0, 1);
  }
  return gradients;
}

TEST_CASE("Muon moves a wide or a tall matrix along its orthogonalised Nesterov momentum") {
  const auto [rows, columns] = GENERATE(table<Index, Index>({{2, 6}, {6, 2}, {38, 70}, {70, 38}}));
  const Helpers helpers = GENERATE(Helpers::reference, Helpers::cpu);
  CAPTURE(rows, columns);
  NetworkConfig config = network_of({columns}, {Dense{.n_out = rows}});
  config.updater = Muon{.learning_rate = 0.1, .momentum = 0.5, .steps = 3};
  config.defaults.weight_decay = 0.25;
  MultiLayerNetwork network(config, {.helpers = helpers});
  NamedTensors gradients = random_gradients(network);

  const auto check_step = [&, m = rows, n = columns](std::pair<double, double> gradient,
                                                     std::pair<double, double> direction) {
    Tensor expected = parameters_of(network).at("0.weight");
    const double norm = std::hypot(direction.first, direction.second);
    const Tensor step = of_rank_two(m, n, after_rounds(direction.first / norm, 3),
                                    after_rounds(direction.second / norm, 3));
    for (Index i = 0; i < step.size(); ++i) {
      double& value = expected.values<double>()[i];
      value -= 0.1 * (0.2 * std::sqrt(std::max(m, n)) * step.at(i) + 0.25 * value);
    }
    gradients["0.weight"] = of_rank_two(m, n, gradient.first, gradient.second);
    network.apply_gradients(gradients);
    CHECK(mismatch({{"w", parameters_of(network).at("0.weight")}}, {{"w", expected}}, 1e-12) == "");
  };
  // The momentum is (4, 1), and then (2, 4.5).
  check_step({8, 2}, {6, 1.5});
  check_step({0, 8}, {1, 6.25});
}

TEST_CASE("under Muon, all but the hidden matrices follow Adam") {
  NetworkConfig config =
      network_of({2, 5, 5}, {Conv2D{.n_out = 3, .kernel = 2}, DepthwiseConv2D{.kernel = 2},
                             LayerNorm{}, Dense{.n_out = 4}});
  const auto stepped = [&](const Updater& updater) {
    config.updater = updater;
    MultiLayerNetwork network(config, {.helpers = Helpers::cpu});
    for (int step = 0; step < 2; ++step) network.apply_gradients(random_gradients(network));
    return parameters_of(network);
  };
  const NamedTensors by_adam = stepped(Adam{.learning_rate = 0.01, .beta1 = 0.7});
  for (const auto& [name, values] : stepped(Muon{.learning_rate = 0.01, .beta1 = 0.7})) {
    CAPTURE(name);
    CHECK((values == by_adam.at(name)) == (name != "0.weight" && name != "3.weight"));
  }
}

TEST_CASE("Muon leaves a matrix whose gradient is zero as it is") {
  NetworkConfig config = network_of({5}, {Dense{.n_out = 4}}, DType::float32);
  config.updater = Muon{};
  MultiLayerNetwork network(config, {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  const Tensor before = parameters_of(network).at("0.weight");
  NamedTensors gradients = random_gradients(network);
  gradients["0.weight"] = Tensor({4, 5}, std::vector<float>(20, 0));
  network.apply_gradients(gradients);
  CHECK((parameters_of(network).at("0.weight") == before));
}

NetworkConfig with_every_kind_of_matrix(DType dtype) {
  NetworkConfig config =
      network_of({3, 6},
                 {Conv1D{.n_out = 40, .kernel = 3}, Attention{.heads = 2}, GRU{.n_out = 7},
                  LSTM{.n_out = 5, .keep = Keep::last}, Dense{.n_out = 130}},
                 dtype);
  config.updater = Muon{.learning_rate = 0.01, .eps = 1e-4, .clip_norm = 0.5};
  return config;
}

TEST_CASE("Muon trains as the reference does on each instruction set") {
  const NetworkConfig config = with_every_kind_of_matrix(DType::float64);
  const auto trained = [&](const Backend& backend) {
    const auto engine = make_engine(config, backend);
    const DataSet batch = random_data(config, 6);
    for (int step = 0; step < 3; ++step) engine->train(batch);
    return trace(*engine, batch);
  };
  const NamedTensors expected = trained(reference_backend());
  for (const Backend* backend : host_backends()) {
    INFO(label_of(*backend));
    CHECK(mismatch(trained(*backend), expected, 1e-9) == "");
  }
}

TEST_CASE("Muon gives the same bits on any threads, and after a model is saved and loaded") {
  const NetworkConfig config = with_every_kind_of_matrix(DType::float32);
  const DataSet batch = random_data(config, 6);
  const TempFolder folder;
  MultiLayerNetwork unbroken(config, {.helpers = Helpers::cpu, .threads = 1});
  unbroken.fit(batch);
  unbroken.save(folder / "model");
  auto loaded = MultiLayerNetwork::load(folder / "model", {.helpers = Helpers::cpu, .threads = 3});
  for (MultiLayerNetwork* network : {&unbroken, &loaded, &unbroken, &loaded}) network->fit(batch);
  CHECK((parameters_of(loaded) == parameters_of(unbroken)));
}

}  // namespace
}  // namespace lamina::test
