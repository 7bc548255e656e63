#pragma once

// Checks the fast helpers against the reference, on a given network and on this machine.
// docs/validation.md gives the method and its limits.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/network.hpp>

namespace lamina {

enum class Phase {
  /// Every layer's output, in training and in inference mode, and step by step if it is causal.
  forward,
  score,
  /// Every parameter's gradient, and every input's.
  backward,
  /// Six steps: scores, parameters, updater state and running statistics, and on two of them three
  /// runs of each helper against each other.
  training
};

/// A value passes if |a - b| / (|a| + |b|) is at most `max_relative_error`, or if |a - b| is below
/// `min_absolute_error`.
struct ElementwiseLimits {
  double max_relative_error = 0;
  double min_absolute_error = 0;
};

struct TestCase {
  /// Made from the other fields, if empty.
  std::string name{};
  /// The back end under test: `cpu` or `cudnn`.
  Helpers helpers = Helpers::cpu;
  /// The types of layer that use its helpers, such as "conv2d". Empty means all.
  std::vector<std::string> layer_types{};
  /// What the other layers run: `reference`, or the back end that is not under test. It shows in
  /// the conversions between the two, in the score and in free-running training.
  Helpers elsewhere = Helpers::reference;
  WorkspaceMode workspace = WorkspaceMode::enabled;
  std::vector<Phase> phases{Phase::forward, Phase::score, Phase::backward, Phase::training};
  /// Whether to start from what one epoch of `training` on the reference makes of the network.
  bool train_first = false;

  /// The features and labels of the first three phases, and the batches of the last. Where one is
  /// null, it is seeded uniform features or ids with one-hot labels, `batch_size` at a time.
  /// Sequences are also cut to random lengths.
  std::shared_ptr<const DataSet> batch{};
  std::shared_ptr<DataSetIterator> training{};
  Index batch_size = 8;

  /// For a tensor's largest difference over the reference's largest magnitude. If unset, it is the
  /// default of the network's type, and a float32 helper also passes if it is about as close to
  /// float64 as the reference is. A half type's default is only for tensors whose operands may
  /// round the other way, and the others are held to float32's.
  std::optional<double> limit{};
  /// Takes the place of `limit`.
  std::optional<ElementwiseLimits> elementwise{};
};

/// The first disagreement of a case.
struct Failure {
  Phase phase = Phase::forward;
  /// Where in the phase, such as "inference mode" or "step 3".
  std::string stage{};
  std::string layer{};
  std::string layer_type{};
  /// The later layers that the same helper ran, which may be the ones at fault.
  std::vector<std::string> fused_with{};
  /// Such as "stem.output", "stem.input.grad" or "stem.weight.grad".
  std::string tensor{};
  /// Of the worst value, in N, C, H, W order.
  std::vector<Index> index{};
  double actual = 0;
  /// The reference's value or, when runs of the helper disagree, that of its first run.
  double expected = 0;
  double error = 0;
  /// A command that repeats the case. Only the `lamina` program fills it in.
  std::string reproduce{};
};

struct PhaseResult {
  bool passed = true;
  /// NaN if a value was. It is what was measured, so a phase may pass with more than the limit.
  double max_relative_error = 0;
};

struct CaseResult {
  std::string name{};
  Helpers helpers = Helpers::cpu;
  std::vector<std::string> layer_types{};
  WorkspaceMode workspace = WorkspaceMode::enabled;
  double limit = 0;
  std::map<Phase, PhaseResult> phases{};
  std::optional<Failure> failure{};
  /// What the training plan chose, under the name of each layer under test.
  std::map<std::string, std::string> algorithms{};

  [[nodiscard]] bool passed() const { return !failure; }
  [[nodiscard]] double max_relative_error() const;
};

struct ValidationReport {
  DType dtype = DType::float32;
  std::vector<CaseResult> cases{};
  /// What a reader should know, such as from which step training was resynchronised.
  std::vector<std::string> notes{};
  /// The processor or GPU, and the versions of the libraries.
  std::map<std::string, std::string> environment{};
  Precision precision = Precision::full;

  [[nodiscard]] bool passed() const;
  [[nodiscard]] std::string to_text() const;
  [[nodiscard]] std::string to_json() const;
};

struct ValidationOptions {
  std::optional<Index> threads{};
  CudnnOptions cudnn{};
  /// Called before each piece of work, with the share that is done.
  std::function<void(std::string_view work, double done)> on_progress{};
  /// If it is `full`, a MultiLayerNetwork is validated in the precision that it runs in.
  Precision precision = Precision::full;
  CpuOptions cpu{};
};

/// Copies of `prototype`: one for each of its layer types and one for all of them together, in both
/// workspace modes. If its helpers are `automatic`, that is for each back end that can run here.
[[nodiscard]] std::vector<TestCase> standard_cases(const NetworkConfig& network,
                                                   const TestCase& prototype = {});

/// Runs the cases on copies of the network. Cases that have the same data share one run of the
/// reference. It throws InputError for a case that could prove nothing: a layer type that the
/// network lacks, a helper that declines, or outputs that are nearly all zero.
[[nodiscard]] ValidationReport validate(const MultiLayerNetwork& network,
                                        const std::vector<TestCase>& cases,
                                        const ValidationOptions& options = {});

/// The same for a network with no trained weights. It draws weights that leave no layer dead, and
/// random biases and statistics, because zeros and ones would hide faults.
[[nodiscard]] ValidationReport validate(const NetworkConfig& network,
                                        const std::vector<TestCase>& cases,
                                        const ValidationOptions& options = {});

}  // namespace lamina
