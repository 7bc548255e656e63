#pragma once

// One pass of a channels-last convolution in cuDNN's graph API, and the engines that can run it.
// Only running one needs a GPU.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/layout.hpp"
#include "cudnn_helpers/runtime/descriptors.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::cudnn {

/// An object of the graph API. Copies share it, and it keeps alive the objects that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  using Name = cudnnBackendAttributeName_t;
  template <class Value>
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, const std::vector<Value>& values) {
    check(cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data()),
          "describe a convolution");
    return *this;
  }
  Descriptor& set(Name name, const std::vector<std::int64_t>& values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& refer(Name name, const Descriptor& other);
  Descriptor& refer(Name name, const std::vector<Descriptor>& others);
  Descriptor& finalize();

  /// All the values of an attribute that holds no descriptors.
  template <class Value>
  [[nodiscard]] std::vector<Value> read(Name name, cudnnBackendAttributeType_t type,
                                        std::int64_t most = 1) const {
    std::vector<Value> values(most);
    values.resize(read_into(name, type, most, values.data()));
    return values;
  }
  /// The descriptors of an attribute, which are of this type.
  [[nodiscard]] std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type,
                                              std::int64_t most) const;
  [[nodiscard]] cudnnBackendDescriptor_t get() const { return state_->handle; }

 private:
  struct State {
    std::vector<Descriptor> referred;
    Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle;
  };

  std::int64_t read_into(Name name, cudnnBackendAttributeType_t type, std::int64_t most,
                         void* values) const;

  std::shared_ptr<State> state_;
};

enum class ConvolutionPass { forward, input_gradient, weight_gradient };

/// What a forward pass does to its sums before it stores them.
enum class Ending { none, bias, bias_and_relu };

/// One pass of a convolution. The weights and the bias have the storage of the images: cuDNN has no
/// compiled engine that mixes types.
struct ConvolutionProblem {
  ConvolutionPass pass;
  Shape input;
  Shape weight;
  Shape output;
  Window window;
  Storage storage;
  Ending ending = Ending::none;
};

/// For that pass of the layer, with no ending.
[[nodiscard]] ConvolutionProblem problem_of(ConvolutionPass pass, const Layer& layer, Index batch,
                                            Storage storage);
/// Equal for equal problems, and for no others.
[[nodiscard]] std::vector<Index> key_of(const ConvolutionProblem& problem);

/// What an engine may do.
struct EngineRules {
  bool tensor_cores;
  bool nondeterminism;
  /// FFT and Winograd, which round worse.
  bool transforms;
  std::size_t workspace_limit;
};

/// The GPU that engines are planned for: a handle's, or else one that is only described.
struct PlanningTarget {
  cudnnHandle_t handle = nullptr;
  const Descriptor* device_properties = nullptr;
};

/// Each is a tensor or its gradient, as the pass needs. The pass writes one of them.
struct ConvolutionOperands {
  const void* input;
  const void* weight;
  const void* output;
  const void* bias = nullptr;  ///< only for a problem with an ending
};

/// An execution plan for one problem.
struct ConvolutionEngine {
  Descriptor plan;
  /// cuDNN's own number for it.
  std::int64_t index;
  std::size_t workspace_bytes;
  bool uses_tensor_cores;
  bool is_deterministic;

  void run(cudnnHandle_t handle, const ConvolutionOperands& operands, void* workspace) const;
};

/// With fewer channels in a group, an engine without tensor cores may be the faster.
inline constexpr Index tensor_core_channels = 32;

/// At most `most` engines that keep to the rules, best first by cuDNN's estimate. That sometimes
/// puts a plain engine first for many channels, so there those with tensor cores go ahead of it.
/// An ending is left to the compiled engines, because the others take seconds to plan.
[[nodiscard]] std::vector<ConvolutionEngine> plan_engines(const PlanningTarget& target,
                                                          const ConvolutionProblem& problem,
                                                          const EngineRules& rules,
                                                          std::size_t most);

}  // namespace lamina::cudnn
