#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <lamina/lamina.hpp>
#include "nn/runtime/solver.hpp"

namespace lamina::test {

/// An engine with the solver that trains it.
struct TestEngine : Engine {
  using Engine::Engine;

  IterationReport train(const DataSet& batch, Probe* probe = nullptr) {
    return solver.step(batch, probe);
  }

  Solver solver{*this};
};

/// The reference, then the CPU helpers on each instruction set that this machine can run.
[[nodiscard]] std::vector<const Backend*> host_backends();
/// As in "cpu (AVX2)".
[[nodiscard]] std::string label_of(const Backend& backend);

/// `layers`, then an output layer of three classes unless they end with that or a loss.
[[nodiscard]] NetworkConfig network_of(const Shape& input, const std::vector<LayerConfig>& layers,
                                       DType dtype = DType::float64);

/// A seeded network with awkward sizes, which may hold any type of layer.
[[nodiscard]] NetworkConfig random_network(std::uint64_t seed, DType dtype);

/// Features in [-1, 1) or ids, and class ids.
[[nodiscard]] DataSet random_data(const NetworkConfig& config, Index examples,
                                  std::uint64_t seed = 1);

/// Every layer runs on `backend`, and it throws if one is declined. Biases and batch norm's
/// parameters are random too, because their usual zeros and ones would hide faults.
[[nodiscard]] std::unique_ptr<TestEngine> make_engine(const NetworkConfig& config,
                                                      const Backend& backend,
                                                      const RuntimeConfig& runtime = {});

/// All that one training-mode pass gives ("score", "output", "features.grad", "<parameter>.grad",
/// "<statistic>.next"), and the inference-mode "prediction".
[[nodiscard]] NamedTensors trace(Engine& engine, const DataSet& batch);

/// The first layer's output in `mode`.
[[nodiscard]] Tensor first_output(Engine& engine, TensorView features, Mode mode = Mode::inference);
/// The gradient of the features, given that of the first layer's output.
[[nodiscard]] Tensor first_input_gradient(Engine& engine, const Tensor& features,
                                          const Tensor& upstream);

[[nodiscard]] std::vector<double> values_of(TensorView tensor);

/// Empty if each tensor's largest difference is within `tolerance` of its largest expected value,
/// and otherwise a line about the first that is not. Gradients that are truly zero are measured
/// against a hundredth of the largest gradient.
[[nodiscard]] std::string mismatch(const NamedTensors& actual, const NamedTensors& expected,
                                   double tolerance);

[[nodiscard]] NamedTensors parameters_of(const MultiLayerNetwork& network);

}  // namespace lamina::test
