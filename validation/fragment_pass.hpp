#pragma once

// How the layer tester and the kernel benchmarks run layers outside a network.

#include "nn/runtime/execution.hpp"

namespace lamina::validation {

/// One pass of a fragment's plan that stays open, so that either direction can be repeated and
/// timed alone. Tensors go in and come out on the host in NCHW, whatever the helper's device and
/// layout, and are cast to the fragment's type.
class FragmentPass {
 public:
  /// Unless the key offers another layout, it offers NCHW. Throws DeclinedError if the back end
  /// cannot run it. What the context refers to must outlive it.
  FragmentPass(const Fragment& fragment, const Backend& backend, int threads, const PlanKey& key,
               Precision precision = Precision::full, const PassContext& context = {});

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] std::span<const Layer> layers() const { return plan_.graph->layers(); }
  /// Those of all its layers. They start as zeros.
  [[nodiscard]] Parameters& parameters() { return parameters_; }
  [[nodiscard]] const Parameters& parameters() const { return parameters_; }

  void set_input(std::size_t i, TensorView values);
  /// For a plan with a loss: class ids or targets.
  void set_labels(TensorView labels);
  /// Replaces what forward wrote, for a backward pass that reads it.
  void set_output(TensorView values);
  /// Backward may overwrite it, so set it again before any call whose results matter.
  void set_output_gradient(TensorView values);

  // Both wait for the device. Backward needs a forward pass at some time before it.
  void forward();
  void backward();

  [[nodiscard]] Tensor output() { return read(PlanOutput::Role::output); }
  /// One for each example.
  [[nodiscard]] Tensor losses() { return read(PlanOutput::Role::losses); }
  [[nodiscard]] Tensor input_gradient(std::size_t i) {
    return read(PlanOutput::Role::feature_gradient, i);
  }

 private:
  void give(PlanInput::Role role, TensorView values, std::size_t i = 0);
  [[nodiscard]] Tensor read(PlanOutput::Role role, std::size_t i = 0);

  const Device& device_;
  std::span<const Index> lengths_;
  Blueprint blueprint_;
  Plan plan_;
  Parameters parameters_;
  /// With an allocation for each block, AddressSanitizer sees a helper's overruns.
  Workspace workspace_{WorkspaceMode::none};
  Execution execution_;
};

}  // namespace lamina::validation
