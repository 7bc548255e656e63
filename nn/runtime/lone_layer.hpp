#pragma once

// One helper outside any network, for tests and benchmarks.

#include <string>
#include <vector>

#include "nn/plan/plan.hpp"

namespace lamina {

/// A layer that reads inputs of these shapes, each of one example, and then any layers that follow
/// it in a chain. Throws InputError if the shapes do not suit. It does not check the settings'
/// bounds, which reading them from JSON does.
[[nodiscard]] std::vector<Layer> resolve_alone(const std::vector<LayerConfig>& chain,
                                               const std::vector<Shape>& inputs,
                                               const Defaults& defaults = {});

/// Owns a helper and all of its memory. Tensors go in and come out on the host in NCHW, whatever
/// the helper's device and layout, and are cast to the request's type. Everything starts as zeros.
class LoneLayer {
 public:
  /// `request` says what to ask of the helper, and its `layer` and `followers` are set here. The
  /// helper runs as many of the followers as it fuses. Nothing may be called if it has `declined`.
  LoneLayer(std::vector<Layer> layers, const Backend& backend, HelperRequest request);
  LoneLayer(const LoneLayer&) = delete;
  LoneLayer& operator=(const LoneLayer&) = delete;

  /// The reason, or empty.
  [[nodiscard]] const std::string& declined() const { return declined_; }
  [[nodiscard]] const Requirements& requirements() const { return helper_->requirements(); }
  /// The first layer, and the followers that were fused.
  [[nodiscard]] std::span<const Layer> layers() const;

  void set_input(std::size_t i, TensorView values);
  /// Counted through all of `layers()`.
  void set_parameter(std::size_t i, TensorView values);
  /// Replaces what forward wrote, for a backward that reads it.
  void set_output(TensorView values);
  /// Backward may overwrite it, so set it again before any call whose results matter.
  void set_output_gradient(TensorView values);
  /// For an output layer, whose backward pass starts from its mean loss: class ids or targets.
  void set_labels(TensorView labels);

  // Both wait for the device. Backward follows a forward.
  void forward();
  void backward();

  [[nodiscard]] Tensor output() const;
  /// One for each example.
  [[nodiscard]] Tensor losses() const;
  [[nodiscard]] double mean_loss() const;
  [[nodiscard]] Tensor input_gradient(std::size_t i) const;
  /// Of the first layer. For a running statistic, it is the next value.
  [[nodiscard]] Tensor parameter_gradient(std::size_t i) const;

 private:
  void* allocate(std::size_t bytes);
  void allocate_values();
  void allocate_parameters();
  [[nodiscard]] Index output_value() const { return std::ssize(inputs_); }

  std::vector<Layer> layers_;
  const Backend& backend_;
  HelperRequest request_;
  std::unique_ptr<Helper> helper_;
  std::string declined_;
  Plan values_;  ///< only describes the inputs and then the output, for `read_value`
  std::vector<Buffer> buffers_;
  std::vector<void*> inputs_;
  std::vector<void*> input_gradients_;
  std::vector<void*> parameters_;
  std::vector<void*> parameter_gradients_;
  StepMemory memory_;
  bool is_prepared_ = false;
};

}  // namespace lamina
