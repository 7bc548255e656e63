#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/random.hpp"
#include "tests/support/networks.hpp"
#include "validation/fragment_pass.hpp"

namespace lamina::test {

/// One product with what is fused to it. Every back end gets the same operands, so all round them
/// alike, and their results differ only as float32's sums do.
struct HalfProblem {
  std::vector<LayerConfig> chain;
  Shape input;
  Index batch = 1;
  bool only_predicts = false;
  /// Replaces the first value of the output's gradient.
  std::optional<float> first_gradient{};

  /// "prediction", and from a training pass "output", "input.grad" and "<parameter>.grad".
  [[nodiscard]] NamedTensors results(const Backend& backend, Precision precision,
                                     int threads = 1) const {
    validation::FragmentPass prediction({chain, {input}}, backend, threads, {.batch = batch},
                                        precision);
    NamedTensors tensors{{"prediction", run_forward(prediction)}};
    if (only_predicts) return tensors;
    validation::FragmentPass pass({chain, {input}}, backend, threads, training_key(), precision);
    tensors["output"] = run_forward(pass);
    Tensor upstream = Random(2).uniform_tensor(tensors["output"].shape(), DType::float32, -1, 1);
    if (first_gradient) upstream.values<float>()[0] = *first_gradient;
    pass.set_output_gradient(upstream);
    pass.backward();
    tensors["input.grad"] = pass.input_gradient(0);
    for (const Parameters::Entry& entry : pass.parameters().entries()) {
      tensors[entry.name + ".grad"] = pass.parameters().gradient(entry);
    }
    return tensors;
  }

  /// That of the first layer in training.
  [[nodiscard]] std::string algorithm(const Backend& backend, Precision precision) const {
    const validation::FragmentPass pass({chain, {input}}, backend, 1, training_key(), precision);
    for (const Step& step : pass.plan().steps) {
      if (step.layers.size() > 0) return step.helper->requirements().algorithm;
    }
    return {};
  }

 private:
  [[nodiscard]] PlanKey training_key() const {
    return {.batch = batch, .mode = Mode::training, .backward = true, .feature_gradient = true};
  }

  Tensor run_forward(validation::FragmentPass& pass) const {
    Random random(1);
    for (const Parameters::Entry& entry : pass.parameters().entries()) {
      const double least = entry.spec->is_statistic ? 0.5 : -1;
      pass.parameters().set_value(
          entry, random.uniform_tensor(entry.spec->shape, DType::float32, least, 1));
    }
    pass.set_input(0, random.uniform_tensor(input.batched(batch), DType::float32, -1, 1));
    pass.forward();
    return pass.output();
  }
};

}  // namespace lamina::test
