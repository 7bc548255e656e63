#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/planner.hpp"
#include "nn/plan/backends.hpp"

namespace lamina {

/// What one pass through a network is to do.
struct PlanKey {
  Index batch = 1;
  Mode mode = Mode::inference;
  bool backward = false;
  /// Whether backward goes all the way to the features, which training does not need.
  bool feature_gradient = false;
  /// Without fusion, every layer's output exists.
  bool fuse = true;
  /// Whether batch norm's statistics cover other ranks' examples too.
  bool shares_statistics = false;

  [[nodiscard]] static PlanKey training(Index batch) {
    return {.batch = batch, .mode = Mode::training, .backward = true};
  }
  [[nodiscard]] static PlanKey to_the_features(Index batch) {
    return {.batch = batch, .mode = Mode::training, .backward = true, .feature_gradient = true};
  }
  friend bool operator==(const PlanKey&, const PlanKey&) = default;
};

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

/// A batch that passes between steps.
struct Value {
  Shape example;
  Layout layout = Layout::nchw;
  /// The back end that made it, on whose device it lies.
  const Backend* backend = nullptr;
  bool needs_gradient = false;
  /// The value whose data this is: itself, unless it comes from a fork.
  Index origin = 0;
  /// None for the features, which stay where the caller has them, and for forks.
  BlockId data = no_block;
  /// None if nobody reads it.
  BlockId gradient = no_block;
};

enum class StepKind {
  layers,
  /// A change of layout or device.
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
  DType dtype = DType::float32;
  int threads = 1;
  const Layer* output_layer = nullptr;
  std::vector<Value> values{};  ///< the first is the features
  std::vector<Step> steps{};    ///< the last is the output layer
  std::vector<Block> blocks{};
  std::vector<Arena> arenas{};  ///< one for each device
  /// For each time, the blocks that are dead after it.
  std::vector<std::vector<BlockId>> expiring{};
  BlockId targets = no_block;
  BlockId losses = no_block;

  [[nodiscard]] Index backward_time(Index step) const { return 2 * std::ssize(steps) - 1 - step; }
  [[nodiscard]] std::size_t bytes_of(const Value& value) const;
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

/// The blueprint must outlive the plan.
[[nodiscard]] Plan make_plan(const Blueprint& blueprint, const PlanKey& key);

}  // namespace lamina
