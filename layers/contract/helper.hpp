#pragma once

// The one interface through which a layer's maths runs, be it the reference or a fast path.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>

#include <lamina/layer_config.hpp>
#include "core/device.hpp"
#include "core/dtype.hpp"
#include "core/layout.hpp"
#include "layers/contract/parameter.hpp"
#include "layers/contract/slots.hpp"

namespace lamina {

struct BatchShare;
struct Layer;

/// What a plan asks a helper to do. The layers outlive the helper.
struct HelperRequest {
  const Layer* layer = nullptr;
  /// The layers after it that it may fuse. Each is the only reader of the one before, and reads it
  /// once. Their other inputs come after the layer's own, in the form of its output.
  std::span<const Layer> followers{};
  DType dtype = DType::float32;
  Index batch = 1;
  Mode mode = Mode::inference;
  /// For a layer that ends a network: whether it has labels, and computes its loss. Backward then
  /// starts from the mean loss, and otherwise from a gradient of the output, as for any layer.
  bool loss = false;
  /// Whether backward will run, and whether it must give the gradient of any input.
  bool backward = false;
  bool input_gradient = false;
  /// If not, backward may leave the parameters' gradients unwritten.
  bool parameter_gradients = true;
  /// The layout in which the input arrives. Asking for another costs a conversion.
  Layout input_layout = Layout::nchw;
  int threads = 1;
  std::uint64_t seed = 0;
  /// Whether statistics over the batch must cover the other ranks' shares of it too.
  bool shares_statistics = false;
  /// What a convolution or a dense layer rounds the operands of its products to.
  Precision precision = Precision::full;
  /// If it is not 0, each call goes on with the sequences of the call before, through a state that
  /// has room for this many steps in all. No gradient flows into that state.
  Index state_steps = 0;

  /// Only then may a helper prepare its weights, or fold a follower's parameters into them.
  [[nodiscard]] bool only_predicts() const { return mode == Mode::inference && !backward; }
  /// Whether a layer that ends a network runs backward as the plain layer that it is without a
  /// loss.
  [[nodiscard]] bool bypasses_loss() const { return backward && !loss; }
};

/// What a helper needs from the plan. Gradients have the layout and the storage of their values.
struct Requirements {
  Layout input_layout = Layout::nchw;
  Layout output_layout = Layout::nchw;
  Storage input_storage = Storage::full;
  Storage output_storage = Storage::full;
  /// How many of the request's followers it runs too.
  std::size_t fused_followers = 0;
  /// The output is the input, so the plan drops the step.
  bool is_identity = false;
  bool backward_reads_input = false;
  bool backward_reads_output = false;
  /// The output may lie where the first input does, and that input's gradient where the output's
  /// does. The plan does so if nothing else needs the overwritten values.
  bool forward_in_place = false;
  bool backward_in_place = false;
  /// Or else that gradient may replace the first input itself, which backward has just read, and
  /// which is therefore in the right core's cache.
  bool backward_over_input = false;
  /// What `prepare` makes of the parameters, such as packed weights. It is for prediction only, and
  /// plans share it until the parameters change. So it must not depend on the batch size, nor on
  /// the number of steps unless its size or the `algorithm` does.
  std::size_t prepared_bytes = 0;
  /// Kept from forward to backward.
  std::size_t saved_bytes = 0;
  /// Kept from one call to the next, if the request has `state_steps`. Plans for any mode and any
  /// number of steps share it, so its layout may depend only on the layer, the batch and that room.
  std::size_t state_bytes = 0;
  ScratchBytes forward_scratch_bytes{};
  ScratchBytes backward_scratch_bytes{};
  /// A few words for `lamina summary`.
  std::string algorithm{};
};

/// What a loss reads besides the values that it judges, and what it writes. All have the network's
/// type. Example n's loss is the sum over its positions p of weights[n, p] times the loss there.
struct LossMemory {
  /// With the shape and the layout of the layer's output, and smoothed already. The negative log
  /// likelihood is linear in them, so for it they hold the class weights too.
  const void* targets = nullptr;
  /// [batch, positions]. Where one is 0, so are the loss and its gradient, whatever the values.
  const void* weights = nullptr;
  /// [channels]: a factor for each term of any other loss.
  const void* class_weights = nullptr;
  /// [batch].
  void* losses = nullptr;
};

/// The memory of one call, all on the helper's device. Whatever a helper must write holds garbage
/// beforehand: gradients are overwritten, never added to.
struct StepMemory {
  std::span<void* const> inputs{};
  void* output = nullptr;
  /// The layer's parameters, and an address for each.
  std::span<const ParameterSpec> parameter_specs{};
  std::span<void* const> parameters{};
  /// The same for the one fused follower that has any. Only prediction may fuse such a layer.
  std::span<const ParameterSpec> follower_specs{};
  std::span<void* const> follower_parameters{};
  /// One for each parameter, unless the helper only predicts. Backward writes the gradients, and in
  /// training mode forward writes the next value of each running statistic. Parameters themselves
  /// are never written.
  std::span<void* const> parameter_gradients{};
  /// Backward may overwrite it.
  void* output_gradient = nullptr;
  std::span<void* const> input_gradients{};
  void* prepared = nullptr;
  void* saved = nullptr;
  Scratch scratch{};
  /// Set if the request has a `loss`.
  LossMemory loss{};
  Index iteration = 0;
  /// Null unless other ranks have the rest of the batch.
  const BatchShare* share = nullptr;
  /// The place of the first example in the whole batch.
  Index first_example = 0;
  /// The lengths of the network's input, on the host and on the helper's device. Both are null if
  /// no example is padded. `input_lengths` and `output_lengths` give those of a layer.
  const Index* lengths = nullptr;
  const Index* device_lengths = nullptr;
  /// All zeros at the start of the sequences. Forward reads it, and leaves the next one in it.
  void* state = nullptr;
  /// How many steps that state stands for.
  Index first_step = 0;
};

/// Holds no memory of its own that changes, so that many threads can run one helper at once.
class Helper {
 public:
  Helper() = default;
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  virtual ~Helper() = default;

