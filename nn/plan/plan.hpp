#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/planner.hpp"
#include "nn/plan/backends.hpp"

namespace lamina {

/// What one pass through a network is to do.
struct PlanKey {
  Index batch = 1;
  Mode mode = Mode::inference;
  /// Whether it takes labels, and gives each example's loss.
  bool loss = false;
  /// Backward starts from the mean loss or, without one, from a given gradient of the output.
  bool backward = false;
  /// Whether backward goes all the way to the features, which training does not need.
  bool feature_gradient = false;
  /// Without fusion, every layer's output exists.
  bool fuse = true;
  /// Whether it gives all of those outputs. It needs a plan without fusion.
  bool layer_outputs = false;
  /// If set, the pass ends at this layer, and its output is that layer's.
  std::optional<Index> last_layer{};
  /// Whether batch norm's statistics cover other ranks' examples too.
  bool shares_statistics = false;
  /// If set, the first helper is told that the features arrive in this layout. They are then placed
  /// on its device and in the layout that it asks for, so that no step converts them.
  std::optional<Layout> offered_layout{};
  /// Whether every block lasts for the whole pass and none is shared, so that any call can be
  /// repeated, and any value read or replaced between calls.
  bool keeps_values = false;
  /// How many steps its sequences are padded to. 0 stands for the network's own number.
  Index steps = 0;
  /// As in HelperRequest.
  Index state_steps = 0;
  /// For a pass that runs beside others, with a thread for each.
  bool on_one_thread = false;

  [[nodiscard]] static PlanKey training(Index batch) {
    return {.batch = batch, .mode = Mode::training, .loss = true, .backward = true};
  }
  [[nodiscard]] static PlanKey to_the_features(Index batch) {
    PlanKey key = training(batch);
    key.feature_gradient = true;
    return key;
  }
  /// If not, the pass writes the parameters' gradient buffers.
  [[nodiscard]] bool only_predicts() const { return mode == Mode::inference && !backward; }

  friend bool operator==(const PlanKey&, const PlanKey&) = default;
};

/// What training runs on a batch of the network's own shape: all of it, or with truncated
/// backpropagation each part.
[[nodiscard]] PlanKey training_key(const Graph& graph, Index batch);

/// An index into `Plan::blocks`.
using BlockId = Index;
constexpr BlockId no_block = -1;

struct Block {
  Lifetime lifetime;
  std::size_t arena = 0;
  std::size_t offset = 0;
};

struct Arena {
  const Device* device = nullptr;
  std::size_t bytes = 0;
};

/// A tensor that goes into a plan, passes between its steps or comes out of it.
struct Value {
  DType dtype = DType::float32;
  /// Of the whole batch, in the API's order of axes whatever the layout.
  Shape shape;
  Layout layout = Layout::nchw;
  /// The back end that made it, on whose device it lies.
  const Backend* backend = nullptr;
  bool needs_gradient = false;
  /// Whether it stays where the caller has it, and so has no block and is never written.
  bool is_borrowed = false;
  /// The value whose data this is: itself, unless it comes from a fork.
  Index origin = 0;
  BlockId data = no_block;
  /// None if nobody reads it.
  BlockId gradient = no_block;
  Storage storage = Storage::full;
  /// From the lengths of the plan's input to its own, if it is a sequence.
  std::optional<StepMap> steps{};

  [[nodiscard]] std::size_t bytes() const { return bytes_of(shape.elements(), dtype, storage); }
};

/// What a pass must be given before its first step. There are features for each of the graph's
/// inputs, in their order.
struct PlanInput {
  enum class Role { features, targets, weights, class_weights, output_gradient };

  Role role;
  /// An index into `Plan::values`. For `output_gradient`, the input is this value's gradient.
  Index value;
};

/// What a pass can be asked for.
struct PlanOutput {
  enum class Role { layer_output, output, losses, feature_gradient };

  Role role;
  /// For `feature_gradient`, the output is this value's gradient.
  Index value;
  /// It must be taken right after the call at this time, or after the last call if there is none.
  Index time;
};

/// The values of a step's LossMemory.
struct LossValues {
  Index targets;
  Index weights;
  Index class_weights;
  Index losses;
};

enum class StepKind {
  layers,
  /// A change of layout, storage or device.
  conversion,
  /// Its output is its input under another name, whose gradient it adds to the input's.
  fork
};

struct Step {
  StepKind kind = StepKind::layers;
  std::unique_ptr<Helper> helper;
  const Backend* backend = nullptr;
  /// The layers that it runs: several if fused, and none for the other kinds.
  Range layers{};
  /// Indices into `Plan::values`. A dropped identity's output is its input.
  std::vector<Index> inputs{};
  Index output = 0;
  /// Set if it computes the loss, from which its backward pass then starts.
  std::optional<LossValues> loss{};
  bool runs_backward = false;
  /// Whether training leaves all the parameters of its layers as they are.
  bool is_fixed = false;
  BlockId saved = no_block;
  BlockId forward_scratch = no_block;
  BlockId backward_scratch = no_block;

  [[nodiscard]] bool is_dropped() const { return helper->requirements().is_identity; }
};

/// A flat list of steps, and the place in memory of all that they use. It never changes once made,
/// so threads share it.
///
/// Time counts the calls: step i runs forward at i, and backward at 2 * steps - 1 - i.
struct Plan {
  PlanKey key;
  /// The blueprint's, or `resized_graph` for another number of steps.
  const Graph* graph = nullptr;
  std::unique_ptr<const Graph> resized_graph{};
  /// Of the parameters, and of what helpers compute in.
  DType dtype = DType::float32;
  int threads = 1;
  std::vector<Value> values{};
  std::vector<Step> steps{};
  std::vector<PlanInput> inputs{};
  std::vector<PlanOutput> outputs{};  ///< in the order of time
  std::vector<Block> blocks{};
  /// All steps' scratch for each worker, with `worker_stride` bytes from one to the next.
  BlockId worker_scratch = no_block;
  std::size_t worker_stride = 0;
  std::vector<Arena> arenas{};  ///< one for each device
  /// For each time, the blocks that are dead after it.
  std::vector<std::vector<BlockId>> expiring{};

  [[nodiscard]] Index backward_time(Index step) const { return end_time() - 1 - step; }
  /// After the last call.
  [[nodiscard]] Index end_time() const { return 2 * std::ssize(steps); }
  // The first value of that role. Both throw Error if the plan has none.
  [[nodiscard]] Index value_of(PlanInput::Role role) const;
  [[nodiscard]] Index value_of(PlanOutput::Role role) const;
};

/// One input of one layer.
struct LayerInput {
  Index layer = 0;
  std::size_t position = 0;
};

/// What each input of a step over `layers` is: those of the first, then the others' further ones.
[[nodiscard]] std::vector<LayerInput> inputs_of(std::span<const Layer> layers);

/// How a step runs one of its layers, as in "direct" or "fused into stem". It may be empty.
[[nodiscard]] std::string algorithm_of(const Graph& graph, const Step& step, Index layer);

/// A layer's back end has no helper for what a plan asks of it.
class DeclinedError : public InputError {
 public:
  DeclinedError(const std::string& message, std::string reason)
      : InputError(message), reason_(std::move(reason)) {}

  /// In the back end's own words.
  [[nodiscard]] const std::string& reason() const { return reason_; }

 private:
  std::string reason_;
};

/// The blueprint must outlive the plan.
[[nodiscard]] Plan make_plan(const Blueprint& blueprint, const PlanKey& key);

}  // namespace lamina