  [[nodiscard]] const Requirements& requirements() const { return needs_; }
  /// Fills `memory.prepared`. It may use the forward scratch.
  virtual void run_prepare(const StepMemory& /*memory*/) const {}
  virtual void run_forward(const StepMemory& memory) const = 0;
  virtual void run_backward(const StepMemory& memory) const = 0;

 protected:
  Requirements needs_;
};

struct Declined {
  std::string reason;
};

using HelperChoice = std::variant<std::unique_ptr<Helper>, Declined>;
using HelperFactory = std::function<HelperChoice(const HelperRequest& request)>;

/// StepMemory, typed.
template <class T>
class Operands {
 public:
  explicit Operands(const StepMemory& memory) : memory_(&memory) {}

  [[nodiscard]] const T* input(std::size_t i = 0) const { return at(memory_->inputs, i); }
  /// The input of a layer that `reads_ids`. They have been checked, and are 0 in the padding.
  [[nodiscard]] const Index* ids() const { return static_cast<const Index*>(memory_->inputs[0]); }
  [[nodiscard]] T* output() const { return static_cast<T*>(memory_->output); }
  /// Null if the layer has none of that name, as for a missing bias.
  [[nodiscard]] const T* parameter(std::string_view name) const {
    return at(memory_->parameters, find(memory_->parameter_specs, name));
  }
  [[nodiscard]] const T* follower_parameter(std::string_view name) const {
    return at(memory_->follower_parameters, find(memory_->follower_specs, name));
  }
  [[nodiscard]] T* gradient(std::string_view name) const {
    return at(memory_->parameter_gradients, find(memory_->parameter_specs, name));
  }
  [[nodiscard]] T* next_statistic(std::string_view name) const { return gradient(name); }
  [[nodiscard]] T* output_gradient() const { return static_cast<T*>(memory_->output_gradient); }
  /// Null if nobody reads it.
  [[nodiscard]] T* input_gradient(std::size_t i = 0) const {
    return at(memory_->input_gradients, i);
  }
  [[nodiscard]] void* prepared() const { return memory_->prepared; }
  [[nodiscard]] void* saved() const { return memory_->saved; }
  [[nodiscard]] Scratch scratch() const { return memory_->scratch; }
  [[nodiscard]] const T* targets() const { return static_cast<const T*>(memory_->loss.targets); }
  [[nodiscard]] const T* loss_weights() const {
    return static_cast<const T*>(memory_->loss.weights);
  }
  [[nodiscard]] const T* class_weights() const {
    return static_cast<const T*>(memory_->loss.class_weights);
  }
  [[nodiscard]] T* losses() const { return static_cast<T*>(memory_->loss.losses); }
  [[nodiscard]] Index iteration() const { return memory_->iteration; }
  [[nodiscard]] const BatchShare* share() const { return memory_->share; }
  [[nodiscard]] Index first_example() const { return memory_->first_example; }
  [[nodiscard]] const Index* lengths() const { return memory_->lengths; }
  [[nodiscard]] const Index* device_lengths() const { return memory_->device_lengths; }
  [[nodiscard]] void* state() const { return memory_->state; }
  [[nodiscard]] Index first_step() const { return memory_->first_step; }

 private:
  static std::size_t find(std::span<const ParameterSpec> specs, std::string_view name) {
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].name == name) return i;
    }
    return static_cast<std::size_t>(-1);
  }
  static T* at(std::span<void* const> pointers, std::size_t i) {
    return i < pointers.size() ? static_cast<T*>(pointers[i]) : nullptr;
  }

  const StepMemory* memory_;
};

/// The base of helpers that are written once for both precisions.
template <class T>
class TypedHelper : public Helper {
 public:
  void run_prepare(const StepMemory& memory) const final { prepare(Operands<T>(memory)); }
  void run_forward(const StepMemory& memory) const final { forward(Operands<T>(memory)); }
  void run_backward(const StepMemory& memory) const final { backward(Operands<T>(memory)); }

 private:
  virtual void prepare(Operands<T> /*step*/) const {}
  virtual void forward(Operands<T> step) const = 0;
  virtual void backward(Operands<T> step) const = 0;
};

/// The factory of `H<float>` or `H<double>`. It is static because GCC 12 otherwise merges its
/// instances for templates of one name in different files' unnamed namespaces.
template <template <class> class H, class... Arguments>
static HelperChoice make_helper(const HelperRequest& request, const Arguments&... arguments) {
  return with_float_type(request.dtype, [&]<class T>() -> HelperChoice {
    return std::make_unique<H<T>>(request, arguments...);
  });
}

/// For `LayerType::reference`.
template <template <class> class H>
static HelperChoice make_reference(const HelperRequest& request) {
  return make_helper<H>(request);
}

/// For a layer that changes nothing in this plan. It is never run.
[[nodiscard]] HelperChoice make_identity(const HelperRequest& request);

}  // namespace lamina
